package recording

import (
	"cmp"
	"io"
	"slices"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/recording/timeguard"
)

// A glance reads a few packets, whose median stamp outvotes a wild one.
const glanceBytes, glancePackets = 48 << 10, 5

// Seekable reports whether SkipTo can move the file.
func (f *File) Seekable() bool { return f.file != nil && f.size > 0 && f.decoder == nil }

// SkipTo moves a file from which nothing has been read to a packet a little before a sample index, if it can. It
// bisects, so stamps that are out of order can mislead it. Offsets stay those of the whole file.
func (f *File) SkipTo(index int64) {
	if !f.Seekable() {
		return
	}
	reader, ok := f.Reader.(*lofar.Reader)
	if !ok {
		f.skipFrames(index - f.shift)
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

// skipFrames is SkipTo for a Recording. It stays some frames short, since threads can be ahead of each other.
func (f *File) skipFrames(index int64) {
	d := f.Recording.Describe()
	if index <= d.First || f.Recording.Resync() != nil {
		return
	}
	var low int64
	for high := f.size; high-low > int64(d.PayloadBytes); {
		middle := low + (high-low)/2
		err := f.move(middle, f.size)
		if p, found := glance(packets{f.Recording}); err == nil && found && p.Index <= index {
			low = middle
		} else {
			high = middle
		}
	}
	const margin = 64                                                           // frames of each thread
	_ = f.move(max(low-margin*int64(len(d.Threads)*d.PayloadBytes), 0), f.size) // Next meets any error again
}

// move has a Recording go on with some bytes at an offset.
func (f *File) move(offset, bytes int64) error {
	f.counter.source = io.NewSectionReader(f.file, offset, bytes)
	f.counter.bytes.Store(offset)
	f.Window.Move(&f.counter, offset)
	return f.Recording.Resync()
}

// packets reads a recording's frames, whatever their threads.
type packets struct{ format.Recording }

func (p packets) Next() (format.Packet, error) {
	frame, err := p.Recording.Next()
	return frame.Packet, err
}

func glance(reader timeguard.Source) (median format.Packet, found bool) {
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
