package flagging

import (
	"fmt"
	"math/big"
	"slices"
	"sort"
	"time"
)

// Summary is a ledger added up. It spans from the observation's start to the furthest time step that any readable
// record mentions, and what has no record in that span is charged to Unknown.
type Summary struct {
	Run        Run       // zero if the ledger ends before it
	Segments   int       // files found
	Start, End time.Time // the earliest and latest times of the data; zero without a block
	Closing    *Closing  // nil if the run was killed or is still going

	Blocks   BlockCounts
	Stations []StationSummary // in the order of Run.Stations
	Weights  []Weight         // one for each product, over the blocks that have a record
	Faults   []Fault
	Events   []Event
	Losses   []Loss
	Damage   []Damage
}

// StationSummary accounts for a station's samples: Expected is Good plus all of Flagged, exactly.
type StationSummary struct {
	Expected, Good int64
	Flagged        map[Cause]int64 // never nil, and without zeros
	Packets        Packets
}

// Complete says that the run finished, and that the ledger is undamaged and has a record of every block.
func (s *Summary) Complete() bool {
	return s.Closing != nil && s.Closing.Finished && len(s.Damage) == 0 && s.Blocks.Unknown == 0
}

// Summarize adds up the ledger in dir. It verifies every checksum, but decodes blocks only in segments that are
// unfinished or damaged. It fails where Read does.
func Summarize(dir string) (*Summary, error) {
	var a summer
	r := reader{emit: a.record, total: a.block}
	if err := r.read(dir); err != nil {
		return nil, err
	}
	if a.sum.overflow {
		return nil, fmt.Errorf("the weights in the ledger in %s add up to more than 2^63", dir)
	}
	a.Segments = r.segments
	a.finish(r.end)
	return &a.Summary, nil
}

type summer struct {
	Summary
	sum      tally
	recorded int64   // samples of each station that have a record
	epochs   []Block // the Start and First of the observation, and after each jump back of the clocks
}

func (a *summer) record(r Record) bool {
	switch {
	case r.Run != nil:
		a.Run = *r.Run
	case r.Block != nil:
		a.block(r.Block, countsOf(r.Block))
	case r.Fault != nil:
		a.Faults = append(a.Faults, *r.Fault)
	case r.Event != nil:
		a.Events = append(a.Events, *r.Event)
	case r.Loss != nil:
		a.Losses = append(a.Losses, *r.Loss)
	case r.Closing != nil:
		a.Closing = r.Closing
	case r.Damage != nil:
		a.Damage = append(a.Damage, *r.Damage)
	}
	return true
}

func (a *summer) block(b *Block, counts BlockCounts) {
	a.sum.add(b, counts)
	a.recorded += b.Samples * int64(len(a.Run.Lanes[b.Lane]))
	switch {
	case b.Start.IsZero():
	case a.Start.IsZero():
		a.Start = b.Start.Add(-a.Run.duration(b.First))
		a.epochs = []Block{{Start: a.Start}}
	default:
		a.follow(b)
	}
}

// follow notes a jump back of the clocks. Totals come lane by lane, so jumps come more than once, and in any order.
func (a *summer) follow(b *Block) {
	i := sort.Search(len(a.epochs), func(i int) bool { return a.epochs[i].First > b.First })
	if a.Run.wentBack(&a.epochs[i-1], b) {
		a.epochs = slices.Insert(a.epochs, i, Block{Start: b.Start, First: b.First})
	}
}

// wentBack reports whether a block starts earlier than the samples since an earlier one would have it.
func (r *Run) wentBack(earlier, b *Block) bool {
	const rounding = time.Microsecond
	return !earlier.Start.IsZero() && !b.Start.IsZero() &&
		b.Start.Before(earlier.Start.Add(r.duration(b.First-earlier.First)-rounding))
}

func (a *summer) finish(end position) {
	next := end.samples
	for _, epoch := range slices.Backward(a.epochs) {
		if epoch.Start.Before(a.Start) {
			a.Start = epoch.Start
		}
		if last := epoch.Start.Add(a.Run.duration(next - epoch.First)); last.After(a.End) {
			a.End = last
		}
		next = epoch.First
	}
	a.Weights, a.Blocks = a.sum.weights.items, a.sum.counts
	a.Blocks.Total = end.steps * int64(len(a.Run.Lanes))
	a.Blocks.Unknown = a.Blocks.Total - a.sum.counts.Total

	var expected int64
	for _, lane := range a.Run.Lanes {
		expected += end.samples * int64(len(lane))
	}
	charge := func(station int, cause Cause, samples int64) {
		if samples > 0 {
			a.Stations[station].Flagged[cause] += samples
			a.Stations[station].Good -= samples
		}
	}
	a.Stations = make([]StationSummary, len(a.Run.Stations))
	for i := range a.Stations {
		a.Stations[i] = StationSummary{
			Expected: expected, Good: expected, Flagged: map[Cause]int64{}, Packets: Packets{Station: i},
		}
		charge(i, Unknown, expected-a.recorded)
	}
	for _, f := range a.sum.flags.items {
		charge(f.Station, f.Cause, f.Samples)
	}
	for _, p := range a.sum.packets.items {
		a.Stations[p.Station].Packets = p
	}
}

// duration is the time that samples take, to the nearest nanosecond. The product does not fit in 64 bits.
func (r *Run) duration(samples int64) time.Duration {
	n := big.NewInt(samples)
	n.Mul(n, big.NewInt(r.RateSeconds)).Mul(n, big.NewInt(int64(time.Second))).Add(n, big.NewInt(r.RateSamples/2))
	return time.Duration(n.Quo(n, big.NewInt(r.RateSamples)).Int64())
}
