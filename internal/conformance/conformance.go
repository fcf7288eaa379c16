// Package conformance is the one test suite that every backend must pass.
package conformance

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/kernels"
)

// Backend is the backend under test.
type Backend struct {
	// Open opens a backend, which the suite uses and closes on the calling goroutine, never in parallel with
	// another. Every block lies in memory: whole pages, mapped until Open's own clean-ups have run.
	Open func(t *testing.T, plan *kernels.Plan, memory []byte) kernels.Backend
	// Tolerance is the largest relative error, as randomblock.Verify measures it.
	Tolerance float64
}

type (
	shape     = randomblock.Shape
	options   = randomblock.Options
	beamShape = randomblock.BeamShape
	beams     = kernels.Beams
)

// Run runs the suite.
func Run(t *testing.T, b Backend) {
	t.Run("AnyCountOfStations", b.stations)
	t.Run("EverySampleFormat", b.formats)
	t.Run("EveryCountOfChannels", b.channels)
	t.Run("AnyCountOfTaps", b.taps)
	t.Run("AnyCountOfSpectra", b.spectra)
	t.Run("LanesOfUnequalWidths", b.lanes)
	t.Run("FlaggedDataCountsAsZeros", b.flags)
	t.Run("FaintAndFullScaleInput", b.levels)
	t.Run("DelaysInCellsOfAnyLength", b.delays)
	t.Run("GainsAndBandpass", b.calibration)
	t.Run("ScaledVisibilities", b.scales)
	t.Run("SeveralPointings", b.pointings)
	t.Run("BeamsFromAnyCountOfStations", b.beamStations)
	t.Run("AnyCountOfBeams", b.beamCounts)
	t.Run("EveryKindOfBeamSample", b.beamKinds)
	t.Run("BeamsOfAnyAverage", b.beamAverages)
	t.Run("BeamsWithTheirOwnChannels", b.beamChannels)
	t.Run("BeamsLeaveOutFlaggedData", b.beamFlags)
	t.Run("BeamsOfFaintAndFullScaleInput", b.beamLevels)
	t.Run("PackedInAnyWidth", b.packedWidths)
	t.Run("PackedInAnyOrder", b.packedOrders)
	t.Run("PackedInLongRuns", b.packedRuns)
	t.Run("PackedRealInEveryCountOfChannels", b.realChannels)
	t.Run("PackedMixedSidebands", b.sidebands)
	t.Run("PackedFaintAndFullScale", b.packedLevels)
	t.Run("PackedBeams", b.packedBeams)
	t.Run("KurtosisInAnyWindow", b.kurtosisWindows)
	t.Run("KurtosisOfAnyShape", b.kurtosisShapes)
	t.Run("KurtosisAtAnyLevel", b.kurtosisLevels)
	t.Run("KurtosisAndBlanking", b.blanking)
	t.Run("KurtosisInBeams", b.flaggedBeams)
	t.Run("TilesOfStations", b.tiledStations)
	t.Run("TilesOfChannels", b.tiledChannels)
	t.Run("TilesOfBeams", b.tiledBeams)
	t.Run("BlocksWithOnePass", b.onePass)
	t.Run("InvalidBytesDoNotMatter", b.garbage)
	t.Run("EarlierBlocksDoNotMatter", b.history)
	t.Run("BlocksInFlight", b.inFlight)
	t.Run("TraceGivesTheSameBits", b.trace)
	t.Run("BadBlocksAreRefused", b.badBlocks)
	t.Run("RandomShapes", b.randomShapes)
	t.Run("RandomBeamformers", b.randomBeamformers)
	t.Run("RandomPackingsAndFlagging", b.randomPackings)
}

// agrees checks blocks against the reference, one after another on one backend.
func (b Backend) agrees(t *testing.T, name string, s shape, blocks ...options) {
	b.with(t, name, s, len(blocks), func(r *rig) {
		for i, o := range blocks {
			o.Number = int64(i)
			o.Seed += uint64(i)
			r.verify(r.process(r.block(o)))
		}
	})
}

