// Package kernels defines the maths of Skyledger: the plan of an observation, the blocks that a backend
// processes, the filter design, and a float64 reference. docs/conventions.md gives the formulas.
package kernels

import (
	"math/bits"
)

// Limits on a plan.
const (
	MaxStations  = 1024
	MaxChannels  = 4096
	MaxTaps      = 64
	MaxPointings = 64
	MaxBeams     = 1024 // coherent ones

	// MaxStationBytes bounds one station's input to one block, so that kernels can index it in 32 bits.
	MaxStationBytes = 1 << 30
)

// Format says how samples are packed into frames. A frame is a packet's payload, as it was on the wire. Without a
// Packing it is LOFAR's: [slot][time][polarisation][re, im], two's complement, little-endian, low nibble first.
type Format struct {
	Bits         int // of one component: 4, 8 or 16; with a Packing, 1 to 16 or 32
	Pols         int // 1 or 2
	FrameSamples int // time steps in a frame: a power of two, at least 4; with a Packing, any number

	Real    bool     `json:",omitempty"` // the samples have no imaginary part; needs a Packing
	Packing *Packing `json:",omitempty"`
}

// SlotBytes is the size of one slot of a frame that has no Packing.
func (f Format) SlotBytes() int { return f.FrameSamples * f.Pols * 2 * f.Bits / 8 }

// Lane is a group of subbands that share packets.
type Lane struct {
	FrameSlots int     // slots in a frame
	Slots      [][]int // [station][subband of the lane]: the slot that carries it

	// With a Packing, these two take the place of the slots. Starts is [station][subband of the lane][polarisation],
	// the last two axes flat: the bit of a frame at which an input's first real part lies.
	FrameBytes int     `json:",omitempty"` // a multiple of 4
	Starts     [][]int `json:",omitempty"`

	// Inverted is [station][subband of the lane], or empty, and needs a Packing. An inverted band is conjugated if
	// complex. If real it is multiplied by (-1)^n, n being the absolute index of the sample that is read.
	Inverted [][]bool `json:",omitempty"`

	// CentresHz is the middle of each subband of the lane. Delays need it, and so does a Packing: it is what counts
	// the subbands.
	CentresHz []float64
	Pointings []int // [subband of the lane]; if empty, all have pointing 0

	// Blanked is the channels that are always flagged, of the correlator and of the beamformer. Each is
	// [subband of the lane][channel], flat, or empty.
	Blanked [2][]bool `json:",omitzero"`
}

// Pointing is the one that a subband of the lane has.
func (l Lane) Pointing(subband int) int {
	if len(l.Pointings) == 0 {
		return 0
	}
	return l.Pointings[subband]
}

// Subbands is the number of subbands in the lane.
func (l Lane) Subbands() int {
	if len(l.Starts) > 0 {
		return len(l.CentresHz)
	}
	return len(l.Slots[0])
}

// Plan is everything about an observation that a backend needs and that never changes during it.
type Plan struct {
	Stations   int
	Format     Format
	Lanes      []Lane
	Correlator FilterBank  // with no channels, there is no correlator
	Beamformer *Beamformer // or nil
	Kurtosis   *Kurtosis   `json:",omitempty"` // or nil

	SampleRateHz float64 // W; needed only for delays and calibration
	Pointings    int     // directions that subbands are phased to; 0 counts as 1

	MaxFrames int // the most frames that one station brings to one block
	MaxCells  int // the most cells of delays in one block; 0 where there are no delays
}

// PointingCount is the length of every axis of pointings.
func (p *Plan) PointingCount() int { return max(p.Pointings, 1) }

// Correlates reports whether the plan makes visibilities.
func (p *Plan) Correlates() bool { return p.Correlator.Channels != 0 }

// ResultFloats is the most values that one block makes: visibilities and beams.
func (p *Plan) ResultFloats() (most int) {
	for i, lane := range p.Lanes {
		floats := lane.Subbands() * p.VisibilityFloats()
		if p.Beamformer != nil {
			floats += p.BeamFloats(i, lane.Subbands(), p.Beamformer.Bank.MaxSpectra)
		}
		most = max(most, floats)
	}
	return most
}

// FrameBytes is the size of a frame of a lane.
func (p *Plan) FrameBytes(lane int) int {
	if p.Format.Packing != nil {
		return p.Lanes[lane].FrameBytes
	}
	return p.Lanes[lane].FrameSlots * p.Format.SlotBytes()
}

// Baselines counts the pairs of stations, autocorrelations included.
func (p *Plan) Baselines() int { return p.Stations * (p.Stations + 1) / 2 }

// Baseline is the index of the pair of stations a <= b.
func Baseline(a, b int) int { return b*(b+1)/2 + a }

// VisibilityFloats is the length of one subband's visibilities: [baseline][channel][product][re, im].
func (p *Plan) VisibilityFloats() int {
	return p.Baselines() * p.Correlator.Channels * p.Format.Pols * p.Format.Pols * 2
}

// MaxSubbands is the number of subbands in the widest lane.
func (p *Plan) MaxSubbands() int {
	most := 0
	for _, lane := range p.Lanes {
		most = max(most, lane.Subbands())
	}
	return most
}

// Work estimates the floating-point operations of the largest block, and the bytes of its frames and results.
func (p *Plan) Work() (operations, bytes float64) {
	inputs := float64(p.Stations * p.Format.Pols)
	parts := 2.0 // of a sample
	if p.Format.Real {
		parts = 1
	}
	pass := func(bank FilterBank, perChannel float64) {
		if p.Kurtosis != nil {
			perChannel += 6
		}
		spectra := float64(p.MaxSubbands()) * float64(bank.MaxSpectra) * inputs
		operations += spectra * float64(bank.Channels) * (float64(4*bank.Taps+5*bits.Len(uint(bank.Stride()))) + perChannel)
		bytes = max(bytes, spectra*float64(bank.Stride())*parts*float64(p.Format.Bits)/8)
	}
	pass(p.Correlator, 4*inputs)
	if f := p.Beamformer; f != nil {
		beams := 0
		for _, b := range f.Beams {
			beams = max(beams, b.Coherent)
		}
		pass(f.Bank, 8*float64(beams+2))
	}
	return operations, bytes + 4*float64(p.ResultFloats()) + float64(p.FlagBytes())
}
