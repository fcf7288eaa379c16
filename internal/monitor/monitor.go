// Package monitor tells operators whether a live run is making good output: a verdict, Prometheus metrics and a
// status page. docs/monitoring.md describes them.
//
// The pipeline hands it what goes into the ledger, and its products. Those calls do a bounded amount of work, wait
// for no client, and keep nothing that they are given. All methods are safe for concurrent use.
package monitor

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/stages"
)

// Bounds on what is remembered.
const (
	keptRecords = 50  // faults, and events
	keptNames   = 64  // distinct values of a label; the rest count as "other"
	keptText    = 500 // bytes of a message
)

// Options configure a Monitor.
type Options struct {
	Observation *stages.Observation
	// Gauges is called from any goroutine, with no lock of the monitor's held, and must not wait for the pipeline.
	Gauges func() Gauges
	Log    *zap.Logger // or nil
}

// Monitor watches one run.
type Monitor struct {
	options           Options
	started           time.Time
	step, integration time.Duration
	sampler           *sampler // nil without a correlator

	mu           sync.Mutex
	totals       Totals
	stations     []stationCount
	faults       []flagging.Fault
	events       []flagging.Event
	recent, run  *history
	firstGood    time.Time // when a block was first done with weight
	lastGood     time.Time
	firstBackend string
	lastBackend  string
	lastLoss     flagging.Loss // stamped on arrival
	visibilities powerCheck
	beams        powerCheck
}

type stationCount struct {
	expected int64
	flagged  map[flagging.Cause]int64
	odd      OddPackets
	power    power

	lastFlagged time.Time
	lastCause   flagging.Cause
}

// New makes a monitor, which starts no goroutine until Serve.
func New(options Options) *Monitor {
	if options.Log == nil {
		options.Log = zap.NewNop()
	}
	if options.Gauges == nil {
		options.Gauges = func() Gauges { return Gauges{} }
	}
	o := options.Observation
	m := &Monitor{
		options: options, started: time.Now(), step: o.Rate.Duration(o.Timeline.MaxStepSamples()),
		stations: make([]stationCount, len(o.Stations)), totals: newTotals(),
	}
	for i := range m.stations {
		m.stations[i].flagged = map[flagging.Cause]int64{}
	}
	if o.Plan.Flagging() {
		m.totals.Interference = make([]int64, len(o.Subbands))
	}
	if o.Plan.Correlates() {
		m.integration, m.sampler = o.Rate.Duration(o.Timeline.IntegrationSamples()), newSampler(o)
	}
	// A bin spans two steps at least, so that an empty one means a stall.
	width := max(2*time.Second, (2*m.step + time.Second - 1).Truncate(time.Second))
	m.recent, m.run = newHistory(len(o.Stations), width, false), newHistory(len(o.Stations), width, true)
	return m
}

// Block takes a block's final record, with its weights.
func (m *Monitor) Block(b flagging.Block) {
	expected := b.Samples * int64(len(m.options.Observation.Lanes[b.Lane]))
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	m.totals.Blocks[b.Outcome] += max(b.Steps, 1)
	if b.Attempts > 1 {
		m.totals.Retried++
	}
	for _, w := range b.Weights {
		count(m.totals.WeightExpected, w.Product, float64(w.Expected))
		count(m.totals.WeightLost, w.Product, float64(w.Lost))
		if b.Outcome == flagging.Done && w.Lost < w.Expected {
			m.lastGood = now
		}
	}
	if b.Outcome == flagging.Done {
		m.firstBackend, m.lastBackend = cmp.Or(m.firstBackend, b.Backend), b.Backend
	}
	if m.firstGood.IsZero() {
		m.firstGood = m.lastGood
	}
	for i := range m.stations {
		m.stations[i].expected += expected
	}
	for _, f := range b.Flags {
		s := &m.stations[f.Station]
		s.flagged[f.Cause] += f.Samples
		if f.Cause != flagging.RFI { // interference is always there, and would hide the other causes
			s.lastFlagged, s.lastCause = now, f.Cause
		} else if m.totals.Interference != nil {
			for i, samples := range f.Subbands {
				m.totals.Interference[m.options.Observation.Lanes[b.Lane][i]] += samples
			}
		}
	}
	for _, p := range b.Packets {
		odd := &m.stations[p.Station].odd
		odd.Late += p.Late
		odd.Repeated += p.Repeated
		odd.Reordered += p.Reordered
		odd.Invalid += p.Invalid
	}
	for _, h := range []*history{m.recent, m.run} {
		h.at(now.Sub(m.started)).add(expected, b.Flags)
	}
}

// Fault takes a failure of the backend.
func (m *Monitor) Fault(f flagging.Fault) {
	f.Message, f.Blocks = clip(f.Message), slices.Clone(f.Blocks[:min(len(f.Blocks), keptRecords)])
	m.mu.Lock()
	defer m.mu.Unlock()
	count(m.totals.Faults, f.Name, 1)
	m.totals.OutageSeconds += f.Outage.Seconds()
	m.faults = keep(m.faults, f)
}

// Event takes anything else that the ledger records.
func (m *Monitor) Event(e flagging.Event) {
	e.Message = clip(e.Message)
	m.mu.Lock()
	defer m.mu.Unlock()
	count(m.totals.Events, e.Kind, 1)
	m.events = keep(m.events, e)
}

// Loss takes what an output failed to store.
func (m *Monitor) Loss(l flagging.Loss) {
	l.Time, l.Message = time.Now(), clip(l.Message)
	m.mu.Lock()
	defer m.mu.Unlock()
	count(m.totals.OutputLosses, l.Output, 1)
	count(m.totals.OutputWeightLost, l.Output, float64(l.Weight))
	m.lastLoss = l
}

func count[T int64 | float64](counts map[string]T, name string, n T) {
	name = clip(name)
	if _, known := counts[name]; !known && len(counts) >= keptNames {
		name = "other"
	}
	counts[name] += n
}

func keep[T any](records []T, record T) []T {
	if len(records) == keptRecords {
		records = slices.Delete(records, 0, 1)
	}
	return append(records, record)
}

// clip bounds a text, and makes it the valid UTF-8 that a label must be.
func clip(text string) string {
	if len(text) > keptText {
		text = text[:keptText] + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
