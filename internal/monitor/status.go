package monitor

import (
	"maps"
	"slices"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

// StatusVersion changes when a field of Status changes its meaning.
const StatusVersion = 1

// Verdict is the state of a run in a word.
type Verdict string

// The verdicts. The first two are healthy.
const (
	Good     Verdict = "good"
	Degraded Verdict = "degraded" // good output is recent, and there are warnings
	Waiting  Verdict = "waiting"  // no data has come yet
	Failing  Verdict = "failing"
)

// Status is a run at one moment. It holds no plots, so that it fits in a control message.
type Status struct {
	Version int       `json:"version"`
	Name    string    `json:"name"`
	Time    time.Time `json:"time"` // the wall clock's
	Started time.Time `json:"started"`

	Healthy  bool      `json:"healthy"`
	Verdict  Verdict   `json:"verdict"`
	Reasons  []string  `json:"reasons"` // why it is not healthy
	Warnings []string  `json:"warnings"`
	LastGood time.Time `json:"last_good_output,omitzero"` // the wall clock's

	Begun      bool      `json:"begun"`
	DataTime   time.Time `json:"data_time,omitzero"`
	LagSeconds float64   `json:"lag_s"`

	RingHeld      int     `json:"ring_held"`
	RingDepth     int     `json:"ring_depth"`
	MarginSeconds float64 `json:"margin_s"` // how long processing could stall before the ring is full

	Backend       string `json:"backend"`
	Device        string `json:"device"`
	Standby       bool   `json:"standby"`
	NATSConnected bool   `json:"nats_connected"`

	Totals
	Cards    []CardGauges    `json:"cards"` // empty unless there are several
	Stations []StationStatus `json:"stations"`
	Sinks    []SinkGauges    `json:"sinks"`
	Capped   []CappedBuffer  `json:"capped_buffers"` // the first few
	// CappedCount is the number of sockets with a capped buffer.
	CappedCount  int              `json:"capped_count"`
	RecentFaults []flagging.Fault `json:"recent_faults"` // oldest first
	RecentEvents []flagging.Event `json:"recent_events"`
}

// Totals count from the start of the run. Weights are floats because a large array overflows an integer in weeks.
type Totals struct {
	Blocks           map[flagging.Outcome]int64 `json:"blocks"`
	Retried          int64                      `json:"blocks_retried"`
	WeightExpected   map[string]float64         `json:"weight_expected"` // by product
	WeightLost       map[string]float64         `json:"weight_lost"`
	OutputLosses     map[string]int64           `json:"output_losses"` // by output
	OutputWeightLost map[string]float64         `json:"output_weight_lost"`
	Faults           map[string]int64           `json:"faults"` // by name
	OutageSeconds    float64                    `json:"outage_s"`
	Events           map[string]int64           `json:"events"` // by kind

	// Interference is [subband]: the samples charged to rfi, over all stations. It is empty if nothing is flagged so.
	Interference []int64 `json:"rfi_by_subband,omitempty"`
}

// StationStatus is the account of one station, in which Expected is Good plus all of Flagged.
type StationStatus struct {
	Name     string                   `json:"name"`
	Expected int64                    `json:"expected"`
	Good     int64                    `json:"good"`
	Flagged  map[flagging.Cause]int64 `json:"flagged"`
	Losing   flagging.Cause           `json:"losing,omitempty"` // of the last samples flagged, if those are recent
	Power    string                   `json:"power"`            // present, zero, not finite or unseen
	StationGauges
	OddPackets
}

// OddPackets are as in flagging.Packets.
type OddPackets struct {
	Late      int64 `json:"late"`
	Repeated  int64 `json:"repeated"`
	Reordered int64 `json:"reordered"`
	Invalid   int64 `json:"invalid"`
}

func newTotals() Totals {
	return Totals{
		Blocks: map[flagging.Outcome]int64{
			flagging.Done: 0, flagging.Empty: 0, flagging.Lost: 0, flagging.Skipped: 0,
		},
		WeightExpected: map[string]float64{}, WeightLost: map[string]float64{}, OutputLosses: map[string]int64{},
		OutputWeightLost: map[string]float64{}, Faults: map[string]int64{}, Events: map[string]int64{},
	}
}

func (t Totals) clone() Totals {
	t.Blocks, t.Faults, t.Events = maps.Clone(t.Blocks), maps.Clone(t.Faults), maps.Clone(t.Events)
	t.WeightExpected, t.WeightLost = maps.Clone(t.WeightExpected), maps.Clone(t.WeightLost)
	t.OutputLosses, t.OutputWeightLost = maps.Clone(t.OutputLosses), maps.Clone(t.OutputWeightLost)
	t.Interference = slices.Clone(t.Interference)
	return t
}

// Status reads the gauges and judges the run.
func (m *Monitor) Status() Status {
	g, o := m.options.Gauges(), m.options.Observation
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	s := Status{
		Version: StatusVersion, Name: o.Name, Time: now.UTC(), Started: m.started.UTC(), LastGood: m.lastOutput().UTC(),
		Begun: g.Begun, DataTime: g.DataTime.UTC(), LagSeconds: g.Lag.Seconds(),
		RingHeld: g.RingHeld, RingDepth: g.RingDepth, MarginSeconds: m.margin(g),
		Backend: g.Backend, Device: g.Device, Standby: g.Standby, NATSConnected: g.NATSConnected,
		Totals: m.totals.clone(), Stations: make([]StationStatus, len(m.stations)), Sinks: list(g.Sinks),
		Capped: list(g.Capped[:min(len(g.Capped), keptRecords)]), CappedCount: len(g.Capped),
		RecentFaults: list(m.faults), RecentEvents: list(m.events), Cards: list(g.Cards),
	}
	for i, c := range m.stations {
		station := StationStatus{
			Name: clip(o.Stations[i]), Expected: c.expected, Good: c.expected, Flagged: maps.Clone(c.flagged),
			Power: c.power.String(), OddPackets: c.odd,
		}
		for _, samples := range c.flagged {
			station.Good -= samples
		}
		if now.Sub(c.lastFlagged) <= m.patience(m.step) {
			station.Losing = c.lastCause
		}
		if i < len(g.Stations) {
			station.StationGauges = g.Stations[i]
		}
		s.Stations[i] = station
	}
	m.judge(&s, now)
	return s
}

func (m *Monitor) margin(g Gauges) float64 {
	return float64(max(g.RingDepth-g.RingHeld, 0)) * m.step.Seconds()
}

// list copies a slice, so that JSON shows even an empty one as a list.
func list[T any](items []T) []T { return append([]T{}, items...) }
