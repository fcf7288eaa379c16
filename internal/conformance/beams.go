package conformance

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/kernels"
)

func everyKind(coherent int) beams { return beams{Coherent: coherent, Incoherent: true, FlysEye: true} }

// sampleKind is a kind of sample, and the polarisations that it is made from.
type sampleKind struct {
	stokes kernels.Stokes
	pols   int
}

func sampleKinds() []sampleKind {
	return []sampleKind{
		{kernels.StokesI, 2}, {kernels.StokesIQUV, 2}, {kernels.Voltages, 2}, {kernels.StokesI, 1}, {kernels.Voltages, 1},
	}
}

func (k sampleKind) String() string { return fmt.Sprintf("%s,%dpol", k.stokes, k.pols) }

// of gives a shape this kind of sample. Voltages keep its spectra, and lose what they cannot have.
func (k sampleKind) of(s shape) shape {
	f := &s.Beamformer
	s.Pols, f.Stokes, f.Beams = k.pols, k.stokes, append([]beams(nil), f.Beams...)
	if k.stokes == kernels.Voltages {
		f.Samples, f.Average = f.Samples*max(f.Average, 1), 1
		for i := range f.Beams {
			f.Beams[i].Incoherent = false
		}
	}
	return s
}

func (b Backend) beamStations(t *testing.T) {
	for i, stations := range []int{1, 3, 7, 48, 65, 300, 600, kernels.MaxStations} {
		for _, kind := range sampleKinds() {
			b.agrees(t, fmt.Sprint(stations, ",", kind), kind.of(shape{
				Stations: min(stations+i%3, kernels.MaxStations), Bits: 4 << (i % 3), Cells: 2,
				Beamformer: beamShape{
					Channels: 2, Taps: 2, Samples: 5 + 200/(stations+4), Average: 4, Stations: stations,
					Beams: []beams{everyKind(5)},
				},
			}), options{First: late, Flagged: stations > 1, Calibrated: i%2 == 0})
		}
	}
}

func (b Backend) beamCounts(t *testing.T) {
	for i, count := range []int{0, 1, 15, 17, 33, 127, kernels.MaxBeams} {
		for _, kind := range sampleKinds() {
			b.agrees(t, fmt.Sprint(count, ",", kind), kind.of(shape{
				Stations: 9, Cells: 3, Subbands: []int{2},
				Beamformer: beamShape{
					Channels: 2, Taps: 4, Samples: 6 + 600/(count+10), Average: 2,
					Beams: []beams{{Coherent: count, Incoherent: i%2 == 0, FlysEye: i%3 == 0}},
				},
			}), options{Flagged: true})
		}
	}
	b.agrees(t, "most of both", shape{Stations: kernels.MaxStations, Cells: 1, Beamformer: beamShape{
		Channels: 1, Samples: 3, Average: 3, Beams: []beams{{Coherent: kernels.MaxBeams}},
	}}, options{Flagged: true})
}

func (b Backend) beamKinds(t *testing.T) {
	for _, kind := range sampleKinds() {
		for i, formed := range []beams{{Coherent: 3}, {FlysEye: true}, everyKind(2), {Incoherent: true}} {
			if kind.stokes == kernels.Voltages && formed == (beams{Incoherent: true}) {
				continue
			}
			b.agrees(t, fmt.Sprint(kind, ",", formed), kind.of(shape{
				Stations: 6, Channels: 4 * (i % 2), Taps: 2, Spectra: 140, Cells: 5 - i, Bandpass: true, Subbands: []int{2},
				Beamformer: beamShape{Channels: 4, Taps: 3, Samples: 28, Average: 5, Stations: 4, Beams: []beams{formed}},
			}), options{Flagged: true, Calibrated: true, First: 3})
		}
	}
}

func (b Backend) beamAverages(t *testing.T) {
	for _, average := range []int{1, 2, 3, 4, 7, 8, 16, 20, 100, 1000} {
		for _, kind := range sampleKinds() {
			if kind.stokes == kernels.Voltages {
				continue
			}
			// With the longest samples, cells are shorter than one.
			b.agrees(t, fmt.Sprint(average, ",", kind), kind.of(shape{Stations: 5, Cells: 9, Beamformer: beamShape{
				Channels: 2, Taps: 2, Samples: 2 + 300/average, Average: average, Beams: []beams{everyKind(3)},
			}}), options{Flagged: true, Outage: true}, options{First: late, Samples: 1})
		}
	}
	// A steady signal rounds the same way at each step, which is the worst case for a long sum.
	b.agrees(t, "one long sample", shape{Stations: 3, Bits: 16, Beamformer: beamShape{
		Channels: 1, Samples: 1, Average: 20000, Beams: []beams{everyKind(1)},
	}}, options{Flagged: true}, options{Signal: randomblock.Tone})
}

