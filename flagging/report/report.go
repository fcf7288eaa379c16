// Package report says what a run lost and why, from its ledger. docs/reports.md lists the fields of its JSON.
package report

import (
	"encoding/json"
	"io"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

const version = 1 // of the JSON; added fields do not change it

// State says how a run ended.
type State string

// The states.
const (
	Finished State = "finished" // it reached its end
	Stopped  State = "stopped"  // a failure or a signal ended it
	Open     State = "open"     // no closing record: it is still going, or was killed
)

// Report is the summary of one run. Load leaves no list or map nil.
type Report struct {
	Version  int        `json:"version"`
	Name     string     `json:"name"`
	Complete bool       `json:"complete"` // finished, with an undamaged record of every block
	State    State      `json:"state"`
	Reason   string     `json:"reason"` // what stopped it
	Start    *time.Time `json:"start"`  // of the data; nil without a block
	End      *time.Time `json:"end"`

	Blocks   flagging.BlockCounts `json:"blocks"`
	Stations []Station            `json:"stations"`
	Products []Product            `json:"products"`
	Faults   []Fault              `json:"faults"`
	Events   []flagging.Event     `json:"events"`
	Damage   []flagging.Damage    `json:"damage"`

	Folder    string     `json:"folder"` // as it was given
	Filter    Filter     `json:"filter,omitzero"`
	Verdict   Verdict    `json:"verdict"`
	Incidents []Incident `json:"incidents"` // worst first
	Subbands  []Subband  `json:"subbands"`

	// FalseAlarms is the samples flagged as interference that are in no incident.
	FalseAlarms    int64   `json:"false_alarms"`
	FalseAlarmRate float64 `json:"false_alarm_rate"` // as asked for; 0 without that flagging

	names []string // of all the run's stations, whatever the filter
	chart *chart   // nil without a block
}

// Station accounts for one station's samples: Expected is Good plus all of Flagged plus Other, exactly.
type Station struct {
	Name     string                   `json:"name"`
	Expected int64                    `json:"expected"`
	Good     int64                    `json:"good"`
	Flagged  map[flagging.Cause]int64 `json:"flagged"` // only the causes that occurred
	Packets  Packets                  `json:"packets"`
	Other    int64                    `json:"other,omitzero"` // flagged for causes that the filter leaves out
}

// Subband accounts for one subband's samples, over the stations, as [Station] does.
type Subband struct {
	Subband     int                      `json:"subband"` // its position in the observation's list
	Lane        int                      `json:"lane"`
	FrequencyHz float64                  `json:"frequency_hz,omitzero"`
	Expected    int64                    `json:"expected"`
	Good        int64                    `json:"good"`
	Flagged     map[flagging.Cause]int64 `json:"flagged"`
	Other       int64                    `json:"other,omitzero"`
}

// Packets counts what was odd in a station's input; see [flagging.Packets].
type Packets struct {
	Late      int64 `json:"late"`
	Repeated  int64 `json:"repeated"`
	Reordered int64 `json:"reordered"`
	Invalid   int64 `json:"invalid"`
	JunkBytes int64 `json:"junk_bytes"`
}

// Product is the weight that the recorded blocks should have given a product, and how much of it they did not.
type Product struct {
	Name     string           `json:"name"`
	Expected int64            `json:"expected"`
	Lost     int64            `json:"lost"`
	Output   map[string]int64 `json:"output"` // by output: further weight, computed but not stored
}

// Fault is a [flagging.Fault] with its outage in seconds.
type Fault struct {
	Time          time.Time `json:"time"`
	Code          int       `json:"code"`
	Name          string    `json:"name"`
	Call          string    `json:"call"`
	Kernel        string    `json:"kernel"`
	Device        string    `json:"device"`
	Generation    int       `json:"generation"`
	Blocks        []int64   `json:"blocks"`
	Action        string    `json:"action"`
	OutageSeconds float64   `json:"outage_s"`
	Injected      bool      `json:"injected"`
	Message       string    `json:"message"`
}

// WriteJSON writes the report as one indented JSON object.
func (r *Report) WriteJSON(w io.Writer) error { return writeJSON(w, r) }

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
