package lofar

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/skyledger/skyledger/internal/format"
)

const (
	// BufferBytes is the memory that a Reader takes.
	BufferBytes = 256 << 10

	maxLeadingJunk = 1 << 20 // bounds the time that it takes to refuse a file in another format
	modeVoters     = 16      // packets at the start, of which the majority sets the recording's mode

	// A packet is judged with the header after it in view, and one that starts in its last byte.
	viewBytes = 2*HeaderBytes + maxPayload
)

// Reader reads packets that are stored back to back. It implements format.Reader.
type Reader struct {
	source io.Reader
	lender Lender // in place of source and buffer
	err    error  // that ended the source
	buffer []byte
	unread []byte // within buffer
	offset int64  // of unread[0]

	aside [maxPayload]byte // keeps a payload while the junk after it passes through buffer

	stream  Header // of a typical packet
	usual   uint64 // the 8 bytes before the time stamp, in such a packet that is sound
	size    int    // of such a packet
	damage  format.Damage
	junkEnd int64
}

// Lender is a stream that lies in memory, and so can be read in place.
type Lender interface {
	// Lend returns at least n bytes from an offset on, or else all that are left and io.EOF. They last until the
	// next call. Offsets never fall, and n is at most BufferBytes.
	Lend(offset int64, n int) ([]byte, error)
}

// NewReader finds the first packets of a stream.
func NewReader(source io.Reader) (*Reader, error) {
	return start(&Reader{source: source, buffer: make([]byte, BufferBytes-maxPayload)})
}

// Borrow is NewReader for a stream in memory.
func Borrow(lender Lender) (*Reader, error) { return start(&Reader{lender: lender}) }

func start(r *Reader) (*Reader, error) {
	first, firstErr := ParseHeader(r.view(viewBytes))
	for r.offset <= maxLeadingJunk && len(r.view(viewBytes)) >= HeaderBytes {
		if r.atFirstPacket() {
			r.stream = r.commonestStream()
			r.stream.PayloadError = false
			r.usual, r.size = binary.LittleEndian.Uint64(r.stream.Append(nil)), r.stream.PacketBytes()
			return r, nil
		}
		r.skipJunk()
	}
	switch size := r.offset + int64(len(r.unread)); {
	case r.err != nil && !errors.Is(r.err, io.EOF):
		return nil, r.err
	case size < HeaderBytes:
		return nil, fmt.Errorf("%w: it holds only %d bytes, so it may be cut short", format.ErrUnrecognised, size)
	case firstErr == nil && size < int64(first.PacketBytes()):
		return nil, fmt.Errorf("it is cut short, at byte %d of its first LOFAR packet of %d: copy it again",
			size, first.PacketBytes())
	}
	return nil, fmt.Errorf("%w: no LOFAR station packets (version 3, back to back) start in its first %d bytes",
		format.ErrUnrecognised, min(r.offset+int64(len(r.unread)), maxLeadingJunk))
}

// atFirstPacket wants two headers in a row, or else a stream that is little more than one packet.
func (r *Reader) atFirstPacket() bool {
	h, err := ParseHeader(r.unread)
	if err != nil || len(r.unread) < h.PacketBytes() {
		return false
	}
	rest := r.unread[h.PacketBytes():]
	if len(rest) < HeaderBytes {
		return r.offset == 0
	}
	_, err = ParseHeader(rest)
	return err == nil
}

func (r *Reader) commonestStream() Header {
	voters := make([]Header, 0, modeVoters)
	for rest := r.view(modeVoters * viewBytes); len(voters) < modeVoters; {
		h, err := ParseHeader(rest)
		if err != nil {
			break
		}
		voters, rest = append(voters, h), rest[min(h.PacketBytes(), len(rest)):]
	}
	best, most := voters[0], 0
	for _, h := range voters {
		votes := 0
		for _, other := range voters {
			if h.sameStream(other) {
				votes++
			}
		}
		if votes > most {
			best, most = h, votes
		}
	}
	return best
}

// Info describes the recording.
func (r *Reader) Info() format.Info { return r.stream.Info() }

// Damage is the total so far.
func (r *Reader) Damage() format.Damage { return r.damage }

// Next returns the next packet, whose payload lasts until the next call, or io.EOF after the last.
func (r *Reader) Next() (format.Packet, error) {
	if len(r.unread) < viewBytes && len(r.view(viewBytes)) < viewBytes {
		return r.judge()
	}
	// A short cut to what judge would find for nearly every packet: this header and the next are both the usual
	// one, a packet apart within one second.
	this, next, order := r.unread[:HeaderBytes], r.unread[r.size:][:HeaderBytes], binary.LittleEndian
	h := stamp{r.stream.ClockMHz, order.Uint32(this[8:]), order.Uint32(this[12:])}
	if order.Uint64(this) != r.usual || order.Uint64(next) != r.usual || !h.timed() ||
		order.Uint32(next[8:]) != h.seconds || order.Uint32(next[12:]) != h.sequence+PacketSamples {
		return r.judge()
	}
	offset, payload := r.offset, r.unread[HeaderBytes:r.size:r.size]
	r.advance(r.size)
	return format.Packet{Index: h.index(), Offset: offset, Payload: payload}, nil
}

// judge is Next for any bytes at all.
func (r *Reader) judge() (format.Packet, error) {
	h, found := r.seek()
	switch {
	case !found:
		return r.end()
	case h.sameStream(r.stream):
		return r.take(h)
	}
	packet := format.Packet{Offset: r.offset, Condition: format.Untimed}
	r.advance(h.PacketBytes())
	return packet, nil
}

