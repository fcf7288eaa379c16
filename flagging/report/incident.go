package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

// Kind says what an incident was. The events [flagging.EventClipping] and [flagging.EventZeros] are kinds too.
type Kind string

// The kinds.
const (
	StationDown  Kind = "station_down" // a station gave nothing on any lane, for a block or longer
	LaneDown     Kind = "lane_down"    // the same, on some of its lanes
	SteadyLoss   Kind = "steady_loss"  // it lost packets here and there, at a steady rate
	Gap          Kind = "gap"          // it lost a little, once
	AllStations  Kind = "all_stations" // all stations lost data at once
	Overrun      Kind = "overrun"      // the pipeline was too slow
	GPUFault     Kind = "gpu_fault"    // the backend failed, with or without loss
	NoBackend    Kind = "no_backend"   // blocks were given up, and no fault names them
	OutputLoss   Kind = "output_loss"  // an output did not store what was computed
	Interference Kind = "interference" // more was flagged than false alarms explain
	Flagged      Kind = "flagged"      // on request, or for a cause that this program does not know
	NoRecord     Kind = "no_record"    // the ledger is damaged, or lacks blocks
)

// Incident is one thing that went wrong. Every flagged sample is in exactly one, except false alarms.
type Incident struct {
	Kind  Kind           `json:"kind"`
	Cause flagging.Cause `json:"cause"` // empty for a warning

	Start     *time.Time `json:"start"` // nil if the ledger has no time for it
	End       *time.Time `json:"end"`
	WallClock bool       `json:"wall_clock"` // those are not times of the data, as it names no block
	Count     int64      `json:"count"`      // separate occasions between them

	Stations []string `json:"stations"`
	Lanes    []int    `json:"lanes"`
	Subbands []int    `json:"subbands"`
	Samples  int64    `json:"samples"`
	Percent  float64  `json:"percent"` // of the report's samples; for an output, of its product's weight

	Faults  []Fault    `json:"faults"`
	Outputs []Unstored `json:"outputs"`

	Summary string `json:"summary"` // what happened
	Action  string `json:"action"`  // what the pipeline did
	Advice  string `json:"advice"`  // where to look

	at    span   // of the data
	share string // Percent, as it is printed
}

// Unstored is the weight of a product that one output lost.
type Unstored struct {
	Product string `json:"product"`
	Output  string `json:"output"`
	Weight  int64  `json:"weight"`

	share string
}

// narrator turns a survey's findings and notes into incidents.
type narrator struct {
	*survey
	report   *Report
	expected float64
}

func (s *survey) incidents(r *Report, faults []flagging.Fault) []Incident {
	n := narrator{s, r, r.totals().expected}
	list, found := n.faultIncidents(faults, s.findings())
	for _, f := range found {
		in := n.incident(f)
		n.describe(&in, &f)
		list = append(list, in)
	}
	list = slices.Concat(list, n.outputIncidents(), n.warnings(), n.harmlessDamage(found))
	slices.SortStableFunc(list, func(a, b Incident) int {
		return cmp.Or(cmp.Compare(b.Percent, a.Percent), cmp.Compare(a.at.from, b.at.from))
	})
	return append([]Incident{}, list...)
}

// incident has all but the words.
func (n narrator) incident(f finding) Incident {
	in := Incident{
		Kind: f.kind, Cause: f.cause, Count: max(1, f.times), Samples: f.samples, at: f.span,
		Stations: []string{}, Lanes: f.lanes.list(), Subbands: f.subbands.list(), Faults: []Fault{}, Outputs: []Unstored{},
	}
	if f.length() > 0 {
		in.Start, in.End = n.timeline.bounds(f.span)
	}
	for _, station := range f.stations.list() {
		if n.chosen.stations[station] {
			in.Stations = append(in.Stations, n.run.Stations[station])
		}
	}
	if samples := float64(f.samples); samples > 0 {
		in.Percent, in.share = 100*samples/n.expected, percent(samples, max(0, n.expected-samples))
	}
	return in
}

// harmlessDamage is an incident for damage that took no block. A cut last batch is only a write in progress.
func (n narrator) harmlessDamage(found []finding) []Incident {
	if !n.filter.wants(flagging.Unknown) || n.unknown && !n.filter.empty() ||
		slices.ContainsFunc(found, func(f finding) bool { return f.kind == NoRecord }) ||
		!slices.ContainsFunc(n.damage, func(d flagging.Damage) bool { return !d.Torn }) {
		return nil
	}
	in := n.incident(finding{kind: NoRecord, cause: flagging.Unknown})
	in.Summary = "The ledger is damaged: " + n.damagePlaces() + "."
	in.Action = "No block is known to be absent, but the run's last blocks, or faults, events and output losses, may be."
	in.Advice = damageAdvice
	return []Incident{in}
}

func (in *Incident) when() string {
	if in.Start == nil {
		return ""
	}
	text := period(*in.Start, *in.End)
	if d := in.End.Sub(*in.Start); d > 0 {
		text += " (" + lasting(d) + ")"
	}
	if in.WallClock {
		text += ", by this host's clock"
	}
	if in.Count > 1 {
		text = count(in.Count) + " times from " + text
	}
	return text
}

func (in *Incident) cost() string {
	var outputs []string
	for _, o := range in.Outputs {
		outputs = append(outputs, fmt.Sprintf("%s of %s as %s", o.share, o.Product, o.Output))
	}
	switch {
	case len(outputs) > 0:
		return "Not stored: " + few(outputs, 8) + "."
	case in.Samples > 0:
		return fmt.Sprintf("Lost: %s samples (%s), %s of all.", count(in.Samples), in.Cause, in.share)
	}
	return ""
}
