package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/pprof"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/flagging/report"
	"github.com/skyledger/skyledger/internal/backends"
	"github.com/skyledger/skyledger/internal/engine"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/stages/output"
)

const (
	fromMemory = "LOFAR packets from a loop in memory, through ingest, the worker, integration and the ledger, into " +
		"sinks that discard; without start-up and shutdown."
	fromFiles = "from LOFAR recordings that were just written, through ingest, the worker, integration and the " +
		"ledger, to synced files of products; without start-up and shutdown."

	// standbyPatience is ample for a second worker to pin all of a large machine's memory.
	standbyPatience = 2 * time.Minute
)

// trial is one measurement of the pipeline.
type trial struct {
	Options
	shape    Shape
	duration time.Duration // 0 chooses by backend
	profile  string        // a path, or empty
}

func pipelineSubbands(o Options) int {
	if o.Backend == "cpu" {
		return 4
	}
	return lofar.MaxBeamlets(o.Bits)
}

// defaultSamples is the length of recordings that take a moment to replay.
func defaultSamples(o Options, s Shape) int64 {
	const longest = 4 * time.Second
	bytes := int64(4e9)
	if o.Backend == "cpu" {
		bytes = 1e8
	}
	return min(bytes/int64(s.Stations*s.Subbands*s.Bits/2), lofar.Rate(clockMHz).Count(longest))
}

// measure returns a run that has its Seconds, even with an error, if only the checks after it failed.
func (t trial) measure(ctx context.Context) (run PipelineRun, err error) {
	dir, err := os.MkdirTemp("", "skyledger-bench-")
	if err == nil {
		defer os.RemoveAll(dir)
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return run, err
	}
	debug.FreeOSMemory() // that of earlier measurements
	usage := startMeter()
	defer usage.stop()

	began, rate := time.Now(), lofar.Rate(clockMHz)
	packets := max(cmp.Or(rate.Count(t.duration), defaultSamples(t.Options, t.shape))/lofar.PacketSamples, 1)
	input := newLoops(dir, t.shape, packets)
	w := &witness{samples: packets * lofar.PacketSamples}
	o, err := t.prepare(filepath.Join(dir, "out"), input, w)
	if err != nil {
		return run, err
	}
	run = PipelineRun{Shape: t.shape, BeamStations: t.beamStations(t.shape), LoopBytes: input.bytes,
		DataSeconds: rate.Duration(w.samples).Seconds(), Includes: fromMemory}
	if run.Outside.Input = time.Since(began).Seconds(); t.Files {
		run.Includes = fromFiles
	}
	if err := t.replay(ctx, o, w, usage, &run); err != nil {
		return run, err
	}
	return run, t.check(o.Out, input, w, &run)
}

func (t trial) prepare(out string, input *loops, w *witness) (o engine.Options, err error) {
	o = engine.Options{Out: out, Drills: t.Drills, Log: t.Log, Measuring: engine.Measuring{
		AwaitStandby: standbyPatience,
		Sinks:        func(sinks *output.Options) { w.attach(sinks, t.Drills) }}}
	if o.Config, err = describe(t.Options, t.shape, input); err != nil {
		return o, err
	}
	if !t.Files {
		o.Measuring.Open = input.opener()
	} else if err := input.save(); err != nil {
		return o, fmt.Errorf("making recordings (TMPDIR chooses where): %w", err)
	}
	return o, nil
}

// replay runs the pipeline, and fills in the times.
func (t trial) replay(ctx context.Context, o engine.Options, w *witness, usage *meter, run *PipelineRun) (err error) {
	var profile *os.File
	if t.profile != "" {
		if profile, err = os.Create(t.profile); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, profile.Close()) }()
	}
	opened := time.Now()
	replay, err := engine.OpenReplay(ctx, o)
	if err != nil {
		return err
	}
	var profileErr error
	if profile != nil {
		profileErr = pprof.StartCPUProfile(profile)
		defer pprof.StopCPUProfile()
	}
	info := replay.Status().Info
	run.backend, run.device, run.Budget = info.Backend, info.Device, replay.Budget()
	run.HugeBytes = hugeBytes()
	var after Processor
	before, began := usage.read(), time.Now()
	w.ending = func() { after = usage.read() }
	if err := cmp.Or(replay.Run(ctx), profileErr); err != nil {
		return err
	}
	ended := time.Now()
	if after == (Processor{}) || t.Files { // files are closed after their last integration
		after = usage.read()
	}
	run.InputBytes, _ = replay.Progress()
	run.Processor, run.PeakBytes = after.since(before), usage.peak()
	run.setTimes(replay.Times(), began.Sub(opened), ended.Sub(began))
	for _, arrival := range w.arrivals {
		run.Arrivals = append(run.Arrivals, arrival.Sub(began).Seconds())
	}
	length := w.observation.Timeline.IntegrationSamples()
	if whole := int(w.samples / length); whole > 1 && whole <= len(run.Arrivals) {
		between := w.observation.Rate.Duration(int64(whole-1) * length)
		run.Steady = between.Seconds() / (run.Arrivals[whole-1] - run.Arrivals[0])
	}
	beamed := run.Shape
	beamed.Stations = run.BeamStations
	run.BeamTOPS = beamed.beamOperations(float64(w.samples)) / run.Seconds / 1e12
	return nil
}

// check refuses a replay that was fast because it skipped work or got it wrong, or slow because of a fault that
// nobody asked for.
func (t trial) check(out string, input *loops, w *witness, run *PipelineRun) error {
	summary, err := report.Load(out)
	if err != nil {
		return err
	}
	var lost int64
	for _, station := range summary.Stations {
		lost += station.Expected - station.Good - station.Flagged[flagging.RFI]
		run.RFIShare += float64(station.Flagged[flagging.RFI]) / float64(station.Expected) / float64(len(summary.Stations))
	}
	if len(t.Drills) > 0 {
		run.Faults = newFaultCost(summary, lost, run.Arrivals)
	}
	for _, fault := range summary.Faults {
		if !fault.Injected {
			return fmt.Errorf("the backend failed during the measurement: %s", fault.Message)
		}
	}
	switch {
	case len(t.Drills) > 0 && len(summary.Faults) == 0:
		return fmt.Errorf("no fault was injected: the blocks are numbered 0 to %d", summary.Blocks.Total-1)
	case len(t.Drills) == 0 && lost > 0:
		return fmt.Errorf("%d samples were not processed", lost)
	}
	for _, product := range summary.Products {
		if product.Lost == product.Expected {
			return errors.New("the recordings are too short for a whole spectrum or beam sample: ask for a longer --duration")
		}
	}
	tolerance := backends.CUDATolerance
	if run.backend == "cpu" {
		tolerance = backends.CPUTolerance
	}
	run.Checked, err = w.verify(input, tolerance, lost > 0)
	return err
}
