package conformance

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/kernels"
)

func widths() []int { return []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 32} }

func formatName(s shape) string {
	kind := "complex"
	if s.Real {
		kind = "real"
	}
	return fmt.Sprintf("%s,%dbit,%s,%dpol,frame%d,%dchannels", s.Order, s.Bits, kind, s.Pols, s.FrameSamples, s.Channels)
}

func (b Backend) packedWidths(t *testing.T) {
	for i, bits := range widths() {
		for j, order := range []randomblock.Order{randomblock.Words, randomblock.Words, randomblock.Orders()[i%6]} {
			s := shape{
				Stations: 3, Channels: 2 << ((i + j) % 4), Taps: 4, Spectra: 21, Bits: bits, Pols: 1 + (i+j)%2,
				FrameSamples: 30 + 7*i, Order: order, Real: j == 0 || j == 2 && i%4 < 2, Subbands: []int{2}, SpareSlots: 1,
			}
			b.agrees(t, formatName(s), s, options{Flagged: true}, options{First: late, Signal: randomblock.Constant, Spectra: 2})
		}
	}
}

func (b Backend) packedOrders(t *testing.T) {
	for i, order := range randomblock.Orders() {
		for j, frame := range []int{1, 3, 64, 101, 5000} {
			for k, bits := range []int{2, []int{1, 4, 8, 16, 32}[(i+j)%5]} {
				s := shape{
					Stations: 2, Channels: []int{1, 4, 16}[(i+j)%3], Taps: 3, Spectra: 150, Bits: bits, Pols: 1 + (i+j/2)%2,
					FrameSamples: frame, Order: order, Real: (j+k)%2 == 0, Inverted: true, Subbands: []int{1 + 3*(j%2)},
				}
				b.agrees(t, formatName(s), s, options{First: 5, Flagged: true}, options{Spectra: 1, Dead: []int{0}})
			}
		}
	}
}

// packedRuns has runs longer than a tile of any backend, which end inside a frame and with it.
func (b Backend) packedRuns(t *testing.T) {
	for i, bits := range []int{1, 2, 4, 8} {
		run, isReal, sample := 1500+i, i%2 == 0, bits<<(i%2)
		layout := &randomblock.Layout{Starts: []int{bits, 2000 * sample}, Packing: kernels.Packing{
			Step: sample, Imag: bits, Run: run, RunStep: 4000 * sample,
		}}
		for code := range 1 << bits {
			layout.Packing.Levels = append(layout.Packing.Levels, float32(2*code+1-1<<bits))
		}
		s := shape{
			Stations: 2, Channels: 16, Taps: 2, Spectra: 400, Bits: bits, Pols: 2, FrameSamples: 2*run + 700*(i/2),
			Layout: layout, Real: isReal,
		}
		b.agrees(t, formatName(s), s, options{First: late})
	}
}

func (b Backend) realChannels(t *testing.T) {
	for i, channels := 0, 1; channels <= kernels.MaxChannels; i, channels = i+1, 2*channels {
		for _, taps := range []int{1, 16} {
			b.agrees(t, fmt.Sprintf("%dx%d", taps, channels), shape{
				Stations: 2, Channels: channels, Taps: taps, Spectra: 2 + 2048/(channels+8), Bits: 2 << (i % 3),
				Pols: 1 + (i+taps)%2, FrameSamples: 1000, Real: true,
			}, options{First: late, Flagged: channels < 1024})
		}
	}
}

func (b Backend) sidebands(t *testing.T) {
	for i, channels := range []int{1, 2, 16, 256} {
		for j, cells := range []int{0, 0, 2, 2, 9, 9} {
			s := shape{
				Stations: 4, Channels: channels, Taps: 1 + (i+j/2)%4, Spectra: 5 + 600/(channels+2), Bits: 2 << ((i + j) % 3),
				Pols: 1 + (i+j/2)%2, FrameSamples: 125, Order: randomblock.Orders()[(i+j)%6], Real: j%2 == 0, Inverted: true,
				Subbands: []int{2}, Cells: cells, Bandpass: i%2 == 0,
			}
			b.agrees(t, fmt.Sprintf("%s,%dcells", formatName(s), cells), s,
				options{Flagged: true, OddOrigin: i%2 == 0}, options{First: late, Calibrated: true, OddOrigin: i%2 != 0})
		}
	}
}

func (b Backend) packedLevels(t *testing.T) {
	for i, bits := range []int{1, 2, 8, 16, 32, 32, 32, 32} {
		s := shape{
			Stations: 3, Channels: []int{64, 1, 1024}[i%3], Taps: 4, Spectra: 4, Bits: bits, Pols: 2, FrameSamples: 250,
			Order: randomblock.Plain, Real: i%2 == 0, Inverted: true,
		}
		var blocks []options
		for j, signal := range []randomblock.Signal{
			randomblock.Faint, randomblock.Tone, randomblock.Constant, randomblock.Uneven, randomblock.NotNumbers,
		} {
			blocks = append(blocks, options{Signal: signal, Peak: []float32{1e-9, 1, 3e4, 1e9}[(i+j)%4]})
		}
		b.agrees(t, formatName(s), s, blocks...)
	}
}

func (b Backend) packedBeams(t *testing.T) {
	for i, kind := range sampleKinds() {
		for j, channels := range []int{1, 4, 64, 16} {
			s := kind.of(shape{
				Stations: 5, Channels: 8 * (j % 2), Taps: 2, Spectra: 40, Bits: []int{2, 8, 32, 3}[(i+j)%4], FrameSamples: 77,
				Order: randomblock.Orders()[(i+j)%6], Real: j < 3, Inverted: true, Subbands: []int{2}, Cells: 3,
				Pointings: 2, Bandpass: true, Beamformer: beamShape{
					Channels: channels, Taps: 3, Samples: 2 + 64/channels, Average: 3, Stations: 4,
					Beams: []beams{everyKind(3), {Coherent: 1}},
				},
			})
			b.agrees(t, fmt.Sprint(formatName(s), ",", kind), s, options{First: 3, Flagged: true, Calibrated: true, OddOrigin: true})
		}
	}
}

// randomPackings is a seeded property test: any small format, with any flagging, agrees with the reference.
func (b Backend) randomPackings(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 4))
		toss := func() bool { return random.IntN(2) == 0 }
		s := shape{
			Stations: 1 + random.IntN(5), Channels: 1 << random.IntN(7), Taps: 1 + random.IntN(8),
			Bits: widths()[random.IntN(len(widths()))], Pols: 1 + random.IntN(2), FrameSamples: 1 + random.IntN(2<<random.IntN(11)),
			Order: randomblock.Orders()[random.IntN(6)], Real: toss(), Inverted: toss(),
			Subbands: []int{1 + random.IntN(3)}, SpareSlots: random.IntN(3), Cells: random.IntN(6), Blanked: toss(),
		}
		s.Spectra = 1 + random.IntN(20+600/s.Channels)
		if toss() {
			s.Kurtosis = kernels.MinKurtosisWindow + random.IntN(40)
		}
		b.agrees(t, fmt.Sprint("seed", seed), s,
			options{Seed: seed, First: random.Int64N(late), Flagged: true, Calibrated: toss(), OddOrigin: toss()})
	}
}
