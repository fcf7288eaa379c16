package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/skyledger/skyledger/flagging"
)

// spell is a time for which a station clipped, or sent only zeros, on one lane.
type spell struct {
	flagging.Event // its first
	span
	open bool // no end is recorded
}

// spells pairs each warning with its end. One that has none is taken to last until the next, or the end of the data.
func (s *survey) spells() (spells []spell) {
	latest := map[flagging.Event]int{}
	for _, e := range s.events {
		kind, ended := strings.CutSuffix(e.Kind, flagging.EventEnded)
		if kind != flagging.EventClipping && kind != flagging.EventZeros || e.Station < 0 || e.Station >= len(s.chosen.stations) {
			continue
		}
		key, at := flagging.Event{Kind: kind, Station: e.Station, Lane: e.Lane}, dataOf(&e)
		if i, ok := latest[key]; ok && spells[i].open {
			last := &spells[i]
			if last.open, last.to = false, max(last.from, at.from); ended {
				last.to = at.to
				continue
			}
		}
		if e.Kind = kind; !ended && e.Samples > 0 {
			at.to = max(at.to, s.reached)
		}
		latest[key], spells = len(spells), append(spells, spell{e, at, !ended && e.Samples > 0})
	}
	return spells
}

func dataOf(e *flagging.Event) span { return span{e.First, e.First + e.Samples} }

// warnings gives the incidents of each kind of warning and station.
func (n narrator) warnings() (list []Incident) {
	if len(n.filter.Causes) > 0 {
		return nil
	}
	var groups [][]spell
	index := map[flagging.Event]int{}
	for _, sp := range n.spells() {
		if sp.Samples > 0 {
			sp.span = span{max(sp.from, n.covered.from), min(sp.to, n.covered.to)}
			if sp.length() <= 0 || !n.keepsPlace(&sp.Event) {
				continue
			}
		} else if !n.keepsEvent(&sp.Event) {
			continue
		}
		key := flagging.Event{Kind: sp.Kind, Station: sp.Station, Samples: min(1, sp.Samples)}
		if _, ok := index[key]; !ok {
			index[key], groups = len(groups), append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], sp)
	}
	for _, spells := range groups {
		if first, last := spells[0], spells[len(spells)-1]; first.Samples == 0 { // its writer named no data
			in := n.warning(piece{times: int64(len(spells))}, spells)
			in.Start, in.End, in.WallClock = &first.Time, &last.Time, true
			list = append(list, in)
			continue
		}
		slices.SortStableFunc(spells, func(a, b spell) int { return cmp.Compare(a.from, b.from) })
		var c chain
		for _, sp := range spells {
			c.add(piece{span: sp.span}, 0)
		}
		for _, p := range c.folded() {
			count := 0
			for count < len(spells) && spells[count].from <= p.to {
				count++
			}
			list, spells = append(list, n.warning(p, spells[:count])), spells[count:]
		}
	}
	return list
}

func (n narrator) warning(p piece, spells []spell) Incident {
	first := spells[0]
	f := finding{kind: Kind(first.Kind), piece: p}
	f.stations = setOf(first.Station)
	for _, sp := range spells {
		if sp.Lane >= 0 && sp.Lane < len(n.lanes) {
			f.lanes.add(sp.Lane)
		}
	}
	in := n.incident(f)
	what, where := "clipped", ""
	in.Action, in.Advice = "The pipeline used its data as it came.", "Lower the station's gain, or use more bits."
	if first.Kind == flagging.EventZeros {
		what, in.Advice = "sent only zeros", "Check the station's receivers and its beam's settings."
	}
	if len(in.Lanes) > 0 {
		where = n.where(&in)
	}
	if slices.ContainsFunc(spells, func(sp spell) bool { return sp.open }) {
		where += ", and no end of that is recorded"
	}
	in.Summary = fmt.Sprintf("Station %s %s%s. The first warning: %s", in.Stations[0], what, where, first.Message)
	return in
}
