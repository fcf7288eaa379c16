// Package randomblock makes seeded plans and blocks that use every freedom a backend must allow, and compares a
// backend's results with the reference. Tests, benchmarks and self-tests share it.
package randomblock

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/skyledger/skyledger/kernels"
)

// Shape gives the sizes of a plan. A field left at zero takes its default.
type Shape struct {
	Stations     int
	Channels     int   // of the correlator; with none, there is no correlator
	Spectra      int   // in the longest block
	Taps         int   // default 16; one complex channel always takes one tap
	Bits         int   // default 8
	Pols         int   // default 2
	FrameSamples int   // default 16
	Subbands     []int // [lane]; default one lane of one subband
	SpareSlots   int   // slots of each frame that carry no subband

	// Frames are LOFAR's unless one of these is set. Then the order is Plain by default.
	Order    Order
	Layout   *Layout // in place of an order
	Real     bool
	Inverted bool // about half of the subbands of each station

	Kurtosis int  // its window; default none
	Blanked  bool // about a quarter of the channels

	// Cells is the most cells of delays in a block; default no delays. One or two are each far longer than a block,
	// and two meet inside it. More share the longest block between them, however short that makes them.
	Cells       int
	Bandpass    bool // in both filter banks
	Pointings   int  // default 1
	Interleaved bool // whether subbands take the pointings in turn, and not in runs

	Beamformer BeamShape
}

// BeamShape gives the sizes of a beamformer.
type BeamShape struct {
	Channels int // with none, there is no beamformer
	Taps     int // default 16; one complex channel always takes one tap
	Samples  int // of a beam, in the longest block
	Average  int // default 1
	Stations int // how many take part, picked at random; default all

	Stokes kernels.Stokes  // default I
	Beams  []kernels.Beams // [pointing]
}

const (
	// marginFrames is how far a station's frames may reach past the windows that it needs, on each side.
	marginFrames = 2

	sampleRateHz    = 195312.5
	lowestCentreHz  = 50e6
	highestCentreHz = 22e9
)

// Plan returns a valid plan of a shape, in which each station has its own table of slots.
func Plan(s Shape, seed uint64) (*kernels.Plan, error) {
	if len(s.Subbands) == 0 {
		s.Subbands = []int{1}
	}
	if s.Stations < 1 || s.Stations > kernels.MaxStations {
		return nil, fmt.Errorf("%d stations: the limit is 1 to %d", s.Stations, kernels.MaxStations)
	}
	p := &kernels.Plan{
		Stations: s.Stations,
		Format: kernels.Format{
			Bits: cmp.Or(s.Bits, 8), Pols: cmp.Or(s.Pols, 2), FrameSamples: cmp.Or(s.FrameSamples, 16), Real: s.Real,
		},
		SampleRateHz: sampleRateHz, Pointings: s.Pointings, MaxCells: s.Cells,
	}
	random := rand.New(rand.NewPCG(seed, 0))
	if s.Layout == nil && (s.Order != "" || s.Real || s.Inverted) {
		s.Layout = s.Order.layout(p.Format, random)
	}
	if s.Layout != nil {
		p.Format.Packing = &s.Layout.Packing
	}
	for i, subbands := range s.Subbands {
		if subbands < 1 || s.SpareSlots < 0 {
			return nil, fmt.Errorf("lane %d has %d subbands and %d spare slots: it needs a subband",
				i, subbands, s.SpareSlots)
		}
		p.Lanes = append(p.Lanes, s.lane(p.Format, subbands, random))
	}
	if s.Channels != 0 {
		p.Correlator = s.bank(s.Channels, s.Taps, s.Spectra, random)
	}
	if f := s.Beamformer; f.Channels != 0 {
		if f.Stations < 0 || f.Stations > s.Stations {
			return nil, fmt.Errorf("a beamformer of %d stations, in a plan of %d", f.Stations, s.Stations)
		}
		average := cmp.Or(f.Average, 1)
		p.Beamformer = &kernels.Beamformer{
			Bank:   s.bank(f.Channels, f.Taps, f.Samples*average, random),
			Stokes: cmp.Or(f.Stokes, kernels.StokesI), Average: average, Beams: f.Beams,
			Stations: random.Perm(s.Stations)[:cmp.Or(f.Stations, s.Stations)],
		}
		slices.Sort(p.Beamformer.Stations)
	}
	if s.Kurtosis != 0 {
		p.Kurtosis = kurtosis(s.Kurtosis)
	}
	if s.Blanked {
		blank(p, random)
	}
	samples, history := longestBlock(p)
	p.MaxFrames = max(1, ceilDiv(samples+history+shiftRange(p, samples), p.Format.FrameSamples)+2*marginFrames)
	if err := p.Validate(); err != nil {
		return nil, err
	}
	return p, nil
}

func (s Shape) lane(format kernels.Format, subbands int, random *rand.Rand) kernels.Lane {
	lane := kernels.Lane{FrameSlots: subbands + s.SpareSlots}
	for range s.Stations {
		lane.Slots = append(lane.Slots, random.Perm(lane.FrameSlots)[:subbands])
		if s.Inverted {
			lane.Inverted = append(lane.Inverted, toss(subbands, 2, random))
		}
	}
	if s.Layout != nil {
		s.Layout.pack(&lane, format)
	}
	for subband := range subbands {
		if s.Cells > 0 || s.Layout != nil {
			centre := lowestCentreHz * math.Pow(highestCentreHz/lowestCentreHz, random.Float64())
			lane.CentresHz = append(lane.CentresHz, centre)
		}
		if s.Pointings > 1 {
			pointing := subband * s.Pointings / subbands
			if s.Interleaved {
				pointing = (subband + 1) % s.Pointings
			}
			lane.Pointings = append(lane.Pointings, pointing)
		}
	}
	return lane
}

func (s Shape) bank(channels, taps, spectra int, random *rand.Rand) kernels.FilterBank {
	bank := kernels.FilterBank{Channels: channels, Taps: cmp.Or(taps, 16), MaxSpectra: spectra, Real: s.Real}
	if bank.Stride() == 1 {
		bank.Taps = 1
	}
	for s.Bandpass && len(bank.Bandpass) < min(channels, kernels.MaxChannels) {
		bank.Bandpass = append(bank.Bandpass, float32(math.Exp2(within(1, random))))
	}
	return bank
}

// longestBlock is the most samples that a block's spectra stand for, and how many more their windows take.
func longestBlock(p *kernels.Plan) (samples, history int) {
	samples, history = p.Correlator.MaxSpectra*p.Correlator.Stride(), p.Correlator.Window()-p.Correlator.Stride()
	if f := p.Beamformer; f != nil {
		// The first sample of a beam may start up to its length after the block does.
		samples = max(samples, f.Bank.MaxSpectra*f.Bank.Stride()+f.SampleLength())
		history = max(history, f.Bank.Window()-f.Bank.Stride())
	}
	return samples, history
}

// within is uniform from -limit to limit.
func within(limit float64, random *rand.Rand) float64 { return limit * (2*random.Float64() - 1) }

func ceilDiv(a, b int) int { return (a + b - 1) / b }
