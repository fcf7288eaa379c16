package report

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

// report changes nothing, so more records may follow.
func (s *survey) report() *Report {
	r := &Report{
		Version: version, Name: s.run.Name, State: Open, Blocks: s.blocks, Products: s.products(),
		Stations: s.stations(), Subbands: s.subbands(), Faults: []Fault{}, Events: []flagging.Event{},
		Damage: append([]flagging.Damage{}, s.damage...), Folder: s.folder, Filter: s.filter,
		FalseAlarmRate: s.run.FalseAlarmRate, names: s.run.Stations,
	}
	if c := s.closing; c != nil {
		if r.State, r.Reason = Stopped, c.Reason; c.Finished {
			r.State, r.Complete = Finished, len(s.damage) == 0 && !s.unknown
		}
	}
	r.Start, r.End = s.timeline.bounds(s.covered)
	faults := slices.DeleteFunc(slices.Clone(s.faults), func(f flagging.Fault) bool { return !s.keepsFault(&f) })
	for _, f := range faults {
		r.Faults = append(r.Faults, faultOf(f))
	}
	for _, e := range s.events {
		if s.keepsEvent(&e) {
			r.Events = append(r.Events, e)
		}
	}
	r.Incidents = s.incidents(r, faults)
	r.FalseAlarms = r.byCause()[flagging.RFI]
	for _, in := range r.Incidents {
		if in.Cause == flagging.RFI {
			r.FalseAlarms -= in.Samples
		}
	}
	r.Verdict, r.chart = r.judge(), s.chart()
	return r
}

func faultOf(f flagging.Fault) Fault {
	return Fault{
		Time: f.Time, Code: f.Code, Name: f.Name, Call: f.Call, Kernel: f.Kernel, Device: f.Device,
		Generation: f.Generation, Blocks: append([]int64{}, f.Blocks...), Action: f.Action,
		OutageSeconds: f.Outage.Seconds(), Injected: f.Injected, Message: f.Message,
	}
}

// charge moves samples from good to their cause, or to other if the filter leaves the cause out.
func (s *survey) charge(to *Station, cause int, samples int64) {
	switch to.Good -= min(samples, to.Good); {
	case samples == 0:
	case s.filter.wants(s.causes[cause]):
		to.Flagged[s.causes[cause]] += samples
	default:
		to.Other += samples
	}
}

func (s *survey) stations() []Station {
	var expected int64
	for _, l := range s.lanes {
		expected += l.counted * l.chosenCount
	}
	list := []Station{}
	for i, chosen := range s.chosen.stations {
		if !chosen {
			continue
		}
		station := Station{
			Name: s.run.Stations[i], Expected: expected, Good: expected, Flagged: map[flagging.Cause]int64{},
			Packets: s.packets[i],
		}
		for _, l := range s.lanes {
			for cause, a := range l.accounts {
				if a != nil {
					s.charge(&station, cause, a.stations[i])
				}
			}
		}
		list = append(list, station)
	}
	return list
}

func (s *survey) subbands() []Subband {
	list, stations := []Subband{}, int64(max(1, s.chosen.stationCount))
	for _, l := range s.lanes {
		expected, rank := min(l.counted, math.MaxInt64/stations)*stations, int64(0)
		for slot, subband := range l.subbands {
			if !l.chosen[slot] {
				continue
			}
			row := Station{Good: expected, Flagged: map[flagging.Cause]int64{}}
			for cause, a := range l.accounts {
				if a != nil { // the first subbands take what does not divide
					s.charge(&row, cause, a.slots[slot]+a.even/l.chosenCount+min(1, max(0, a.even%l.chosenCount-rank)))
				}
			}
			list, rank = append(list, Subband{
				Subband: subband, Lane: l.index, FrequencyHz: s.frequency(subband),
				Expected: expected, Good: row.Good, Flagged: row.Flagged, Other: row.Other,
			}), rank+1
		}
	}
	slices.SortStableFunc(list, func(a, b Subband) int { return cmp.Compare(a.Subband, b.Subband) })
	return list
}

func (s *survey) frequency(subband int) float64 {
	if subband < len(s.run.FrequenciesHz) {
		return s.run.FrequenciesHz[subband]
	}
	return 0
}

func (s *survey) products() []Product {
	list, index := []Product{}, map[string]int{}
	named := func(name string) *Product {
		if _, ok := index[name]; !ok {
			index[name], list = len(list), append(list, Product{Name: name, Output: map[string]int64{}})
		}
		return &list[index[name]]
	}
	for _, w := range s.weights {
		p := named(w.Product)
		p.Expected, p.Lost = w.Expected, w.Lost
	}
	for _, l := range s.chosenLosses() {
		named(l.Product).Output[l.Output] += l.Weight
	}
	return list
}

// chosenLosses cuts each loss to the blocks that count, and its weight in proportion.
func (s *survey) chosenLosses() (losses []flagging.Loss) {
	for _, l := range s.losses {
		if s.chosen.timed() {
			shared := s.covered.shared(span{l.First, l.First + l.Samples})
			if shared <= 0 {
				continue
			}
			if shared < l.Samples {
				l.Weight = int64(float64(l.Weight) * float64(shared) / float64(l.Samples))
			}
			l.First, l.Samples = max(l.First, s.covered.from), shared
		}
		losses = append(losses, l)
	}
	return losses
}

// struckBy is the data that was in flight at a fault. It is empty if there was none, or if its record is absent.
func (s *survey) struckBy(f *flagging.Fault) (at span) {
	for _, number := range f.Blocks {
		if b, ok := s.struck[number]; ok && at.length() == 0 {
			at = b.span
		} else if ok {
			at = at.hull(b.span)
		}
	}
	return at
}

func (s *survey) keepsFault(f *flagging.Fault) bool {
	if at := s.struckBy(f); at.length() > 0 && s.chosen.timed() {
		return s.filter.wants(flagging.GPU) && s.covered.shared(at) > 0
	}
	return s.filter.wants(flagging.GPU) && s.keepsTime(f.Time)
}

func (s *survey) keepsEvent(e *flagging.Event) bool {
	if e.Samples > 0 && s.chosen.timed() {
		return s.keepsPlace(e) && s.covered.shared(dataOf(e)) > 0
	}
	return s.keepsPlace(e) && s.keepsTime(e.Time)
}

func (s *survey) keepsPlace(e *flagging.Event) bool {
	return (e.Station < 0 || e.Station >= len(s.chosen.stations) || s.chosen.stations[e.Station]) &&
		(e.Lane < 0 || e.Lane >= len(s.lanes) || s.lanes[e.Lane].chosenCount > 0)
}

// keepsTime keeps what happened by a wall clock that cannot be compared with the data's, as in a replay.
func (s *survey) keepsTime(wall time.Time) bool {
	return !s.chosen.timed() || !s.during(wall) || s.chosen.overlaps(wall, wall.Add(1))
}

func (s *survey) during(wall time.Time) bool {
	start, end := s.timeline.bounds(span{0, s.reached})
	return start != nil && wall.After(start.Add(-time.Minute)) && wall.Before(end.Add(time.Minute))
}
