package monitor

import "time"

// Gauges is the state of a run at one moment. Whatever a run lacks is left zero.
type Gauges struct {
	Begun    bool          // a packet has set the observation's start
	DataTime time.Time     // of the newest data
	Lag      time.Duration // the wall clock less DataTime

	Stations []StationGauges // [station]
	Capped   []CappedBuffer

	// Time steps in the ring, and how many it can hold before input is lost as overrun.
	RingHeld, RingDepth int

	Sinks []SinkGauges

	Backend string // such as cuda; empty while there is no worker
	Device  string
	Standby bool         // a spare worker is ready
	Cards   []CardGauges // empty unless there are several

	NATSConnected bool
}

// CardGauges is the state of one of several cards.
type CardGauges struct {
	Name    string `json:"name"`   // unique in the run
	Device  string `json:"device"` // empty while it has no worker
	Kernels string `json:"kernels"`
	Standby bool   `json:"standby"`
	Aside   bool   `json:"aside"`
	Blocks  int64  `json:"blocks"`
	Faults  int64  `json:"faults"`
}

// State says in a few words what the card is doing.
func (c CardGauges) State() string {
	switch {
	case c.Aside:
		return "set aside"
	case c.Device == "":
		return "starting"
	case c.Standby:
		return "standby ready"
	}
	return "no standby"
}

// StationGauges counts what came from a station since the run began, over all its lanes.
type StationGauges struct {
	Packets     int64 `json:"packets"`
	Bytes       int64 `json:"bytes"`
	KernelDrops int64 `json:"kernel_drops"`
}

// CappedBuffer is a socket that got a smaller receive buffer than it asked for.
type CappedBuffer struct {
	Source       string `json:"source"`
	WantedBytes  int64  `json:"wanted_bytes"`
	GrantedBytes int64  `json:"granted_bytes"`
}

// SinkGauges is the state of one output.
type SinkGauges struct {
	Name      string    `json:"name"`   // unique in the run
	Queued    int64     `json:"queued"` // in the unit of Capacity
	Capacity  int64     `json:"capacity"`
	Failure   string    `json:"failure,omitempty"` // why it cannot write now; empty once it has recovered
	LastWrite time.Time `json:"last_write,omitzero"`
}
