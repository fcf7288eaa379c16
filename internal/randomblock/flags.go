package randomblock

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/skyledger/skyledger/kernels"
)

// kurtosis has limits that flag some noise on both sides. They jump from one n to the next, so that a wrong n shows.
func kurtosis(window int) *kernels.Kurtosis {
	k := &kernels.Kurtosis{Window: window}
	for i := range 2 * window {
		n := float64(i)
		mean, spread := 2*n/(n+1), (1.2+0.6*float64(i%2))*2/math.Sqrt(n+6)
		k.Lower, k.Upper = append(k.Lower, float32(mean-0.8*spread)), append(k.Upper, float32(mean+1.2*spread))
	}
	return k
}

// blank flags about a quarter of the channels of each lane and filter bank. With several lanes, the first has none.
func blank(p *kernels.Plan, random *rand.Rand) {
	channels := [2]int{p.Correlator.Channels}
	if p.Beamformer != nil {
		channels[1] = p.Beamformer.Bank.Channels
	}
	for i := min(1, len(p.Lanes)-1); i < len(p.Lanes); i++ {
		for bank, count := range channels {
			p.Lanes[i].Blanked[bank] = toss(p.Lanes[i].Subbands()*min(count, kernels.MaxChannels), 4, random)
		}
	}
}

// toss returns n values, of which about one in so many is true.
func toss(n, oneIn int, random *rand.Rand) (values []bool) {
	for range n {
		values = append(values, random.IntN(oneIn) == 0)
	}
	return values
}

// compareFlags demands the reference's flags, except in cells that rounding may decide either way.
func compareFlags(p *kernels.Plan, b *kernels.Block) error {
	want, doubtful := kernels.ReferenceFlags(p, b)
	if len(b.Flags) != len(want) {
		return fmt.Errorf("%d flags, and %d in the reference", len(b.Flags), len(want))
	}
	for i, got := range b.Flags {
		if got > 1 || got != want[i] && !doubtful[i] {
			return fmt.Errorf("%s has the flag %d, and in the reference %d", cellName(p, b, i), got, want[i])
		}
	}
	return nil
}

func cellName(p *kernels.Plan, b *kernels.Block, i int) string {
	name, stations, channels, windows := "correlator", p.Stations, p.Correlator.Channels, p.Windows(b.Correlate.Count)
	if correlator, _ := p.FlagLengths(b); i >= correlator {
		i, name, windows = i-correlator, "beamformer", p.Windows(b.Beamform.Count)
		stations, channels = len(p.Beamformer.Stations), p.Beamformer.Bank.Channels
	}
	return fmt.Sprintf("subband %d, channel %d, window %d of the %s's station %d",
		i/stations/windows/channels, i/stations/windows%channels, i/stations%windows, name, i%stations)
}
