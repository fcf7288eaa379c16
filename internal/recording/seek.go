package recording

import (
	"cmp"
	"io"
	"slices"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/lofar"
)

// A glance reads a few packets, whose median stamp outvotes a wild one.
const glanceBytes, glancePackets = 48 << 10, 5

// Seekable reports whether SkipTo can move the file.
func (f *File) Seekable() bool { return f.file != nil && f.decoder == nil }

// SkipTo moves a file from which nothing has been read to a packet a little before a sample index, if it can. It
// bisects, so stamps that are out of order can mislead it. Offsets stay those of the whole file.
func (f *File) SkipTo(index int64) {
	reader, ok := f.Reader.(*lofar.Reader)
	if !ok || !f.Seekable() {
		return
	}
	var best int64
	for low, high := int64(0), f.size; high-low > glanceBytes/4; {
		middle := low + (high-low)/2
		reader.Move(io.NewSectionReader(f.file, middle, glanceBytes), middle)
		if p, found := glance(reader); found && p.Index <= index {
			low, best = middle, p.Offset
		} else {
			high = middle
		}
	}
	f.counter.source = io.NewSectionReader(f.file, best, f.size-best)
	f.counter.bytes.Store(best)
	reader.Move(&f.counter, best)
}

func glance(reader format.Reader) (median format.Packet, found bool) {
	var packets []format.Packet
	for len(packets) < glancePackets {
		p, err := reader.Next()
		if err != nil {
			break
		}
		if p.Condition != format.Untimed {
			packets = append(packets, p)
		}
	}
	if len(packets) == 0 {
		return median, false
	}
	slices.SortFunc(packets, func(a, b format.Packet) int { return cmp.Compare(a.Index, b.Index) })
	return packets[len(packets)/2], true
}
