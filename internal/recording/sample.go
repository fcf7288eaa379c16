package recording

import (
	"math"
	"slices"

	"github.com/skyledger/skyledger/internal/format"
)

const (
	sampledBytes = 256 << 10 // at each place of a file that is too long to read whole
	aheadBytes   = 64 << 20  // of a file, by which one of its threads can run ahead of another
)

// sample looks into a long file here and there, for its reader to check the rate and find late threads, and reads
// its end to find its length.
func (e *Entry) sample(f *File) {
	const places = 24
	_, finds := f.Recording.(format.ThreadFinder)
	if e.BufferBytes > 0 || f.size == 0 {
		return
	}
	if !f.Seekable() || f.Recording.Resync() != nil {
		for err := error(nil); finds && err == nil && f.Window.Offset() < aheadBytes; {
			_, err = f.Recording.Next()
		}
		return
	}
	if _, checks := f.Recording.(format.RateChecker); checks {
		strangers := false
		for i := range places {
			// Even steps could all fall in the same part of a second.
			_, part := math.Modf(float64(i) * math.Phi)
			_, other := e.endsAt(f, int64(part*float64(f.size)), sampledBytes)
			strangers = strangers || other
		}
		if strangers {
			e.endsAt(f, 0, aheadBytes)
		}
	}
	tail := int64(max(sampledBytes, 4*e.PayloadBytes))
	ends, _ := e.endsAt(f, max(f.size-tail, 0), tail)
	if len(ends) == 0 {
		return
	}
	slices.Sort(ends)
	wild, _ := slices.BinarySearch(ends, ends[len(ends)/2]+e.Rate.Count(defaultMaxGap))
	if end := ends[max(wild, 1)-1]; end > e.First {
		e.Samples, e.measured = end-e.First, true
	}
}

// endsAt lists the indices at which the sound frames in some bytes of a file end, and reports whether any
// is of a thread that the description lacks.
func (e *Entry) endsAt(f *File, offset, bytes int64) (ends []int64, strangers bool) {
	for err := f.move(offset, bytes); err == nil; {
		var frame format.Frame
		if frame, err = f.Recording.Next(); err == nil && frame.Condition == format.Sound {
			ends = append(ends, frame.Index+e.Length(frame))
		}
		strangers = strangers || frame.Thread == format.OtherThread
	}
	return ends, strangers
}
