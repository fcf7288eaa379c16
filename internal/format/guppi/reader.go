package guppi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/keyed"
)

type reader struct {
	description format.Description
	window      *format.Window
	layout      layout
	interval    float64 // TBIN
	counter     counter
	shift       int64  // from a count of samples to an index
	signature   []byte // the keyword that starts a header
	adrift      bool   // the window was moved, so what comes before a header is no damage

	block         []byte // shorter than the layout's if it is cut or spoilt
	offset, index int64  // of the block
	timed         bool   // index is that of the block before too
	from, antenna int    // of the block's next frame
	payload       []byte
}

// Open is the format's format.Opener. It reads the first block, to see the header after it.
func Open(w *format.Window, s format.Settings) (format.Recording, error) {
	h := peekHeader(w, 0)
	if h == nil || !h.Has("BLOCSIZE") && !h.Has("PKTIDX") {
		if h = skipToHeader(w); h == nil {
			return nil, format.ErrUnrecognised
		}
	}
	if h.size == 0 {
		h.Fail("is cut short before its END card")
	}
	l := h.layout()
	if h.Err != nil {
		return nil, h.Err
	}
	hz, start := h.RateHz(l.band, s), h.start(s)
	if h.Err != nil {
		return nil, h.Err
	}
	r := &reader{window: w, layout: l, interval: h.Float("TBIN"), signature: slices.Clone(w.View(0)[:keywordBytes+1])}
	f := l.format(hz, s)
	r.description = format.Description{Name: "guppi", Format: f, Threads: h.threads(l, f.FrameSamples),
		PayloadBytes: f.FrameSamples * l.band.Channels * l.sampleBits() / 8, BufferBytes: l.blockBytes,
		Observation: fmt.Sprintf("%q %q %v %v %v", h.Values["TELESCOP"], h.Values["SRC_NAME"], start.UnixNano(),
			h.Float("OBSFREQ"), h.Float("OBSBW"))}
	r.read(h)
	if r.counter = h.counter(l, w); r.counter.packets > 0 {
		var exact bool
		if r.index, exact = r.counter.count(h.packet()); !exact {
			h.Fail("has PKTIDX %d, which falls on no sample", h.packet())
		}
	}
	if h.Err != nil {
		return nil, h.Err
	}
	if len(r.block) < l.blockBytes {
		h.Warn("it has no complete block: the first is truncated at byte %d of %d", len(r.block), l.blockBytes)
	}
	var err error
	r.description.Rate, r.shift, err = keyed.Clock(hz, start, r.index)
	r.index, r.timed = r.index+r.shift, true
	r.description.First, r.description.Warnings = r.index, h.Warnings
	return r, err
}

func (r *reader) Describe() *format.Description { return &r.description }

func (r *reader) Resync() error {
	if r.counter.packets == 0 {
		return errors.ErrUnsupported
	}
	r.from, r.antenna, r.timed, r.adrift = r.layout.times, 0, false, true
	return nil
}

func (r *reader) Next() (format.Frame, error) {
	l := r.layout
	for r.from == l.times {
		h := r.seek()
		if h == nil {
			return format.Frame{}, r.window.Err()
		}
		if r.read(h); !r.place(h) {
			r.from = l.times
			return format.Frame{Thread: format.AnyThread, Packet: format.Packet{Offset: r.offset, Condition: format.Untimed}}, nil
		}
	}
	// The overlap has frames of its own, so that a repeat of it by the next file is a repeat of whole frames.
	end := min(r.from+r.description.Format.FrameSamples, l.times)
	stop := func(at int) {
		if at > r.from {
			end = min(end, at)
		}
	}
	stop(l.overlap)
	stop(l.times - l.overlap)
	stop(l.whole(len(r.block), min(l.antennas-1, len(r.block)/(l.blockBytes/l.antennas))))
	f := format.Frame{Thread: r.antenna, Samples: (end - r.from) % r.description.Format.FrameSamples,
		Packet: format.Packet{Index: r.index + int64(r.from), Offset: r.offset, Condition: format.Damaged}}
	if end <= l.whole(len(r.block), r.antenna) {
		r.payload = slices.Grow(r.payload[:0], r.description.PayloadBytes)[:r.description.PayloadBytes]
		l.gather(r.payload, r.block, r.antenna, r.from, end-r.from)
		f.Payload, f.Condition = r.payload, format.Sound
	}
	if r.antenna++; r.antenna == l.antennas {
		r.antenna, r.from = 0, end
	}
	return f, nil
}

// fits reports whether a header is whole, and of this recording.
func (r *reader) fits(h *header) bool {
	return h != nil && h.size > 0 && h.layout() == r.layout && h.Float("TBIN") == r.interval && h.Err == nil
}

// seek goes on to the next header, or to the end.
func (r *reader) seek() *header {
	w := r.window
	for {
		h := peekHeader(w, 0)
		view := w.View(cardBytes)
		switch {
		case r.fits(h):
			r.adrift = false
			return h
		case len(view) == 0:
			return nil
		case h != nil && h.size == 0:
			w.Cut(int64(len(view)))
			w.Advance(len(view))
			return nil
		}
		skip := 1 + bytes.Index(view[1:], r.signature)
		if skip == 0 {
			skip = max(1, len(view)-keywordBytes)
		}
		if r.adrift {
			w.Advance(skip)
		} else {
			w.Discard(skip)
		}
	}
}

// read consumes a header and its block. Memory grows with the bytes that there are, not with those claimed.
func (r *reader) read(h *header) {
	const firstBytes = 1 << 20
	w, size := r.window, r.layout.blockBytes
	r.offset, r.block, r.from = w.Offset(), r.block[:0], 0
	w.Advance(min(h.size, len(w.View(h.size))))
	for err := error(nil); err == nil && len(r.block) < size; {
		if have := len(r.block); have == cap(r.block) {
			r.block = append(make([]byte, 0, min(size, max(firstBytes, 16*have))), r.block...)
		}
		var n int
		n, err = io.ReadFull(w, r.block[len(r.block):cap(r.block)])
		r.block = r.block[:len(r.block)+n]
	}
	if len(r.block) < size {
		w.Cut(w.Offset() - r.offset)
	}
	if pad := h.padding(r.layout); pad > 0 && peekHeader(w, 0) == nil {
		w.Advance(min(pad, len(w.View(pad))))
	}
	// A block that was cut, and had more written after it, has swallowed a header.
	if len(r.block) < size || len(w.View(1)) > 0 && peekHeader(w, 0) == nil {
		if at := bytes.Index(r.block, r.signature); at >= 0 {
			r.block = r.block[:at]
		}
	}
}

// place finds the index of the block just read, and its first sample that the block before did not hold.
func (r *reader) place(h *header) bool {
	due, advance := r.index+r.layout.advance(), r.layout.advance()
	index, exact := r.stamp(h)
	switch {
	case r.counter.packets == 0:
		index = due
	case r.timed && (index != due || !exact):
		// A stamp that its neighbours both contradict is spoilt, and so may be the block.
		if next, ok := r.stamp(peekHeader(r.window, 0)); ok && next == due+advance {
			index, r.block = due, r.block[:0]
		} else if !exact {
			return false
		}
	case !exact:
		return false
	}
	if r.timed && index == due {
		r.from = r.layout.overlap
	}
	r.index, r.timed = index, true
	return true
}

func (r *reader) stamp(h *header) (index int64, ok bool) {
	if h == nil {
		return 0, false
	}
	count, exact := r.counter.count(h.packet())
	return count + r.shift, exact && h.Err == nil
}
