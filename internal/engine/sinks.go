package engine

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format/geometry"
	"github.com/skyledger/skyledger/internal/format/uvh5"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/output"
)

const (
	// spareDescriptors covers the log, the ledger, the workers' pipes and the runtime.
	spareDescriptors = 64

	// earthSpan is how much of the Earth's orientation is stored for a run of unknown length: the longest duration.
	earthSpan = 366 * 24 * time.Hour
)

func writesVisibilities(cfg *config.Config, o *stages.Observation, format string) bool {
	return o.Plan.Correlates() && slices.Contains(cfg.Output.Visibilities, format)
}

// beamFiles has no formats where there are no beams to store.
func beamFiles(cfg *config.Config, o *stages.Observation, a *array.Array) output.BeamFiles {
	files := output.BeamFiles{Observation: o, Array: a}
	if o.Plan.Beamformer != nil {
		files.Formats, files.Bits = cfg.Output.Beams, cfg.Beamformer.Bits
	}
	return files
}

func knowsFrequencies(o *stages.Observation) bool {
	return !slices.ContainsFunc(o.Subbands, func(s stages.Subband) bool { return math.IsNaN(s.CentreHz) })
}

// sinkBytes is the memory that the files' writers keep, beyond output.HeapBytes. Block length has no say in it.
func sinkBytes(cfg *config.Config, o *stages.Observation, a *array.Array) int64 {
	bytes, _ := beamFiles(cfg, o, a).Needs()
	if writesVisibilities(cfg, o, "uvh5") {
		for _, pointing := range output.Geometry(o, a) {
			bytes += output.UVH5Bytes(pointing.Header)
		}
	}
	return bytes
}

// checkSinks refuses whatever an output would refuse later, when the run is under way.
func checkSinks(cfg *config.Config, o *stages.Observation, a *array.Array) error {
	if writesVisibilities(cfg, o, "uvh5") {
		if err := checkUVH5(cfg, o, a); err != nil {
			return err
		}
	}
	files := beamFiles(cfg, o, a)
	if len(files.Formats) == 0 {
		return nil
	}
	if !knowsFrequencies(o) {
		return cfg.Errorf("output.beams", "beam files need frequencies: set input.subbands and input.nyquist_zone")
	}
	if err := files.Check(); err != nil {
		return cfg.Errorf("output.beams", "%v", err)
	}
	_, descriptors := files.Needs()
	descriptors += len(o.Stations)*len(o.Lanes) + len(a.Pointings) + spareDescriptors
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil && uint64(descriptors) > limit.Cur {
		return cfg.Errorf("output.beams", "these beams need up to %d open files, and the limit is %d: "+
			"raise it with ulimit -n, or use fewer beams or formats", descriptors, limit.Cur)
	}
	return nil
}

func checkUVH5(cfg *config.Config, o *stages.Observation, a *array.Array) error {
	const key = "output.visibilities"
	if !knowsFrequencies(o) {
		return cfg.Errorf(key, "UVH5 needs frequencies: set input.subbands and input.nyquist_zone")
	}
	var names []string
	for _, pointing := range output.Geometry(o, a) {
		if err := uvh5.Check(pointing.Header); err != nil {
			return cfg.Errorf(key, "%v", err)
		}
		names = append(names, pointing.Header.Pointing)
	}
	if err := output.CheckPartNames(names); err != nil {
		return cfg.Errorf("pointings", "%v", err)
	}
	return nil
}

// openSinks opens the Arrow file last: no other holds anything before its first write, so a failure leaks nothing.
func (r *Replay) openSinks() error {
	cfg, dir, o := r.options.Config, r.options.Out, r.observation
	if files := beamFiles(cfg, o, r.array); len(files.Formats) > 0 {
		files.Dir = filepath.Join(dir, beamFolder)
		if err := os.MkdirAll(files.Dir, 0o777); err != nil {
			return err
		}
		r.output.Beams = files.Open
	}
	pointings := r.geometry()
	if writesVisibilities(cfg, o, "uvh5") {
		rotation := output.Rotation{Bytes: int64(cfg.Output.RotateSizeMB) * 1e6, Time: cfg.Output.RotateTime}
		for _, pointing := range pointings {
			stem := filepath.Join(dir, visibilitiesStem)
			if len(r.array.Pointings) > 1 {
				stem += "-" + pointing.Header.Pointing
			}
			r.output.Visibilities = append(r.output.Visibilities, output.NewUVH5Sink(stem, pointing, rotation))
		}
	}
	if !writesVisibilities(cfg, o, "arrow") {
		return nil
	}
	if r.array.Located && len(pointings) > 0 {
		if err := geometry.Write(filepath.Join(dir, geometry.FileName), pointings); err != nil {
			return err
		}
	}
	sink, err := output.NewArrowSink(filepath.Join(dir, visibilitiesStem+".arrows"), o)
	if err == nil {
		r.output.Visibilities = append(r.output.Visibilities, sink)
	}
	return err
}

// geometry describes the visibilities, if there are any of known frequency, without decades of Earth orientation.
func (r *Replay) geometry() []geometry.Pointing {
	o, trimmed := r.observation, *r.array
	if !o.Plan.Correlates() || !knowsFrequencies(o) {
		return nil
	}
	start := r.ingest.Start()
	// The centre of a last, partial integration can lie after the end.
	span := cmp.Or(r.options.Config.Duration, earthSpan) + o.Rate.Duration(o.Timeline.IntegrationSamples())
	trimmed.Earth = trimmed.Earth.Trim(start, start.Add(span))
	return output.Geometry(o, &trimmed)
}
