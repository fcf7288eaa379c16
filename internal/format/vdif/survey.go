package vdif

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/skyledger/skyledger/internal/format"
)

const (
	maxLeadingJunk = 1 << 20 // bounds the time that it takes to refuse a file in another format
	maxLeadingFill = 16 << 20

	// Within these bounds, threads are looked for until each has had so many frames since the last new one came.
	surveyFrames                = 256
	leastSurveyed, mostSurveyed = 2 << 20, 32 << 20 // bytes
)

// findFirst looks for the first header of a recording. VDIF has no sync word, so it wants a second header that agrees.
func findFirst(w *format.Window) (h Header, offset int, err error) {
	from := leadingFill(w)
	view := w.View(from + 2*maxLeadingJunk)
	if prefixed(view) {
		h, _ = ParseHeader(view[vtpBytes:])
		return h, vtpBytes, nil
	}
	for offset = from; offset < min(len(view), from+maxLeadingJunk); offset++ {
		if offset+legacyBytes > len(view) || view[offset+11] >= 0x40 { // a short cut past most: the version is over 1
			continue
		}
		h, ok := ParseHeader(view[offset:])
		if !ok || !h.plausible() || h.PayloadBytes() > format.MaxPayloadBytes {
			continue
		}
		if offset == from {
			view = w.View(from + 2*h.FrameBytes + fullBytes)
		}
		if confirmed(h, view[offset:], h.FrameBytes) || offset == 0 && alone(h, view) {
			return h, offset, nil
		}
	}
	if err := w.Err(); err != nil && !errors.Is(err, io.EOF) && len(view) < 2*maxLeadingJunk {
		return h, 0, err
	}
	switch h, ok := ParseHeader(view); {
	case from > 0:
		return h, 0, fmt.Errorf("%w: its first %d bytes are the pattern that recorders write for lost data, and no frame "+
			"follows them; if one comes later, cut off what is before it", format.ErrSpoilt, from)
	case !ok || !h.plausible() || h.Extended[1] != syncWord && (h.Legacy || h.Extended != [4]uint32{} || h.Seconds == 0):
	case h.PayloadBytes() > format.MaxPayloadBytes:
		return h, 0, fmt.Errorf("%w: it starts like VDIF, but claims frames of %d bytes, and the limit is %d",
			format.ErrSpoilt, h.FrameBytes, format.MaxPayloadBytes)
	case len(view) < h.FrameBytes:
		return h, 0, fmt.Errorf("%w: it starts like VDIF, but is cut short at byte %d of its first frame of %d",
			format.ErrSpoilt, len(view), h.FrameBytes)
	}
	return h, 0, format.ErrUnrecognised
}

// leadingFill is the bytes of fill pattern that a stream starts with, up to the limit.
func leadingFill(w *format.Window) (n int) {
	for ; n < maxLeadingFill; n += 8 {
		if view := w.View(n + 8); len(view) < n+8 || binary.LittleEndian.Uint64(view[n:]) != fill {
			break
		}
	}
	return n
}

// prefixed reports whether a stream is datagrams as they arrived, each frame after its VTP sequence number.
func prefixed(view []byte) bool {
	h, ok := ParseHeader(view[min(vtpBytes, len(view)):])
	stride := h.FrameBytes + vtpBytes
	return ok && h.plausible() && confirmed(h, view[vtpBytes:], stride) &&
		apart(int64(binary.LittleEndian.Uint64(view)>>1), int64(binary.LittleEndian.Uint64(view[stride:])>>1)) < 1<<16
}

// confirmed reports whether a header is followed by another of its kind, perhaps after a spoilt one.
func confirmed(h Header, view []byte, stride int) bool {
	for _, at := range []int{stride, 2 * stride} {
		next, ok := ParseHeader(view[min(at, len(view)):])
		if ok && next.Layout == h.Layout && next.Version == h.Version && next != h && !regular(view) &&
			(next.Station == h.Station || apart(next.Seconds, h.Seconds) <= nearSeconds) {
			return true
		}
	}
	return false
}

// regular reports whether a header is just a pattern that repeats, as fill and idle samplers make.
func regular(header []byte) bool {
	return binary.LittleEndian.Uint32(header) == binary.LittleEndian.Uint32(header[8:]) ||
		binary.LittleEndian.Uint32(header[8:]) == binary.LittleEndian.Uint32(header[12:])
}

// alone reports whether a stream is one frame, and too little of another to confirm it.
func alone(h Header, view []byte) bool {
	rest := len(view) - h.FrameBytes
	return rest >= 0 && !regular(view) && (rest < h.HeaderBytes() || h.Extended[1] == syncWord)
}

// census gathers headers until it is likely to have met every thread.
type census struct {
	headers []Header
	payload []byte // a copy of the first that is sound
	met     map[sender]bool
	since   int // frames since the last new thread
}

func (c *census) add(h Header, frame []byte) {
	if c.met == nil {
		c.met = map[sender]bool{}
	}
	if c.since++; !h.Invalid && !c.met[h.sender()] {
		c.met[h.sender()], c.since = true, 0
	}
	c.headers = append(c.headers, h)
	if c.payload == nil && !h.Invalid && len(frame) >= h.FrameBytes && !filled(frame[h.HeaderBytes():h.FrameBytes]) {
		c.payload = append(c.payload, frame[h.HeaderBytes():min(h.FrameBytes, 1<<16)]...)
	}
}

func (c *census) done() bool {
	const mostFrames = 1 << 16
	return len(c.met) > 0 && c.since >= surveyFrames*len(c.met) || len(c.headers) >= mostFrames
}

func (c *census) decoder(s format.Settings) (*Decoder, error) {
	d, err := describe(c.headers, s)
	if err == nil {
		d.checkCoding(c.payload, s)
	}
	return d, err
}

// survey looks ahead at the frames from an offset on.
func survey(w *format.Window, m marker, offset int) (c census) {
	for from := offset; offset < from+leastSurveyed || offset < from+mostSurveyed && !c.done(); {
		view := w.View(offset + 2*m.layout.FrameBytes + fullBytes)
		at := m.find(view[min(offset, len(view)):])
		if at < 0 && w.Err() != nil {
			break
		}
		if at < 0 {
			offset = len(view) - fullBytes
			continue
		}
		h, _ := ParseHeader(view[offset+at:])
		c.add(h, view[offset+at:])
		offset += at + h.FrameBytes
	}
	return c
}
