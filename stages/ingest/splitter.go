package ingest

import (
	"cmp"
	"errors"
	"iter"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/recording"
)

const (
	// A splitter queues about so many bytes for threads that are ahead of others. The least for a thread is over
	// twice what a guard can hold back.
	queueBytes              = 64 << 20
	leastQueued, mostQueued = 80, 1 << 15
)

var errStarved = errors.New("the thread has fallen silent")

// splitter reads a set of files for all the sources that take a thread of it.
//
// They do their work in turn, as coroutines: one that needs a packet yields, and is resumed with it, uncopied. Packets
// are queued only for those that have finished. When such a queue is full, the silent are told to stop waiting.
type splitter struct {
	set     *recording.Set
	reader  *recording.SetReader
	outlets []*outlet
	threads [][]*outlet // by the set's threads
	limit   int         // of a queue

	ordinal       int64 // of the frame read last
	ended         bool
	waiting, full int   // outlets
	junk          int64 // bytes already counted
}

func newSplitter(set *recording.Set) *splitter {
	return &splitter{set: set, threads: make([][]*outlet, len(set.Threads))}
}

func queueLimit(outlets, payloadBytes int) int {
	return min(max(queueBytes/(outlets*payloadBytes), leastQueued), mostQueued)
}

// lead is the source that is charged with what belongs to no thread.
func (p *splitter) lead() *source { return p.outlets[0].source }

func (p *splitter) open(o Options) (err error) {
	p.limit = queueLimit(len(p.outlets), p.set.Files[0].PayloadBytes)
	if p.reader, err = p.set.Read(o.open); err != nil {
		return err
	}
	p.reader.Ended = func(path string, end error, cut int64) {
		p.countJunk()
		p.about(path, func(s *source) { s.reportEnd(end, cut) })
	}
	return nil
}

// about has the lead report on one file of the set.
func (p *splitter) about(path string, report func(*source)) {
	s := p.lead()
	own := s.name
	s.name = quote(path)
	report(s)
	s.name = own
}

func (p *splitter) countJunk() {
	if damage := p.reader.Damage(); damage.JunkBytes > p.junk {
		p.about(p.reader.Path(), func(s *source) { s.reportJunk(damage.JunkBytes-p.junk, damage.JunkOffset) })
		p.junk = damage.JunkBytes
	}
}

// each has all its sources do some work. It returns the error of the first that has one.
func (p *splitter) each(work func(*source) error) error {
	errs := make([]error, len(p.outlets))
	for i, o := range p.outlets {
		resume, stop := iter.Pull(func(yield func(struct{}) bool) {
			o.yield = yield
			errs[i] = work(o.source)
			o.keep()
		})
		defer stop()
		o.resume = resume
		o.run()
	}
	for p.waiting > 0 {
		if p.full > 0 {
			p.starve()
		}
		if p.waiting > 0 {
			p.read()
		}
	}
	return cmp.Or(errs...)
}

// read hands on one frame, or tells sources that none will come.
func (p *splitter) read() {
	frame, err := p.reader.Next()
	p.ordinal++
	p.countJunk()
	switch lead := p.lead(); {
	case err != nil:
		p.ended = true
		for _, o := range p.outlets {
			o.wake()
		}
	case frame.Thread == format.OtherThread:
		p.about(p.reader.Path(), func(s *source) {
			s.report(eventOtherThread, "the frame at byte %d is of a thread that was not among the first, and is left "+
				"out: name its thread in stations[].x.threads if it is wanted", frame.Offset)
		})
		fallthrough
	case frame.Thread < 0:
		lead.count(&lead.counts.Invalid, 1)
	default:
		for _, o := range p.threads[frame.Thread] {
			o.offer(frame)
		}
	}
}

// starve stops those waiting which have had nothing usable during the latter half of a full queue.
func (p *splitter) starve() {
	var full *outlet
	for _, o := range p.outlets {
		if len(o.queue) == p.limit && (full == nil || o.queue[p.limit/2].ordinal > full.queue[p.limit/2].ordinal) {
			full = o
		}
	}
	for _, o := range p.outlets {
		if o.waiting && o.heard < full.queue[p.limit/2].ordinal {
			o.starved, o.horizon = true, max(full.source.next.Index, o.horizon+1)
			o.wake()
		}
	}
}
