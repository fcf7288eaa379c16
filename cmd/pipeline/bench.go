package main

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/bench"
	"github.com/skyledger/skyledger/kernels"
)

func benchCommand() *cobra.Command {
	o := bench.Options{Drills: drills{}}
	var only string
	var asJSON bool
	c := &cobra.Command{
		Use:   "bench",
		Short: "Time each kernel and the whole pipeline",
		Long: "Time each kernel on a random block, checking its results, and the whole pipeline on packets of noise\n" +
			"from memory, or from files to files in a temporary folder.\n" +
			"TOPS counts 8 operations for each pair of inputs in the lower triangle, or for each input and beam, in\n" +
			"each sample. Gsample/s counts complex samples of one polarisation.",
		Example: "  pipeline bench --stations 64,256 --only kernels\n" +
			"  pipeline bench --only pipeline --stations 76 --subbands 488 --delays --duration 3s,30s",
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) error {
			o.Kernels, o.Pipeline = only == "" || only == "kernels", only == "" || only == "pipeline"
			if err := checkBench(o); err != nil {
				return err
			}
			o.Log = (&console{out: c.ErrOrStderr()}).logger()
			result, err := bench.Run(c.Context(), o, cuda.Open)
			switch {
			case err != nil && (result == nil || len(result.Pipeline) == 0):
				return err
			case asJSON:
				return cmp.Or(err, writeJSON(c.OutOrStdout(), result))
			}
			return cmp.Or(err, result.WriteText(c.OutOrStdout()))
		},
	}
	f := c.Flags()
	f.StringVar(&o.Backend, "backend", "auto", "auto, cuda or cpu")
	f.IntVar(&o.Device, "device", 0, "the driver's number for the card")
	f.IntSliceVar(&o.Stations, "stations", []int{12, 64}, "counts of stations, each measured in turn")
	f.IntVar(&o.Channels, "channels", 64, "channels in each subband")
	f.IntVar(&o.Subbands, "subbands", 0, "subbands (default enough to keep the backend busy)")
	f.IntVar(&o.Spectra, "spectra", 3072, "spectra in the kernels' block")
	f.IntVar(&o.Bits, "bits", 8, "bits of a sample's real or imaginary part: 4, 8 or 16")
	f.IntVar(&o.Beams, "beams", 0, "also form so many coherent beams of Stokes I from all stations; implies --delays")
	f.IntVar(&o.Average, "average", 16, "spectra in each sample of a beam")
	f.BoolVar(&o.Delays, "delays", false, "track delays")
	f.IntVar(&o.Repeats, "repeats", 5, "timings of each kernel, after one to warm up")
	f.Var((*durations)(&o.Durations), "duration",
		"data times for the pipeline, each measured in turn (default up to 4 GB; 100 MB on the CPU)")
	f.IntVar(&o.BeamStations, "beam-stations", 0, "the pipeline's beams use only the first so many stations")
	f.BoolVar(&o.RFI, "rfi", false, "the pipeline flags by spectral kurtosis")
	f.BoolVar(&o.Files, "files", false, "the pipeline reads recordings and writes its products, under TMPDIR")
	f.StringArrayVar(&o.Sets, "set", nil, "set a config key of the pipeline, as `key=value`; repeatable")
	f.StringVar(&o.Profile, "cpuprofile", "", "write a profile of the pipeline's timed run to this file")
	drills(o.Drills).register(c)
	f.StringVar(&only, "only", "", "kernels or pipeline (default both)")
	f.BoolVar(&asJSON, "json", false, "print JSON")
	return c
}

func checkBench(o bench.Options) error {
	switch {
	case !o.Kernels && !o.Pipeline:
		return usagef("--only takes kernels or pipeline")
	case !slices.Contains([]string{"auto", "cuda", "cpu"}, o.Backend):
		return usagef("--backend takes auto, cuda or cpu")
	case !slices.Contains([]int{4, 8, 16}, o.Bits):
		return usagef("--bits takes 4, 8 or 16")
	case bits.OnesCount(uint(o.Channels)) != 1:
		return usagef("--channels takes a power of two")
	case slices.ContainsFunc(o.Durations, func(d time.Duration) bool { return d < 0 || d > 10*time.Minute }):
		return usagef("--duration takes up to 10m")
	}
	for _, f := range []struct {
		name        string
		values      []int
		least, most int
	}{
		{"stations", o.Stations, 1, kernels.MaxStations},
		{"channels", []int{o.Channels}, 1, kernels.MaxChannels},
		{"subbands", []int{o.Subbands}, 0, 4096},
		{"spectra", []int{o.Spectra}, 1, 1 << 16},
		{"beams", []int{o.Beams}, 0, kernels.MaxBeams},
		{"beam-stations", []int{o.BeamStations}, 0, kernels.MaxStations},
		{"average", []int{o.Average}, 1, 1 << 16},
		{"repeats", []int{o.Repeats}, 1, 10000},
	} {
		if len(f.values) == 0 || slices.Min(f.values) < f.least || slices.Max(f.values) > f.most {
			return usagef("--%s takes %d to %d", f.name, f.least, f.most)
		}
	}
	if o.Kernels && o.Beams > 0 && o.Spectra%o.Average != 0 {
		return usagef("--spectra, %d, must be a multiple of --average, %d", o.Spectra, o.Average)
	}
	return nil
}
