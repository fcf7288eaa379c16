package engine

import (
	"time"

	"github.com/skyledger/skyledger/internal/recording"
	"github.com/skyledger/skyledger/stages/ingest"
	"github.com/skyledger/skyledger/stages/output"
)

// Measuring is what a benchmark may change about a replay.
type Measuring struct {
	Open         func(path string) (*recording.File, error) // in place of recording.Open
	AwaitStandby time.Duration                              // see gpu.Options
	Sinks        func(*output.Options)                      // may add some
}

// Times say where a replay's time went, by the clock.
type Times struct {
	Touching, Workers time.Duration // in OpenReplay: the first touch of shared memory, and the workers' start

	Ingest ingest.Times
	Output output.Times
	Ledger time.Duration // to close it
}

// Times may be called once Run has returned.
func (r *Replay) Times() Times { return r.times }

// Budget describes the blocks and the memory.
func (r *Replay) Budget() string {
	return "blocks of " + blockLength(r.observation).String() + "; memory " + r.budget.String()
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}
