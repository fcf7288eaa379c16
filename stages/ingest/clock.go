package ingest

import (
	"math"
	"slices"
	"time"
)

const (
	// startGrace is how long a run without a start waits for its first packets, beyond its duration.
	startGrace = 10 * time.Second

	// wallTolerance is how far data time may be from the wall clock without a warning.
	wallTolerance = 2 * time.Second
)

// clock is the data clock: the sample index that the stations have reached, carried on by the monotonic clock.
type clock struct {
	begun   bool
	offset  int64         // its reading when the input was opened
	drained time.Duration // all that arrived before this has been taken, so nothing later counts against a packet
	oldEnd  int64         // of the data before the last jump, in samples from the observation's start
	warned  bool

	running, begunAt, polled time.Duration
	lenient                  time.Duration // no deadline passes before this

	shared    *Sharing // or nil
	heldUntil int64    // what was final when its clocks last jumped back
	planned   int64    // the length, unless a shared observation is stopped
}

// sighting is one source's stray track.
type sighting struct {
	offset int64
	seen   span
	since  time.Duration
	wrong  bool
}

func (l *Live) samples(d time.Duration) int64 { return samplesIn(d, l.observation.Rate.Hz()) }

// overdue is the index before which packets are no longer waited for.
func (l *Live) overdue() int64 { return l.offset + l.samples(l.drained-l.options.patience()) }

// keepTime sets the clock by the median of the sources that keep time, and weighs those that do not.
func (l *Live) keepTime() {
	l.followEnd()
	now, patience := l.now(), l.options.patience()
	if now-l.polled > l.options.latency() { // senders on this machine may have been held up as well
		l.lenient = now + l.options.latency()/2
	}
	l.polled, l.drained = now, now
	for _, r := range l.receivers {
		l.drained = min(l.drained, time.Duration(r.drained.Load()))
	}
	var offsets, ends []int64
	var strays []sighting
	for _, r := range l.receivers {
		r.locked(func() {
			switch k := r.stray; {
			case r.straying && k.packets >= quorum:
				strays = append(strays, sighting{k.offset(r.hz), k.seen, k.since, r.wrong})
			case !r.main.seen.empty() && l.drained-r.main.until < l.options.latency():
				offsets, ends = append(offsets, r.main.offset(r.hz)), append(ends, r.main.seen.to)
			}
		})
	}
	if len(offsets) > 0 {
		l.offset = middle(offsets)
		l.publishNewest(slices.Min(ends), slices.Max(ends))
		l.compareWithWall(now)
	}
	group := l.largestGroup(strays)
	gaining := len(group) > len(offsets) && slices.ContainsFunc(group, func(s sighting) bool { return !s.wrong })
	if gaining && l.settled(group) {
		l.adopt(group)
		return
	}
	for _, r := range l.receivers {
		r.locked(func() {
			r.offset = l.offset
			if !gaining && r.stray.packets > 0 && l.drained-r.stray.since > patience {
				l.overrule(r, len(offsets) > 0)
			}
		})
	}
	if !l.begun && len(strays) == 0 && !l.ending {
		l.awaitInput(now)
	}
}

// middle is the median. Of two in the middle it takes the earlier, which calls less data late.
func middle(offsets []int64) int64 {
	slices.Sort(offsets)
	return offsets[(len(offsets)-1)/2]
}

func (l *Live) publishNewest(slowest, fastest int64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.published.newest = min(fastest, max(slowest, l.offset+l.samples(l.drained)))
}

func (l *Live) compareWithWall(now time.Duration) {
	if l.warned {
		return
	}
	data := l.observation.Rate.Time(l.offset + l.samples(now))
	if gap := time.Since(data); gap.Abs() > wallTolerance {
		l.warned = true
		l.report(eventClockOffset, -1, "the packets are stamped %s, which is %v from this machine's clock: products "+
			"take the packets' time, so check both clocks unless a recording is being sent",
			data.Format(time.RFC3339), gap.Abs().Round(time.Second))
	}
}

// largestGroup is the most strays that share a clock. In a tie it takes the clock that is nearest to the start
// that was asked for, or else to the wall clock.
func (l *Live) largestGroup(strays []sighting) (best []sighting) {
	if len(strays) == 0 {
		return nil
	}
	expected := l.opened
	if !l.options.Start.IsZero() {
		expected = l.options.Start
	}
	target, reach, nearest := l.observation.Rate.Index(expected), l.options.reach(), int64(0)
	for _, s := range strays {
		far := func(other sighting) bool { return apart(s.offset, other.offset) > reach }
		group, distance := slices.DeleteFunc(slices.Clone(strays), far), apart(s.offset, target)
		if len(group) > len(best) || len(group) == len(best) && distance < nearest {
			best, nearest = group, distance
		}
		if len(best) == len(strays) {
			break
		}
	}
	return best
}

