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
	last    int64   // the end of the latest block with a flag
	named   int     // blocks
}

type watch struct {
	score   float64
	pending piece // since the score was zero
	streak  int   // blocks of interference in a row
	usual   int64 // samples in the streak's weakest block so far
	chain   chain
}

func newBurstFinder(l *lane) *burstFinder {
	return &burstFinder{lane: l, watches: make([]watch, l.width)}
}

func (f *burstFinder) add(v *view) {
	l, run := f.lane, &f.lane.survey.run
	cell := float64(run.RFICellSamples)
	if cell <= 0 {
		cell = float64(v.length()) / 64 // a guess: one of the default channels, for a block
	}
	// A count k scores k ln(ratio) - (ratio - 1) expected, the log odds of a rate that is ratio times too high.
	expected := rateMargin * run.FalseAlarmRate * float64(l.survey.chosen.stationCount) * float64(v.length()) / cell
	gain, cost := math.Inf(1), 0.0
	if expected > 0 {
		ratio := max(3, 1/expected)
		gain, cost = math.Log(ratio)/cell, (ratio-1)*expected
	}
	idle := cost * float64(v.from-f.last) / float64(v.length())
	adjacent, chance := v.from == f.last, int64(3*expected*cell)
	f.last = v.to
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
		if w.streak > 0 && adjacent && n > chance && n >= w.usual/4 {
			b.commit(slot, piece{span: v.span, samples: n}, n)
			continue
		}
		own := -cost
		if n > 0 {
			own += gain * float64(n)
		}
		// A strong burst starts in this block, and not with a false alarm before it.
		if w.streak, w.score = 0, w.score-idle; w.score <= 0 || own > evidence && w.score < evidence/3 {
			w.score, w.pending.from, w.pending.samples = 0, v.from, 0
		}
		w.pending.to, w.pending.samples = v.to, plus(w.pending.samples, n)
		if w.score += own; w.score > evidence {
			b.commit(slot, w.pending, n)
			w.score = 0
		}
	}
}

// burst is one block's work on the subbands that hold interference.
type burst struct {
	finder   *burstFinder
	view     *view
	detailed bool
	flagged  set // stations
}

func (b *burst) commit(slot int, p piece, latest int64) {
	w := &b.finder.watches[slot]
	if w.streak++; w.streak == 1 || latest < w.usual {
		w.usual = latest
	}
	if w.streak <= namedBlocks {
		p.stations = b.stations(slot)
	} else {
		p.stations = w.chain[len(w.chain)-1].stations
	}
	w.chain.add(p, burstReach*b.view.length())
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
		for _, p := range f.watches[slot].chain.folded() {
			p.subbands = setOf(f.lane.subbands[slot])
			found = append(found, f.lane.finding(Interference, flagging.RFI, p))
		}
	}
	return found
}
