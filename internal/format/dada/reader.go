package dada

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/keyed"
)

// signatureBytes of a header find the next, in files that were joined end to end.
const signatureBytes = 8

type reader struct {
	description format.Description
	window      *format.Window
	layout      axes
	signature   []byte
	shift       int64 // from a count of samples in the observation to an index

	next         int64 // the index of the samples at the window
	skip         int   // bytes before them, of a run that began in the file before
	data, stated int64 // offsets of the first sample, and of the file's end by FILE_SIZE
	padded       []byte
	err          error
}

// Open is the format's format.Opener. docs/readers.md describes what it reads.
func Open(w *format.Window, s format.Settings) (format.Recording, error) {
	h := peekHeader(w, 0)
	if h == nil {
		return nil, format.ErrUnrecognised
	}
	l := h.layout(s)
	if h.Err != nil {
		return nil, h.Err
	}
	r := &reader{window: w, layout: l, signature: slices.Clone(w.View(0)[:signatureBytes])}
	hz, start, levels := h.RateHz(l.band, s), h.start(s), h.levels(l.bits, s)
	channelBits, polBits := l.stride("F"), l.stride("P")
	streams := h.Streams(l.band, l.pols, func(channel, pol int) int { return channel*channelBits + pol*polBits })
	r.begin(h)
	if h.Err != nil {
		return nil, h.Err
	}
	rate, shift, err := keyed.Clock(hz, start, r.next)
	if err != nil {
		return nil, err
	}
	h.checkCoding(w.View(0), l.bits, s)
	f := l.format(hz, levels)
	r.shift, r.next = shift, r.next+shift
	r.data, r.stated = int64(h.size+r.skip), int64(h.size)+int64(min(h.Float("FILE_SIZE"), 1e18))
	r.description = format.Description{Name: "dada", Observation: h.observation(), Rate: rate, First: r.next, Format: f,
		PayloadBytes: f.FrameSamples * l.stepBits() / 8, Threads: []format.Thread{{Streams: streams}}, Warnings: h.Warnings}
	if r.description.PayloadBytes > format.MaxPayloadBytes {
		return nil, fmt.Errorf("its DADA header describes blocks of %d bytes, and the limit is %d",
			r.description.PayloadBytes, format.MaxPayloadBytes)
	}
	return r, nil
}

// begin consumes a header, and finds the first whole run after it.
func (r *reader) begin(h *header) {
	step, bit := r.layout.run*r.layout.stepBits(), 8*h.offset()
	count := (bit + step - 1) / step
	r.next, r.skip = int64(count*r.layout.run)+r.shift, (count*step-bit)/8
	if (count*step-bit)%8 != 0 {
		h.Fail("has an OBS_OFFSET in the middle of a time step")
	}
	if h.Err == nil {
		r.window.Advance(h.size)
	}
}

func (r *reader) Describe() *format.Description { return &r.description }

// Resync trusts the offset only within FILE_SIZE, since another file may follow.
func (r *reader) Resync() error {
	size, at := int64(r.description.PayloadBytes), r.window.Offset()
	if at > max(r.stated, r.data) {
		return errors.ErrUnsupported
	}
	frames := (max(at-r.data, 0) + size - 1) / size
	skip := int(r.data + frames*size - at)
	r.window.Advance(min(skip, len(r.window.View(skip))))
	r.next, r.skip, r.err = r.description.First+frames*int64(r.description.Format.FrameSamples), 0, nil
	return nil
}

func (r *reader) Next() (format.Frame, error) {
	for r.err == nil {
		w, size := r.window, r.description.PayloadBytes
		w.Discard(min(r.skip, len(w.View(r.skip))))
		r.skip = 0
		length, following := r.extent()
		f := format.Frame{Packet: format.Packet{Index: r.next, Offset: w.Offset()}}
		switch {
		case length == size:
			f.Payload = w.View(0)[:size]
			w.Advance(size)
			r.next += int64(r.description.Format.FrameSamples)
			return f, nil
		case length > 0:
			if r.last(&f, length) {
				return f, nil
			}
		case following == nil:
			r.err = w.Err()
		case following.observation() != r.description.Observation:
			r.err = fmt.Errorf("the DADA header of another observation follows at byte %d: replay its file apart", f.Offset)
		default:
			r.begin(following)
			r.err = following.Err
		}
	}
	return format.Frame{}, r.err
}

// extent is the bytes of samples at the window, up to a frame, and the header that ends them, if one does.
func (r *reader) extent() (int, *header) {
	size := r.description.PayloadBytes
	view := r.window.View(size + signatureBytes)
	if at := bytes.Index(view[:min(len(view), size+signatureBytes-1)], r.signature); at >= 0 {
		if h := peekHeader(r.window, at); h != nil {
			return at, h
		}
	}
	return min(len(view), size), nil
}

// last makes a frame of the whole runs in a file's last bytes, or else of the run that they cut short.
func (r *reader) last(f *format.Frame, length int) bool {
	w, l := r.window, r.layout
	f.Samples = 8 * length / (l.run * l.stepBits()) * l.run
	if f.Samples == 0 {
		w.Advance(length)
		w.Cut(int64(length))
		f.Samples, f.Condition = l.run, format.Damaged
		return l.run > 1
	}
	length = (f.Samples*l.stepBits() + 7) / 8
	r.padded = slices.Grow(r.padded[:0], r.description.PayloadBytes)[:r.description.PayloadBytes]
	clear(r.padded[copy(r.padded, w.View(0)[:length]):])
	w.Advance(length)
	f.Payload, r.next = r.padded, r.next+int64(f.Samples)
	return true
}
