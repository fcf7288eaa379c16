package gpu

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/shm"
	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

const (
	maxInFlight = 3               // two overlap on a card, and the third is at hand when the first is done
	maxQueued   = maxInFlight + 1 // for each card
)

// item is a block in the stage. It waits, runs on an active worker, or has its product.
type item struct {
	block   *stages.Block
	buffer  []byte        // for its results
	worker  *member       // that it runs on
	drill   kernels.Drill // of the running attempt
	sent    int64         // the place of that attempt among all
	faults  []time.Time   // the real ones that it has met
	product *stages.Product

	saved *sync.WaitGroup // set if Options.Save was given its frames
}

func (it *item) waiting() bool { return it.worker == nil && it.product == nil }

func (it *item) number() int64 { return it.block.Work.Number }

func (it *item) attempts() int { return it.block.Record.Attempts }

func (s *Stage) admit(block *stages.Block) {
	it := &item{block: block}
	s.queue = append(s.queue, it)
	if block.Record.Outcome != "" {
		s.finish(it, block.Record.Outcome)
	}
}

// oldestWithoutBuffer gets the next free buffer. Any other order could fill the pool with products that must
// wait for this one.
func (s *Stage) oldestWithoutBuffer() *item {
	for _, it := range s.queue {
		if it.waiting() && it.buffer == nil {
			return it
		}
	}
	return nil
}

// running lists the blocks that a worker has, if there is one.
func (s *Stage) running(m *member) []*item {
	return slices.DeleteFunc(slices.Clone(s.queue), func(it *item) bool { return m == nil || it.worker != m })
}

func (s *Stage) send(m *member, it *item) {
	job := worker.NewJob(s.work(it), s.o.Arena)
	job.Trace = it.attempts() > 0
	if drills := s.drills[it.number()]; len(drills) > 0 {
		job.Drill = drills[0]
	}
	it.worker, it.drill, it.sent = m, job.Drill, s.dispatched()
	it.block.Record.Attempts++
	m.process.Send(worker.Request{Job: job})
}

// work is an item's block with room for its results.
func (s *Stage) work(it *item) kernels.Block {
	block := it.block.Work
	visibilities, beams := s.o.Plan.ResultLengths(&block)
	results := shm.Floats(it.buffer)
	block.Visibilities, block.Beams = results[:visibilities], results[visibilities:][:beams]
	correlated, beamformed := s.o.Plan.FlagLengths(&block)
	block.Flags = it.buffer[4*(visibilities+beams):][:correlated+beamformed]
	return block
}

// giveUp flags the waiting blocks that nothing will run in time.
func (s *Stage) giveUp(due *agenda) {
	s.relieve()
	hopeless := s.fatal != nil || len(s.serving()) == 0
	for _, it := range s.queue {
		expires := it.block.Expires
		if it.waiting() && (hopeless || !expires.IsZero() && due.reached(expires)) {
			s.finish(it, flagging.Lost)
		}
	}
}

// relieve ends a wait for result buffers that a stuck worker may never give back.
func (s *Stage) relieve() {
	left := cap(s.o.Results.Free())
	for _, m := range s.members {
		if m.state == stuck {
			left -= len(m.held)
		}
	}
	if left == 0 && s.fatal == nil {
		s.fatal = errors.New("a worker that is stuck in the driver holds every result buffer: the card needs an operator")
	}
	for _, it := range s.queue {
		if it.buffer != nil || it.product != nil && it.product.Record.Outcome == flagging.Done {
			left--
		}
	}
	// All the rest belong to blocks that cannot leave before the first.
	if left == 0 && len(s.queue) > 0 && s.queue[0] == s.oldestWithoutBuffer() {
		s.finish(s.queue[0], flagging.Lost)
	}
}

// blame is the cause of a lost block. If it expired untried while nothing had failed, the backend is too slow.
func (s *Stage) blame(it *item) flagging.Cause {
	if expires := it.block.Expires; !expires.IsZero() && !time.Now().Before(expires) && it.attempts() == 0 &&
		slices.ContainsFunc(s.serving(), func(c *card) bool { return c.active.isReady() }) &&
		len(s.open) == 0 && s.fatal == nil {
		return flagging.Overrun
	}
	return flagging.GPU
}

// finish makes an item's product, and lets go of what it no longer needs.
func (s *Stage) finish(it *item, outcome flagging.Outcome) {
	block := it.block
	it.product = &stages.Product{Origin: block.Origin, Step: block.Step, Scan: block.Scan, Record: block.Record,
		Correlated: block.Work.Correlate, Beamformed: block.Work.Beamform, Release: func() {}}
	it.product.Record.Outcome = outcome
	switch buffer := it.buffer; {
	case outcome == flagging.Done:
		it.product.Record.Backend, it.product.Record.Card = it.worker.info.Backend, it.worker.card.name
		work := s.work(it)
		it.product.Visibilities, it.product.Beams, it.product.Flags = work.Visibilities, work.Beams, work.Flags
		it.product.Release = func() { s.o.Results.Put(buffer) }
	case buffer != nil:
		s.o.Results.Put(buffer)
	}
	if outcome == flagging.Lost {
		chargeRest(&it.product.Record, s.o.Plan, s.blame(it))
	}
	it.worker, it.buffer = nil, nil

	if it.saved == nil {
		block.Release()
		return
	}
	s.saving.Go(func() {
		it.saved.Wait()
		block.Release()
	})
}

// recall takes the running blocks back from a worker that failed, and flags those that are out of retries.
func (s *Stage) recall(m *member, fault flagging.Fault) {
	for _, it := range s.running(m) {
		m.quarantine(it)
		if !fault.Injected {
			it.faults = append(it.faults, fault.Time)
		}
		if it.attempts() == 2 && s.o.Save != nil {
			work, info := it.block.Work, m.info
			it.saved = new(sync.WaitGroup)
			it.saved.Go(func() { s.o.Save(&work, info, fault) })
		}
		if it.attempts() > s.o.Retries {
			s.finish(it, flagging.Lost)
		}
	}
}

// confirm accepts a block's results.
func (s *Stage) confirm(m *member, number int64) {
	for _, it := range s.running(m) {
		if it.number() == number {
			s.learn(it)
			s.finish(it, flagging.Done)
			m.progress, m.proven, m.strikes = time.Now(), time.Now(), 0
			m.card.failures, m.card.probes = 0, backoff{}
			m.card.blocks++
			if m.drill != nil && m.drill.block == number {
				m.drill = nil
			}
			s.recovered(it.sent)
		}
	}
}
