package output

import (
	"fmt"
	"math"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// The products' names in the ledger.
const visibilitiesProduct, beamsProduct = "visibilities", "beams"

func checkMasks(plan *kernels.Plan, s kernels.Spectra) error {
	if s.Count > 0 && len(s.Valid) != plan.PointingCount()*plan.Stations {
		return fmt.Errorf("%d masks for %d stations and %d pointings",
			len(s.Valid), plan.Stations, plan.PointingCount())
	}
	for i, mask := range s.Valid {
		if len(mask) != kernels.MaskWords(s.Count) {
			return fmt.Errorf("the mask of station %d is not %d spectra long", i%plan.Stations, s.Count)
		}
	}
	return nil
}

func checkFlags(plan *kernels.Plan, p *stages.Product) error {
	first, second := plan.FlagLengths(&kernels.Block{Lane: p.Record.Lane, Correlate: p.Correlated, Beamform: p.Beamformed})
	if p.Record.Outcome != flagging.Done {
		first, second = 0, 0
	}
	if len(p.Flags) != first+second {
		return fmt.Errorf("%d flags, not %d", len(p.Flags), first+second)
	}
	return nil
}

// subbandsByPointing counts a lane's subbands.
func subbandsByPointing(o *stages.Observation, lane int) []int {
	counts := make([]int, o.Plan.PointingCount())
	for i := range o.Lanes[lane] {
		counts[o.Plan.Lanes[lane].Pointing(i)]++
	}
	return counts
}

// countBaselines adds to each baseline's count the spectra that are valid at both its stations, and returns
// their total. valid is scratch, one for each station.
func countBaselines(counts []int64, masks []kernels.Mask, spectra int, valid []int) (total int64) {
	for b, mask := range masks {
		valid[b] = mask.Count()
		for a := range b + 1 {
			n := min(valid[a], valid[b])
			// Nearly always a station is whole or empty, and then the masks need no comparing.
			if n > 0 && max(valid[a], valid[b]) < spectra {
				n = mask.CountBoth(masks[a])
			}
			counts[kernels.Baseline(a, b)] += int64(n)
			total += int64(n)
		}
	}
	return total
}

// visibilityWeight is a block's entry in the ledger, given each pointing's valid spectra summed over baselines.
func visibilityWeight(o *stages.Observation, record flagging.Block, good []int64) flagging.Weight {
	channels := subbandsByPointing(o, record.Lane)
	for pointing := range channels {
		channels[pointing] *= o.Plan.Correlator.Channels
	}
	return weight(visibilitiesProduct, record.Samples/o.Timeline.Stride, o.Plan.Baselines(), channels, good)
}

// stationSets is how often a pointing's beams use each station. The fly's eyes together do so once.
func stationSets(f *kernels.Beamformer, pointing int) int {
	return f.Count(pointing) - max(weightRows(f, pointing)-2, 0)
}

// beamWeight is a block's entry for its spectra of beams, given each pointing's valid ones summed over stations.
func beamWeight(o *stages.Observation, record flagging.Block, spectra int64, good []int64) flagging.Weight {
	f, channels := o.Plan.Beamformer, subbandsByPointing(o, record.Lane)
	for pointing := range channels {
		channels[pointing] *= stationSets(f, pointing) * f.Bank.Channels
	}
	if record.Outcome == flagging.Skipped {
		length := int64(f.SampleLength())
		starts := func(before int64) int64 { return (before + length - 1) / length }
		spectra = (starts(record.First+record.Samples) - starts(record.First)) * int64(f.Average)
	}
	return weight(beamsProduct, spectra, len(f.Stations), channels, good)
}

// weight counts so many spectra of so many baselines or stations, in each pointing's channels.
func weight(product string, spectra int64, inputs int, channels []int, good []int64) flagging.Weight {
	var all, kept int64
	for pointing, n := range channels {
		all, kept = all+int64(n), kept+int64(n)*good[pointing]
	}
	expected := saturatingProduct(spectra, all*int64(inputs))
	return flagging.Weight{Product: product, Expected: expected, Lost: expected - kept}
}

// saturatingProduct keeps the weight of a gap of years from turning negative.
func saturatingProduct(a, b int64) int64 {
	if b > 0 && a > math.MaxInt64/b {
		return math.MaxInt64
	}
	return a * b
}
