package output

import (
	"math/bits"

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

	places  []int32      // [channel][station]: 1 + the number of its row, or 0
	keys    []int32      // [row]: its index in places
	rows    []uint32     // [row][station]
	touched kernels.Mask // [station][channel], in whole words: it has a row
	total   int64        // over all baselines, blanked channels aside
}

// shortfallBytes is the most that one subband's can take.
func shortfallBytes(p *kernels.Plan) int64 {
	if p.Kurtosis == nil {
		return 0
	}
	return 4 * int64(p.Correlator.Channels*p.Stations) * int64(p.Stations+4)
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
	clear(s.touched)
	s.keys, s.rows, s.total = s.keys[:0], s.rows[:0], 0
}

func (s *shortfall) copy(from *shortfall) {
	places, keys, rows, touched := s.places[:0], s.keys[:0], s.rows[:0], s.touched[:0]
	*s = *from
	s.places, s.keys, s.rows = append(places, from.places...), append(keys, from.keys...), append(rows, from.rows...)
	s.touched = append(touched, from.touched...)
}

// row is that of a channel and station, which starts as zeros.
func (s *shortfall) row(channel, station int) []uint32 {
	words := kernels.MaskWords(s.channels)
	if s.places == nil {
		s.places, s.touched = make([]int32, s.channels*s.stations), make(kernels.Mask, s.stations*words)
	}
	key := channel*s.stations + station
	if s.places[key] == 0 {
		if len(s.rows) == cap(s.rows) { // append would overshoot the budget
			room := min(max(2*len(s.keys), 16), len(s.places))
			s.rows = append(make([]uint32, 0, room*s.stations), s.rows...)
		}
		s.keys, s.rows = append(s.keys, int32(key)), s.rows[:len(s.rows)+s.stations]
		s.places[key] = int32(len(s.keys))
		s.touched[station*words:].Set(channel, channel+1)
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

// each visits every channel of the baseline a <= b that lacks some spectra, blanked channels aside.
func (s *shortfall) each(a, b int, visit func(channel int, lacking int64)) {
	if s == nil || len(s.keys) == 0 {
		return
	}
	words := kernels.MaskWords(s.channels)
	for i := range words {
		for word := s.touched[a*words+i] | s.touched[b*words+i]; word != 0; word &= word - 1 {
			channel, lacking := 64*i+bits.TrailingZeros64(word), int64(0)
			if place := int(s.places[channel*s.stations+a]); place != 0 {
				lacking = int64(s.rows[(place-1)*s.stations+b])
			}
			if place := int(s.places[channel*s.stations+b]); place != 0 && a != b {
				lacking += int64(s.rows[(place-1)*s.stations+a])
			}
			visit(channel, lacking)
		}
	}
}

// reweigh corrects weights, [baseline][channel], that are those of their baselines.
func (s *shortfall) reweigh(weights []float32, counts []int64, fullSpectra int64) {
	for b := range s.stations {
		for a := range b + 1 {
			baseline := kernels.Baseline(a, b)
			s.each(a, b, func(channel int, lacking int64) {
				weights[baseline*s.channels+channel] = float32(float64(counts[baseline]-lacking) / float64(fullSpectra))
			})
		}
	}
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

// shortfall is a subband's, or nil.
func (in *Integration) shortfall(subband int) *shortfall {
	if in.shortfalls == nil {
		return nil
	}
	return &in.shortfalls[subband]
}
