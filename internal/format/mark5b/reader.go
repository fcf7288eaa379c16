package mark5b

import (
	"time"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/keyed"
)

type reader struct {
	description format.Description
	window      *format.Window
	checks      bool // headers have a checksum
	perSecond   int64
	day         int   // MJD of index 0
	second      int64 // of that day
	adrift      bool  // the window was moved, so what comes before a header is no damage
}

// Open is the format's format.Opener.
func Open(w *format.Window, s format.Settings) (format.Recording, error) {
	headers := survey(w)
	if headers == nil {
		return nil, format.ErrUnrecognised
	}
	r := &reader{window: w}
	return r, r.describe(headers, s)
}

func (r *reader) Describe() *format.Description { return &r.description }

func (r *reader) Resync() error {
	r.adrift = true
	return nil
}

// number is that of a frame within its second. Above 2 Gbit/s it needs the bit that flags a test vector.
func (r *reader) number(h header) int64 {
	if r.perSecond > testVectorBit {
		return h.number
	}
	return h.number &^ testVectorBit
}

func (r *reader) index(h header) (int64, bool) {
	seconds := h.second - r.second
	if day := nearestDay(h.day, r.day); day != r.day {
		seconds += int64(format.Elapsed(keyed.MJD(r.day), keyed.MJD(day)) / time.Second)
	}
	return (seconds*r.perSecond + r.number(h)) * int64(r.description.Format.FrameSamples),
		r.number(h) < r.perSecond && (h.checked || !r.checks)
}

func (r *reader) Next() (format.Frame, error) {
	for w := r.window; ; {
		view := w.View(frameBytes + headerBytes)
		h, found := parseHeader(view)
		_, followed := parseHeader(view[min(len(view), frameBytes):])
		// Another header within a frame's length means that bytes were lost.
		length := min(len(view), frameBytes)
		if !found || !followed {
			if inner := find(view[min(1, len(view)):min(len(view), frameBytes+headerBytes-1)]); inner >= 0 {
				length = 1 + inner
			}
		}
		f := format.Frame{Packet: format.Packet{Offset: w.Offset(), Condition: format.Untimed}}
		switch {
		case len(view) == 0:
			return f, w.Err()
		case found:
			r.adrift = false
			return r.frame(f, h, view, length), nil
		case r.adrift:
			w.Advance(length)
		case length == frameBytes && (followed || isFill(view)):
			w.Advance(length)
			return f, nil
		default:
			w.Discard(length)
		}
	}
}

// frame consumes a frame that has its header.
func (r *reader) frame(f format.Frame, h header, view []byte, length int) format.Frame {
	switch w := r.window; {
	case length == frameBytes:
		w.Advance(length)
	case length == len(view):
		w.Advance(length)
		w.Cut(int64(length))
	default:
		w.Discard(length)
	}
	index, timed := r.index(h)
	if !timed {
		return f
	}
	f.Index, f.Condition = index, format.Damaged
	if length == frameBytes && r.number(h) == h.number && !filled(view[headerBytes:frameBytes]) {
		f.Payload, f.Condition = view[headerBytes:frameBytes:frameBytes], format.Sound
	}
	return f
}
