package conformance

import (
	"fmt"
	"testing"

	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/kernels"
)

const interference = randomblock.Interference

func (b Backend) kurtosisWindows(t *testing.T) {
	for i, window := range []int{kernels.MinKurtosisWindow, 13, 32, 64, 100, 129, 1000} {
		s := shape{
			Stations: 3, Channels: 8 >> (i % 4), Taps: 2, Spectra: 3*window + 50, Bits: 8 << (i % 2), Pols: 2 - i/3%2,
			Kurtosis: window,
		}
		blocks := []options{{Signal: interference, Flagged: true}, {First: late, Outage: true, Dead: []int{1}}}
		// Fewer spectra than a window, the longest window that there can be, and the first count that makes two.
		for _, spectra := range []int{1, window - 1, 2*window - 1, 2 * window} {
			blocks = append(blocks, options{Signal: interference, Spectra: spectra})
		}
		b.agrees(t, fmt.Sprint(window), s, blocks...)
	}
	b.agrees(t, "many", shape{Stations: 3, Channels: 1, Spectra: 5000, Kurtosis: 9}, options{Signal: interference, Flagged: true})
}

func (b Backend) kurtosisShapes(t *testing.T) {
	for _, s := range []shape{
		{Stations: 1, Channels: 16, Spectra: 70, Subbands: []int{5}},
		{Stations: 33, Channels: 4, Taps: 2, Spectra: 67, Pols: 1, Bits: 4},
		{Stations: 130, Channels: 2, Taps: 2, Spectra: 50},
		{Stations: 3, Channels: 64, Spectra: 64, Subbands: []int{2}, Cells: 3, Pointings: 2, Bandpass: true},
		{Stations: 2, Channels: kernels.MaxChannels, Taps: 1, Spectra: 35, Pols: 1},
		{Stations: 3, Channels: 32, Taps: 4, Spectra: 50, Bits: 2, Real: true, Inverted: true, Cells: 2},
	} {
		s.Kurtosis = 16
		b.agrees(t, fmt.Sprintf("%dx%d", s.Stations, s.Channels), s,
			options{Signal: interference, Flagged: true, Calibrated: s.Cells > 0})
	}
}

// kurtosisLevels has fourth powers that would leave the range of a float32 unless they were scaled.
func (b Backend) kurtosisLevels(t *testing.T) {
	for _, s := range []shape{{Bits: 16, Channels: 1}, {Bits: 16, Channels: 16}, {Bits: 32, Channels: 8, Order: randomblock.Plain}} {
		s.Stations, s.Taps, s.Spectra, s.Kurtosis = 3, 4, 64, 32
		b.agrees(t, fmt.Sprintf("%dbit,%dchannels", s.Bits, s.Channels), s,
			options{Signal: interference, Calibrated: true, Gain: 1e3, Peak: 1e9},
			options{Signal: interference, Calibrated: true, Gain: 1e-3, Peak: 1e-9},
			options{Signal: randomblock.Faint}, options{Signal: randomblock.Tone}, options{Signal: randomblock.Uneven})
	}
}

func (b Backend) blanking(t *testing.T) {
	for _, window := range []int{0, 20} {
		b.agrees(t, fmt.Sprint("kurtosis=", window), shape{
			Stations: 4, Channels: 8, Taps: 2, Spectra: 140, Subbands: []int{1, 3}, Cells: 2, Kurtosis: window, Blanked: true,
			Beamformer: beamShape{Channels: 4, Taps: 2, Samples: 50, Average: 3, Stations: 3, Beams: []beams{everyKind(2)}},
		}, options{Lane: 1, Flagged: true, Dead: []int{2}}, options{}, options{Lane: 1, SkipCorrelator: true},
			options{Lane: 1, SkipBeamformer: true})
	}
}

func (b Backend) flaggedBeams(t *testing.T) {
	for i, kind := range sampleKinds() {
		for j, c := range []struct{ stations, channels, average, window int }{
			{1, 4, 5, 8}, {2, 2, 16, 16}, {3, 32, 1, 21}, {5, 1, 300, 40}, {35, 2, 4, 50},
		} {
			b.agrees(t, fmt.Sprintf("%s,%dstations", kind, c.stations), kind.of(shape{
				Stations: c.stations + j%2, Channels: 4 * ((i + j) % 2), Taps: 2, Spectra: 60, Subbands: []int{2}, Cells: 4,
				Pointings: 2, Kurtosis: c.window, Beamformer: beamShape{
					Channels: c.channels, Taps: 2, Samples: 2 + 130/c.average, Average: c.average, Stations: c.stations,
					Beams: []beams{everyKind(1 + 4*j), {Coherent: i % 2}},
				},
			}), options{Signal: interference, First: 3, Flagged: true, Outage: j%2 == 0, Calibrated: i%2 == 0})
		}
	}
}
