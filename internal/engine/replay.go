package engine

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"

	"github.com/skyledger/skyledger/internal/bulk"
	"github.com/skyledger/skyledger/internal/cluster"
	"github.com/skyledger/skyledger/internal/control"
	"github.com/skyledger/skyledger/internal/shm"
	"github.com/skyledger/skyledger/stages/ingest"
	"github.com/skyledger/skyledger/stages/output"
)

// Replay is a replay of recordings that is ready to run.
type Replay struct {
	*pipeline
	ingest *ingest.Replay
	out    *output.Stage
	stop   context.CancelCauseFunc // ends the reading
	times  Times

	job     *job
	inputs  inputs
	earlier *earlier // nil unless it is resumed
	keeper  *keeper
	told    told

	// A coordinator has these in place of a GPU stage.
	broker    *control.Broker
	queue     *cluster.Queue
	assembler *assembler
}

// OpenReplay does everything that can fail before the first block, and touches the output folder last.
// Unless it fails, the caller must call Run.
func OpenReplay(ctx context.Context, o Options) (*Replay, error) {
	r := &Replay{pipeline: newPipeline(o, false)}
	if err := r.open(ctx); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *Replay) open(ctx context.Context) error {
	arena, err := r.prepare()
	if err != nil {
		return err
	}
	local := r.options.Distribute == nil
	if local {
		r.times.Touching = timed(func() { r.touch(arena) })
		r.input.ByLane = r.goesByLane()
	} else if err := r.dial(ctx); err != nil {
		return err
	}
	if err := r.openIngest(ctx); err != nil {
		return err
	}
	r.source, r.closers = r.ingest, append(r.closers, r.ingest.Close)
	if err := r.review(r.ingest.Start()); err != nil {
		return err
	}
	if !local {
		return r.openOutput(func() error { return r.announce(ctx) })
	}
	if r.times.Workers = timed(func() { err = r.startWorker(ctx, arena) }); err != nil {
		return err
	}
	if err = r.openOutput(func() error { return nil }); err != nil {
		r.gpu.Close()
		return err
	}
	r.ingest.MarkEvery(r.markSteps(), func(step int64, marks []ingest.Mark) { r.keeper.mark(step, r.ingest.MarksByLane(marks)) })
	return nil
}

// prepare is allocate for a replay, which may go on with an earlier one.
func (r *Replay) prepare() (arena *shm.Arena, err error) {
	if r.options.Resume {
		err = r.findEarlier()
	}
	switch {
	case err != nil:
	case r.earlier == nil:
		arena, err = r.allocate()
	default:
		r.sieve = r.told.admit
		if err = r.plan(); err == nil {
			err = r.checkEarlier()
		}
		if err == nil {
			arena, err = r.mapMemory()
		}
	}
	if err == nil {
		r.inputs = describeInputs(r.options.Config)
	}
	return arena, err
}

// openOutput opens the folder and the output stage. A new run that fails in the last step leaves nothing behind.
func (r *Replay) openOutput(last func() error) (err error) {
	if r.earlier == nil {
		if err = r.openFolder(r.beginJob, last); err != nil && r.job != nil {
			r.discard()
		}
	} else if err = r.reopenFolder(); err != nil && r.ledger.file != nil {
		_ = r.ledger.file.Close(err) // the first error is the cause
	}
	if err != nil {
		return err
	}
	if add := r.options.Measuring.Sinks; add != nil {
		add(&r.output)
	}
	r.keeper = newKeeper(r)
	r.output.Failed, r.output.Between = func(err error) { r.stop(err) }, r.keeper.between
	if r.out = output.New(r.output); r.options.Distribute != nil {
		r.assembler = newAssembler(r)
		r.keeper.saved = r.assembler.sweep
	}
	if r.earlier != nil {
		err = r.restore(last)
	}
	return err
}

// touch has all cores fetch the pages of shared memory. A card's worker would pin them with one, and recordings
// that fill most of the ring would fault on each.
func (r *Replay) touch(arena *shm.Arena) {
	var recorded int64
	for _, path := range slices.Concat(r.input.Sources...) {
		if stat, err := os.Stat(path); err == nil {
			recorded += stat.Size()
		}
	}
	if o := r.options; o.Config.Backend == "cuda" || o.Measuring.Open != nil || 2*recorded >= r.budget.ring {
		bulk.Touch(arena.Memory())
	}
}

// Run replays everything and closes every file. If ctx ends first, it stops reading and finishes what it has read.
func (r *Replay) Run(ctx context.Context) error {
	defer r.close()
	reading, stopReading := context.WithCancelCause(ctx)
	defer stopReading(nil)
	r.stop = stopReading
	var keeping sync.WaitGroup
	keeping.Go(func() { r.keeper.keep(reading) })
	var err error
	if r.assembler != nil {
		err = r.assembler.flow(reading)
	} else {
		err = r.flow(reading, stopReading, r.out)
	}
	stopReading(nil)
	if keeping.Wait(); err != nil {
		_ = r.keeper.save() // if the disk is the trouble, an earlier checkpoint stands
	}
	r.times.Ledger = timed(func() { err = cmp.Or(err, r.ledger.file.Close(err)) })
	r.times.Ingest, r.times.Output = r.ingest.Times(), r.out.Times()
	if err == nil {
		r.endJob()
	} else if ctx.Err() != nil && r.inputs.stream() == "" {
		r.log.Info("to finish this replay, run it again with --resume")
	}
	return err
}

// Progress is the bytes of the recordings that have been read, and their size. It is safe for concurrent use.
func (r *Replay) Progress() (done, total int64) {
	if done, total = r.ingest.Progress(); r.assembler != nil {
		done = r.assembler.read.Load()
	}
	return done, total
}
