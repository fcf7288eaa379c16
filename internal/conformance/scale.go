package conformance

import (
	"fmt"
	"testing"
)

// scales has blocks with and without a scale follow each other, beside beams that must not take it.
func (b Backend) scales(t *testing.T) {
	for _, s := range []shape{
		{Stations: 3, Channels: 4, Spectra: 20, Pols: 1},
		{Stations: 76, Channels: 64, Spectra: 19, Subbands: []int{2}},
		{Stations: 130, Channels: 2, Spectra: 41, Taps: 4},
		{Stations: 5, Channels: 8, Spectra: 32, Beamformer: beamShape{Channels: 8, Samples: 4, Beams: []beams{{Coherent: 2}}}},
	} {
		b.with(t, fmt.Sprint(s.Stations), s, 3, func(r *rig) {
			for i, scale := range []float32{1.0 / 3052, 0, 0.3} {
				block := r.block(options{Number: int64(i), Seed: uint64(i), Flagged: true})
				block.Scale = scale
				r.verify(r.process(block))
			}
		})
	}
}
