package gpu

import (
	"cmp"
	"slices"
	"time"
)

const (
	// A card that has been idle for this many of its block times is timed afresh, so one slow moment is forgotten,
	// and a card that really is slow holds up the others for only this fraction of the time.
	forgetAfter = 32

	paceSmoothing = 4 // blocks

	untimed = time.Hour // stands for the time of a block on a card whose first is still running
)

// pace is how fast a card has been.
type pace struct {
	perSubband time.Duration // of a block; 0 if not known
	timed      time.Time
	stale      bool // its next block is taken as its speed, whatever came before
}

func (s *Stage) subbands(it *item) int { return s.o.Plan.Lanes[it.block.Work.Lane].Subbands() }

func (p *pace) blockTime(subbands int) time.Duration { return p.perSubband * time.Duration(subbands) }

// learn notes how long a card took over a block. A retry is traced, and so says nothing of its speed.
func (s *Stage) learn(it *item) {
	if it.attempts() > 1 {
		return
	}
	c, took := it.worker.card, time.Since(it.worker.progress)/time.Duration(s.subbands(it))
	if c.stale || c.perSubband == 0 {
		c.perSubband = took
	}
	c.pace = pace{perSubband: max(c.perSubband+(took-c.perSubband)/paceSmoothing, 1), timed: time.Now()}
}

// offer is what a card with a ready worker can do at this moment.
type offer struct {
	*card
	room    int           // for more blocks now
	backlog time.Duration // until it is expected to have done those that it has, and those that wait for it
}

// offers gives a card one block at a time while any block is under suspicion, or none may be retried, so that a
// fault costs no neighbour an attempt.
func (s *Stage) offers(due *agenda) (offers []*offer) {
	wary := s.o.Retries == 0 || slices.ContainsFunc(s.queue, func(it *item) bool {
		return it.product == nil && (it.attempts() > 1 || it.waiting() && it.attempts() > 0)
	})
	returning := slices.ContainsFunc(s.cards, func(c *card) bool { return c.probe.isReady() })
	serving := s.serving()
	for _, c := range serving {
		if !c.active.isReady() || c == s.fallback && returning || !due.reached(c.notBefore) {
			continue
		}
		running := s.running(c.active)
		if len(running) == 0 {
			c.stale = due.now.Sub(c.timed) > forgetAfter*c.blockTime(s.o.Plan.MaxSubbands())
		}
		o := &offer{card: c, room: min(c.active.info.Depth+1, maxInFlight)}
		if wary || c.failures > 0 || c.perSubband == 0 && len(serving) > 1 {
			o.room = 1
		}
		for i, it := range running {
			o.room--
			if s.expect(o, it); i == 0 { // one that is overdue may well take as long again
				o.backlog = (o.backlog - due.now.Sub(c.active.progress)).Abs()
			}
		}
		offers = append(offers, o)
	}
	return offers
}

func (s *Stage) expect(o *offer, it *item) { o.backlog += cmp.Or(o.blockTime(s.subbands(it)), untimed) }

// dispatch gives each waiting block to the card that is expected to finish it first, or leaves it for that card
// if that is full. Products leave in order, so a slow card that took all it could hold would stall the fast ones.
func (s *Stage) dispatch(due *agenda) {
	offers := s.offers(due)
	waiting := slices.DeleteFunc(slices.Clone(s.queue), func(it *item) bool { return !it.waiting() || it.buffer == nil })
	// A card that has failed since its last good block leaves retries to the others. If all have, the least tried
	// block goes first. A bad card then uses up its own chances before any block's retries, and a bad block lets its
	// neighbours clear the card.
	sound := slices.DeleteFunc(slices.Clone(offers), func(o *offer) bool { return o.failures > 0 })
	if len(sound) == 0 {
		sound = offers
		slices.SortStableFunc(waiting, func(a, b *item) int { return a.attempts() - b.attempts() })
	}
	unplaced := false
	for _, it := range waiting {
		among := offers
		if it.attempts() > 0 {
			among = sound
		}
		if best := s.soonest(among, it); best != nil {
			s.place(best, it, due.now)
		} else {
			unplaced = true
		}
	}
	for _, o := range sound {
		if unplaced && len(s.running(o.active)) == 0 {
			o.active.reopen(true) // its self-test will tell
		}
	}
}

// soonest is nil if no worker is fit for the block. When all cards fail together, each has workers that still
// look ready, so a block that has met two faults spends its last attempt only on one that has worked since.
func (s *Stage) soonest(offers []*offer, it *item) (best *offer) {
	careful := len(s.cards) > 1 && len(it.faults) > 1 && it.attempts() == s.o.Retries
	finish := func(o *offer) time.Duration {
		if o.stale && o.backlog == 0 && it.attempts() == 0 {
			return 0
		}
		return o.backlog + o.blockTime(s.subbands(it))
	}
	for _, o := range offers {
		if (!careful || o.active.proven.After(it.faults[0])) && (best == nil || finish(o) < finish(best)) {
			best = o
		}
	}
	return best
}

func (s *Stage) place(o *offer, it *item, now time.Time) {
	s.expect(o, it)
	running := s.running(o.active)
	// Two drills in one worker would be one fault.
	if len(s.drills[it.number()]) > 0 && slices.ContainsFunc(running, func(it *item) bool { return it.drill != "" }) {
		o.room = 0
	}
	if o.room <= 0 {
		return
	}
	if o.room--; len(running) == 0 {
		o.active.progress = now
	}
	s.send(o.active, it)
}
