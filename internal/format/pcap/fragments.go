package pcap

import (
	"net/netip"
	"slices"
)

const (
	maxDatagramBytes = 1 << 16
	maxPending       = 64 // datagrams in pieces at once; few, because their ids soon come round again
	maxPieces        = 128
	maxPendingAge    = 4096 // in pieces
)

// piece is the payload of an IP packet: a datagram, or a fragment of one.
type piece struct {
	pieceKey
	offset, size int
	more         bool
	data         []byte // shorter than size if it was snapped
}

type pieceKey struct {
	from, to netip.Addr
	id       uint32
}

type pending struct {
	key   pieceKey
	born  int64
	data  []byte
	spans [][2]int
	total int // 0 until the last piece comes
	sound int // bytes before the first that was snapped
}

// fragments joins pieces that come in any order. A datagram that lacks one is lost, as it would have been live.
type fragments struct {
	pending []*pending // oldest first
	spare   []*pending
	pieces  int64
	lost    int64
}

// add returns the datagram that a piece completes, which lasts until the next call.
func (f *fragments) add(p piece) ([]byte, bool) {
	f.pieces++
	for len(f.pending) == maxPending || len(f.pending) > 0 && f.pieces-f.pending[0].born > maxPendingAge {
		f.release(0)
		f.lost++
	}
	i := slices.IndexFunc(f.pending, func(d *pending) bool { return d.key == p.pieceKey })
	if i < 0 {
		i = f.begin(p.pieceKey)
	}
	d, span := f.pending[i], [2]int{p.offset, p.offset + p.size}
	if span[1] > maxDatagramBytes || len(d.spans) == maxPieces ||
		slices.ContainsFunc(d.spans, func(s [2]int) bool { return s[0] < span[1] && span[0] < s[1] }) {
		return nil, false
	}
	d.spans = append(d.spans, span)
	if end := p.offset + copy(d.data[p.offset:], p.data); end < span[1] {
		d.sound = min(d.sound, end)
	}
	if !p.more {
		d.total = span[1]
	}
	have := 0
	for _, s := range d.spans {
		have += max(0, min(s[1], d.total)-s[0])
	}
	if d.total == 0 || have < d.total {
		return nil, false
	}
	f.release(i)
	return d.data[:min(d.total, d.sound)], true
}

func (f *fragments) begin(key pieceKey) int {
	if len(f.spare) == 0 {
		f.spare = append(f.spare, &pending{data: make([]byte, maxDatagramBytes)})
	}
	d := f.spare[len(f.spare)-1]
	*d = pending{key: key, born: f.pieces, data: d.data, spans: d.spans[:0], sound: maxDatagramBytes}
	f.spare, f.pending = f.spare[:len(f.spare)-1], append(f.pending, d)
	return len(f.pending) - 1
}

func (f *fragments) release(i int) {
	f.spare = append(f.spare, f.pending[i])
	f.pending = slices.Delete(f.pending, i, i+1)
}
