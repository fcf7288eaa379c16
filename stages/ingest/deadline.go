package ingest

import (
	"math"
	"time"

	"github.com/skyledger/skyledger/stages"
)

// advance seals the next step, or the gap that starts there, if its time has come.
func (l *Live) advance() bool {
	if gap, steps := l.gapAhead(); steps > 1 {
		l.skipNext(gap, steps)
		return true
	}
	over := needed(l.observation, l.step(l.next)).shift(l.origin)
	if !l.ending && (l.overdue() < over.to || l.polled < l.lenient) && !l.complete(over) {
		return false
	}
	l.sealNext()
	return true
}

// complete reports whether no source can add to some sample indices: it has them, or has gone a window past.
func (l *Live) complete(over span) bool {
	over.from = max(over.from, l.final)
	all := func(test func(*track) bool) bool {
		for _, r := range l.receivers {
			var ok bool
			if r.locked(func() { ok = test(r.main) }); !ok {
				return false
			}
		}
		return true
	}
	return all(func(k *track) bool { return k.seen.to >= over.to }) && all(func(k *track) bool {
		return k.seen.to-l.limits.Packet-l.limits.Window >= over.to || k.stored.from <= over.from && k.ring.holds(over)
	})
}

// gapAhead is what a replay would skip from the next step on. Time that merely passes in silence is not skipped,
// so that the ledger keeps up with it.
func (l *Live) gapAhead() (gap span, steps int64) {
	if l.next%l.observation.Timeline.IntegrationSteps != 0 {
		return span{}, 0
	}
	from, quiet, ahead := l.step(l.next).from, span{l.oldEnd, unknownLength}, l.ending
	reach := l.origin + from - maxShift(l.observation)
	for _, r := range l.receivers {
		r.locked(func() {
			k, next := r.main, l.overdue()+l.limits.Window
			switch {
			case k.seen.to > reach:
				next, ahead = k.seen.from, true
			case l.ending:
				next = l.origin + unknownLength
			}
			quiet.to = min(quiet.to, k.upcoming(reach, next)-l.origin)
			if k.seen.to > reach {
				quiet.to = min(quiet.to, next-l.origin) // what was overrun is no gap
			} else if !k.seen.empty() {
				quiet.from = max(quiet.from, k.seen.to-l.origin)
			}
		})
	}
	if !ahead {
		return span{}, 0
	}
	return l.skippable(l.next, quiet)
}

// keep is the first sample index that a step to come may need. A recording may reach a packet further.
func (l *Live) keep() int64 {
	return l.origin + needed(l.observation, l.step(l.next)).from - l.limits.Packet
}

// gather moves on by some steps, which make all before an index final, and takes what each source holds.
func (l *Live) gather(steps, final int64, take func(*receiver) holding) []holding {
	l.next, l.final = l.next+steps, max(l.final, final)
	held, keep, last := make([]holding, len(l.receivers)), l.keep(), l.sealedAll()
	for i, r := range l.receivers {
		r.locked(func() {
			if last {
				r.dropStray()
			}
			held[i] = take(r)
			r.frontier, r.keep = l.final, keep
			addCounts(&r.total, held[i].counts)
		})
	}
	return held
}

func (l *Live) sealNext() {
	number, step := l.next, l.step(l.next)
	over := needed(l.observation, step).shift(l.origin)
	// A packet more on each side lets a recording be made of whole packets. No spectrum reaches them.
	wide := span{over.from - l.limits.Packet, over.to + l.limits.Packet}
	held := l.gather(1, over.to, func(r *receiver) holding { return r.seal(wide, l.origin+step.to) })
	blocks := l.seal(number, step, held)
	expires := l.expiry(over.from)
	for _, b := range blocks {
		b.Expires = expires
	}
	if l.raw != nil {
		for i, r := range l.receivers {
			l.raw.add(i, rawStep{
				origins: l.origins, step: step.shift(l.origin), over: over,
				ring: held[i].ring, present: held[i].present, flagged: l.flagged(r.station),
			})
		}
	}
	l.queue(blocks, held)
}

func (l *Live) skipNext(gap span, steps int64) {
	number := l.next
	held := l.gather(steps, l.origin+gap.to, func(r *receiver) holding { return holding{counts: r.main.takeCounts()} })
	l.queue(l.skip(number, steps, gap, held), held)
}

// expiry is when new data will want the frames from a sample index on, or zero if the observation ends first.
func (l *Live) expiry(from int64) time.Time {
	wanted := from + l.options.lifetime()
	if l.ending || wanted >= l.origin+needed(l.observation, span{0, l.length}).to {
		return time.Time{}
	}
	now, step := time.Now(), l.observation.Timeline.MaxStepSamples()
	left := wanted - l.offset - l.samples(now.Sub(l.opened))
	return now.Add(l.observation.Rate.Duration(min(max(left, step), l.options.lifetime())))
}

// sealOld seals the steps that hold data from before a jump to a new clock, short of a sample index.
func (l *Live) sealOld(offset, limit int64) {
	end := int64(math.MinInt64)
	for _, r := range l.receivers {
		r.locked(func() {
			if limit == math.MaxInt64 || !r.agrees(r.main, offset) {
				end = max(end, r.main.seen.to)
			}
		})
	}
	if end == math.MinInt64 {
		return
	}
	end = min(end, l.offset+l.samples(l.drained)+l.options.reach()) // one fast station must not drag it out
	l.oldEnd = max(l.oldEnd, end-l.origin)
	for !l.sealedAll() && l.origin+l.step(l.next).from-maxShift(l.observation) < end &&
		l.origin+needed(l.observation, l.step(l.next)).to <= limit {
		l.sealNext()
	}
}

// finishIntegration seals the rest of the open integration, which has no more data.
func (l *Live) finishIntegration() {
	timeline := l.observation.Timeline
	boundary := ceilDiv(l.next, timeline.IntegrationSteps) * timeline.IntegrationSteps
	if rest := (span{l.step(l.next).from, min(timeline.First(boundary), l.length)}); rest.length() > l.limits.MaxGap {
		l.skipNext(rest, timeline.StepAt(rest.to-1)+1-l.next)
	}
	for l.next < boundary && !l.sealedAll() {
		l.sealNext()
	}
}

// stalled reports whether the next stage has stopped taking blocks, and is not just busy with a burst of them.
func (l *Live) stalled() bool { return l.now()-l.backlog.moved > l.options.latency() }

func (l *Live) queue(blocks []*stages.Block, held []holding) {
	l.mutex.Lock()
	p := &l.published
	for len(p.pointings) <= blocks[0].Scan {
		p.pointings = append(p.pointings, l.setting.Pointings)
	}
	p.sealed = blocks[0].Record.First + blocks[0].Record.Samples
	l.mutex.Unlock()
	l.watch.tally(blocks)
	l.backlog.add(blocks, held, l.now())
}

// freeFrames lets the receivers overwrite what no block holds any more.
func (l *Live) freeFrames() {
	if !l.backlog.prune() {
		return
	}
	for i, r := range l.receivers {
		first := l.backlog.firstHeld(i)
		r.locked(func() { r.held = first })
	}
}
