package gpu

import (
	"time"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/shm"
	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// Options configure the stage.
type Options struct {
	Plan    *kernels.Plan
	Arena   *shm.Arena   // holds the blocks' frames and Results
	Results *stages.Pool // buffers of ResultBytes

	Backend string // auto, cuda or cpu
	Device  int
	Threads int // of the CPU backend; 0 takes all cores

	Retries   int
	OnLoss    string        // what to do without a card: cpu, flag or stop
	NoStandby bool          // start every replacement cold
	Deadline  time.Duration // for one block; 0 derives it from the plan

	// AwaitStandby is the longest that Start waits for a standby, once the first worker is ready.
	AwaitStandby time.Duration

	// Drills are the faults to cause, by block number: one for each attempt at that block, in order.
	Drills map[int64][]kernels.Drill

	// Save, if set, is given each block that has faulted twice, on a goroutine of its own.
	Save func(*kernels.Block, kernels.Info, flagging.Fault)

	Log *zap.Logger

	// Devices, if set, stands for Device: each entry has its own workers, and they share the blocks. One may be
	// listed again. The CPU backend starts a worker for each too.
	Devices []int

	// Tests replace these.
	spawn        func(reply func(worker.Reply)) (process, error)
	startTimeout time.Duration
}

// Ledger is where the stage records what happened.
type Ledger interface {
	Fault(flagging.Fault) error
	Event(flagging.Event) error
}

// ResultBuffers is the size of pool that never makes a standby wait, for each card: one for each block in the
// stage, and as many again as a dying worker may still write to. The stage works with as few as one.
const ResultBuffers = maxQueued + maxInFlight

// ResultBytes is the size of one block's results: visibilities, beams, and then flags.
func ResultBytes(p *kernels.Plan) int64 {
	return 4 * int64(max(p.ResultFloats()+(p.FlagBytes()+3)/4, 1))
}
