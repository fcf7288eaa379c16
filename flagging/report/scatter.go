package report

import (
	"math"
	"slices"
)

// stretch is some of the scattered losses of one station's lane.
type stretch struct {
	span
	watched span  // the same time on a clock that stops in outages, and counts whole blocks
	samples int64 // of all the lane's subbands
	hits    int64 // blocks with a loss
}

func (s *stretch) join(next *stretch) {
	s.to, s.watched.to = max(s.to, next.to), max(s.watched.to, next.watched.to)
	s.samples, s.hits = s.samples+next.samples, s.hits+next.hits
}

func (s *stretch) rate() float64 { return float64(s.samples) / float64(max(1, s.watched.length())) }

const (
	// A stretch ends where the rate of loss changes by about this factor.
	rateStep = 4
	// A change needs odds of e^evidence, so that chance gives none in the 10^8 flags of a night.
	evidence = 25
	// Up to so many losses are told one by one.
	fewHits = 3
)

// scatter cuts a station's scattered losses into stretches of a steady rate. It runs Page's test for a Poisson
// rate, once for a rise and once for a fall, counting in units of the smallest loss seen.
type scatter struct {
	open       stretch
	unit       int64
	rise, fall suspicion

	firsts []stretch // the open stretch's first hits
	done   []stretch
}

// suspicion is the evidence for a change just after a part of the open stretch.
type suspicion struct {
	score         float64
	before        stretch
	from, watched int64 // where the rest begins
}

func (s *scatter) add(hit *stretch) {
	if s.open.hits == 0 {
		s.open, s.unit, s.firsts = *hit, hit.samples, []stretch{*hit}
		return
	}
	if s.open.hits < fewHits {
		s.firsts = append(s.firsts, *hit)
	}
	s.unit = min(s.unit, hit.samples)
	began, perUnit := max(hit.watched.from, s.open.watched.to), 1/float64(s.unit)
	rate := float64(s.open.samples+hit.samples) * perUnit / float64(max(1, hit.watched.to-s.open.watched.from))
	quiet, own := rate*float64(began-s.open.watched.to), rate*float64(max(0, hit.watched.to-began))
	seen := float64(hit.samples) * perUnit * 2 * math.Ln2 // ln rateStep
	s.weigh(&s.rise, s.rise.score-(rateStep-1)*quiet, seen-(rateStep-1)*own, hit)
	s.weigh(&s.fall, s.fall.score, (1-1.0/rateStep)*(quiet+own)-seen, hit)
	s.open.join(hit)
	if s.rise.score > evidence {
		s.cut(s.rise)
	} else if s.fall.score > evidence {
		s.cut(s.fall)
	}
}

// weigh adds a hit's score to what is left of the earlier ones'. If nothing is, the suspicion begins with the hit.
func (s *scatter) weigh(at *suspicion, left, own float64, hit *stretch) {
	if left <= 0 {
		if left = 0; own > 0 {
			at.before, at.from, at.watched = s.open, hit.from, hit.watched.from
		}
	}
	at.score = left + own
}

func (s *scatter) cut(at suspicion) {
	for s.done = s.appendStretch(s.done, at.before); len(s.done) > maxPieces; {
		i := smallestPair(len(s.done), func(i int) int64 { return s.done[i].samples })
		s.done[i].join(&s.done[i+1])
		s.done = slices.Delete(s.done, i+1, i+2)
	}
	o := &s.open
	o.from, o.watched.from, o.samples, o.hits = at.from, at.watched, o.samples-at.before.samples, o.hits-at.before.hits
	s.rise, s.fall, s.firsts = suspicion{}, suspicion{}, []stretch{*o}
}

// appendStretch takes the open stretch, or a first part of it.
func (s *scatter) appendStretch(list []stretch, whole stretch) []stretch {
	if whole.hits > fewHits {
		return append(list, whole)
	}
	for _, hit := range s.firsts {
		if whole.hits -= hit.hits; whole.hits >= 0 {
			list = append(list, hit)
		}
	}
	return list
}

// stretches joins a few slighter losses, such as those of a first or last block, to the stretch that they touch.
func (s *scatter) stretches() (list []stretch) {
	for _, next := range s.appendStretch(slices.Clone(s.done), s.open) {
		if n := len(list); n > 0 && next.watched.from <= list[n-1].watched.to {
			last := &list[n-1]
			edge := func(a, b *stretch) bool { return a.hits <= fewHits && a.rate() < 2*b.rate() }
			if edge(last, &next) || edge(&next, last) {
				last.join(&next)
				continue
			}
		}
		list = append(list, next)
	}
	return list
}

// recent says whether there was a loss in the last few blocks before one that starts at watched.
func (s *scatter) recent(watched, block int64) bool {
	const blocks = 16
	return s.open.hits > 0 && (watched-s.open.watched.to)/blocks <= block
}

// exceeds says whether a block's loss is well above that of the open stretch's blocks.
func (s *scatter) exceeds(samples int64) bool {
	return float64(samples)*float64(s.open.hits) > 3*float64(s.open.samples)
}
