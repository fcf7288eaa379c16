package vdif

import (
	"errors"
	"fmt"
	"slices"

	"github.com/skyledger/skyledger/internal/format"
)

// Claims reports whether a datagram is a frame, or would be but for having been cut to 8192 bytes.
func Claims(datagram []byte) bool {
	const cut, jumbo = 8192, 9000
	for _, prefix := range []int{0, vtpBytes} {
		h, ok := ParseHeader(datagram[min(prefix, len(datagram)):])
		if ok && h.plausible() && h.FrameBytes <= jumbo && min(prefix+h.FrameBytes, cut) == len(datagram) {
			return true
		}
	}
	return false
}

// Sniffer learns what a live source sends from its first datagrams.
type Sniffer struct{ layouts map[Layout]*census }

// Add looks at a datagram, and reports whether it is a frame.
func (s *Sniffer) Add(datagram []byte) bool {
	const mostLayouts = 16
	frame := Frame(datagram)
	if frame == nil {
		return false
	}
	if s.layouts == nil {
		s.layouts = map[Layout]*census{}
	}
	h, _ := ParseHeader(frame)
	if s.layouts[h.Layout] == nil && len(s.layouts) < mostLayouts {
		s.layouts[h.Layout] = new(census)
	}
	if c := s.layouts[h.Layout]; c != nil && !c.done() {
		c.add(h, frame)
	}
	return true
}

func (s *Sniffer) commonest() *census {
	best := new(census)
	for _, c := range s.layouts {
		if len(c.met) > 0 && len(c.headers) > len(best.headers) {
			best = c
		}
	}
	return best
}

// Frames is how many of one layout have come, if any of them was valid.
func (s *Sniffer) Frames() int { return len(s.commonest().headers) }

// Decoder makes one for the source. With standIn, it is for another that is taken to send the like, but has not yet.
func (s *Sniffer) Decoder(settings format.Settings, standIn bool) (*Decoder, error) {
	d, err := s.commonest().decoder(settings)
	if err != nil || !standIn {
		return d, err
	}
	d.standIn, d.description.Warnings = true, nil
	return d, nil
}

// thread is a header's place in the description. A stand-in knows neither its station nor the id of a lone thread.
func (d *Decoder) thread(h Header) (int, bool) {
	thread, known := d.threads[h.sender()]
	if !d.standIn || known || len(d.threads) == 1 {
		return thread, known || d.standIn
	}
	thread = slices.IndexFunc(d.description.Threads, func(t format.Thread) bool { return t.ID == h.Thread })
	return max(thread, 0), thread >= 0
}

// MaxDatagramBytes is the size of a frame with a VTP prefix.
func (d *Decoder) MaxDatagramBytes() int { return d.layout.FrameBytes + vtpBytes }

// ErrOtherThread is the error for a frame of a thread that the description lacks.
var ErrOtherThread = errors.New("a frame is of a thread that was not among the first: name it in stations[].x.threads, " +
	"or start the run once all threads are being sent")

// Datagram appends the frames that a datagram stands for, with or without a VTP prefix: its own, and before that any
// of its thread that came without a header. An error says why it is of no use.
func (d *Decoder) Datagram(frames []format.Frame, datagram []byte) ([]format.Frame, error) {
	prefix := len(datagram) - d.layout.FrameBytes
	if prefix != 0 && prefix != vtpBytes {
		return frames, fmt.Errorf("a datagram has %d bytes, where the first VDIF frames had %d: check what sends to "+
			"this port", len(datagram), d.layout.FrameBytes)
	}
	h, _ := ParseHeader(datagram[prefix:])
	if h.Layout != d.layout {
		d.lose(1)
		return frames, nil
	}
	f, before, named := d.decode(h, datagram[prefix+h.HeaderBytes():])
	switch {
	case !named:
		return frames, nil
	case f.Thread == format.OtherThread:
		return frames, ErrOtherThread
	}
	for ; before > 0; before-- {
		frames = append(frames, format.Frame{Thread: f.Thread,
			Packet: format.Packet{Index: f.Index - before*d.length(), Condition: format.Damaged}})
	}
	return append(frames, f), nil
}