// late is a first spectrum that does not fit 32 bits, nor start a word of a mask.
const late = 1<<33 + 37

func (b Backend) stations(t *testing.T) {
	for _, s := range []shape{
		{Stations: 1, Channels: 64, Spectra: 48, Subbands: []int{3}},
		{Stations: 3, Channels: 64, Spectra: 70, Bits: 4, Subbands: []int{2}},
		{Stations: 17, Channels: 16, Spectra: 131, Bits: 16, Subbands: []int{2}},
		{Stations: 33, Channels: 8, Spectra: 67},
		{Stations: 64, Channels: 4, Spectra: 64, Subbands: []int{2}},
		{Stations: 65, Channels: 4, Spectra: 65, Bits: 4},
		{Stations: 76, Channels: 64, Spectra: 19},
		{Stations: 130, Channels: 2, Spectra: 41, Bits: 16, Taps: 4},
		{Stations: 300, Channels: 2, Spectra: 35, Taps: 4},
		{Stations: kernels.MaxStations, Channels: 1, Spectra: 5},
	} {
		for s.Pols = 1; s.Pols <= 2; s.Pols++ {
			b.agrees(t, fmt.Sprintf("%dx%d", s.Stations, s.Pols), s, options{First: late, Flagged: s.Stations > 3})
		}
	}
}

func (b Backend) formats(t *testing.T) {
	for _, bits := range []int{4, 8, 16} {
		for pols := 1; pols <= 2; pols++ {
			for _, c := range []struct{ channels, frame int }{{1, 4}, {32, 16}, {4, 256}} {
				b.agrees(t, fmt.Sprintf("%dbit,%dpol,frame%d", bits, pols, c.frame), shape{
					Stations: 5, Channels: c.channels, Spectra: 75, Bits: bits, Pols: pols, FrameSamples: c.frame,
					Subbands: []int{2}, SpareSlots: 1,
				}, options{Flagged: true}, options{Signal: randomblock.Constant, Spectra: 3})
			}
		}
	}
}

func (b Backend) channels(t *testing.T) {
	for i, channels := 0, 1; channels <= kernels.MaxChannels; i, channels = i+1, 2*channels {
		b.agrees(t, fmt.Sprint(channels), shape{
			Stations: 3, Channels: channels, Spectra: 3 + 8192/(channels+32), Bits: 4 << (i % 3), Subbands: []int{2},
		}, options{Flagged: true}, options{First: late, Spectra: 2})
	}
}

func (b Backend) taps(t *testing.T) {
	for _, taps := range []int{1, 4, 5, 16, kernels.MaxTaps} {
		for _, s := range []shape{{Stations: 3, Channels: 2, Spectra: 150}, {Stations: 2, Channels: 256, Spectra: 21}} {
			s.Taps = taps
			b.agrees(t, fmt.Sprintf("%dx%d", taps, s.Channels), s, options{Flagged: true})
		}
	}
	b.agrees(t, "longest",
		shape{Stations: 2, Channels: kernels.MaxChannels, Taps: kernels.MaxTaps, Spectra: 2}, options{})
}

func (b Backend) spectra(t *testing.T) {
	var counts []options
	for _, count := range []int{1, 2, 7, 15, 16, 17, 31, 33, 63, 64, 65, 127, 128, 129, 255, 257} {
		counts = append(counts, options{Spectra: count, First: int64(3 * count)})
	}
	b.agrees(t, "odd", shape{Stations: 4, Channels: 8, Spectra: 257, Taps: 4}, counts...)
	b.agrees(t, "one", shape{Stations: 5, Channels: 64, Spectra: 1}, options{}, options{First: 1})
	b.agrees(t, "thousands", shape{Stations: 9, Channels: 1, Spectra: 4099, Subbands: []int{3}}, options{Flagged: true})
	// A steady signal rounds the same way at each step, which is the worst case for a long sum.
	b.agrees(t, "50000", shape{Stations: 3, Channels: 1, Spectra: 50000, Bits: 16},
		options{}, options{Signal: randomblock.Tone})
	b.agrees(t, "filtered", shape{Stations: 2, Channels: 16, Taps: 4, Spectra: 3073}, options{Flagged: true})
}

