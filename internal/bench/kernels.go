package bench

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/backends"
	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/internal/shm"
	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/kernels/cpu"
)

// KernelRun is the kernels' speed on one block.
type KernelRun struct {
	Shape
	Spectra int      `json:"spectra"`
	Repeats int      `json:"repeats"`
	Variant string   `json:"variant"`
	Batch   int      `json:"batch"`
	Error   float64  `json:"error"` // relative, of a sample of the results against the float64 reference
	Timings []Timing `json:"timings"`

	device string
}

// Timing is one kernel's median time. A kernel whose work we cannot count has no rate.
type Timing struct {
	Kernel  string  `json:"kernel"`
	Seconds float64 `json:"seconds"`
	Fastest float64 `json:"fastest_seconds"` // the best repeat, which a busy machine disturbs least
	Rate    float64 `json:"rate,omitempty"`
	Unit    string  `json:"unit,omitempty"`
}

func kernelSubbands(o Options, stations int) int {
	if o.Backend == "cpu" {
		return 1
	}
	const stationChannels, mostSubbands = 64 * 2048, 256
	return min(max(stationChannels/(stations*o.Channels), 1), mostSubbands)
}

// plan is for one block, which lies in one cell of delays if it has any.
func (s Shape) plan(spectra int) (*kernels.Plan, error) {
	shape := randomblock.Shape{Stations: s.Stations, Channels: s.Channels, Spectra: spectra, Bits: s.Bits,
		Subbands: []int{s.Subbands}}
	if s.Delays {
		shape.Cells = 1
	}
	if s.Beams > 0 {
		shape.Beamformer = randomblock.BeamShape{Channels: s.Channels, Samples: spectra / s.Average, Average: s.Average,
			Beams: []kernels.Beams{{Coherent: s.Beams}}}
	}
	return randomblock.Plan(shape, 1)
}

func timeKernels(ctx context.Context, o Options, s Shape, load func() (*cuda.Driver, error)) (KernelRun, error) {
	plan, err := s.plan(o.Spectra)
	if err != nil {
		return KernelRun{}, err
	}
	const alignment = 256
	bytes, tolerance := randomblock.Bytes(plan, alignment), backends.CUDATolerance
	wanted := int64(bytes)
	if o.Backend == "cpu" {
		wanted, tolerance = wanted+cpu.HeapBytes(plan, cpu.Options{}), backends.CPUTolerance
	}
	if available, err := shm.Available(os.DirFS("/")); err == nil && wanted > available {
		return KernelRun{}, fmt.Errorf("the block needs %d MB of memory, and %d MB is available: ask for less",
			wanted/1e6, available/1e6)
	}
	// Not on Go's heap, since a card copies to it.
	memory, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return KernelRun{}, fmt.Errorf("mapping %d bytes: %w", bytes, err)
	}
	_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // only makes filling it faster
	d, err := backends.Opener(load)(worker.Setup{Plan: plan, Backend: o.Backend, Device: o.Device}, memory)
	if err != nil {
		return KernelRun{}, err
	}
	defer func() {
		if d.Close() == nil { // otherwise a copy may still be running
			_ = unix.Munmap(memory)
		}
	}()
	backend, err := d.Open(plan, 0)
	if err != nil {
		return KernelRun{}, err
	}
	defer backend.Close()

	rest := memory
	block := randomblock.Block(plan, randomblock.Options{Seed: 1}, func(bytes int) (part []byte) {
		part, rest = rest[:bytes:bytes], rest[(bytes+alignment-1)/alignment*alignment:]
		return part
	})
	info := backend.Info()
	run := KernelRun{Shape: s, Spectra: o.Spectra, Repeats: o.Repeats, Variant: info.Kernels, Batch: info.Batch,
		device: info.Device}
	if run.Timings, err = medians(ctx, backend, block, o.Repeats); err != nil {
		return KernelRun{}, err
	}
	for i := range run.Timings {
		run.Timings[i].rate(s, o.Spectra)
	}
	if run.Error, err = spotCheck(plan, block, tolerance); err != nil {
		return KernelRun{}, fmt.Errorf("the results are wrong: %w", err)
	}
	return run, nil
}

// medians traces a block once to warm up, and then repeats times.
func medians(ctx context.Context, backend kernels.Backend, block *kernels.Block, repeats int) ([]Timing, error) {
	first, err := backend.Trace(block)
	if err != nil {
		return nil, err
	}
	elapsed := map[string][]time.Duration{}
	for range repeats {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		timings, err := backend.Trace(block)
		if err != nil {
			return nil, err
		}
		for _, t := range timings {
			elapsed[t.Kernel] = append(elapsed[t.Kernel], t.Elapsed)
		}
	}
	var list []Timing
	for _, t := range first {
		times := slices.Sorted(slices.Values(elapsed[t.Kernel]))
		median := (times[(len(times)-1)/2] + times[len(times)/2]) / 2
		list = append(list, Timing{Kernel: t.Kernel, Seconds: median.Seconds(), Fastest: times[0].Seconds()})
	}
	return list, nil
}

// rate counts only useful work: for the correlator, 8 operations for each pair of inputs in the lower triangle.
func (t *Timing) rate(s Shape, spectra int) {
	inputs, samples := 2*float64(s.Stations), float64(s.Subbands)*float64(s.Channels)*float64(spectra)
	switch {
	case t.Seconds == 0:
	case t.Kernel == "filter_bank":
		if s.Beams > 0 {
			samples *= 2 // the beamformer has a filter bank of its own, and the time is that of both
		}
		t.Rate, t.Unit = inputs*samples/t.Seconds/1e9, "Gsample/s"
	case t.Kernel == "beamform":
		t.Rate, t.Unit = s.beamOperations(float64(s.Channels*spectra))/t.Seconds/1e12, "TOPS"
	case t.Kernel == "correlate":
		t.Rate, t.Unit = 8*inputs*(inputs+1)/2*samples/t.Seconds/1e12, "TOPS"
	}
}
