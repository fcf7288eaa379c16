// Package bench measures each kernel, and the whole pipeline, on random data.
package bench

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/kernels/device"
)

// Options say what to measure. Each count of stations gives one row of each kind.
type Options struct {
	Backend  string // auto, cuda or cpu
	Device   int
	Stations []int
	Channels int
	Subbands int // 0 chooses enough to keep the backend busy
	Bits     int

	Beams   int  // coherent ones of Stokes I from all stations, beside the visibilities
	Average int  // spectra in a sample of a beam; it divides Spectra
	Delays  bool // beams imply them

	Kernels bool
	Spectra int // in the block that the kernels process
	Repeats int

	// The pipeline is measured for each duration.
	Pipeline     bool
	Durations    []time.Duration // of the recordings; 0 or none chooses by backend
	BeamStations int             // the first so many form the beams; 0 is all
	RFI          bool            // with spectral kurtosis
	Files        bool            // from files to files
	Sets         []string        // of the config, as key=value
	Drills       map[int64][]kernels.Drill
	Profile      string      // where the first run's processor profile goes; later ones get .2, .3 and so on
	Log          *zap.Logger // may be nil
}

func (o Options) beamStations(s Shape) int {
	if s.Beams == 0 {
		return 0
	}
	return min(cmp.Or(o.BeamStations, s.Stations), s.Stations)
}

// Report is all that was measured.
type Report struct {
	Backend  string        `json:"backend"`
	Device   string        `json:"device"`
	Kernels  []KernelRun   `json:"kernels"`
	Pipeline []PipelineRun `json:"pipeline"`
}

// Shape is the size of one measurement. There are always two polarisations.
type Shape struct {
	Stations int `json:"stations"`
	Subbands int `json:"subbands"`
	Channels int `json:"channels"`
	Bits     int `json:"bits"`

	Beams   int  `json:"beams"`
	Average int  `json:"average,omitempty"`
	Delays  bool `json:"delays"`
}

func (o Options) shape(stations, defaultSubbands int) Shape {
	s := Shape{Stations: stations, Subbands: cmp.Or(o.Subbands, defaultSubbands), Channels: o.Channels, Bits: o.Bits,
		Delays: o.Delays}
	if o.Beams > 0 {
		s.Beams, s.Average, s.Delays = o.Beams, o.Average, true
	}
	return s
}

// beamOperations counts 8 for each station, beam, polarisation and sample, given the samples of one subband.
func (s Shape) beamOperations(samples float64) float64 {
	return 8 * float64(s.Stations) * float64(s.Beams) * 2 * float64(s.Subbands) * samples
}

// extras is a sentence about the delays and beams, if there are any.
func (s Shape) extras() string {
	switch {
	case s.Beams > 0:
		return fmt.Sprintf("With delays, and %d beams of Stokes I averaged over %d spectra.\n", s.Beams, s.Average)
	case s.Delays:
		return "With delays.\n"
	}
	return ""
}

func (s Shape) String() string {
	return fmt.Sprintf("%d stations, %d subbands and %d channels", s.Stations, s.Subbands, s.Channels)
}

// Run measures. Unlike an observation, it loads CUDA in this process, through load. With an error, it may return
// what it measured before.
func Run(ctx context.Context, o Options, load func() (*cuda.Driver, error)) (*Report, error) {
	if o.Backend != "cpu" {
		_, err := load()
		switch {
		case err == nil:
			o.Backend = "cuda"
		case o.Backend == "auto":
			o.Backend = "cpu"
		default:
			return nil, device.Classify(err)
		}
	}
	r := &Report{Backend: o.Backend, Kernels: []KernelRun{}, Pipeline: []PipelineRun{}}
	for _, stations := range o.Stations {
		if o.Kernels {
			shape := o.shape(stations, kernelSubbands(o, stations))
			run, err := timeKernels(ctx, o, shape, load)
			if err != nil {
				return nil, fmt.Errorf("the kernels, at %v: %w", shape, err)
			}
			r.Kernels, r.Device = append(r.Kernels, run), run.device
		}
		if o.Pipeline {
			shape := o.shape(stations, pipelineSubbands(o))
			if err := r.addPipeline(ctx, o, shape); err != nil {
				return r, fmt.Errorf("the pipeline, at %v: %w", shape, err)
			}
		}
	}
	return r, nil
}

func (r *Report) addPipeline(ctx context.Context, o Options, shape Shape) error {
	durations := o.Durations
	if len(durations) == 0 {
		durations = []time.Duration{0}
	}
	for _, duration := range durations {
		t := trial{o, shape, duration, o.Profile}
		if t.profile != "" && len(r.Pipeline) > 0 {
			t.profile += fmt.Sprint(".", len(r.Pipeline)+1)
		}
		run, err := t.measure(ctx)
		if run.Seconds > 0 {
			if err != nil {
				run.Failure = err.Error()
			}
			r.Pipeline, r.Device = append(r.Pipeline, run), run.device
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// WriteText prints the report as tables.
func (r *Report) WriteText(w io.Writer) error {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(t, "Backend %s (%s)\n", r.Backend, r.Device)
	if len(r.Kernels) > 0 {
		fmt.Fprintf(t, "\nKernels: %d-bit samples, %d spectra, median of %d, without copies to and from a card.\n",
			r.Kernels[0].Bits, r.Kernels[0].Spectra, r.Kernels[0].Repeats)
		fmt.Fprint(t, r.Kernels[0].extras())
		fmt.Fprintln(t, "stations\tsubbands\tchannels\tkernel\tms\trate\terror against float64")
	}
	for _, run := range r.Kernels {
		for _, k := range run.Timings {
			rate := "-"
			if k.Unit != "" {
				rate = fmt.Sprintf("%.3g %s", k.Rate, k.Unit)
			}
			fmt.Fprintf(t, "%d\t%d\t%d\t%s\t%.3f\t%s\t%.1e\n",
				run.Stations, run.Subbands, run.Channels, k.Kernel, 1e3*k.Seconds, rate, run.Error)
		}
	}
	if len(r.Pipeline) > 0 {
		fmt.Fprintf(t, "\nWhole pipeline: %s\n%s", r.Pipeline[0].Includes, r.Pipeline[0].extras())
		fmt.Fprintln(t, "stations\tsubbands\tchannels\tdata s\twall s\tinput GB/s\tx real time\tprocessor s\tbeam TOPS")
	}
	for _, run := range r.Pipeline {
		beams := "-"
		if run.Beams > 0 {
			beams = fmt.Sprintf("%.3g", run.BeamTOPS)
		}
		fmt.Fprintf(t, "%d\t%d\t%d\t%.2f\t%.3f\t%.3g\t%.3g\t%.2f\t%s\n", run.Stations, run.Subbands, run.Channels,
			run.DataSeconds, run.Seconds, run.InputGBps, run.RealTime, run.CPUSeconds, beams)
	}
	for _, run := range r.Pipeline {
		run.writeDetails(t)
	}
	return t.Flush()
}
