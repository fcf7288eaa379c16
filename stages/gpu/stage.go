// Package gpu is the stage that runs blocks on a backend, and survives that backend's failures.
//
// In: blocks, in order. Out: one product for each, in the same order; a block that could not be processed is
// flagged gpu. When output is slow, the stage takes no more blocks. The backend runs in a worker process for each
// card, which the stage watches and replaces; this process never loads CUDA. docs/failures.md gives the rules.
package gpu

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// cardPatience is how long Start waits for the other cards once one is ready. One that takes longer joins later.
const cardPatience = 10 * time.Second

// Stage is the supervisor. One goroutine owns all of its state: Start's caller, and then Run's.
type Stage struct {
	o Options
	crew
	journal

	cards    []*card
	fallback *card // the CPU, which is aside unless all cards are

	queue   []*item // in the order of their numbers
	drills  map[int64][]kernels.Drill
	saving  sync.WaitGroup
	started bool  // a worker has been ready
	fatal   error // ends the stage once the queue has drained

	status atomic.Pointer[snapshot]
	timer  *time.Timer
	wake   time.Time // what the timer is set for, if anything
}

// Start brings up the first workers, so that a backend which cannot run is known before any data is read. Unless
// it fails, the caller must call Run or Close.
func Start(ctx context.Context, o Options) (*Stage, error) {
	if o.spawn == nil {
		o.spawn = func(reply func(worker.Reply)) (process, error) { return worker.Start(o.Arena, reply) }
	}
	if o.startTimeout == 0 {
		o.startTimeout = startTimeout(len(o.Arena.Memory()))
	}
	s := &Stage{o: o, crew: newCrew(), drills: maps.Clone(o.Drills), timer: time.NewTimer(0)}
	s.log, s.unreaped = o.Log, map[int]bool{}
	s.cards, s.fallback = newCards(o), &card{backend: backendCPU, threads: o.Threads, aside: true, announced: true}
	await := func(patience time.Duration, waiting func(*card) bool) {
		s.tendWhile(ctx, time.After(patience), func() bool { return slices.ContainsFunc(s.serving(), waiting) })
	}
	s.tendWhile(ctx, nil, func() bool { return !s.started })
	await(cardPatience, func(c *card) bool { return !c.announced })
	if o.AwaitStandby > 0 {
		await(o.AwaitStandby, func(c *card) bool { return c.standby != nil && !c.standby.isReady() })
	}
	if s.fatal != nil {
		s.Close()
		return nil, s.fatal
	}
	return s, nil
}

// tendWhile looks after the workers before there are blocks. The end of ctx is fatal, and that of patience is not.
func (s *Stage) tendWhile(ctx context.Context, patience <-chan time.Time, waiting func() bool) {
	for s.tend(); waiting() && s.fatal == nil; s.tend() {
		select {
		case reply := <-s.replies:
			s.hear(reply)
		case <-s.timer.C:
		case <-patience:
			return
		case <-ctx.Done():
			s.fatal = context.Cause(ctx)
		}
	}
}

// Run works until in is closed, and then closes out and the stage. If it fails, it does not wait for in.
func (s *Stage) Run(ctx context.Context, in <-chan *stages.Block, out chan<- *stages.Product, ledger Ledger) error {
	defer close(out)
	s.ledger = ledger
	err := s.loop(ctx, in, out)
	s.Close()
	for _, number := range slices.Sorted(maps.Keys(s.drills)) {
		s.note("drill_unfired", fmt.Sprintf("the drill %s@%d did not fire: no backend ran that block, or not as often",
			s.drills[number][0], number))
	}
	for _, c := range s.cards {
		if c.name != "" {
			s.note("card_work", c.about(fmt.Sprintf("blocks done: %d, faults: %d", c.blocks, c.faults)))
		}
	}
	s.endOutage()
	clear(s.unreaped)
	return errors.Join(err, s.flush())
}

func (s *Stage) loop(ctx context.Context, in <-chan *stages.Block, out chan<- *stages.Product) error {
	for {
		s.tend()
		if err := s.flush(); err != nil {
			return err
		}
		if len(s.queue) == 0 && (in == nil || s.fatal != nil) {
			return s.fatal
		}

		var (
			admit   <-chan *stages.Block
			buffers <-chan []byte
			deliver chan<- *stages.Product
			product *stages.Product
		)
		if len(s.queue) < maxQueued*len(s.cards) && s.fatal == nil {
			admit = in
		}
		needy := s.oldestWithoutBuffer()
		if needy != nil {
			buffers = s.o.Results.Free()
		}
		if len(s.queue) > 0 && s.queue[0].product != nil {
			deliver, product = out, s.queue[0].product
		}

		select {
		case block, open := <-admit:
			if open {
				s.admit(block)
			} else {
				in = nil
			}
		case buffer := <-buffers:
			needy.buffer = buffer
		case deliver <- product:
			s.queue = slices.Delete(s.queue, 0, 1)
		case reply := <-s.replies:
			s.hear(reply)
		case <-s.timer.C:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// tend does whatever is due, and sets the timer for what is due next.
func (s *Stage) tend() {
	for len(s.replies) > 0 { // news first: a deadline may have been met just now
		s.hear(<-s.replies)
	}
	due := &agenda{now: time.Now()}
	s.allowForSuspension(due.now)
	s.watch(due)
	for _, c := range s.cards {
		if c.probe.isReady() && len(s.running(s.fallback.active)) == 0 {
			s.restore(c)
		}
	}
	for _, c := range s.serving() {
		s.staff(c, due)
	}
	s.giveUp(due)
	s.dispatch(due)
	for _, c := range s.cards {
		s.staffSpares(c, due)
	}
	s.watch(due)
	s.wake = due.next
	if s.timer.Stop(); !due.next.IsZero() {
		s.timer.Reset(time.Until(due.next))
	}
	s.publish()
}

// agenda collects the earliest time that anything waits for.
type agenda struct{ now, next time.Time }

// reached reports whether a time has come, and otherwise makes sure that the stage wakes then.
func (a *agenda) reached(t time.Time) bool {
	if t.After(a.now) && (a.next.IsZero() || t.Before(a.next)) {
		a.next = t
	}
	return !t.After(a.now)
}

// Close ends every worker and gives back every buffer.
func (s *Stage) Close() {
	s.timer.Stop()
	for _, it := range s.queue {
		if it.worker != nil {
			it.worker.quarantine(it)
		}
	}
	s.dismiss()
	for _, it := range s.queue {
		if it.product == nil {
			s.finish(it, flagging.Lost)
		}
		it.product.Release()
	}
	s.queue = nil
	s.saving.Wait()
}
