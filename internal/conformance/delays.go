package conformance

import (
	"fmt"
	"testing"

	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/kernels"
)

func (b Backend) delays(t *testing.T) {
	for i, s := range []shape{
		{Channels: 1, Spectra: 3000}, {Channels: 2, Spectra: 300}, {Channels: 16, Spectra: 150},
		{Channels: 64, Spectra: 70}, {Channels: 512, Spectra: 19, Taps: 4},
		{Channels: kernels.MaxChannels, Spectra: 5, Taps: 2},
	} {
		// The most cells leave some with no spectrum's centre in them.
		for j, cells := range []int{1, 2, 7, min(3*s.Spectra, 400)} {
			s.Stations, s.Cells, s.Bits, s.Pols = 3, cells, 4<<((i+j)%3), 2-(i+j/2)%2
			s.Subbands, s.FrameSamples = []int{2}, 4<<(2*j)
			b.agrees(t, fmt.Sprintf("%dchannels,%dcells", s.Channels, cells), s,
				options{Seed: uint64(8*i + 2*j), Flagged: true}, options{First: late, Spectra: 1 + s.Spectra/3})
		}
	}
	for channels := 4; channels < kernels.MaxChannels; channels *= 2 {
		b.agrees(t, fmt.Sprint(channels), shape{
			Stations: 2, Channels: channels, Taps: 4, Spectra: 3 + 1024/channels, Cells: 3, Bandpass: true,
		}, options{First: 11, Calibrated: true})
	}
	b.agrees(t, "76stations", shape{Stations: 76, Channels: 8, Taps: 4, Spectra: 40, Cells: 4}, options{Flagged: true})
	// Over seconds, the acceleration counts within one cell.
	b.agrees(t, "long", shape{Stations: 2, Channels: 64, Taps: 1, Spectra: 3000, Pols: 1, Cells: 1, Subbands: []int{2}},
		options{First: late})
}

func (b Backend) calibration(t *testing.T) {
	for i, channels := range []int{1, 2, 64, 1024} {
		for cells := range 2 {
			s := shape{
				Stations: 4, Channels: channels, Taps: 4, Spectra: 3 + 2048/(channels+8), Bits: 4 << ((i + cells) % 3),
				Pols: 2 - i%2*cells, Subbands: []int{1, 2}, Cells: 3 * cells, Bandpass: i != cells,
			}
			b.agrees(t, fmt.Sprintf("%dchannels,%dcells", channels, s.Cells), s,
				options{Lane: 1, Calibrated: true, Flagged: true}, options{},
				options{Calibrated: true, Gain: 1e3, Signal: randomblock.Tone},
				options{Calibrated: true, Gain: 1e-3, Signal: randomblock.Faint},
				options{Calibrated: true, Signal: randomblock.Uneven})
		}
	}
}

func (b Backend) pointings(t *testing.T) {
	for _, interleaved := range []bool{false, true} {
		s := shape{
			Stations: 5, Channels: 8, Taps: 4, Spectra: 70, Subbands: []int{7, 2}, Cells: 4,
			Pointings: 3, Interleaved: interleaved,
		}
		blocks := []options{{Flagged: true, Calibrated: true}, {Lane: 1, First: late, Outage: true}}
		b.agrees(t, fmt.Sprint("interleaved=", interleaved), s, blocks...)
		s.Beamformer = beamShape{
			Channels: 4, Samples: 35, Average: 4, Stations: 4, Beams: []beams{everyKind(3), {}, {Coherent: 18}},
		}
		b.agrees(t, fmt.Sprint("beams,interleaved=", interleaved), s, blocks...)
	}
	b.agrees(t, "a lane with no beams", shape{
		Stations: 3, Subbands: []int{1, 2}, Cells: 2, Pointings: 2,
		Beamformer: beamShape{Channels: 2, Samples: 9, Beams: []beams{{}, {Incoherent: true}}},
	}, options{}, options{Lane: 1})
}
