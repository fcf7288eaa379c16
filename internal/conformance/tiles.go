package conformance

import (
	"fmt"
	"testing"

	"github.com/skyledger/skyledger/kernels"
)

// These are the shapes that tuned kernels take, with a case for each way in which they cut them into tiles.

func (b Backend) tiledStations(t *testing.T) {
	// Each count of strips of 16 stations, whole and not, over more spectra than a ring of copies holds.
	for i, stations := range []int{2, 16, 17, 32, 47, 48, 49, 64, 65, 80, 81, 96, 97, 113, 130, 160, 175, 192} {
		b.agrees(t, fmt.Sprint(stations), shape{Stations: stations, Channels: 1 + i%2, Taps: 1, Spectra: 300 + 6000/(stations+8)},
			options{Flagged: true}, options{Spectra: 1 + i})
	}
}

func (b Backend) tiledChannels(t *testing.T) {
	for i, channels := 0, 16; channels <= kernels.MaxChannels; i, channels = i+1, 2*channels {
		for j, bits := range []int{4, 8, 16} {
			b.agrees(t, fmt.Sprintf("%d,%dbit", channels, bits), shape{
				Stations: 2, Channels: channels, Spectra: 9 + 10000/(channels+16), Bits: bits, FrameSamples: 4 << ((i + j) % 3),
				Subbands: []int{1 + (i+j)%3}, SpareSlots: j, Cells: 1 + (i+j)%4, Bandpass: true,
			}, options{First: late, Flagged: true, Calibrated: true}, options{Spectra: 3, Dead: []int{1}})
		}
	}
}

func (b Backend) tiledBeams(t *testing.T) {
	for i, c := range []struct{ stations, coherent, average, samples int }{
		{1, 1, 16, 70}, {15, 33, 16, 50}, {16, 127, 32, 11}, {48, 129, 16, 27}, {50, 70, 48, 9}, {76, 260, 16, 7},
		{113, 8, 160, 2}, {200, 40, 16, 9}, {256, 100, 16, 8}, {257, 3, 16, 2},
	} {
		for _, stokes := range []kernels.Stokes{kernels.StokesI, kernels.StokesIQUV} {
			s := shape{Stations: c.stations + i%2, Subbands: []int{1 + i%2}, Cells: 1 + i%3, Beamformer: beamShape{
				Channels: 2, Taps: 2, Samples: c.samples, Average: c.average, Stations: c.stations, Stokes: stokes,
				Beams: []beams{everyKind(c.coherent)},
			}}
			o := options{First: 5, Flagged: true, Outage: true}
			if i%3 == 1 {
				s.Kurtosis, o.Signal = 40, interference
			}
			b.agrees(t, fmt.Sprintf("%s,%dx%d", stokes, c.stations, c.coherent), s, o)
		}
	}
}
