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
	maxInFlight = 3 // two overlap on a card, and the third is at hand when the first is done
	maxQueued   = maxInFlight + 1
)

// item is a block in the stage. It waits, runs on the active worker, or has its product.
type item struct {
	block   *stages.Block
	buffer  []byte // for its results
	running bool
	drill   kernels.Drill // of the running attempt
	product *stages.Product

	saved *sync.WaitGroup // set if Options.Save was given its frames
}

func (it *item) waiting() bool { return !it.running && it.product == nil }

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

func (s *Stage) running() []*item {
	return slices.DeleteFunc(slices.Clone(s.queue), func(it *item) bool { return !it.running })
}

// dispatch gives the active worker all that it may have. While any block is under suspicion, or none may be
// retried, that is one block at a time, so that a fault costs no neighbour an attempt.
func (s *Stage) dispatch(due *agenda) {
	if !s.active.isReady() || s.probe.isReady() || !due.reached(s.notBefore) {
		return
	}
	limit := min(s.active.info.Depth+1, maxInFlight)
	suspect := func(it *item) bool {
		return it.product == nil && (it.attempts() > 1 || it.waiting() && it.attempts() > 0)
	}
	if s.o.Retries == 0 || s.failures > 0 || slices.ContainsFunc(s.queue, suspect) {
		limit = 1
	}
	for running := s.running(); len(running) < limit; running = s.running() {
		it := s.next()
		if it == nil {
			return
		}
		// Two drills in flight would be one fault.
		if len(s.drills[it.number()]) > 0 && slices.ContainsFunc(running, func(it *item) bool { return it.drill != "" }) {
			return
		}
		if len(running) == 0 {
			s.active.progress = due.now
		}
		s.send(it)
	}
}

// next is the oldest waiting block. After a real fault it is the least tried instead: a bad card then uses up
// its own chances before any block's retries, and a bad block lets its neighbours clear the card.
func (s *Stage) next() (best *item) {
	for _, it := range s.queue {
		if it.waiting() && it.buffer != nil && (best == nil || s.failures > 0 && it.attempts() < best.attempts()) {
			best = it
		}
	}
	return best
}

func (s *Stage) send(it *item) {
	job := worker.NewJob(s.work(it), s.o.Arena)
	job.Trace = it.attempts() > 0
	if drills := s.drills[it.number()]; len(drills) > 0 {
		job.Drill = drills[0]
	}
	it.running, it.drill = true, job.Drill
	it.block.Record.Attempts++
	s.dispatched()
	s.active.process.Send(worker.Request{Job: job})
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
	for _, it := range s.queue {
		expires := it.block.Expires
		if it.waiting() && (s.fatal != nil || s.backend == "" || !expires.IsZero() && due.reached(expires)) {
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
		s.active.isReady() && len(s.open) == 0 && s.fatal == nil {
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
		it.product.Record.Backend = s.active.info.Backend
		work := s.work(it)
		it.product.Visibilities, it.product.Beams, it.product.Flags = work.Visibilities, work.Beams, work.Flags
		it.product.Release = func() { s.o.Results.Put(buffer) }
	case buffer != nil:
		s.o.Results.Put(buffer)
	}
	if outcome == flagging.Lost {
		chargeRest(&it.product.Record, s.o.Plan, s.blame(it))
	}
	it.running, it.buffer = false, nil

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
	for _, it := range s.running() {
		m.quarantine(it)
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
func (s *Stage) confirm(number int64) {
	for _, it := range s.running() {
		if it.number() == number {
			s.finish(it, flagging.Done)
			s.active.progress, s.active.strikes, s.failures = time.Now(), 0, 0
			if !s.aside {
				s.probes = backoff{}
			}
			if s.active.drill != nil && s.active.drill.block == number {
				s.active.drill = nil
			}
			s.recovered()
		}
	}
}
