package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/recording"
	"github.com/skyledger/skyledger/internal/wiring"
	"github.com/skyledger/skyledger/kernels"
)

// openFile opens a recording of the run.
func (r *pipeline) openFile(path string) (*recording.File, error) {
	if open := r.options.Measuring.Open; open != nil {
		return open(path)
	}
	return r.library.Open(path)
}

// findLanes looks at the sources, and groups their subbands. It may complete the run's config from them.
func (r *pipeline) findLanes() (*grouping, error) {
	cfg := r.options.Config
	files, err := r.describeFiles()
	if err != nil {
		return nil, blameUnset(cfg, err)
	}
	if files != nil {
		return r.wire(files)
	}
	if cfg.Bare() { // each file of LOFAR packets is one station
		if cfg, err = cfg.Found(cfg.Unfound()); err != nil {
			return nil, err
		}
		r.options.Config = cfg
	}
	if key := packedKey(cfg); key == "input.format" && r.live {
		return nil, cfg.Errorf(key, "a live run takes lofar or vdif")
	} else if key != "" {
		return nil, cfg.Errorf(key, "does not apply to LOFAR packets, which the sources are taken to hold")
	}
	infos, err := probe(cfg, r.live, r.openFile)
	if err != nil {
		return nil, err
	}
	if given, hz := cfg.Input.SampleRateHz, infos[0][0].Rate.Hz(); given != 0 && given != hz {
		return nil, cfg.Errorf("input.sample_rate_hz", "is %.10g, but the LOFAR packets have %.10g", given, hz)
	}
	warnOfLanes(cfg, infos, r.log)
	return group(cfg, infos)
}

// blameUnset makes the want of a key a mistake in the config.
func blameUnset(cfg *config.Config, err error) error {
	if unset, ok := errors.AsType[*format.Unset](err); ok {
		return cfg.Errorf(unset.Key, "%w", err)
	}
	return err
}

// packedKey is one that a config sets and that LOFAR packets cannot honour, if there is one.
func packedKey(cfg *config.Config) string {
	switch in := cfg.Input; {
	case in.Format != "auto" && in.Format != "lofar":
		return "input.format"
	case in.Threads == config.ThreadsAreStations || in.Threads == config.ThreadsArePolarisations:
		return "input.threads"
	case len(in.Sidebands) > 0:
		return "input.sidebands"
	case in.Encoding == format.OffsetBinary:
		return "input.encoding"
	case in.FrequencyStepHz != 0:
		return "input.frequency_step_hz"
	}
	for i, s := range cfg.Stations {
		if at := slices.Index([]bool{s.ID != "", s.X != nil, len(s.Sidebands) > 0}, true); at >= 0 {
			return config.StationKey(i, []string{"id", "x", "sidebands"}[at])
		}
	}
	return ""
}

// threadIDs lists, for each source, the threads that the config says it has.
func threadIDs(cfg *config.Config) map[string][]int {
	ids := map[string][]int{}
	for _, s := range cfg.Stations {
		if len(s.Sources) == 1 {
			ids[s.Sources[0]] = append(ids[s.Sources[0]], s.ThreadIDs()...)
		}
	}
	return ids
}

// describeFiles describes every source by its path, unless the first holds LOFAR packets.
func (r *pipeline) describeFiles() (map[string]*recording.Entry, error) {
	cfg := r.options.Config
	first := cfg.Stations[0].Sources[0]
	if r.live || isLive(first) || r.options.Measuring.Open != nil {
		return r.heard, nil
	}
	files, ids := map[string]*recording.Entry{}, threadIDs(cfg)
	for i, station := range cfg.Stations {
		for j, path := range station.Sources {
			if isLive(path) {
				return nil, liveInReplay(cfg, i, j)
			}
			if files[path] != nil {
				continue
			}
			entry, err := r.library.Describe(path, ids[path])
			switch {
			case err != nil:
				return nil, err
			case entry == nil && path == first:
				return nil, nil
			case entry == nil:
				return nil, mixedFormats(path, first)
			}
			files[path] = entry
		}
	}
	return files, nil
}

func mixedFormats(lofar, other string) error {
	return fmt.Errorf("%q holds LOFAR packets, and %q does not: they cannot be one observation", lofar, other)
}

// wire groups the subbands of sources in any other format than LOFAR's.
func (r *pipeline) wire(files map[string]*recording.Entry) (*grouping, error) {
	if !slices.ContainsFunc(slices.Collect(maps.Values(files)), func(e *recording.Entry) bool { return !e.Void }) {
		first := files[r.options.Config.Stations[0].Sources[0]]
		return nil, fmt.Errorf("%q is %s, but has no usable samples: %s", first.Path, first.Name,
			cmp.Or(strings.Join(first.Warnings, "; "), "its frames are all invalid, or it is cut short within the first"))
	}
	w, err := wiring.New(r.options.Config, files)
	if err != nil {
		return nil, err
	}
	for _, warning := range w.Warnings {
		r.log.Warn(warning)
	}
	r.options.Config = w.Config
	r.suitChannels(w)
	g := &grouping{subbands: w.Subbands, lanes: w.Lanes, wiring: w, sources: make([][]string, len(w.Strands))}
	g.info = format.Info{Name: w.Strands[0][0][0].Set.Files[0].Name, Rate: w.Rate, Format: w.Format, ClockMHz: w.ClockMHz}
	for station, lanes := range w.Strands {
		for _, strands := range lanes {
			g.sources[station] = append(g.sources[station], strands[0].Set.Files[0].Path)
			for _, strand := range strands {
				g.bytesPerSecond += float64(strand.Bytes) * w.Rate.Hz() / float64(w.Format.FrameSamples)
			}
		}
	}
	return g, nil
}

// suitChannels takes fewer channels than the default where the recordings are too short for one spectrum of those.
func (r *pipeline) suitChannels(w *wiring.Wiring) {
	cfg, usual := w.Config, w.Config.Channels
	tooShort := func() bool {
		bank := filterBank(cfg.Channels, cfg.Taps, w.Format)
		return int64(bank.Window()+bank.Stride()) > w.Samples
	}
	for w.Samples > 0 && !cfg.Given("channels") && cfg.Channels > 1 && tooShort() {
		cfg.Channels /= 2
	}
	if cfg.Channels != usual {
		r.log.Warn(fmt.Sprintf("channels: the recordings have only %d samples, too few for the default of %d, so %d is taken",
			w.Samples, usual, cfg.Channels))
	}
}

// frequencyRemedy says how to give the subbands' frequencies.
func frequencyRemedy(plan *kernels.Plan) string {
	if plan.Format.Packing != nil {
		return "set input.frequencies_hz to each subband's centre"
	}
	return "set input.subbands and input.nyquist_zone"
}
