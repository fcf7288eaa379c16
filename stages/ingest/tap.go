package ingest

import (
	"io"
	"math"

	"github.com/skyledger/skyledger/internal/format"
)

// tap is one source's thread. It stands in for a file.
type tap struct {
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

func (p *splitter) newTap(s *source, thread int, channels uint64) *tap {
	t := &tap{splitter: p, source: s, channels: channels, horizon: math.MinInt64 / 2}
	p.taps, p.threads[thread] = append(p.taps, t), append(p.threads[thread], t)
	return t
}

// run lets the source work until it needs a packet, or has finished.
func (t *tap) run() {
	if _, t.waiting = t.resume(); t.waiting {
		t.splitter.waiting++
	}
}

func (t *tap) wake() {
	if t.waiting {
		t.splitter.waiting--
		t.run()
	}
}

func (t *tap) offer(frame format.Frame) {
	p := frame.Packet
	if p.Length = int32(frame.Samples); frame.Lost&t.channels != 0 {
		p.Condition, p.Payload = format.Damaged, nil
	}
	switch s := t.source; {
	case t.waiting:
		t.handed, t.given = p, true
		t.wake()
	case len(t.queue) < t.limit:
		if p.Payload != nil {
			p.Payload = append(t.buffer(), p.Payload...)
		}
		if t.queue = append(t.queue, queued{p, t.ordinal}); len(t.queue) == t.limit {
			t.full++
		}
	default:
		s.count(&s.counts.Invalid, 1)
		s.report(eventFarAhead, "the frame at byte %d is over %d frames ahead of another thread, and is left out",
			p.Offset, t.limit)
	}
}

func (t *tap) buffer() (free []byte) {
	if last := len(t.spare) - 1; last > 0 {
		free, t.spare[last-1], t.spare = t.spare[last-1], t.spare[last], t.spare[:last]
	}
	return free[:0]
}

// keep copies what the source still points to, since the file is about to be read on.
func (t *tap) keep() {
	if next := &t.source.next; next.Payload != nil {
		t.kept = append(t.kept[:0], next.Payload...)
		next.Payload = t.kept
	}
	t.source.guard.Keep()
}

func (t *tap) Next() (format.Packet, error) {
	for {
		switch {
		case t.given:
			t.given, t.taken = false, t.ordinal
			return t.handed, nil
		case len(t.queue) > 0:
			if len(t.queue) == t.limit {
				t.full--
			}
			p := t.queue[0].Packet
			t.taken = t.queue[0].ordinal
			if t.queue = t.queue[1:]; p.Payload != nil {
				t.spare = append(t.spare, p.Payload)
			}
			return p, nil
		case t.starved:
			return format.Packet{}, errStarved
		case t.ended || !t.yield(struct{}{}):
			return format.Packet{}, io.EOF
		}
	}
}

// Damage is none, because the splitter reports that.
func (t *tap) Damage() format.Damage { return format.Damage{} }

func (t *tap) Seekable() bool { return t.reader.Seekable() }

func (t *tap) Progress() (done, total int64) {
	if t != t.taps[0] {
		return 0, 0
	}
	return t.reader.Progress()
}

func (t *tap) Close() {
	if t.reader != nil {
		t.reader.Close()
	}
}