func apart(a, b int64) int64 { return max(a-b, b-a) }

// settled reports whether a group has been watched for long enough. One that is behind gets the full time, in
// which senders that were only held up can catch up.
func (l *Live) settled(group []sighting) bool {
	unanimous := len(group) == len(l.receivers)
	for _, s := range group {
		if l.ending || !s.wrong && l.drained-s.since > l.options.patience() {
			return true
		}
		unanimous = unanimous && s.seen.length() > l.limits.Window+l.limits.Packet && (!l.begun || s.offset > l.offset)
	}
	return unanimous
}

// overrule drops a stray track that has won no majority. The receiver is locked.
func (l *Live) overrule(r *receiver, outvoted bool) {
	if k := r.stray; outvoted && r.straying && k.packets >= quorum && !r.wrong {
		r.wrong = true
		r.report(eventWrongClock, "its packets are stamped %s when the other stations' are stamped %s: they are "+
			"dropped until the clocks agree", stamp(l.observation.Rate, k.seen.to),
			stamp(l.observation.Rate, l.offset+l.samples(k.until)))
	}
	r.dropStray()
}

// adopt makes a group's clock the observation's.
func (l *Live) adopt(group []sighting) {
	first, end, offsets := int64(math.MaxInt64), int64(math.MaxInt64), make([]int64, len(group))
	for i, s := range group {
		first, end, offsets[i] = min(first, s.seen.from), min(end, s.seen.to), s.offset
	}
	offset, rate := middle(offsets), l.observation.Rate
	due := first - (offset - l.offset)
	forwards := l.begun && (offset > l.offset || l.next == 0 && !l.options.Start.IsZero())
	switch {
	case !l.begun:
		origin, known := l.agreed(first)
		if !known {
			return
		}
		l.begin(origin)
		l.succeed(first)
		l.followEnd()
	case l.shared != nil && l.heldUntil == l.final && first < l.final: // they are still catching up
	case forwards:
		l.sealOld(offset, first)
		l.report(eventClockJump, -1, "the stations' clocks jump from about %s to %s, and are followed",
			stamp(rate, due), stamp(rate, first))
	case l.shared != nil:
		l.sealOld(offset, math.MaxInt64)
		l.holdOrigin(due, first)
	default:
		l.sealOld(offset, math.MaxInt64)
		l.finishIntegration()
		if l.sealedAll() {
			return
		}
		l.origin, l.origins = first-l.step(l.next).from, l.origins+1
		l.final, l.cells = math.MinInt64, cellCache{}
		l.report(eventClockJump, -1, "the stations' clocks jump back from about %s to %s, or the senders had paused: "+
			"a new scan starts there, at time step %d", stamp(rate, due), stamp(rate, first), l.next)
	}
	l.setClock(offset, forwards)
	l.publishNewest(end, end)
	l.compareWithWall(l.now())
}

// setClock moves every source to a new clock. After a jump forwards, one that is there already stays as it is.
func (l *Live) setClock(offset int64, forwards bool) {
	l.offset = offset
	counted := span{l.origin + l.step(l.next).from, l.origin + l.length}
	for _, r := range l.receivers {
		r.locked(func() {
			r.begun, r.offset, r.frontier, r.keep = true, offset, l.final, l.keep()
			if !forwards || !r.agrees(r.main, offset) {
				r.switchTracks(r.agrees(r.stray, offset))
			}
			r.main.counted, r.stray.counted = counted, span{math.MinInt64, math.MaxInt64}
		})
	}
}

func (r *receiver) agrees(k *track, offset int64) bool {
	return !k.seen.empty() && apart(k.offset(r.hz), offset) <= r.reach
}

// begin fixes the observation's start, at a sample index unless the options give one.
func (l *Live) begin(first int64) {
	l.begun, l.begunAt, l.origin = true, l.now(), first
	if !l.options.Start.IsZero() {
		l.origin = l.observation.Rate.Index(l.options.Start)
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.published.start = l.observation.Rate.Time(l.origin)
}

// awaitInput ends a run with a duration once there is no hope of input.
func (l *Live) awaitInput(now time.Duration) {
	o := l.options
	limit := l.running + o.Duration + startGrace
	if start := o.Start.Sub(l.opened); !o.Start.IsZero() && start > -o.Duration {
		limit = min(start, math.MaxInt64/2) + o.Duration + o.patience()
	}
	if o.Duration == 0 || now < limit {
		return
	}
	l.report(eventNoInput, -1, "no usable packets came, so the whole observation is missing: check that the "+
		"stations send to these addresses, and that no firewall is in the way")
	origin, _ := l.agreed(l.observation.Rate.Index(l.opened.Add(l.running)))
	l.begin(origin)
	l.stopReceiving()
	l.ending = true
	l.setClock(l.origin-l.samples(l.running), false)
}
