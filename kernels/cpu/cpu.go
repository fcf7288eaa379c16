// Package cpu is the backend that needs no GPU. It works in float32 on many threads, and its results do not
// depend on how many.
//
// It cuts each subband of a block into tiles of spectra, and takes a batch of tiles at a time: the filter bank
// fills them, then the correlator adds them to the visibilities, or the beamformer to the beams. One thread adds to
// any one value, in the order of time, and the length of a tile depends on the plan alone. That is what keeps the
// bits the same.
//
// The inner loops come in AVX-512, AVX2 and plain Go. Open takes the fastest that the processor can run.
package cpu

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/skyledger/skyledger/kernels"
)

const (
	maxThreads = 1024

	// batchBytesPerThread keeps a batch in cache between the filter bank and its reader, while each thread's
	// share still takes far longer than starting the thread.
	batchBytesPerThread = 1 << 20
)

// Options tune the backend.
type Options struct {
	Threads int // up to 1024; 0 means as many as the process may use

	// Portable takes plain Go, even if the processor has AVX2 or AVX-512. That changes how results are rounded.
	Portable bool
}

func (o Options) path() path {
	if o.Portable {
		return portable{}
	}
	return paths()[0]
}

func (o Options) threads() int {
	if o.Threads == 0 {
		return min(runtime.GOMAXPROCS(0), maxThreads)
	}
	return o.Threads
}

// Open returns a backend for a plan, which must not change afterwards. All its buffers are allocated here.
func Open(plan *kernels.Plan, o Options) (kernels.Backend, error) {
	if err := validate(plan, o); err != nil {
		return nil, fmt.Errorf("cannot open the CPU backend: %w", err)
	}
	return open(o.path(), plan, o.threads(), &heap{}), nil
}

// HeapBytes is the size of the buffers that Open allocates, or 0 if Open would refuse. It allocates none of them.
func HeapBytes(plan *kernels.Plan, o Options) int64 {
	if validate(plan, o) != nil {
		return 0
	}
	h := &heap{countOnly: true}
	open(o.path(), plan, o.threads(), h)
	return h.bytes
}

func validate(plan *kernels.Plan, o Options) error {
	if o.Threads < 0 || o.Threads > maxThreads {
		return fmt.Errorf("%d threads: the limit is 1 to %d, or 0 for every core", o.Threads, maxThreads)
	}
	return plan.Validate()
}

type backend struct {
	path    path
	plan    *kernels.Plan
	threads int
	pending bool

	// Each of these is nil if the plan does not need it.
	correlatorBank, beamBank       *filterBank
	correlatorFlagger, beamFlagger *flagger
	correlator                     *correlator
	beamformer                     *beamformer

	timings []kernels.Timing // of the latest block
}

func open(path path, plan *kernels.Plan, threads int, h *heap) *backend {
	b := &backend{path: path, plan: plan, threads: threads}
	if plan.Correlates() {
		bank := newFilterBank(path, plan, plan.Correlator, upTo(plan.Stations), correlatorInputs(path, plan), b.threads, h)
		b.correlatorBank, b.correlator = bank, newCorrelator(path, plan, bank.shape, bank.batchTiles(), b.threads, h)
		b.correlatorFlagger = newFlagger(bank, h)
	}
	if f := plan.Beamformer; f != nil {
		bank := newFilterBank(path, plan, f.Bank, f.Stations, stepStations*plan.Format.Pols, b.threads, h)
		b.beamBank, b.beamformer = bank, newBeamformer(path, plan, bank.shape, bank.batchTiles(), b.threads, h)
		b.beamFlagger = newFlagger(bank, h)
	}
	return b
}

func (b *backend) Info() kernels.Info {
	device := fmt.Sprintf("CPU, %d threads", b.threads)
	if b.threads == 1 {
		device = "CPU, 1 thread"
	}
	return kernels.Info{Backend: "cpu", Device: device, Kernels: b.path.name(), Tuned: b.path != portable{}, Depth: 1}
}

// Submit does all the work: it uses every thread, so a second block would have nothing to overlap with.
func (b *backend) Submit(block *kernels.Block) error {
	switch {
	case b.plan == nil:
		return errors.New("the CPU backend is closed")
	case b.pending:
		return fmt.Errorf("block %d came before the one ahead of it was confirmed: call Wait first", block.Number)
	}
	if err := b.plan.Check(block); err != nil {
		return err
	}
	b.timings = b.timings[:0]
	cells, blanked := b.plan.Cells(block), b.plan.Lanes[block.Lane].Blanked
	correlatorFlags, _ := b.plan.FlagLengths(block)
	if block.Correlate.Count != 0 {
		p := &pass{Spectra: block.Correlate, block: block, cells: cells}
		b.flag(b.correlatorFlagger, p, block.Flags[:correlatorFlags], blanked[0])
		b.correlate(p)
	}
	if block.Beamform.Count != 0 {
		p := &pass{Spectra: block.Beamform, block: block, cells: cells}
		b.flag(b.beamFlagger, p, block.Flags[correlatorFlags:], blanked[1])
		b.beamform(p)
	}
	b.pending = true
	return nil
}

func (b *backend) flag(f *flagger, p *pass, flags []byte, blanked []bool) {
	if len(flags) > 0 {
		b.timed("flag", func() { f.flag(p, flags, blanked) })
	}
}

func (b *backend) correlate(p *pass) {
	for batch := range b.correlatorBank.batches(upTo(b.plan.Lanes[p.block.Lane].Subbands()), p.Count) {
		b.timed("filter_bank", func() { b.correlatorBank.fill(batch, p) })
		b.timed("correlate", func() { b.correlator.add(p.block, batch) })
	}
	if p.block.Scale != 0 {
		b.timed("correlate", func() { b.correlator.scale(p.block) })
	}
}

func (b *backend) beamform(p *pass) {
	for batch := range b.beamBank.batches(b.beamformer.start(p), p.Count) {
		b.timed("filter_bank", func() { b.beamBank.fill(batch, p) })
		if tasks := b.beamformer.tasks(batch, p, true); len(tasks) > 0 {
			b.timed("beamform", func() { b.beamformer.run(tasks, p, (*beamformer).coherent) })
		}
		if tasks := b.beamformer.tasks(batch, p, false); len(tasks) > 0 {
			b.timed("detect", func() { b.beamformer.run(tasks, p, (*beamformer).incoherent) })
		}
	}
}

// timed runs a kernel, and adds how long it took to the block's timings.
func (b *backend) timed(kernel string, run func()) {
	i := slices.IndexFunc(b.timings, func(t kernels.Timing) bool { return t.Kernel == kernel })
	if i < 0 {
		i, b.timings = len(b.timings), append(b.timings, kernels.Timing{Kernel: kernel})
	}
	start := time.Now()
	run()
	b.timings[i].Elapsed += time.Since(start)
}

func (b *backend) Wait() error {
	if !b.pending {
		return errors.New("the CPU backend has no block to wait for")
	}
	b.pending = false
	return nil
}

func (b *backend) Trace(block *kernels.Block) ([]kernels.Timing, error) {
	if err := b.Submit(block); err != nil {
		return nil, err
	}
	return slices.Clone(b.timings), b.Wait()
}

func (b *backend) Close() error {
	*b = backend{path: b.path, threads: b.threads}
	return nil
}

// upTo lists 0 to n-1.
func upTo(n int) []int {
	list := make([]int, n)
	for i := range list {
		list[i] = i
	}
	return list
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func roundUp(n, multiple int) int { return ceilDiv(n, multiple) * multiple }
