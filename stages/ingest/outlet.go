package ingest

import (
	"io"
	"math"

	"github.com/skyledger/skyledger/internal/format"
)

// outlet is one source's thread. It stands in for a file.
type outlet struct {
	*splitter
	source   *source
	channels uint64 // those that the source uses, as in format.Frame.Lost

	yield   func(struct{}) bool
	resume  func() (struct{}, bool)
	waiting bool

	handed format.Packet
	given  bool // handed is yet to be taken
	queue  []queued
	spare  [][]byte // payloads that are free, but for the last, which may be in use
	kept   []byte

	taken   int64 // the ordinal of its last packet
	heard   int64 // and that when one was last accepted
	starved bool
	horizon int64 // when it was last starved, the others had reached this index
}

type queued struct {
	format.Packet
	ordinal int64
}

func (p *splitter) newOutlet(s *source, thread int, channels uint64) *outlet {
	o := &outlet{splitter: p, source: s, channels: channels, horizon: math.MinInt64 / 2}
	p.outlets, p.threads[thread] = append(p.outlets, o), append(p.threads[thread], o)
	return o
}

// run lets the source work until it needs a packet, or has finished.
func (o *outlet) run() {
	if _, o.waiting = o.resume(); o.waiting {
		o.splitter.waiting++
	}
}

func (o *outlet) wake() {
	if o.waiting {
		o.splitter.waiting--
		o.run()
	}
}

func (o *outlet) offer(frame format.Frame) {
	p := frame.Packet
	if p.Length = int32(frame.Samples); frame.Lost&o.channels != 0 {
		p.Condition, p.Payload = format.Damaged, nil
	}
	switch s := o.source; {
	case o.waiting:
		o.handed, o.given = p, true
		o.wake()
	case len(o.queue) < o.limit:
		if p.Payload != nil {
			p.Payload = append(o.buffer(), p.Payload...)
		}
		if o.queue = append(o.queue, queued{p, o.ordinal}); len(o.queue) == o.limit {
			o.full++
		}
	default:
		s.count(&s.counts.Invalid, 1)
		s.report(eventFarAhead, "the frame at byte %d is over %d frames ahead of another thread, and is left out",
			p.Offset, o.limit)
	}
}

func (o *outlet) buffer() (free []byte) {
	if last := len(o.spare) - 1; last > 0 {
		free, o.spare[last-1], o.spare = o.spare[last-1], o.spare[last], o.spare[:last]
	}
	return free[:0]
}

// keep copies what the source still points to, since the file is about to be read on.
func (o *outlet) keep() {
	if next := &o.source.next; next.Payload != nil {
		o.kept = append(o.kept[:0], next.Payload...)
		next.Payload = o.kept
	}
	o.source.guard.Keep()
}

func (o *outlet) Next() (format.Packet, error) {
	for {
		switch {
		case o.given:
			o.given, o.taken = false, o.ordinal
			return o.handed, nil
		case len(o.queue) > 0:
			if len(o.queue) == o.limit {
				o.full--
			}
			p := o.queue[0].Packet
			o.taken = o.queue[0].ordinal
			if o.queue = o.queue[1:]; p.Payload != nil {
				o.spare = append(o.spare, p.Payload)
			}
			return p, nil
		case o.starved:
			return format.Packet{}, errStarved
		case o.ended || !o.yield(struct{}{}):
			return format.Packet{}, io.EOF
		}
	}
}

// Damage is none, because the splitter reports that.
func (o *outlet) Damage() format.Damage { return format.Damage{} }

func (o *outlet) Seekable() bool { return o.reader.Seekable() }

func (o *outlet) Progress() (done, total int64) {
	if o != o.outlets[0] {
		return 0, 0
	}
	return o.reader.Progress()
}

func (o *outlet) Close() {
	if o.reader != nil {
		o.reader.Close()
	}
}
