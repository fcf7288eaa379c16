package device

import (
	"errors"
	"fmt"
	"strings"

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

	inputs                 [maxDepth]input
	spectra                cuda.Buffer
	results                [2]cuda.Buffer
	twiddles               cuda.Buffer
	packing, levels        cuda.Buffer // empty for LOFAR's frames
	limits, factors        cuda.Buffer // empty unless cells are flagged
	correlator, beamformer *bank
	lanes                  []lane
	owned                  []cuda.Buffer
	staging                []byte
	stagingPinned          bool

	submitted, confirmed, batches int
	timings                       []kernels.Timing // not nil while a block is traced
	launched                      []string         // the kernels that the plan has used
}

// input is where one block lies on the device.
type input struct {
	frames cuda.Buffer // [station][frame]
	tables tables
}

// lane is a lane's constants on the device.
type lane struct {
	starts  cuda.Buffer    // [subband][station][polarisation]
	blanked [2]cuda.Buffer // as in kernels.Lane
	centres cuda.Buffer    // [subband]
}

func (l lane) centresOf(b batch) cuda.Buffer { return b.of(l.centres, 8) }

// batch is a run of a lane's subbands that share a pointing.
type batch struct{ first, count, pointing int }

// of is the batch's part of a table that has a row for each subband.
func (b batch) of(table cuda.Buffer, rowBytes int) cuda.Buffer {
	return table.Slice(b.first*rowBytes, (b.first+b.count)*rowBytes)
}

// Open makes a backend for a plan. A batch has at most maxBatch subbands, unless that is 0, and fewer if the card
// is short of memory. Closing the backend leaves the card open.
func (c *Card) Open(plan *kernels.Plan, maxBatch int) (kernels.Backend, error) {
	if err := plan.Validate(); err != nil {
		return nil, err
	}
	b := &backend{Card: c, plan: plan}
	err := b.chooseKernels()
	if err == nil {
		err = b.mapStaging()
	}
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
	j, err := b.send(b.inputs[turn], block)
	if err != nil {
		return err
	}
	if err := follow(b.compute, b.upload, b.events.uploaded[turn]); err != nil {
		return err
	}
	lane := b.plan.Lanes[block.Lane]
	for first := 0; first < lane.Subbands(); {
		next := batch{first, 1, lane.Pointing(first)}
		for next.count < min(b.layout.batch, lane.Subbands()-first) && lane.Pointing(first+next.count) == next.pointing {
			next.count++
		}
		if err := b.process(j, next); err != nil {
			return err
		}
		first += next.count
	}
	if err := follow(b.download, b.compute, b.events.computed[0]); err != nil { // even if nothing was downloaded
		return err
	}
	return b.download.Record(b.events.finished[turn])
}

func (b *backend) send(in input, block *kernels.Block) (*job, error) {
	for station, input := range block.Inputs {
		at := station * stationBytes(b.plan)
		for _, run := range input.Frames {
			if len(run) == 0 {
				continue
			}
			if err := b.upload.Upload(in.frames.Slice(at, at+len(run)), run); err != nil {
				return nil, err
			}
			at += len(run)
		}
	}
	j := b.newJob(block, in.frames, &in.tables)
	return j, b.upload.Upload(in.tables.device.Slice(0, len(in.tables.host)), in.tables.host)
}

func (b *backend) process(j *job, batch batch) error {
	p, end := b.plan, batch.first+batch.count
	if s := j.correlate; s != nil {
		to := j.Visibilities[batch.first*p.VisibilityFloats() : end*p.VisibilityFloats()]
		err := b.produce(j, s, batch, to, func(out, _ cuda.Buffer) error { return b.correlate(out, s, batch, j.Scale) })
		if err != nil {
			return err
		}
	}
	s := j.beamform
	if s == nil || p.Beamformer.Count(batch.pointing) == 0 && s.windows == 0 {
		return nil
	}
	to := j.Beams[p.BeamFloats(j.Lane, batch.first, s.Count):p.BeamFloats(j.Lane, end, s.Count)]
	return b.produce(j, s, batch, to, func(out, flags cuda.Buffer) error { return b.beamform(out, flags, j, s, batch) })
}

// produce makes a batch's spectra. Once the next result buffer is drained, it flags them and lets a kernel fill
// that, and downloads it.
func (b *backend) produce(j *job, s *pass, batch batch, to []float32, kernel func(result, flags cuda.Buffer) error) error {
	turn := b.batches % len(b.results)
	b.batches++
	if err := b.filterBank(j, s, batch); err != nil {
		return err
	}
	if err := b.compute.WaitFor(b.events.drained[turn]); err != nil {
		return err
	}
	var flags cuda.Buffer
	result, hostFlags := b.results[turn].Slice(0, 4*len(to)), s.flagsOf(batch)
	if len(hostFlags) > 0 {
		flags = b.results[turn].Slice(result.Len(), result.Len()+len(hostFlags))
		if err := b.flag(flags, j, s, batch); err != nil {
			return err
		}
	}
	if err := kernel(result, flags); err != nil {
		return err
	}
	if err := follow(b.download, b.compute, b.events.computed[turn]); err != nil {
		return err
	}
	if err := b.download.Download(asBytes(to), result); err != nil {
		return err
	}
	if err := b.download.Download(hostFlags, flags); err != nil {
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
		fault.Kernel = strings.Join(b.launched, " or ")
	}
	return fault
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
