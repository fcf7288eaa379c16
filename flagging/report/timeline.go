package report

import (
	"math"
	"math/big"
	"slices"
	"sort"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

// span is the samples [from, to) of one subband, counted from the observation's start.
type span struct{ from, to int64 }

func (s span) length() int64        { return s.to - s.from }
func (s span) hull(o span) span     { return span{min(s.from, o.from), max(s.to, o.to)} }
func (s span) shared(o span) int64  { return min(s.to, o.to) - max(s.from, o.from) } // negative: the distance
func (s span) shift(by int64) span  { return span{s.from + by, s.to + by} }
func spanOf(b *flagging.Block) span { return span{b.First, b.First + b.Samples} }

// timeline gives the time of a sample. Samples count on when the stations' clocks jump back.
type timeline struct {
	samples, seconds int64   // the rate
	epochs           []epoch // from sample 0, and from each jump; none until a block has a time
}

type epoch struct {
	first int64
	time  time.Time
}

func (t *timeline) note(b *flagging.Block) {
	if b.Start.IsZero() {
		return
	}
	if len(t.epochs) == 0 {
		t.epochs = []epoch{{0, b.Start.Add(-t.duration(b.First))}}
	}
	i := t.epochAt(b.First)
	e := t.epochs[i]
	// This runs for every block, so it makes do with floats, and allows for their rounding.
	due := float64(b.First-e.first) * t.period()
	if math.Abs(float64(b.Start.Sub(e.time))-due) > float64(time.Microsecond)+due*1e-15 && e.first != b.First {
		t.epochs = slices.Insert(t.epochs, i+1, epoch{b.First, b.Start})
	}
}

// period is in nanoseconds.
func (t *timeline) period() float64 { return 1e9 * float64(t.seconds) / float64(t.samples) }

func (t *timeline) epochAt(sample int64) int {
	return max(0, sort.Search(len(t.epochs), func(i int) bool { return t.epochs[i].first > sample })-1)
}

// duration rounds to the nearest nanosecond. The product does not fit in 64 bits.
func (t *timeline) duration(samples int64) time.Duration {
	n := big.NewInt(samples)
	n.Mul(n, big.NewInt(t.seconds)).Mul(n, big.NewInt(int64(time.Second))).Add(n, big.NewInt(t.samples/2))
	return time.Duration(n.Quo(n, big.NewInt(t.samples)).Int64())
}

// at is the zero time if the ledger has none.
func (t *timeline) at(sample int64) time.Time {
	if len(t.epochs) == 0 {
		return time.Time{}
	}
	e := t.epochs[t.epochAt(sample)]
	return e.time.Add(t.duration(sample - e.first))
}

// bounds is the earliest and the latest time in a span, or nil if the ledger has no times.
func (t *timeline) bounds(s span) (start, end *time.Time) {
	for i := t.epochAt(s.from); i < len(t.epochs) && (start == nil || t.epochs[i].first < s.to); i++ {
		e, part := t.epochs[i], s
		if part.from = max(s.from, e.first); i+1 < len(t.epochs) {
			part.to = min(s.to, t.epochs[i+1].first)
		}
		if from := e.time.Add(t.duration(part.from - e.first)); start == nil || from.Before(*start) {
			start = &from
		}
		if to := e.time.Add(t.duration(part.to - e.first)); end == nil || to.After(*end) {
			end = &to
		}
	}
	return start, end
}

// samplesIn rounds up.
func (t *timeline) samplesIn(d time.Duration) int64 {
	return int64(math.Ceil((float64(d) - 0.5) / t.period())) // times are rounded to the nanosecond
}
