package report

import (
	"math"

	"github.com/skyledger/skyledger/flagging"
)

const (
	countsPerLook = 512 // a lane with more stations × subbands is looked at in fewer blocks, which bounds the work
	watchedBlocks = 64  // for which a station is read in every block, after interference was found at it
)

// faintFinder seeks interference at one station, where the false alarms of all would hide it. Each station's own
// counts are slow to read, so it takes a sample of the blocks until it has found some.
type faintFinder struct {
	watches [][]watch // [station][slot]; nil until the station is flagged
	chains  []chain   // [slot]
	until   []int64   // [station]: the sample up to which it is read in every block
	next    int64     // the sample from which all are read again
	counts  []int64   // [slot], scratch
}

func newFaintFinder(l *lane) faintFinder {
	stations := len(l.survey.run.Stations)
	return faintFinder{
		watches: make([][]watch, stations), until: make([]int64, stations),
		chains: make([]chain, l.width), counts: make([]int64, l.width),
	}
}

// addFaint follows add. Whichever of them tells some samples first, the other forgets them.
func (f *burstFinder) addFaint(v *view) {
	l, faint, chosen := f.lane, &f.faint, &f.lane.survey.chosen
	if chosen.stationCount < 2 || l.survey.run.FalseAlarmRate == 0 {
		return
	}
	every, look := 1+int64(chosen.stationCount)*l.width/countsPerLook, v.from >= faint.next
	if look {
		faint.next = v.from + every*v.length()
	}
	test := f.testOf(v, 1)
	test.enough += math.Log(float64(chosen.stationCount))
	for i := range v.Block.Flags {
		station := v.Block.Flags[i].Station
		watched := v.from < faint.until[station]
		if !look && !watched || v.Block.Flags[i].Cause != flagging.RFI || !chosen.stations[station] {
			continue
		}
		if faint.watches[station] == nil {
			faint.watches[station] = make([]watch, l.width)
		}
		v.SubbandsOf(i, faint.counts)
		for slot, n := range faint.counts {
			if n == 0 || !l.chosen[slot] || f.told[slot] > v.from {
				continue
			}
			w := &faint.watches[station][slot]
			if w.pending.from < f.told[slot] {
				w.score = 0
			}
			idle := float64(v.from-w.pending.to) / float64(v.length())
			if !watched { // blocks that were passed over do not count against it
				idle = math.Floor(idle / float64(every))
			}
			if p, ok := w.step(&test, v.span, n, idle); ok {
				p.stations, f.watches[slot].score = setOf(station), 0
				faint.chains[slot].add(p, burstReach*every*v.length())
				faint.until[station] = v.to + watchedBlocks*v.length()
			}
		}
	}
}
