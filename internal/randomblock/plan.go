// Package randomblock makes seeded plans and blocks that use every freedom a backend must allow, and compares a
// backend's results with the reference. Tests, benchmarks and self-tests share it.
package randomblock

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	"github.com/skyledger/skyledger/kernels"
)

// Shape gives the sizes of a plan. A field left at zero takes its default.
type Shape struct {
	Stations     int
	Channels     int
	Spectra      int   // in the longest block
	Taps         int   // default 16; one channel always takes one tap
	Bits         int   // default 8
	Pols         int   // default 2
	FrameSamples int   // default 16
	Subbands     []int // [lane]; default one lane of one subband
	SpareSlots   int   // slots of each frame that carry no subband
}

// marginFrames is how far a station's frames may reach past the windows that it needs, on each side.
const marginFrames = 2

// Plan returns a valid plan of a shape, in which each station has its own table of slots.
func Plan(s Shape, seed uint64) (*kernels.Plan, error) {
	if s.Channels == 1 {
		s.Taps = 1
	}
	if len(s.Subbands) == 0 {
		s.Subbands = []int{1}
	}
	if s.Stations < 1 || s.Stations > kernels.MaxStations {
		return nil, fmt.Errorf("%d stations: the limit is 1 to %d", s.Stations, kernels.MaxStations)
	}
	p := &kernels.Plan{
		Stations: s.Stations,
		Format: kernels.Format{
			Bits: cmp.Or(s.Bits, 8), Pols: cmp.Or(s.Pols, 2), FrameSamples: cmp.Or(s.FrameSamples, 16),
		},
		Correlator: kernels.FilterBank{Channels: s.Channels, Taps: cmp.Or(s.Taps, 16), MaxSpectra: s.Spectra},
	}
	samples := (s.Spectra-1)*p.Correlator.Stride() + p.Correlator.Window()
	p.MaxFrames = max(1, ceilDiv(samples, p.Format.FrameSamples)+2*marginFrames)

	random := rand.New(rand.NewPCG(seed, 0))
	for i, subbands := range s.Subbands {
		if subbands < 1 || s.SpareSlots < 0 {
			return nil, fmt.Errorf("lane %d has %d subbands and %d spare slots: it needs a subband",
				i, subbands, s.SpareSlots)
		}
		lane := kernels.Lane{FrameSlots: subbands + s.SpareSlots}
		for range s.Stations {
			lane.Slots = append(lane.Slots, random.Perm(lane.FrameSlots)[:subbands])
		}
		p.Lanes = append(p.Lanes, lane)
	}
	if err := p.Validate(); err != nil {
		return nil, err
	}
	return p, nil
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
