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

func timeKernels(ctx context.Context, o Options, s Shape, load func() (*cuda.Driver, error)) (KernelRun, error) {
	plan, err := randomblock.Plan(randomblock.Shape{Stations: s.Stations, Channels: s.Channels, Spectra: o.Spectra,
		Bits: s.Bits, Subbands: []int{s.Subbands}}, 1)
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
		t.Rate, t.Unit = inputs*samples/t.Seconds/1e9, "Gsample/s"
	case t.Kernel == "correlate":
		t.Rate, t.Unit = 8*inputs*(inputs+1)/2*samples/t.Seconds/1e12, "TOPS"
	}
}

// spotCheck compares the first, middle and last station of the last subband with the reference, which would take
// hours over a whole block that keeps a card busy.
func spotCheck(p *kernels.Plan, b *kernels.Block, tolerance float64) (float64, error) {
	stations, lane := slices.Compact([]int{0, p.Stations / 2, p.Stations - 1}), p.Lanes[b.Lane]
	subband, size := lane.Subbands()-1, p.VisibilityFloats()/p.Baselines()
	sums := b.Visibilities[subband*p.VisibilityFloats():]

	few, slots := *p, [][]int{}
	part := &kernels.Block{Correlate: kernels.Spectra{First: b.Correlate.First, Count: b.Correlate.Count}}
	for i, station := range stations {
		slots = append(slots, lane.Slots[station][subband:])
		part.Inputs = append(part.Inputs, b.Inputs[station])
		part.Correlate.Valid = append(part.Correlate.Valid, b.Correlate.Valid[station])
		for _, other := range stations[:i+1] {
			part.Visibilities = append(part.Visibilities, sums[kernels.Baseline(other, station)*size:][:size]...)
		}
	}
	few.Stations, few.Lanes = len(stations), []kernels.Lane{{FrameSlots: lane.FrameSlots, Slots: slots}}
	return randomblock.Verify(&few, part, tolerance)
}
