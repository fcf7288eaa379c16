// Package stages holds what travels between the pipeline's three stages: ingest makes blocks, the GPU stage
// turns them into products, and output sums and stores those. Sending one hands over its ownership.
package stages

import (
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
)

// Observation is what all stages agree on before the first packet.
type Observation struct {
	Name      string
	Telescope string
	Stations  []string
	Subbands  []Subband
	Lanes     [][]int // [lane][subband of the lane]: its position in Subbands
	Rate      Rate
	Timeline  Timeline
	Plan      kernels.Plan

	Delays      DelayModel             // or nil
	Calibration []*kernels.Calibration // [lane]; or empty

	// Scale is that of every block. If not 0, an integration is one time step, and this is 1 over its spectra: so
	// nearly all visibilities come from the backend as means.
	Scale float32
}

// DelayModel gives delays on a fixed grid of cells from the observation's start. Ingest alone calls it.
type DelayModel interface {
	// CellSamples is the length of a cell.
	CellSamples() int64
	// MaxShift bounds the size of every shift.
	MaxShift() int64
	// Cell is the one that starts at index × CellSamples, in an observation that starts at a sample index.
	// Nobody changes what it returns.
	Cell(origin, index int64) kernels.DelayCell
	// Unknown lists, in order, the runs of some samples at which a station's delay towards a pointing is only a
	// guess. They count from the observation's start, as those of a cell do.
	Unknown(origin int64, over flagging.Range, pointing, station int) []flagging.Range
}

// Steering tells ingest of an operator's changes.
type Steering interface {
	// At gives what holds for a time step that is about to be sealed. Steps come in order, some perhaps skipped,
	// and once one has been asked for, no change can take effect in it or before it.
	At(origin, step int64) Setting
}

// Setting is all that can change during an observation. Nobody changes one that has been handed out.
type Setting struct {
	Pointings   int        // changes of pointing so far
	Delays      DelayModel // with at least the observation's CellSamples, and at most its MaxShift
	Calibration []*kernels.Calibration
	Flagged     []bool // [station], or empty: what it sends is charged to the operator, and used for nothing
}

// Subband is one entry of the observation's list.
type Subband struct {
	CentreHz float64 // NaN where neither the recording nor the config says
}

// Block is what ingest sends to the GPU stage. Blocks come in the order of their numbers, and every time step
// has one for each lane.
type Block struct {
	Origin int64 // the sample index of the observation's start
	Step   int64

	// Scan counts the changes of pointing, and of Origin, before the block. Those fall between integrations.
	// Origin changes when a live input's clocks jump back: steps and samples keep counting, at earlier times.
	Scan int

	// Work is the backend's part, without room for results. Its frames lie in the ring, in shared memory.
	// Only Number and Lane are set in a block that was skipped; an empty one has its spectra, with no valid one.
	Work kernels.Block

	// Record is the account so far. Ingest leaves its outcome unset if a backend is to run, and otherwise
	// makes it Empty or Skipped.
	Record flagging.Block

	// Expires, unless zero, is when the block must stop waiting for a backend, because ingest needs its frames.
	Expires time.Time

	// Release gives the frames back to ingest. The GPU stage calls it once, when no worker will need them.
	Release func()
}

// Product is what the GPU stage sends to output: one for each block, in the same order, with its outcome.
type Product struct {
	Origin int64
	Step   int64
	Scan   int
	Record flagging.Block

	// The block's spectra. Their masks count only if the outcome is Done.
	Correlated, Beamformed kernels.Spectra
	// The results are as in kernels.Block, and empty unless the outcome is Done.
	Visibilities, Beams []float32
	Flags               []byte

	// Summed says that Visibilities were left out, because they are in the Sums of a product that is no earlier. Those
	// are all of a lane's blocks in one integration, added in order.
	Summed bool
	Sums   []float64

	// Release gives the memory back to the GPU stage. Output calls it once.
	Release func()
}
