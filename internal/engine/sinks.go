package engine

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/config"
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
	files := output.BeamFiles{Observation: o, Array: oneScan(a)}
	if o.Plan.Beamformer != nil {
		files.Formats, files.Bits = cfg.Output.Beams, cfg.Beamformer.Bits
	}
	return files
}

// oneScan is the geometry of a run whose pointings never change.
func oneScan(a *array.Array) func(int) *array.Array { return func(int) *array.Array { return a } }

// queueLimit is the bytes that each sink of a live run may queue.
func queueLimit(cfg *config.Config) int64 { return int64(cfg.Output.QueueMB) * 1e6 }

// queueBytes is the memory of a live run's sinks when their queues are full. It depends on the length of blocks.
func queueBytes(cfg *config.Config, o *stages.Observation, a *array.Array) (bytes int64) {
	if writesVisibilities(cfg, o, "arrow") {
		bytes += output.VisibilityQueueBytes(o, len(o.Subbands), queueLimit(cfg))
	}
	if writesVisibilities(cfg, o, "uvh5") {
		for _, pointing := range output.Geometry(o, a) {
			bytes += output.VisibilityQueueBytes(o, len(pointing.Subbands), queueLimit(cfg))
		}
	}
	for range beamFiles(cfg, o, a).Formats {
		bytes += output.BeamQueueBytes(o, queueLimit(cfg))
	}
	return bytes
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
	if !output.KnowsFrequencies(o) {
		return cfg.Errorf("output.beams", "beam files need frequencies: %s", frequencyRemedy(&o.Plan))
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
	if !output.KnowsFrequencies(o) {
		return cfg.Errorf(key, "UVH5 needs frequencies: %s", frequencyRemedy(&o.Plan))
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

// openSinks gives the output stage's options their sinks and the size of their queues. scans gives the geometry of
// any scan so far, to many goroutines at once. The Arrow file is opened last: no other holds anything before its first
// write, so a failure leaks nothing.
func openSinks(cfg *config.Config, dir string, scans func(scan int) *array.Array, out *output.Options, resume bool) error {
	o := out.Observation
	out.QueueBytes = queueLimit(cfg)
	if files := beamFiles(cfg, o, scans(0)); len(files.Formats) > 0 {
		files.Dir, files.Array = filepath.Join(dir, beamFolder), scans
		if err := os.MkdirAll(files.Dir, 0o777); err != nil {
			return err
		}
		out.Beams = files.Sinks()
	}
	files := output.VisibilityFiles{Dir: dir, Observation: o, Array: scans, Resume: resume,
		Span:     cmp.Or(cfg.Duration, earthSpan),
		Rotation: output.Rotation{Bytes: int64(cfg.Output.RotateSizeMB) * 1e6, Time: cfg.Output.RotateTime}}
	if writesVisibilities(cfg, o, "uvh5") {
		out.Visibilities = files.UVH5()
	}
	if !writesVisibilities(cfg, o, "arrow") {
		return nil
	}
	sink, err := files.Arrow()
	if err == nil {
		out.Visibilities = append(out.Visibilities, sink)
	}
	return err
}
