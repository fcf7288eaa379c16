package ingest

import (
	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/recording/timeguard"
)

// feed is one station's lane, wherever its packets come from: it carries out the guard's verdicts on a ring, and
// counts them. Each verdict goes to note, and one that note accepts goes to store before the next is noted.
type feed struct {
	ring    *ring
	counts  flagging.Packets // since the last block
	counted span             // the observation, as far as it is known: oddities outside it are not counted

	stored  span  // from the earliest sample stored to the latest; empty before the first
	lastEnd int64 // of the packet stored last
	wild    int64 // packets since then
}

func newFeed(r *ring, station int, counted span) *feed {
	return &feed{
		ring: r, counts: flagging.Packets{Station: station}, counted: counted,
		stored: nothing(),
	}
}

// note counts a packet that is dropped, or reports that it is to be stored.
func (f *feed) note(v timeguard.Verdict) (accepted bool) {
	switch {
	case v.Ruling == timeguard.Wild:
		f.wild++
		f.count(&f.counts.Invalid, 1)
	case v.Ruling == timeguard.Late && v.Condition == format.Damaged:
		f.count(&f.counts.Invalid, 1)
	case v.Ruling == timeguard.Late:
		f.count(&f.counts.Late, 1)
	case f.stored.empty():
		f.ring.addHole(span{v.Index - f.wild*f.ring.packet, v.Index})
		f.wild, accepted = 0, true
	default:
		f.closeHole(max(f.stored.to, v.Index))
		accepted = true
	}
	return accepted
}

// closeHole marks the place of the wild packets since the last one stored, up to a sample index at most.
func (f *feed) closeHole(limit int64) {
	if f.wild > 0 && !f.stored.empty() {
		f.ring.addHole(span{f.lastEnd, min(f.lastEnd+f.wild*f.ring.packet, limit)})
		f.wild = 0
	}
}

func (f *feed) store(v timeguard.Verdict) {
	var fresh bool
	if !f.ring.packed() {
		f.lastEnd, fresh = v.Index+f.ring.packet, f.ring.put(v.Index, v.Payload)
	} else {
		f.lastEnd = v.Index + int64(v.Length)
		fresh = f.ring.putRun(v.Strand, span{v.Index, f.lastEnd}, v.Payload)
	}
	f.stored = f.stored.hull(span{v.Index, f.lastEnd})
	switch {
	case f.stored.to <= f.counted.from:
		f.takeCounts()
		f.ring.forgetHoles(f.counted.from)
	case f.lastEnd <= f.counted.from || v.Index >= f.counted.to:
	case v.Condition == format.Damaged:
		f.counts.Invalid++
	case !fresh:
		f.counts.Repeated++
	case v.Ruling == timeguard.Reordered:
		f.counts.Reordered++
	}
}

// count adds something that has no place in time of its own, unless the source is past the observation's end.
func (f *feed) count(counter *int64, n int64) {
	if f.stored.empty() || f.stored.to-f.ring.packet < f.counted.to {
		*counter += n
	}
}

// takeCounts returns the counters and resets them.
func (f *feed) takeCounts() flagging.Packets {
	counts := f.counts
	f.counts = flagging.Packets{Station: counts.Station}
	return counts
}

// take gives the sealer what there is over the sample indices that a step needs. The step ends at an index.
func (f *feed) take(over span, end int64) holding {
	h := holding{ring: *f.ring, counts: f.takeCounts()}
	h.present, h.invalid = f.ring.survey(over, f.stored)
	f.ring.forgetHoles(end)
	return h
}

// upcoming is about where the feed next has samples or a hole, from an index on, given the index of a packet that
// is yet to be stored. Reordering can still bring samples up to a window before it.
func (f *feed) upcoming(from, next int64) int64 {
	if f.stored.to > from {
		next = f.stored.from
	}
	for _, hole := range f.ring.holes {
		if hole.to > from {
			next = min(next, hole.from)
		}
	}
	return max(next, from)
}