// seek skips junk up to the next packet, of this stream or another. If there is none, it leaves only a cut header.
func (r *Reader) seek() (Header, bool) {
	for len(r.view(viewBytes)) >= HeaderBytes {
		h, err := ParseHeader(r.unread)
		if err == nil && (h.sameStream(r.stream) ||
			len(r.unread) >= h.PacketBytes() && r.followed(h) && r.innerHeader(h, false) == 0) {
			return h, true
		}
		r.skipJunk()
	}
	if len(r.unread) > 0 && (r.unread[0] != version || r.junkEnd == r.offset) {
		r.discard(len(r.unread))
	}
	return Header{}, false
}

func (r *Reader) end() (format.Packet, error) {
	r.damage.CutBytes += int64(len(r.unread))
	r.advance(len(r.unread))
	return format.Packet{}, r.err
}

// take consumes a packet of the recording's own stream. Packets carry no checksum, so only what follows one shows
// that its bytes are samples.
func (r *Reader) take(h Header) (format.Packet, error) {
	size := h.PacketBytes()
	whole := len(r.unread) >= size
	followed := whole && r.followed(h)
	inner := 0
	if !followed || !r.continues(h) {
		inner = r.innerHeader(h, followed)
	}
	if !whole && inner == 0 {
		return r.end()
	}
	packet := format.Packet{Index: h.Index(), Offset: r.offset}
	switch {
	case !h.Timed():
		packet.Condition = format.Untimed
	case h.PayloadError || inner > 0:
		packet.Condition = format.Damaged
	case !followed:
		return r.takeBeforeJunk(h, packet), nil
	default:
		packet.Payload = r.unread[HeaderBytes:size:size]
	}
	if inner > 0 {
		r.discard(inner)
	} else {
		r.advance(size)
	}
	return packet, nil
}

// takeBeforeJunk consumes a packet of full length and the junk after it. The packet is sound if the junk seems
// to have been added, with nothing lost: its successor in time comes next. The recording's end is no such sign,
// because a recorder that crashes leaves a cut packet padded with zeros.
func (r *Reader) takeBeforeJunk(h Header, packet format.Packet) format.Packet {
	payload := r.aside[:copy(r.aside[:], r.unread[HeaderBytes:h.PacketBytes()])]
	r.advance(h.PacketBytes())
	next, found := r.seek()
	if found && next.sameStream(h) && next.succeeds(h) {
		packet.Payload = slices.Clip(payload)
	} else {
		packet.Condition = format.Damaged
	}
	return packet
}

// followed reports whether the packet ends at a header, even one with a byte or two spoilt, or at the end.
func (r *Reader) followed(h Header) bool {
	const steadyBytes, spoiltBytes = 12, 2 // all but the sequence number changes rarely
	next := r.unread[h.PacketBytes():]
	if len(next) < HeaderBytes {
		return len(next) == 0 || next[0] == version
	}
	if _, err := ParseHeader(next); err == nil {
		return true
	}
	differ := 0
	for i := range steadyBytes {
		if next[i] != r.unread[i] {
			differ++
		}
	}
	return differ <= spoiltBytes
}

// continues reports whether the next packet is the next in time, which spares a search through the payload.
func (r *Reader) continues(h Header) bool {
	next, err := ParseHeader(r.unread[h.PacketBytes():])
	return err == nil && next.succeeds(h)
}

// innerHeader is where a header of the stream starts inside the packet, or 0. Where the packet looks whole,
// that header must also be near in time, lest samples be taken for one.
func (r *Reader) innerHeader(h Header, looksWhole bool) int {
	const nearSeconds = 3600
	end := min(h.PacketBytes(), len(r.unread))
	for at := 1; at < end; at++ {
		skip := bytes.IndexByte(r.unread[at:end], version)
		if skip < 0 {
			break
		}
		at += skip
		inner, err := ParseHeader(r.unread[at:])
		if err != nil || !inner.sameStream(r.stream) {
			continue
		}
		if apart := int64(inner.Seconds) - int64(h.Seconds); !looksWhole || max(apart, -apart) < nearSeconds {
			return at
		}
	}
	return 0
}

// skipJunk drops at least one byte, up to the next that could start a header.
func (r *Reader) skipJunk() {
	if skip := bytes.IndexByte(r.unread[1:], version); skip >= 0 {
		r.discard(1 + skip)
	} else {
		r.discard(len(r.unread))
	}
}

func (r *Reader) discard(n int) {
	if r.junkEnd != r.offset {
		r.damage.JunkOffset = r.offset
	}
	r.damage.JunkBytes += int64(n)
	r.advance(n)
	r.junkEnd = r.offset
}

func (r *Reader) advance(n int) { r.unread, r.offset = r.unread[n:], r.offset+int64(n) }

// view returns the unread bytes: at least n, unless the source has ended.
func (r *Reader) view(n int) []byte {
	switch {
	case len(r.unread) >= n || r.err != nil:
	case r.lender != nil:
		r.unread, r.err = r.lender.Lend(r.offset, n)
	default:
		have := copy(r.buffer, r.unread)
		for have < n && r.err == nil {
			var got int
			got, r.err = r.source.Read(r.buffer[have:])
			have += got
		}
		r.unread = r.buffer[:have]
	}
	return r.unread
}
