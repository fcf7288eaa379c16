package engine

import (
	"cmp"
	"context"

	"github.com/skyledger/skyledger/stages/ingest"
	"github.com/skyledger/skyledger/stages/output"
)

// Replay is a replay of recordings that is ready to run.
type Replay struct {
	*pipeline
	ingest *ingest.Replay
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
	if r.ingest, err = ingest.Open(ctx, r.input.Options, r.ring); err != nil {
		return err
	}
	r.source, r.closers = r.ingest, append(r.closers, r.ingest.Close)
	if err := r.review(r.ingest.Start()); err != nil {
		return err
	}
	if err := r.startWorker(ctx, arena); err != nil {
		return err
	}
	if err = r.openFolder(); err != nil {
		r.gpu.Close()
	}
	return err
}

// Run replays everything and closes every file. If ctx ends first, it stops reading and finishes what it has read.
func (r *Replay) Run(ctx context.Context) error {
	defer r.close()
	reading, stopReading := context.WithCancelCause(ctx)
	defer stopReading(nil)
	r.output.Failed = stopReading
	err := r.flow(reading, stopReading, output.New(r.output))
	return cmp.Or(err, r.ledger.file.Close(err))
}

// Progress is the bytes of the recordings that have been read, and their size. It is safe for concurrent use.
func (r *Replay) Progress() (done, total int64) { return r.ingest.Progress() }