func (b Backend) lanes(t *testing.T) {
	b.agrees(t, "4lanes", shape{Stations: 5, Channels: 16, Spectra: 21, Subbands: []int{3, 1, 7, 2}, SpareSlots: 2},
		options{Lane: 2}, options{Lane: 1, Flagged: true}, options{Lane: 0}, options{Lane: 3, First: 21})
	b.agrees(t, "wide", shape{Stations: 2, Channels: 4, Spectra: 18, Bits: 4, Subbands: []int{61, 244}},
		options{Lane: 1}, options{Lane: 0, Flagged: true})
}

func (b Backend) flags(t *testing.T) {
	for _, s := range []shape{
		{Stations: 6, Channels: 16, Spectra: 300, Taps: 4},
		{Stations: 6, Channels: 1, Spectra: 1000, Pols: 1, Subbands: []int{2}},
	} {
		b.agrees(t, fmt.Sprint(s.Channels), s, options{}, options{Flagged: true}, options{Dead: []int{0, 5}},
			options{Flagged: true, Dead: []int{3, 2}}, options{Dead: []int{0, 1, 2, 3, 4, 5}})
	}
	b.agrees(t, "no frames", shape{Stations: 1, Channels: 64, Spectra: 9}, options{Dead: []int{0}}, options{})
}

func (b Backend) levels(t *testing.T) {
	for _, s := range []shape{
		{Channels: 64, Bits: 4, Spectra: 20},
		{Channels: 64, Bits: 8, Spectra: 20},
		{Channels: 1, Bits: 16, Spectra: 500},
		{Channels: 64, Bits: 16, Spectra: 20},
		{Channels: kernels.MaxChannels, Bits: 16, Spectra: 3},
		{Channels: kernels.MaxChannels, Bits: 16, Spectra: 3, Taps: 1},
	} {
		s.Stations = 3
		for _, c := range []struct {
			name   string
			signal randomblock.Signal
		}{
			{"faint", randomblock.Faint}, {"tone", randomblock.Tone},
			{"constant", randomblock.Constant}, {"uneven", randomblock.Uneven},
		} {
			name := fmt.Sprintf("%s,%dbit,%dchannels", c.name, s.Bits, s.Channels)
			if s.Taps == 1 {
				name += ",plain"
			}
			b.agrees(t, name, s, options{Signal: c.signal})
		}
	}
}

// randomShapes is a seeded property test: any small shape agrees with the reference.
func (b Backend) randomShapes(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 2))
		s := shape{
			Stations: 1 + random.IntN(2<<random.IntN(6)), Channels: 1 << random.IntN(10),
			Taps: 1 + random.IntN(4<<random.IntN(4)), Bits: 4 << random.IntN(3), Pols: 1 + random.IntN(2),
			FrameSamples: 4 << random.IntN(6), SpareSlots: random.IntN(3),
			Subbands: []int{1 + random.IntN(3), 1 + random.IntN(3)},
		}
		// The reference's work on one spectrum bounds their number.
		s.Spectra = 1 + random.IntN(min(600, 1+200000/(s.Stations*s.Channels*(s.Stations+2*s.Taps))))
		first := options{Seed: 2 * seed, First: random.Int64N(3), Flagged: true}
		second := options{Seed: 2 * seed, Lane: 1, First: random.Int64N(late), Spectra: 1 + random.IntN(s.Spectra)}
		if s.Stations > 1 {
			second.Dead = random.Perm(s.Stations)[:random.IntN(3)]
		}
		b.agrees(t, fmt.Sprint("seed", seed), s, first, second)
	}
}