func (b Backend) beamChannels(t *testing.T) {
	for i, channels := range []int{1, 2, 16, 64, 512, kernels.MaxChannels} {
		for j, correlator := range []int{0, 16, channels} {
			kind, samples := sampleKinds()[(i+j)%5], 2+512/(channels+2)
			b.agrees(t, fmt.Sprintf("%d,correlator%d,%s", channels, correlator, kind), kind.of(shape{
				Stations: 3, Channels: correlator, Taps: 4, Spectra: 1 + 2*samples*channels/max(correlator, 1),
				Bits: 4 << ((i + j) % 3), Cells: 3, Bandpass: j > 0,
				Beamformer: beamShape{
					Channels: channels, Taps: 16 >> j, Samples: samples, Average: 2, Beams: []beams{everyKind(2)},
				},
			}), options{First: 37, Flagged: true, Calibrated: j != 1})
		}
	}
}

func (b Backend) beamFlags(t *testing.T) {
	for _, kind := range sampleKinds() {
		b.agrees(t, kind.String(), kind.of(shape{Stations: 4, Cells: 3, Beamformer: beamShape{
			Channels: 4, Taps: 2, Samples: 50, Average: 6, Beams: []beams{everyKind(3)},
		}}), options{}, options{Outage: true}, options{Flagged: true, Dead: []int{3, 1, 0}},
			options{Flagged: true, Outage: true, Calibrated: true}, options{Dead: []int{0, 1, 2, 3}})
	}
}

func (b Backend) beamLevels(t *testing.T) {
	// With no delays and no gains, a constant adds in phase over all stations: the greatest that a beam can be.
	for i, s := range []shape{
		{Stations: 6, Bits: 4, Cells: 2, Beamformer: beamShape{Channels: 64}},
		{Stations: 6, Bits: 8, Beamformer: beamShape{Channels: 16}},
		{Stations: 6, Bits: 16, Cells: 2, Beamformer: beamShape{Channels: 64}},
		{Stations: 3, Bits: 16, Beamformer: beamShape{Channels: kernels.MaxChannels, Taps: 1}},
		{Stations: kernels.MaxStations, Bits: 16, Beamformer: beamShape{Channels: 1}},
		{Stations: kernels.MaxStations, Bits: 16, Beamformer: beamShape{Channels: 2, Taps: 4}},
	} {
		f, kind := &s.Beamformer, sampleKinds()[i%3]
		s.Bandpass, f.Samples, f.Average, f.Beams = i%2 == 0, 1+64/(f.Channels+s.Stations/16), 2, []beams{everyKind(2)}
		var blocks []options
		for _, signal := range []randomblock.Signal{
			randomblock.Faint, randomblock.Tone, randomblock.Constant, randomblock.Uneven,
		} {
			blocks = append(blocks, options{Signal: signal}, options{Signal: signal, Calibrated: true, Gain: 1e3},
				options{Signal: signal, Calibrated: true, Gain: 1e-3})
		}
		b.agrees(t, fmt.Sprintf("%dstations,%dbit,%dchannels", s.Stations, s.Bits, f.Channels), kind.of(s), blocks...)
	}
}

func (b Backend) onePass(t *testing.T) {
	for _, s := range contractShapes()[2:] {
		b.agrees(t, contractName(s), s, options{SkipCorrelator: true, Flagged: true},
			options{SkipBeamformer: true, Lane: 1, Calibrated: true}, options{Spectra: 1},
			options{Samples: 1, First: late}, options{SkipCorrelator: true, Samples: 1, Lane: 1})
	}
}

// randomBeamformers is a seeded property test: any small beamformer agrees with the reference.
func (b Backend) randomBeamformers(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 3))
		toss := func() bool { return random.IntN(2) == 0 }
		s := shape{
			Stations: 1 + random.IntN(2<<random.IntN(5)), Bits: 4 << random.IntN(3), FrameSamples: 4 << random.IntN(6),
			Subbands: []int{1 + random.IntN(4)}, Cells: random.IntN(2 << random.IntN(5)), Bandpass: toss(),
			Pointings: 1 + random.IntN(3), Interleaved: toss(),
		}
		if toss() {
			s.Channels, s.Taps, s.Spectra = 1<<random.IntN(5), 1+random.IntN(8), 1+random.IntN(40)
		}
		f := &s.Beamformer
		f.Channels, f.Taps, f.Stations = 1<<random.IntN(6), 1+random.IntN(8), 1+random.IntN(s.Stations)
		f.Average = 1 + random.IntN(2<<random.IntN(5))
		f.Samples = 1 + random.IntN(1+4000/(f.Channels*f.Average*(s.Stations+4)))
		for range s.Pointings {
			f.Beams = append(f.Beams, beams{Coherent: random.IntN(2 << random.IntN(5)), Incoherent: toss(), FlysEye: toss()})
		}
		b.agrees(t, fmt.Sprint("seed", seed), sampleKinds()[random.IntN(5)].of(s),
			options{Seed: 2 * seed, First: random.Int64N(3), Flagged: true, Outage: toss(), Calibrated: toss()},
			options{Seed: 2 * seed, First: random.Int64N(late), Samples: 1 + random.IntN(f.Samples), Calibrated: toss()})
	}
}
