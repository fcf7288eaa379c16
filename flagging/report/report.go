// Package report says what a run lost and why, from its ledger. docs/ledger.md lists the fields of its JSON.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

const (
	version      = 1 // of the JSON; added fields do not change it
	ledgerFolder = "ledger"
)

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
}

// Station accounts for one station's samples: Expected is Good plus all of Flagged, exactly.
type Station struct {
	Name     string                   `json:"name"`
	Expected int64                    `json:"expected"`
	Good     int64                    `json:"good"`
	Flagged  map[flagging.Cause]int64 `json:"flagged"` // only the causes that occurred
	Packets  Packets                  `json:"packets"`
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

// Load reads the ledger of a run, during or after it. outDir is the run's output folder, or the ledger's own.
func Load(outDir string) (*Report, error) {
	dir := outDir
	if info, err := os.Stat(filepath.Join(outDir, ledgerFolder)); err == nil && info.IsDir() {
		dir = filepath.Join(outDir, ledgerFolder)
	}
	const advice = "give the folder that was the run's --out"
	if info, err := os.Stat(dir); err != nil {
		return nil, fmt.Errorf("%s holds no run; %s: %w", outDir, advice, err)
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s is a file and holds no run; %s", outDir, advice)
	}
	s, err := flagging.Summarize(dir)
	if err != nil {
		return nil, err
	}
	// An empty ledger folder is a run that was killed as it began.
	if s.Segments == 0 && filepath.Base(dir) != ledgerFolder {
		return nil, fmt.Errorf("%s holds no run, as it has no ledger; %s", outDir, advice)
	}
	return build(s), nil
}

func build(s *flagging.Summary) *Report {
	r := &Report{
		Version: version, Name: s.Run.Name, Complete: s.Complete(), State: Open, Blocks: s.Blocks,
		Stations: []Station{}, Products: products(s), Faults: []Fault{},
		Events: append([]flagging.Event{}, s.Events...), Damage: append([]flagging.Damage{}, s.Damage...),
	}
	if c := s.Closing; c != nil {
		r.State, r.Reason = Stopped, c.Reason
		if c.Finished {
			r.State = Finished
		}
	}
	if !s.Start.IsZero() {
		r.Start, r.End = &s.Start, &s.End
	}
	for i, station := range s.Stations {
		p := station.Packets
		r.Stations = append(r.Stations, Station{
			Name: s.Run.Stations[i], Expected: station.Expected, Good: station.Good, Flagged: station.Flagged,
			Packets: Packets{p.Late, p.Repeated, p.Reordered, p.Invalid, p.JunkBytes},
		})
	}
	for _, f := range s.Faults {
		r.Faults = append(r.Faults, Fault{
			Time: f.Time, Code: f.Code, Name: f.Name, Call: f.Call, Kernel: f.Kernel, Device: f.Device,
			Generation: f.Generation, Blocks: append([]int64{}, f.Blocks...), Action: f.Action,
			OutageSeconds: f.Outage.Seconds(), Injected: f.Injected, Message: f.Message,
		})
	}
	return r
}

func products(s *flagging.Summary) []Product {
	list, index := []Product{}, map[string]int{}
	named := func(name string) *Product {
		if _, ok := index[name]; !ok {
			index[name], list = len(list), append(list, Product{Name: name, Output: map[string]int64{}})
		}
		return &list[index[name]]
	}
	for _, w := range s.Weights {
		p := named(w.Product)
		p.Expected, p.Lost = w.Expected, w.Lost
	}
	for _, l := range s.Losses {
		named(l.Product).Output[l.Output] += l.Weight
	}
	return list
}

// WriteJSON writes the report as one indented JSON object.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}
