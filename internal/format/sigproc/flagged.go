package sigproc

import (
	"math"
	"slices"

	"github.com/skyledger/skyledger/internal/format/beam"
)

// flaggedBits is a negative zero. It marks a flagged cell of a warm-up until that is rewritten, and reads as 0 if a
// kill comes first.
const flaggedBits = 1 << 31

// flaggedChannels lists those of a sample that have no weight left. The list is good until the next call.
func (w *writer) flaggedChannels(s *beam.Subband, sample int) []int {
	w.gone = w.gone[:0]
	for i, channel := range s.Flagged {
		if s.FlaggedWeight(i, sample) == 0 {
			w.gone = append(w.gone, int(channel))
		}
	}
	return w.gone
}

// fillFlagged fills each component of a channel, whose first is at a column.
func (w *writer) fillFlagged(row []float32, at int, warming bool) {
	for ; at < len(row); at += w.channels {
		if row[at] = float32(w.level[at]); warming {
			row[at] = math.Float32frombits(flaggedBits)
		}
	}
}

// goodIn is the good samples so far of one of the subband's columns, which count from its highest channel.
func (s *subband) goodIn(column int) int64 {
	if s.missed == nil {
		return s.good
	}
	return s.good - s.missed[len(s.missed)-1-column]
}

// borrow gives the columns that were flagged for nearly all of the warm-up the median level and deviation of the
// others. Waiting for each would cost a pass over the file, and without a scale it would be lost for good.
func (s *subband) borrow(levels, sigmas []float64) {
	var most int64
	for i := range s.missed {
		most = max(most, s.goodIn(i))
	}
	enough := min(most, minWarmSamples/2)
	for _, values := range [][]float64{levels, sigmas} {
		var known []float64
		for i := range s.missed {
			if s.goodIn(i) >= enough {
				known = append(known, values[i])
			}
		}
		slices.Sort(known)
		for i := range s.missed {
			if s.goodIn(i) < enough {
				values[i] = known[len(known)/2]
			}
		}
	}
}
