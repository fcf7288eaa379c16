// Package cpu is the backend that needs no GPU. It works in float32 on many threads, and its results do not
// depend on how many.
//
// It cuts each subband of a block into tiles of spectra, and takes a batch of tiles at a time: the filter bank
// fills them, then the correlator adds them to the visibilities. One thread adds to any one visibility, in the
// order of time, and the length of a tile depends on the plan alone. That is what keeps the bits the same.
package cpu

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/skyledger/skyledger/kernels"
)

const (
	maxThreads = 1024

	// batchBytesPerThread keeps a batch in cache between the filter bank and the correlator, while each thread's
	// share still takes far longer than starting the thread.
	batchBytesPerThread = 1 << 20
)

// Options tune the backend. None of them changes a result.
type Options struct {
	Threads int // up to 1024; 0 means as many as the process may use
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
	return open(plan, o, &heap{}), nil
}

// HeapBytes is the size of the buffers that Open allocates, or 0 if Open would refuse. It allocates none of them.
func HeapBytes(plan *kernels.Plan, o Options) int64 {
	if validate(plan, o) != nil {
		return 0
	}
	h := &heap{countOnly: true}
	open(plan, o, h)
	return h.bytes
}

func validate(plan *kernels.Plan, o Options) error {
	if o.Threads < 0 || o.Threads > maxThreads {
		return fmt.Errorf("%d threads: the limit is 1 to %d, or 0 for every core", o.Threads, maxThreads)
	}
	return plan.Validate()
}

type backend struct {
	plan       *kernels.Plan
	threads    int
	bank       *filterBank
	correlator *correlator
	tiles      []tile // room for one batch
	pending    bool

	filtering, correlating time.Duration // in the latest block
}

func open(plan *kernels.Plan, o Options, h *heap) *backend {
	threads, shape := o.threads(), newTileShape(plan, plan.Correlator)
	tiles := min(
		max(1, threads*batchBytesPerThread/(4*shape.floats())),
		plan.MaxSubbands()*ceilDiv(plan.Correlator.MaxSpectra, shape.spectra),
	)
	b := &backend{
		plan:       plan,
		threads:    threads,
		bank:       newFilterBank(plan, plan.Correlator, shape, threads, h),
		correlator: newCorrelator(plan, shape, tiles, threads, h),
		tiles:      allocate[tile](h, tiles),
	}
	memory := allocate[float32](h, tiles*shape.floats())
	for i := range b.tiles {
		b.tiles[i] = tile{tileShape: shape, data: memory[i*shape.floats():][:shape.floats()]}
	}
	return b
}

func (b *backend) Info() kernels.Info {
	device := fmt.Sprintf("%d threads", b.threads)
	if b.threads == 1 {
		device = "1 thread"
	}
	return kernels.Info{Backend: "cpu", Device: device, Kernels: "portable", Depth: 1}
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
	b.filtering, b.correlating = 0, 0
	length := b.bank.shape.spectra
	perSubband := ceilDiv(block.Correlate.Count, length)
	total := b.plan.Lanes[block.Lane].Subbands() * perSubband
	for first := 0; first < total; first += len(b.tiles) {
		batch := b.tiles[:min(len(b.tiles), total-first)]
		for i := range batch {
			t := &batch[i]
			t.subband, t.offset = (first+i)/perSubband, (first+i)%perSubband*length
			t.count = min(length, block.Correlate.Count-t.offset)
		}
		start := time.Now()
		b.bank.fill(batch, block, block.Correlate)
		filled := time.Now()
		b.correlator.add(block, batch)
		b.filtering, b.correlating = b.filtering+filled.Sub(start), b.correlating+time.Since(filled)
	}
	b.pending = true
	return nil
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
	timings := []kernels.Timing{{Kernel: "filter_bank", Elapsed: b.filtering}, {Kernel: "correlate", Elapsed: b.correlating}}
	return timings, b.Wait()
}

func (b *backend) Close() error {
	*b = backend{threads: b.threads}
	return nil
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func roundUp(n, multiple int) int { return ceilDiv(n, multiple) * multiple }
