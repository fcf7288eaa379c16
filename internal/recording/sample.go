package recording

import (
	"math"
	"slices"

	"github.com/skyledger/skyledger/internal/format"
)

// sampledBytes are read at each place of a file that is too long to read whole.
const sampledBytes = 256 << 10

// sample looks into a long file here and there, for its reader to check the rate, and reads its end to find its length.
func (e *Entry) sample(f *File) {
	const places = 24
	if !f.Seekable() || e.BufferBytes > 0 {
		return
	}
	if _, checks := f.Recording.(format.RateChecker); checks {
		for i := range places {
			// Even steps could all fall in the same part of a second.
			_, part := math.Modf(float64(i) * math.Phi)
			e.endsAt(f, int64(part*float64(f.size)), sampledBytes)
		}
	}
	tail := int64(max(sampledBytes, 4*e.PayloadBytes))
	ends := e.endsAt(f, max(f.size-tail, 0), tail)
	if len(ends) == 0 {
		return
	}
	slices.Sort(ends)
	wild, _ := slices.BinarySearch(ends, ends[len(ends)/2]+e.Rate.Count(DefaultMaxGap))
	if end := ends[max(wild, 1)-1]; end > e.First {
		e.Samples, e.measured = end-e.First, true
	}
}

// endsAt lists the indices at which the sound frames in some bytes of a file end.
func (e *Entry) endsAt(f *File, offset, bytes int64) (ends []int64) {
	for err := f.move(offset, bytes); err == nil; {
		var frame format.Frame
		if frame, err = f.Recording.Next(); err == nil && frame.Condition == format.Sound {
			ends = append(ends, frame.Index+e.Length(frame))
		}
	}
	return ends
}
