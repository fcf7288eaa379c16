package vdif

import (
	"bytes"
	"encoding/binary"
	"math"
	"time"

	"github.com/skyledger/skyledger/internal/format"
)

// marker finds the headers of one layout.
type marker struct {
	layout Layout
	word   [4]byte // the third, which holds the frame's length
}

// at returns the header that some bytes start with, if it has the layout.
func (m marker) at(view []byte) (Header, bool) {
	h, ok := ParseHeader(view)
	return h, ok && h.Layout == m.layout && [4]byte(view[8:]) == m.word
}

// find is where the first header starts, or -1.
func (m marker) find(view []byte) int {
	for at := 0; at+legacyBytes <= len(view); at++ {
		skip := bytes.Index(view[at+8:], m.word[:])
		if skip < 0 {
			break
		}
		at += skip
		if _, ok := m.at(view[at:]); ok {
			return at
		}
	}
	return -1
}

// Reader implements format.Recording.
type Reader struct {
	*Decoder
	marker marker
	window *format.Window
	whole  []byte
	prefix int // bytes before each frame

	// So many Untimed frames of a thread are handed out next, and then the frame that is held.
	owed       int64
	owedThread int
	held       *format.Frame
	adrift     bool // the window was moved, so what comes before a header is no damage
}

// Open is the format's format.Opener.
func Open(w *format.Window, s format.Settings) (format.Recording, error) {
	h, offset, err := findFirst(w)
	if err != nil {
		return nil, err
	}
	m := marker{h.Layout, [4]byte(w.View(0)[offset+8:])}
	c := survey(w, m, offset)
	d, err := c.decoder(s)
	if err != nil {
		return nil, err
	}
	r := &Reader{Decoder: d, marker: m, window: w}
	if prefixed(w.View(0)) {
		r.prefix = vtpBytes
	}
	return r, nil
}

// Resync forgets the frames before the window was moved.
func (r *Reader) Resync() error {
	r.Restart()
	r.owed, r.held, r.adrift = 0, nil, true
	return nil
}

// Next returns the next frame.
func (r *Reader) Next() (format.Frame, error) {
	for {
		switch {
		case r.owed > 0:
			r.owed--
			return untimed(r.owedThread, r.window.Offset()), nil
		case r.held != nil:
			f := *r.held
			r.held = nil
			return f, nil
		}
		h, payload, offset, found := r.read()
		if !found {
			if r.owedThread, r.owed = r.leftover(); r.owed == 0 {
				return format.Frame{}, r.window.Err()
			}
			continue
		}
		f, before, named := r.decode(h, payload)
		if f.Offset = offset; named && before == 0 {
			return f, nil
		}
		if named {
			r.owedThread, r.owed, r.held = f.Thread, before, new(f)
		}
	}
}

// read consumes the next frame. It has no payload if another starts inside it.
func (r *Reader) read() (h Header, payload []byte, offset int64, found bool) {
	w, size := r.window, r.layout.FrameBytes
	if r.prefix > 0 && !r.adrift {
		w.Advance(min(r.prefix, len(w.View(r.prefix))))
	}
	view := w.View(size + r.prefix + fullBytes)
	if h, found = r.marker.at(view); !found {
		if !r.seek() {
			return h, nil, 0, false
		}
		view = w.View(size + r.prefix + fullBytes)
		h, _ = r.marker.at(view)
	}
	offset, r.adrift, r.whole = w.Offset(), false, nil
	if _, followed := r.marker.at(view[min(size+r.prefix, len(view)):]); !followed {
		if inner := r.marker.find(view[1:min(size+h.HeaderBytes()-1, len(view))]); inner >= 0 {
			w.Discard(max(1+inner-r.prefix, 0))
			return h, nil, offset, true
		}
	}
	if len(view) < size {
		w.Cut(int64(len(view)))
		w.Advance(len(view))
		return h, nil, 0, false
	}
	w.Advance(size)
	r.whole = view[:size]
	return h, view[h.HeaderBytes():size:size], offset, true
}

// seek goes on to the next header, if there is one. What lies before it is frames that have lost their headers if it
// has the length of some, and otherwise junk.
func (r *Reader) seek() (found bool) {
	w, from := r.window, r.window.Offset()
	view := w.View(fullBytes)
	marked := len(view) >= 8 && (view[3]>>7 != 0 || binary.LittleEndian.Uint64(view) == fill)
	for {
		view = w.View(2 * fullBytes)
		if at := r.marker.find(view); at >= 0 || len(view) < 2*fullBytes {
			if found = at >= 0; !found {
				at = len(view)
			}
			w.Advance(at)
			break
		}
		w.Advance(len(view) - fullBytes)
	}
	switch skipped, size := w.Offset()-from, int64(r.layout.FrameBytes+r.prefix); {
	case r.adrift:
	case skipped%size == 0 && (found || marked):
		r.lose(skipped / size)
	case !found && skipped < int64(r.layout.HeaderBytes()):
		w.Cut(skipped)
	default:
		w.Junk(skipped)
	}
	return found
}

// Whole is the bytes of the frame that Next last gave a time, or nil if that is cut short. They last as its payload does.
func (r *Reader) Whole() []byte { return r.whole }

// Restamp moves a frame, which has an index, later by the nearest whole number of frames.
func (r *Reader) Restamp(frame []byte, index int64, by time.Duration) {
	number := index/r.length() + int64(math.Round(by.Seconds()*float64(r.framesPerSecond)))
	h, _ := ParseHeader(frame)
	second := r.origin + number/r.framesPerSecond
	for h.Epoch+1 < len(r.epochs) && r.epochs[h.Epoch+1] <= second {
		h.Epoch++
	}
	h.Seconds, h.Number = second-r.epochs[h.Epoch], number%r.framesPerSecond
	h.Append(frame[:0])
}
