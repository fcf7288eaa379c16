package report

import (
	"slices"

	"github.com/skyledger/skyledger/flagging"
)

// lane is the part of a survey that one lane's blocks add to.
type lane struct {
	survey   *survey
	index    int
	subbands []int // [slot]: the position in the observation's list
	width    int64 // their number

	chosen      []bool // [slot]
	chosenCount int64

	steps, reached int64      // the time steps and samples that it has come to
	counted        int64      // samples of one subband in the blocks that count
	recorded       int64      // those of them that have a record
	accounts       []*account // [cause]; nil until it occurs
}

// account is what one lane lost to one cause.
type account struct {
	stations []int64 // all three count only the chosen stations and subbands
	slots    []int64 // from flags with Subbands
	even     int64   // from the others
	finder   finder

	flags []*flagging.Flag // of the block at hand
	sums  []int64          // [slot]: the same block's part of slots
}

// finder turns one lane's flags of one cause into findings.
type finder interface {
	add(v *view)
	findings() []finding // changes nothing, so more blocks may follow
}

// view is one block's flags of one cause.
type view struct {
	flagging.Skimmed
	span
	flags  []*flagging.Flag
	sums   []int64 // [slot]: over the chosen stations, from the flags that have Subbands
	even   int64   // the chosen samples of the other flags
	before int64   // lane.recorded, without this block
}

func newLane(s *survey, index int, subbands []int) *lane {
	l := &lane{survey: s, index: index, subbands: subbands, width: int64(len(subbands))}
	for _, subband := range subbands {
		if l.chosen = append(l.chosen, s.chosen.subbands[subband]); s.chosen.subbands[subband] {
			l.chosenCount++
		}
	}
	return l
}

func (l *lane) account(cause flagging.Cause) *account {
	i := l.survey.causeIndex(cause)
	for len(l.accounts) <= i {
		l.accounts = append(l.accounts, nil)
	}
	if l.accounts[i] == nil {
		a := &account{
			stations: make([]int64, len(l.survey.run.Stations)),
			slots:    make([]int64, l.width), sums: make([]int64, l.width),
		}
		switch cause {
		case flagging.Missing, flagging.Invalid:
			a.finder = newInputFinder(l, cause)
		case flagging.RFI:
			a.finder = newBurstFinder(l)
		default:
			a.finder = newPlainFinder(l, cause)
		}
		l.accounts[i] = a
	}
	return l.accounts[i]
}

func (l *lane) add(rec flagging.Skimmed, recorded bool) {
	b := rec.Block
	var a *account
	var cause flagging.Cause
	for i := range b.Flags {
		f := &b.Flags[i]
		if a == nil || f.Cause != cause {
			a, cause = l.account(f.Cause), f.Cause
		}
		if f.Samples > 0 {
			a.flags = append(a.flags, f)
		}
	}
	heat := &l.survey.heat
	heat.open(l, b)
	for i, a := range l.accounts {
		if a == nil || len(a.flags) == 0 {
			continue
		}
		v := view{Skimmed: rec, span: spanOf(b), flags: a.flags, sums: a.sums, before: l.recorded}
		l.tally(a, &v, heat.pending(i))
		heat.commit(i, l, &v)
		a.finder.add(&v)
		a.flags = a.flags[:0]
	}
	if l.counted += b.Samples; recorded {
		l.recorded += b.Samples
	}
}

func (l *lane) whole() bool {
	return l.chosenCount == l.width && l.survey.chosen.stationCount == len(l.survey.run.Stations)
}

// tally adds a view to its account, fills in its sums, and adds each station's chosen samples to byStation.
func (l *lane) tally(a *account, v *view, byStation []float64) {
	v.SumSubbands(v.flags[0].Cause, v.sums)
	whole := l.whole()
	if !whole && slices.Max(v.sums) > 0 {
		v.AddSubbands()
		clear(v.sums)
	}
	var total int64
	for _, f := range v.flags {
		n := f.Samples
		if !whole {
			n = l.chosenOf(f, v.sums)
		}
		a.stations[f.Station] += n
		byStation[f.Station] += float64(n)
		total = plus(total, n)
	}
	for slot, n := range v.sums {
		a.slots[slot] += n
		total -= n
	}
	v.even = max(0, total)
	a.even = plus(a.even, v.even)
}

// chosenOf is the part of a flag that the filter leaves. If the flag has Subbands, it adds them to sums, if given.
func (l *lane) chosenOf(f *flagging.Flag, sums []int64) (n int64) {
	if f.Subbands == nil || !l.survey.chosen.stations[f.Station] {
		return l.share(f.Station, f.Samples)
	}
	for slot, samples := range f.Subbands {
		if !l.chosen[slot] {
			continue
		}
		if n += samples; sums != nil {
			sums[slot] += samples
		}
	}
	return n
}

// share is the chosen part of samples that a station lost in all the lane's subbands alike.
func (l *lane) share(station int, samples int64) int64 {
	switch {
	case !l.survey.chosen.stations[station]:
		return 0
	case l.chosenCount == l.width:
		return samples
	}
	n := samples / l.width * l.chosenCount
	for _, chosen := range l.chosen[:samples%l.width] {
		if chosen {
			n++
		}
	}
	return n
}

// finding starts one for all the lane's chosen subbands.
func (l *lane) finding(kind Kind, cause flagging.Cause, p piece) finding {
	f := finding{kind: kind, cause: cause, piece: p, lanes: setOf(l.index)}
	f.stations = slices.Clone(p.stations)
	if f.subbands = slices.Clone(p.subbands); f.subbands == nil {
		for slot, subband := range l.subbands {
			if l.chosen[slot] {
				f.subbands.add(subband)
			}
		}
	}
	return f
}
