// Package flagging keeps the ledger, which accounts for every sample of an observation.
// docs/ledger.md describes it on disk.
package flagging

import "time"

// Cause says why samples were flagged.
type Cause string

// The causes. A sample is charged to the first that applies.
const (
	Missing  Cause = "missing"  // no packet came in time
	Invalid  Cause = "invalid"  // a packet came and could not be trusted
	Overrun  Cause = "overrun"  // the pipeline was too slow for a live input
	GPU      Cause = "gpu"      // the backend failed
	RFI      Cause = "rfi"      // interference
	Operator Cause = "operator" // flagged on request
	Unknown  Cause = "unknown"  // the ledger has no record of the block
)

// Outcome is what became of a block.
type Outcome string

// The outcomes.
const (
	Done    Outcome = "done"    // processed
	Empty   Outcome = "empty"   // it held no valid spectrum, so no backend ran
	Lost    Outcome = "lost"    // it held data, which reached no product
	Skipped Outcome = "skipped" // part of a gap in all inputs, for which no products are written
)

// Run is what the ledger knows of an observation before its first block.
type Run struct {
	Name     string   `json:"name"`
	Stations []string `json:"stations"`
	Lanes    [][]int  `json:"lanes"` // [lane]: its subbands, as positions in the observation's list

	// A subband has RateSamples samples in RateSeconds seconds.
	RateSamples int64 `json:"rate_samples"`
	RateSeconds int64 `json:"rate_seconds"`

	FrequenciesHz  []float64 `json:"frequencies_hz,omitempty"`   // [subband]: its centre, if known
	FalseAlarmRate float64   `json:"false_alarm_rate,omitempty"` // the share of noise that is expected to be flagged as RFI
	RFICellSamples int64     `json:"rfi_cell_samples,omitempty"` // what one channel counts, flagged for one window
}

// Block is the one record of a block. Its sample counts are summed over the lane's subbands: each station is
// expected to have Samples times that number, and those in no Flag are good.
type Block struct {
	Number int64 // time step × lanes + lane
	Steps  int64 // time steps of this lane that the record covers: 1, or more for a gap that was skipped
	Lane   int

	Start   time.Time // of the first sample
	First   int64     // the first sample, counted from the observation's start
	Samples int64     // time steps of one subband

	Outcome  Outcome
	Attempts int    // times that it was given to a backend
	Backend  string // the one that finished it
	Card     string // the one that finished it, in a run with several

	Flags   []Flag    // at most one for each station and cause
	Packets []Packets // only for stations with something to tell
	Weights []Weight  // one for each product
}

// Flag counts the samples that one station lost in one block to one cause.
type Flag struct {
	Station int
	Cause   Cause
	Samples int64   // exact, summed over subbands
	Ranges  []Range // in order; the ledger stores only the first few
	Omitted int64   // ranges that follow those listed; the ledger adds the ones that it leaves out

	// Subbands, if not nil, has a count for each subband of the lane, in order, and they add up to Samples.
	// Without it, all the lane's subbands lost the same.
	Subbands []int64
}

// Range is the time steps [From, To), counted from a block's first sample.
type Range struct{ From, To int64 }

// Packets counts what was odd in one station's input to a lane, since the lane's previous block.
type Packets struct {
	Station   int
	Late      int64 // outside the reorder window, and dropped
	Repeated  int64 // its samples were there already
	Reordered int64 // out of order, and used
	Invalid   int64 // marked as damaged, or with a wild time stamp
	JunkBytes int64 // skipped in search of the next packet
}

// Weight is how much of a product a block should have made, and how much of that it did not. For visibilities
// the unit is one spectrum of one channel of one baseline.
type Weight struct {
	Product  string
	Expected int64
	Lost     int64
}

// Fault records a failure of the backend, and what the pipeline did about it.
type Fault struct {
	Time       time.Time     `json:"time"`
	Code       int           `json:"code"` // the CUresult, or 0 where the driver gave none
	Name       string        `json:"name"` // such as CUDA_ERROR_ILLEGAL_ADDRESS or WORKER_DIED
	Call       string        `json:"call"` // the driver call that reported it
	Kernel     string        `json:"kernel"`
	Device     string        `json:"device"`
	Generation int           `json:"generation"` // of the worker
	Blocks     []int64       `json:"blocks"`     // in flight at the time
	Action     string        `json:"action"`
	Outage     time.Duration `json:"outage_ns"` // until the next good block
	Injected   bool          `json:"injected"`  // a drill
	Message    string        `json:"message"`
}

// Event records anything else that a reader of the data should know, such as a jump of a station's clock.
type Event struct {
	Time    time.Time `json:"time"`    // the wall clock's
	Kind    string    `json:"kind"`    // a stable name, such as clock_jump
	Station int       `json:"station"` // or -1
	Lane    int       `json:"lane"`    // or -1
	Message string    `json:"message"`

	// The data that it is about, as in a Loss, if Samples is not 0.
	First   int64 `json:"first,omitempty"`
	Samples int64 `json:"samples,omitempty"`
}

// Kinds of event that a report lists among its incidents. The event names the station.
const (
	EventClipping = "station_clipping" // too many of its samples are at the ends of their range
	EventZeros    = "station_zeros"    // its packets come, and hold only zeros

	// EventEnded is added to either kind in the event that gives the whole span, once that is known.
	EventEnded = "_ended"
)

// Loss records weight that was computed and that one output then failed to store. It stands apart from Block
// because outputs have queues of their own, and may fail long after a block's record was written.
type Loss struct {
	Time    time.Time `json:"time"` // the wall clock's
	Product string    `json:"product"`
	Output  string    `json:"output"`  // such as uvh5
	Lane    int       `json:"lane"`    // or -1 for all
	First   int64     `json:"first"`   // the first sample, counted from the observation's start
	Samples int64     `json:"samples"` // time steps of one subband
	Weight  int64     `json:"weight"`  // in the product's unit
	Message string    `json:"message"`
}

// Closing is the last record of a ledger. A run that was killed, or is still going, has none.
type Closing struct {
	Time     time.Time `json:"time"`     // the wall clock's
	Finished bool      `json:"finished"` // the run reached its end
	Reason   string    `json:"reason"`   // if not, the failure or signal that ended it
	Steps    int64     `json:"steps"`    // time steps recorded
	Samples  int64     `json:"samples"`  // of one subband, in those steps
}

// Damage is a stretch of a ledger that could not be read.
type Damage struct {
	Segment string `json:"segment"` // the file's name
	Offset  int64  `json:"offset"`
	Bytes   int64  `json:"bytes"`
	Torn    bool   `json:"torn"` // the ledger ends inside a batch, as a kill or a write in progress leaves it
	Problem string `json:"problem"`
}

// Record is one item read from a ledger. Exactly one of its pointers is set.
type Record struct {
	Run     *Run
	Block   *Block
	Fault   *Fault
	Event   *Event
	Loss    *Loss
	Closing *Closing
	Damage  *Damage
}
