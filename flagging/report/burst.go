package report

import (
	"math"

	"github.com/skyledger/skyledger/flagging"
)

const (
	rateMargin = 1.25 // the flagger keeps its false alarms within 20% of the rate asked for
	burstReach = 4    // blocks without interference that do not end it

	// To name a burst's stations takes a count for each station and subband, which is slow to read. So it is done
	// for a burst's first blocks, and for a bounded number of them in a lane. Later ones name all that were flagged.
	namedBlocks, namingBudget = 3, 4000
)

// burstFinder tells interference from false alarms, by Page's test on each subband's count of flagged cells.
type burstFinder struct {
	lane    *lane
	watches []watch // [slot]
	chains  []chain // [slot]
	told    []int64 // [slot]: where its chain ends
	named   int     // blocks
	faint   faintFinder
}

// watch is the state of the test on one count.
type watch struct {
	score   float64
	pending struct { // since the score was zero
		span
		samples int64
	}
	streak int   // blocks of interference in a row
	usual  int64 // samples in the streak's weakest block so far
}

// pageTest is the test's terms for one block.
type pageTest struct {
	gain, cost float64 // to the score, of a flagged sample and of a block
	enough     float64
	chance     int64 // samples that false alarms may well flag
}

func newBurstFinder(l *lane) *burstFinder {
	return &burstFinder{
		lane: l, watches: make([]watch, l.width), chains: make([]chain, l.width), told: make([]int64, l.width),
		faint: newFaintFinder(l),
	}
}

// testOf is for a count over so many stations.
func (f *burstFinder) testOf(v *view, stations int) pageTest {
	run := &f.lane.survey.run
	cell := float64(run.RFICellSamples)
	if cell <= 0 {
		cell = float64(v.length()) / 64 // a guess: one of the default channels, for a block
	}
	// A count k scores k ln(ratio) - (ratio - 1) expected, the log odds of a rate that is ratio times too high.
	expected := rateMargin * run.FalseAlarmRate * float64(stations) * float64(v.length()) / cell
	t := pageTest{gain: math.Inf(1), enough: evidence, chance: int64(3 * expected * cell)}
	if expected > 0 {
		ratio := max(3, 1/expected)
		t.gain, t.cost = math.Log(ratio)/cell, (ratio-1)*expected
	}
	return t
}

// step takes a block's count, after so many idle blocks without one, and gives what is now known to be interference.
func (w *watch) step(t *pageTest, at span, n int64, idle float64) (p piece, found bool) {
	if w.streak > 0 && at.from == w.pending.to && n > t.chance && n >= w.usual/4 {
		w.streak, w.usual, w.pending.to = w.streak+1, min(w.usual, n), at.to
		return piece{span: at, samples: n}, true
	}
	own := -t.cost
	if n > 0 {
		own += t.gain * float64(n)
	}
	// A strong burst starts in this block, and not with a false alarm before it.
	if w.streak, w.score = 0, w.score-idle*t.cost; w.score <= 0 || own > t.enough && w.score < t.enough/3 {
		w.score, w.pending.from, w.pending.samples = 0, at.from, 0
	}
	w.pending.to, w.pending.samples = at.to, plus(w.pending.samples, n)
	if w.score += own; w.score <= t.enough {
		return p, false
	}
	w.score, w.streak, w.usual = 0, 1, n
	return piece{span: w.pending.span, samples: w.pending.samples}, true
}

func (f *burstFinder) add(v *view) {
	l := f.lane
	test := f.testOf(v, l.survey.chosen.stationCount)
	each, odd := v.even/l.chosenCount, v.even%l.chosenCount
	b := burst{finder: f, view: v}
	for slot := range f.watches {
		if !l.chosen[slot] {
			continue
		}
		w, n := &f.watches[slot], v.sums[slot]+each
		if odd > 0 {
			n, odd = n+1, odd-1
		}
		p, found := w.step(&test, v.span, n, float64(v.from-w.pending.to)/float64(v.length()))
		if !found {
			continue
		}
		// A surge within lasting interference may be at other stations.
		c, surge := &f.chains[slot], n-test.chance > w.usual+w.usual/2 && f.named < namingBudget/2
		if w.streak <= namedBlocks || surge {
			p.stations = b.stations(slot)
		} else {
			p.stations = (*c)[len(*c)-1].stations
		}
		c.add(p, burstReach*v.length())
		f.told[slot] = v.to
	}
	f.addFaint(v)
}

// burst is one block's work on the subbands that hold interference.
type burst struct {
	finder   *burstFinder
	view     *view
	detailed bool
	flagged  set // stations
}

// stations leaves out those with far less than the worst one, which may be false alarms.
func (b *burst) stations(slot int) (struck set) {
	f, v := b.finder, b.view
	chosen := f.lane.survey.chosen.stations
	if f.named < namingBudget && !b.detailed {
		f.named, b.detailed = f.named+1, true
		v.AddSubbands()
	}
	if !b.detailed && b.flagged != nil {
		return b.flagged
	}
	count := func(flag *flagging.Flag) int64 {
		switch {
		case !chosen[flag.Station]:
			return 0
		case !b.detailed:
			return 1
		case flag.Subbands != nil:
			return flag.Subbands[slot]
		}
		return max(1, flag.Samples/f.lane.width)
	}
	var worst int64
	for _, flag := range v.flags {
		worst = max(worst, count(flag))
	}
	for _, flag := range v.flags {
		if count(flag) > worst/4 {
			struck.add(flag.Station)
		}
	}
	b.flagged = struck
	return struck
}

func (f *burstFinder) findings() (found []finding) {
	for slot := range f.watches {
		for _, p := range append(f.chains[slot].folded(), f.faint.chains[slot].folded()...) {
			p.subbands = setOf(f.lane.subbands[slot])
			found = append(found, f.lane.finding(Interference, flagging.RFI, p))
		}
	}
	return found
}
