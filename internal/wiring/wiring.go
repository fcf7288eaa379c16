// Package wiring maps the threads and channels of recordings onto an observation's stations, subbands and lanes.
// It serves every format but LOFAR's own. docs/recordings.md gives the rules.
package wiring

import (
	"fmt"
	"math"
	"reflect"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/recording"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// Wiring is how an observation is made of its recordings.
type Wiring struct {
	Config *config.Config // with a station for each that the recordings hold

	Rate     stages.Rate
	Format   kernels.Format
	ClockMHz int // of LOFAR packets in a capture

	Subbands  [][]int // [lane]: positions in the observation's list
	Lanes     []kernels.Lane
	CentresHz []float64    // [subband], NaN where nothing says
	Strands   [][][]Strand // [station][lane]: the threads that lie side by side in its frames

	First   int64 // the index of the earliest sample
	Samples int64 // from there to the latest, if that is known exactly; otherwise 0

	Warnings []string
}

// Strand is one thread in a lane's frames.
type Strand struct {
	Set     *recording.Set
	Thread  int // in the set
	Samples int // in one of its payloads, which may be more than in a frame

	Offset, Bytes int    // of its place in a frame
	Starts        []int  // of the streams in use, as bits of a payload
	Channels      uint64 // those in use, modulo 64
}

// Name is for messages.
func (p Strand) Name() string {
	name := fmt.Sprintf("%q", p.Set.Files[0].Path)
	if len(p.Set.Files) > 1 {
		name = "the set of " + name
	}
	if len(p.Set.Threads) == 1 {
		return name
	}
	return fmt.Sprintf("%s, thread %d", name, p.Set.Threads[p.Thread].ID)
}

// New wires the files that a config names. It sets their shifts.
func New(cfg *config.Config, files map[string]*recording.Entry) (*Wiring, error) {
	own := *cfg
	w := &Wiring{Config: &own}
	all := inOrder(cfg, files)
	if err := w.agree(all); err != nil {
		return nil, err
	}
	w.align(all)
	stations, err := w.findStations(all, files)
	if err != nil {
		return nil, err
	}
	inputs, err := w.listInputs(stations)
	if err != nil {
		return nil, err
	}
	if err := w.tune(inputs); err != nil {
		return nil, err
	}
	w.makeLanes(inputs)
	return w, nil
}

// inOrder lists each file once, as the config first names it.
func inOrder(cfg *config.Config, files map[string]*recording.Entry) (all []*recording.Entry) {
	listed := map[string]bool{}
	for _, station := range cfg.Stations {
		for _, path := range station.Sources {
			if !listed[path] {
				listed[path], all = true, append(all, files[path])
			}
		}
	}
	return all
}

func (w *Wiring) warn(layout string, values ...any) {
	w.Warnings = append(w.Warnings, fmt.Sprintf(layout, values...))
}

// agree checks that all files can share a plan, and takes the shortest of their frames for it.
func (w *Wiring) agree(all []*recording.Entry) error {
	cfg, first := w.Config, all[0]
	w.Rate, w.Format, w.ClockMHz = first.Rate, first.Format, first.ClockMHz
	for _, e := range all {
		f := e.Format
		const rule = "all recordings of an observation need the same"
		switch in := cfg.Input; {
		case in.Format != "auto" && in.Format != e.Name && in.Format != "pcap" && in.Format != captured(e):
			return cfg.Errorf("input.format", "is %s, but %q is %s", in.Format, e.Path, e.Name)
		case in.Bits != 0 && in.Bits != f.Bits:
			return cfg.Errorf("input.bits", "is %d, but %q has %d-bit samples", in.Bits, e.Path, f.Bits)
		case e.Rate.Samples != w.Rate.Samples || e.Rate.Seconds != w.Rate.Seconds:
			return fmt.Errorf("%q has %.10g samples a second, and %q has %.10g: %s", first.Path, w.Rate.Hz(), e.Path,
				e.Rate.Hz(), rule)
		case f.Bits != w.Format.Bits || f.Real != w.Format.Real:
			return fmt.Errorf("%q has %s samples, and %q has %s ones: %s", first.Path, kind(w.Format), e.Path, kind(f), rule)
		case !reflect.DeepEqual(f.Packing, w.Format.Packing) ||
			f.FrameSamples != first.Format.FrameSamples && (!timeFirst(e) || !timeFirst(first)):
			return fmt.Errorf("%q and %q differ in the coding or the order of their samples, or in the channels of a "+
				"frame: %s", first.Path, e.Path, rule)
		}
		w.Format.FrameSamples = min(w.Format.FrameSamples, f.FrameSamples)
	}
	w.passOnWarnings(all)
	return nil
}

// passOnWarnings gives each warning once, since the hundreds of files of a set share theirs.
func (w *Wiring) passOnWarnings(all []*recording.Entry) {
	files := map[string]int{}
	for _, e := range all {
		for _, warning := range e.Warnings {
			files[warning]++
		}
	}
	for _, e := range all {
		for _, warning := range e.Warnings {
			switch n := files[warning]; {
			case n == 1:
				w.warn("%q: %s", e.Path, warning)
			case n > 1:
				w.warn("%q and %d more: %s", e.Path, n-1, warning)
			}
			delete(files, warning)
		}
	}
}

// captured is the format of the packets in a capture, and empty for any other file.
func captured(e *recording.Entry) string {
	switch {
	case e.Name != "pcap":
		return ""
	case e.ClockMHz != 0:
		return "lofar"
	default:
		return "vdif"
	}
}

func kind(f kernels.Format) string {
	if f.Real {
		return fmt.Sprintf("%d-bit real", f.Bits)
	}
	return fmt.Sprintf("%d-bit complex", f.Bits)
}

// timeFirst reports whether time is the slowest axis of a file's payloads, so that any part of one is a payload too.
func timeFirst(e *recording.Entry) bool {
	return e.Format.Packing.Offset(e.Format.FrameSamples) == 8*e.PayloadBytes
}

// tune settles each subband's frequency, and each station's sidebands.
func (w *Wiring) tune(inputs [][]input) error {
	cfg, in := w.Config, w.Config.Input
	if len(in.Subbands) > 0 && w.ClockMHz == 0 {
		return cfg.Errorf("input.subbands", "numbers the subbands of LOFAR; for other recordings give input.frequencies_hz")
	}
	for subband, first := range inputs[0] {
		hz := first.pols[0].CentreHz
		switch {
		case in.FrequencyStepHz != 0:
			if hz = in.FrequenciesHz[0] + float64(subband)*in.FrequencyStepHz; hz <= 0 {
				return cfg.Errorf("input.frequency_step_hz", "would put subband %d at %g Hz", subband, hz)
			}
		case len(in.FrequenciesHz) > 0:
			hz = in.FrequenciesHz[subband]
		default:
			for station, own := range inputs {
				if other := own[subband].pols[0].CentreHz; math.Abs(other-hz) > 1e-6*w.Rate.Hz() {
					return fmt.Errorf("subband %d is centred on %.10g Hz at %s, and on %.10g Hz at %s: put the subbands in "+
						"one order with stations[].x; or if the files are bands of one station, list them all under its sources "+
						"in a config; or if the headers are wrong, set input.frequencies_hz",
						subband, hz, cfg.Stations[0].Name, other, cfg.Stations[station].Name)
				}
			}
		}
		if hz == 0 {
			hz = math.NaN()
		}
		w.CentresHz = append(w.CentresHz, hz)
	}
	for station, own := range inputs {
		sidebands, key := in.Sidebands, "input.sidebands"
		if given := cfg.Stations[station].Sidebands; len(given) > 0 {
			sidebands, key = given, config.StationKey(station, "sidebands")
		}
		if len(sidebands) > 1 && len(sidebands) != len(own) {
			return cfg.Errorf(key, "has %d values, for %d subbands; give one for each, or one for all", len(sidebands), len(own))
		}
		for subband := range own {
			if own[subband].inverted = own[subband].pols[0].Inverted; len(sidebands) > 0 {
				own[subband].inverted = sidebands[subband%len(sidebands)] == "lower"
			}
		}
	}
	return nil
}
