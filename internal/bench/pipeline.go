package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/flagging/report"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/engine"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/sim"
)

const (
	clockMHz = 200

	includes = "from reading cached LOFAR recordings to summed integrations and the ledger, with the first touch " +
		"of each buffer; without the worker's start, a standby, or files of products."
)

// PipelineRun is the speed of a whole replay.
type PipelineRun struct {
	Shape
	DataSeconds float64 `json:"data_seconds"`
	Seconds     float64 `json:"seconds"`
	CPUSeconds  float64 `json:"cpu_seconds"` // of this process and the worker, with the worker's start
	InputBytes  int64   `json:"input_bytes"`
	InputGBps   float64 `json:"input_gb_per_s"`
	RealTime    float64 `json:"times_real_time"`
	BeamTOPS    float64 `json:"beam_tops,omitempty"` // the beamformer's work, over the time of everything
	Includes    string  `json:"includes"`

	device string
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

func timePipeline(ctx context.Context, o Options, s Shape) (PipelineRun, error) {
	if most := lofar.MaxBeamlets(s.Bits); s.Subbands > most {
		return PipelineRun{}, fmt.Errorf("a packet holds at most %d subbands of %d bits: ask for fewer, or for "+
			"--only kernels", most, s.Bits)
	}
	dir, err := os.MkdirTemp("", "skyledger-bench-")
	if err != nil {
		return PipelineRun{}, err
	}
	defer os.RemoveAll(dir)

	rate, frame := lofar.Rate(clockMHz), lofar.Format(s.Bits).FrameSamples
	packets := max(int(cmp.Or(rate.Count(o.Duration), defaultSamples(o, s)))/frame, 1)
	paths, err := record(dir, s, packets)
	if err != nil {
		return PipelineRun{}, fmt.Errorf("making recordings (TMPDIR chooses where): %w", err)
	}
	cfg, err := config.FromFiles(paths, append(steering(s), "backend="+o.Backend, fmt.Sprint("device=", o.Device),
		fmt.Sprint("channels=", s.Channels), "standby=false", "on_gpu_loss=stop"))
	if err != nil {
		return PipelineRun{}, err
	}
	cfg.Output.Visibilities, cfg.Output.Beams = nil, nil

	out := filepath.Join(dir, "out")
	replay, err := engine.OpenReplay(ctx, engine.Options{Config: cfg, Out: out})
	if err != nil {
		return PipelineRun{}, err
	}
	run := PipelineRun{Shape: s, DataSeconds: rate.Duration(int64(packets * frame)).Seconds(), Includes: includes,
		device: replay.Status().Info.Device}
	began, used := time.Now(), cpuSeconds()
	if err := replay.Run(ctx); err != nil {
		return PipelineRun{}, err
	}
	run.Seconds, run.CPUSeconds = time.Since(began).Seconds(), cpuSeconds()-used
	run.InputBytes, _ = replay.Progress()
	run.InputGBps, run.RealTime = float64(run.InputBytes)/run.Seconds/1e9, run.DataSeconds/run.Seconds
	run.BeamTOPS = s.beamOperations(float64(packets*frame)) / run.Seconds / 1e12
	return run, checkClean(out)
}

// steering is the settings of an array the size of LOFAR's core, which tracks a source that never sets there.
func steering(s Shape) []string {
	if !s.Delays {
		return nil
	}
	const (
		radiusMetres, goldenAngle = 2000, 2.39996
		firstSubband              = 100
		direction                 = "ra: 08h00m00s, dec: %.5fdeg"
		decDegrees, fanDegrees    = 70.0, 1.0
	)
	sets := []string{
		"site={longitude: 6.87, latitude: 52.91, height_m: 50}", "input.nyquist_zone=2",
		fmt.Sprintf("input.subbands=[%d..%d]", firstSubband, firstSubband+s.Subbands-1),
		fmt.Sprintf("pointing={"+direction+"}", decDegrees),
	}
	for station := range s.Stations {
		radius := radiusMetres * math.Sqrt(float64(station)/float64(s.Stations))
		east, north := math.Sincos(goldenAngle * float64(station))
		sets = append(sets, fmt.Sprintf("stations.%d.enu_m=[%.3f, %.3f, 0]", station, radius*east, radius*north))
	}
	if s.Beams == 0 {
		return sets
	}
	beams := make([]string, s.Beams)
	for i := range beams {
		beams[i] = fmt.Sprintf("{name: b%d, "+direction+"}", i, decDegrees+fanDegrees*float64(i)/float64(s.Beams))
	}
	return append(sets, fmt.Sprintf("beamformer={time_integration: %d, beams: [%s]}", s.Average, strings.Join(beams, ", ")))
}

// cpuSeconds is the processor time of this process, and of its children that have ended.
func cpuSeconds() (seconds float64) {
	for _, who := range []int{unix.RUSAGE_SELF, unix.RUSAGE_CHILDREN} {
		var usage unix.Rusage
		_ = unix.Getrusage(who, &usage) // fails only on a wrong argument
		seconds += time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
	}
	return seconds
}

// record writes a recording for each station.
func record(dir string, s Shape, packets int) ([]string, error) {
	const start = 1_700_000_000 // seconds since 1970
	var paths []string
	var writing errgroup.Group
	writing.SetLimit(runtime.GOMAXPROCS(0))
	for station := range s.Stations {
		path := filepath.Join(dir, fmt.Sprintf("S%04d.raw", station))
		noise := sim.Noise{Seed: uint64(station), ClockMHz: clockMHz, Bits: s.Bits, Beamlets: s.Subbands,
			First: lofar.Rate(clockMHz).Count(start * time.Second), Packets: packets}
		paths = append(paths, path)
		writing.Go(func() error { return noise.Write(path) })
	}
	return paths, writing.Wait()
}

// checkClean refuses a replay that was fast because it skipped work, or slow because it repeated some.
func checkClean(out string) error {
	summary, err := report.Load(out)
	if err != nil {
		return err
	}
	if len(summary.Faults) > 0 {
		return fmt.Errorf("the backend failed during the measurement: %s", summary.Faults[0].Message)
	}
	for _, station := range summary.Stations {
		if station.Good != station.Expected {
			return fmt.Errorf("only %d of the %d samples of %s were processed", station.Good, station.Expected, station.Name)
		}
	}
	for _, product := range summary.Products {
		if product.Lost == product.Expected {
			return errors.New("the recordings are too short for a whole spectrum or beam sample: ask for a longer --duration")
		}
	}
	return nil
}
