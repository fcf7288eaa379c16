package output

import (
	"math"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// countBaselines adds to each baseline's count the spectra that are valid at both its stations, and returns
// their total. valid is scratch, one for each station.
func countBaselines(counts []int64, spectra kernels.Spectra, valid []int) (total int64) {
	for b, mask := range spectra.Valid {
		valid[b] = mask.Count()
		for a := range b + 1 {
			n := min(valid[a], valid[b])
			// Nearly always a station is whole or empty, and then the masks need no comparing.
			if n > 0 && max(valid[a], valid[b]) < spectra.Count {
				n = mask.CountBoth(spectra.Valid[a])
			}
			counts[kernels.Baseline(a, b)] += int64(n)
			total += int64(n)
		}
	}
	return total
}

// visibilityWeight is a block's entry in the ledger, given its valid spectra summed over baselines.
func visibilityWeight(o *stages.Observation, record flagging.Block, good int64) flagging.Weight {
	channels := int64(len(o.Lanes[record.Lane]) * o.Plan.Correlator.Channels)
	expected := saturatingProduct(record.Samples/o.Timeline.Stride, channels*int64(o.Plan.Baselines()))
	return flagging.Weight{Product: "visibilities", Expected: expected, Lost: expected - good*channels}
}

// saturatingProduct keeps the weight of a gap of years from turning negative.
func saturatingProduct(a, b int64) int64 {
	if a > math.MaxInt64/b {
		return math.MaxInt64
	}
	return a * b
}
