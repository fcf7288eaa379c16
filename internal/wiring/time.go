package wiring

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"time"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/recording"
)

// align puts all files on one grid of samples, which counts on through leap seconds.
func (w *Wiring) align(all []*recording.Entry) {
	const (
		worstSamples = 0.01 // off the grid, without a warning
		farthest     = math.MaxInt64 / 16
	)
	epoch := func(e *recording.Entry) time.Time { return time.Unix(0, e.Rate.Epoch).UTC() }
	byEpoch := func(a, b *recording.Entry) int { return cmp.Compare(a.Rate.Epoch, b.Rate.Epoch) }
	typical := slices.SortedStableFunc(slices.Values(all), byEpoch)[len(all)/2] // some clocks may be wrong
	w.Rate.Epoch, w.First = typical.Rate.Epoch, math.MaxInt64
	end, counted := int64(math.MinInt64), true
	for _, e := range all {
		later := w.elapsed(epoch(typical), epoch(e))
		if math.Abs(later.Seconds())*w.Rate.Hz() > farthest { // ingest refuses such clocks, and must be able to compare them
			later = w.Rate.Duration(int64(math.Copysign(farthest, later.Seconds())))
		}
		e.Shift = w.Rate.Count(later)
		exact := new(big.Rat).Mul(big.NewRat(int64(later), 1e9), big.NewRat(w.Rate.Samples, w.Rate.Seconds))
		if off, _ := exact.Sub(exact, big.NewRat(e.Shift, 1)).Float64(); math.Abs(off) > worstSamples {
			w.warn("%q: its samples lie between those of %q, so their time stamps are moved by %.3g s: add that to its "+
				"station's clock_offset with the opposite sign", e.Path, typical.Path, -off/w.Rate.Hz())
		}
		w.First, end, counted = min(w.First, e.Start()), max(end, e.Start()+e.Samples), counted && e.Counted
	}
	if counted {
		w.Samples = end - w.First
	}
	// Times are UTC at the observation's start.
	start := w.Rate.Time(w.First)
	if typical.Bytes == 0 && typical.Start()-w.First > w.Rate.Count(w.Config.Input.MaxGap) { // a live source is outvoted
		start = w.Rate.Time(typical.Start())
	}
	start = cmp.Or(w.Config.Start, start)
	w.Rate.Epoch -= int64(w.leaps(epoch(typical), start))
	if w.leaps(start, w.Rate.Time(end-1)) > 0 {
		w.warn("a leap second falls within the recordings: times count on through it from the start, so those after " +
			"it read a second more than UTC")
	}
}

func (w *Wiring) elapsed(from, to time.Time) time.Duration { return to.Sub(from) + w.leaps(from, to) }

func (w *Wiring) leaps(from, to time.Time) time.Duration {
	if w.Config.Input.LeapSeconds == "ignored" {
		return 0
	}
	return format.Elapsed(from, to) - to.Sub(from)
}
