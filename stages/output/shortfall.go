package output

import (
	"github.com/skyledger/skyledger/internal/rfi"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// shortfall is the spectra that flagging took from one subband of an integration, where the counts by baseline do
// not show it. It has a row for each channel and station that was flagged, so clean channels cost nothing. A row holds
// what that station's flags took from its baseline with each other station, and a baseline lacks the sum of two rows.
type shortfall struct {
	stations, channels int
	blanked            []bool // [channel], or empty

	places []int32  // [channel][station]: 1 + the number of its row, or 0
	keys   []int32  // [row]: its index in places
	rows   []uint32 // [row][station]
	total  int64    // over all baselines, blanked channels aside
}

// shortfallBytes is the most that one subband's can take.
func shortfallBytes(p *kernels.Plan) int64 {
	if p.Kurtosis == nil {
		return 0
	}
	return 4 * int64(p.Correlator.Channels*p.Stations) * int64(p.Stations+2)
}

// newShortfalls gives one for each subband of the observation, or none if nothing is ever flagged.
func newShortfalls(o *stages.Observation) []shortfall {
	if !o.Plan.Flagging() {
		return nil
	}
	all := make([]shortfall, len(o.Subbands))
	for lane, subbands := range o.Lanes {
		for i, subband := range subbands {
			all[subband] = shortfall{stations: o.Plan.Stations, channels: o.Plan.Correlator.Channels,
				blanked: row(o.Plan.Lanes[lane].Blanked[0], i, len(subbands))}
		}
	}
	return all
}

func (s *shortfall) reset() {
	for _, key := range s.keys {
		s.places[key] = 0
	}
	s.keys, s.rows, s.total = s.keys[:0], s.rows[:0], 0
}

func (s *shortfall) copy(from *shortfall) {
	places, keys, rows := s.places[:0], s.keys[:0], s.rows[:0]
	*s = *from
	s.places, s.keys, s.rows = append(places, from.places...), append(keys, from.keys...), append(rows, from.rows...)
}

// row is that of a channel and station, which starts as zeros.
func (s *shortfall) row(channel, station int) []uint32 {
	if s.places == nil {
		s.places = make([]int32, s.channels*s.stations)
	}
	key := channel*s.stations + station
	if s.places[key] == 0 {
		if len(s.rows) == cap(s.rows) { // append would overshoot the budget
			room := min(max(2*len(s.keys), 16), len(s.places))
			s.rows = append(make([]uint32, 0, room*s.stations), s.rows...)
		}
		s.keys, s.rows = append(s.keys, int32(key)), s.rows[:len(s.rows)+s.stations]
		s.places[key] = int32(len(s.keys))
		clear(s.rows[len(s.rows)-s.stations:])
	}
	return s.rows[int(s.places[key]-1)*s.stations:][:s.stations]
}

// add takes in the flags of a block's subband, and returns the spectra that they took, blanked channels aside.
func (s *shortfall) add(cells *rfi.Cells, subband int) (taken int64) {
	masks := cells.Masks(subband)
	cells.Each(subband, func(cell *rfi.Cell, station int) {
		row, own, whole := s.row(cell.Channel, station), cell.Valid[station], uint32(cell.To-cell.From)
		var sum int64
		for other, valid := range cell.Valid {
			if other < station && cell.Flags[other] != 0 {
				continue // it is in the other's row
			}
			n := min(own, valid)
			if n > 0 && max(own, valid) < whole {
				n = rfi.CountBoth(masks[station], masks[other], cell.From, cell.To)
			}
			row[other], sum = row[other]+n, sum+int64(n)
		}
		taken += sum
	})
	s.total += taken
	return taken
}

// each visits, once, every baseline and channel that lacks some spectra, blanked channels aside.
func (s *shortfall) each(visit func(baseline, channel int, lacking int64)) {
	for i, key := range s.keys {
		channel, station := int(key)/s.stations, int(key)%s.stations
		places := s.places[channel*s.stations:][:s.stations]
		for other, own := range s.rows[i*s.stations:][:s.stations] {
			lacking := int64(own)
			if place := int(places[other]); place != 0 && other < station {
				continue
			} else if place != 0 && other > station {
				lacking += int64(s.rows[(place-1)*s.stations+station])
			}
			if lacking > 0 {
				visit(kernels.Baseline(min(station, other), max(station, other)), channel, lacking)
			}
		}
	}
}

// rescale corrects means that were divided by their baselines' counts. A flagged cell added zeros to the sums.
func (s *shortfall) rescale(means []float32, counts []int64) {
	size := len(means) / len(counts) / s.channels
	s.each(func(baseline, channel int, lacking int64) {
		values, count := means[(baseline*s.channels+channel)*size:][:size], counts[baseline]
		if lacking == count {
			clear(values)
			return
		}
		scale := float64(count) / float64(count-lacking)
		for i, value := range values {
			values[i] = float32(float64(value) * scale)
		}
	})
}

// reweigh corrects weights, [baseline][channel], that are those of their baselines.
func (s *shortfall) reweigh(weights []float32, counts []int64, fullSpectra int64) {
	s.each(func(baseline, channel int, lacking int64) {
		weights[baseline*s.channels+channel] = float32(float64(counts[baseline]-lacking) / float64(fullSpectra))
	})
	if rfi.CountBlanked(s.blanked) == 0 {
		return
	}
	for baseline := range counts {
		for channel, blanked := range s.blanked {
			if blanked {
				weights[baseline*s.channels+channel] = 0
			}
		}
	}
}

// weight is a subband's, in the ledger's unit.
func (in *Integration) weight(subband int) int64 {
	var spectra int64
	for _, count := range in.counts[subband] {
		spectra += count
	}
	if in.shortfalls == nil {
		return spectra * int64(in.channels)
	}
	s := &in.shortfalls[subband]
	return spectra*int64(in.channels-rfi.CountBlanked(s.blanked)) - s.total
}

// flag takes in a block's flags, and returns the weight that they took. good is what add returned for the block.
func (g *integrator) flag(cells *rfi.Cells, lane int, good []int64) (lost int64) {
	if cells == nil {
		return 0
	}
	taken := make([]int64, len(g.observation.Lanes[lane]))
	g.eachSubband(lane, func(i, subband int) {
		blanked := int64(rfi.CountBlanked(cells.Blanked(i))) * good[g.observation.Plan.Lanes[lane].Pointing(i)]
		taken[i] = blanked + g.result.shortfalls[subband].add(cells, i)
	})
	for _, n := range taken {
		lost += n
	}
	return lost
}

// rescale corrects all the means of a finished integration.
func (g *integrator) rescale() {
	if r := &g.result; r.shortfalls != nil {
		inParallel(r.Subbands(), len(r.means)/parallelFloats, func(subband int) {
			r.shortfalls[subband].rescale(r.Means(subband), r.counts[subband])
		})
	}
}
