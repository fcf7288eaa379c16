package device

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
)

// backend runs blocks on three streams. A block is uploaded whole, and then goes through the kernels in batches
// of subbands, whose results alternate between two buffers:
//
//	upload    | block 0 | block 1         | block 2
//	compute             | 0a | 0b | 0c |  | 1a | 1b
//	download                 | 0a | 0b | 0c |  | 1a
type backend struct {
	*Card
	plan   *kernels.Plan
	layout layout
	scale  float32

	inputs                 [maxDepth]input
	spectra                cuda.Buffer
	results                [2]cuda.Buffer
	coefficients, twiddles cuda.Buffer
	slots                  []cuda.Buffer // [lane]
	owned                  []cuda.Buffer
	staging                []byte
	stagingPinned          bool

	submitted, confirmed, batches int
	timings                       []kernels.Timing // not nil while a block is traced
}

// input is where one block lies on the device.
type input struct {
	frames  cuda.Buffer // [station][frame]
	tables  cuda.Buffer
	staging []byte
}

// Open makes a backend for a plan. A batch has at most maxBatch subbands, unless that is 0, and fewer if the card
// is short of memory. Closing the backend leaves the card open.
func (c *Card) Open(plan *kernels.Plan, maxBatch int) (kernels.Backend, error) {
	if err := plan.Validate(); err != nil {
		return nil, err
	}
	b := &backend{Card: c, plan: plan, scale: halfScale(plan.Format, plan.Correlator)}
	err := b.mapStaging()
	if err == nil {
		err = b.allocate(maxBatch)
	}
	if err != nil {
		_ = b.Close() // the first error is the cause
		return nil, fmt.Errorf("%s: %w", c.device.Name, Classify(err))
	}
	return b, nil
}

func (b *backend) Info() kernels.Info {
	info := b.info()
	info.Depth, info.Batch = b.layout.depth, b.layout.batch
	return info
}

func (b *backend) Submit(block *kernels.Block) error {
	if err := b.plan.Check(block); err != nil {
		return err
	}
	if b.submitted-b.confirmed == b.layout.depth {
		return fmt.Errorf("block %d would be one more than the %d that can overlap", block.Number, b.layout.depth)
	}
	turn := b.submitted % b.layout.depth
	b.submitted++
	return b.suspect(b.queue(block, turn))
}

func (b *backend) queue(block *kernels.Block, turn int) error {
	in := &b.inputs[turn]
	if err := b.send(in, block); err != nil {
		return err
	}
	if err := follow(b.compute, b.upload, b.events.uploaded[turn]); err != nil {
		return err
	}
	subbands, floats := b.plan.Lanes[block.Lane].Subbands(), b.plan.VisibilityFloats()
	for first := 0; first < subbands; first += b.layout.batch {
		count := min(b.layout.batch, subbands-first)
		if err := b.filterBank(in, block, first, count); err != nil {
			return err
		}
		err := b.produce(block.Visibilities[first*floats:(first+count)*floats], func(result cuda.Buffer) error {
			return b.correlate(result, count, block.Correlate.Count, b.scale)
		})
		if err != nil {
			return err
		}
	}
	return b.download.Record(b.events.finished[turn])
}

func (b *backend) send(in *input, block *kernels.Block) error {
	for station, input := range block.Inputs {
		at := station * stationBytes(b.plan)
		for _, run := range input.Frames {
			if len(run) == 0 {
				continue
			}
			if err := b.upload.Upload(in.frames.Slice(at, at+len(run)), run); err != nil {
				return err
			}
			at += len(run)
		}
	}
	tables := appendTables(in.staging, b.plan, block)
	return b.upload.Upload(in.tables.Slice(0, len(tables)), tables)
}

// produce lets a kernel fill the next result buffer once that is drained, and downloads it.
func (b *backend) produce(to []float32, kernel func(result cuda.Buffer) error) error {
	turn := b.batches % len(b.results)
	b.batches++
	result := b.results[turn].Slice(0, 4*len(to))
	if err := b.compute.WaitFor(b.events.drained[turn]); err != nil {
		return err
	}
	if err := kernel(result); err != nil {
		return err
	}
	if err := follow(b.download, b.compute, b.events.computed[turn]); err != nil {
		return err
	}
	if err := b.download.Download(asBytes(to), result); err != nil {
		return err
	}
	return b.download.Record(b.events.drained[turn])
}

// follow makes a stream wait for all that is queued on another.
func follow(stream, leader *cuda.Stream, event *cuda.Event) error {
	if err := leader.Record(event); err != nil {
		return err
	}
	return stream.WaitFor(event)
}

// launch queues a kernel, and in a traced block also waits for it.
func (b *backend) launch(name string, grid cuda.Dim, args ...any) error {
	if b.timings == nil {
		return b.Card.launch(name, grid, args...)
	}
	if err := b.compute.Record(b.events.before); err != nil {
		return err
	}
	if err := b.Card.launch(name, grid, args...); err != nil {
		return err
	}
	if err := errors.Join(b.compute.Record(b.events.after), b.events.after.Synchronize()); err != nil {
		return inKernel(name, err)
	}
	elapsed, err := b.events.after.Since(b.events.before)
	i := slices.IndexFunc(b.timings, func(t kernels.Timing) bool { return t.Kernel == name })
	if i < 0 {
		i, b.timings = len(b.timings), append(b.timings, kernels.Timing{Kernel: name})
	}
	b.timings[i].Elapsed += elapsed
	return err
}

func (b *backend) Wait() error {
	if b.confirmed == b.submitted {
		return errors.New("no block is waiting to be confirmed")
	}
	turn := b.confirmed % b.layout.depth
	b.confirmed++
	return b.suspect(b.events.finished[turn].Synchronize())
}

// suspect classifies an error. A kernel's fault surfaces in some later call, so unless the block is traced, any
// kernel may be its cause.
func (b *backend) suspect(err error) error {
	if err == nil {
		return nil
	}
	fault := kernels.AsFault(Classify(err))
	if fault.Class == kernels.ClassKernel && b.timings == nil && fault.Code != int(cuda.ErrLaunchOutOfResources) {
		fault.Kernel = filterBankKernel + " or " + correlateKernel
	}
	return fault
}

func (b *backend) Trace(block *kernels.Block) ([]kernels.Timing, error) {
	b.timings = []kernels.Timing{}
	defer func() { b.timings = nil }()
	if err := b.Submit(block); err != nil {
		return nil, err
	}
	return b.timings, b.Wait()
}

// Close waits for the card to go quiet. If that fails it frees nothing, since copies may still be running.
func (b *backend) Close() error {
	err := b.context.Synchronize()
	if err == nil {
		err = b.free()
	}
	if err == nil && b.stagingPinned {
		err = b.context.Unpin(b.staging)
	}
	if err == nil && b.staging != nil {
		err = unix.Munmap(b.staging)
		b.staging, b.stagingPinned = nil, false
	}
	return Classify(err)
}
