package engine

import (
	"cmp"
	"context"
	"os"
	"slices"

	"github.com/skyledger/skyledger/internal/bulk"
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
	arena, err := r.allocate()
	if err != nil {
		return err
	}
	r.times.Touching = timed(func() { r.touch(arena) })
	r.input.ByLane = r.goesByLane()
	if r.ingest, err = ingest.Open(ctx, r.input.Options, r.ring); err != nil {
		return err
	}
	r.source, r.closers = r.ingest, append(r.closers, r.ingest.Close)
	if err := r.review(r.ingest.Start()); err != nil {
		return err
	}
	if r.times.Workers = timed(func() { err = r.startWorker(ctx, arena) }); err != nil {
		return err
	}
	if err = r.openFolder(); err != nil {
		r.gpu.Close()
		return err
	}
	if add := r.options.Measuring.Sinks; add != nil {
		add(&r.output)
	}
	r.output.Failed = func(err error) { r.stop(err) }
	r.out = output.New(r.output)
	return nil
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
	err := r.flow(reading, stopReading, r.out)
	r.times.Ledger = timed(func() { err = cmp.Or(err, r.ledger.file.Close(err)) })
	r.times.Ingest, r.times.Output = r.ingest.Times(), r.out.Times()
	return err
}

// Progress is the bytes of the recordings that have been read, and their size. It is safe for concurrent use.
func (r *Replay) Progress() (done, total int64) { return r.ingest.Progress() }
