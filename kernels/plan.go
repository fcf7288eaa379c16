// Package kernels defines the maths of Skyledger: the plan of an observation, the blocks that a backend
// processes, the filter design, and a float64 reference. docs/conventions.md gives the formulas.
package kernels

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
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

// Format says how samples are packed into frames. A frame is a packet's payload, as it was on the wire:
// [slot][time][polarisation][re, im], two's complement, little-endian, low nibble first.
type Format struct {
	Bits         int // of one component: 4, 8 or 16
	Pols         int // 1 or 2
	FrameSamples int // time steps in a frame: a power of two, at least 4
}

// SlotBytes is the size of one slot of a frame.
func (f Format) SlotBytes() int { return f.FrameSamples * f.Pols * 2 * f.Bits / 8 }

// Lane is a group of subbands that share packets.
type Lane struct {
	FrameSlots int     // slots in a frame
	Slots      [][]int // [station][subband of the lane]: the slot that carries it

	CentresHz []float64 // [subband of the lane]; needed only for delays
	Pointings []int     // [subband of the lane]; if empty, all have pointing 0
}

// Pointing is the one that a subband of the lane has.
func (l Lane) Pointing(subband int) int {
	if len(l.Pointings) == 0 {
		return 0
	}
	return l.Pointings[subband]
}

// Subbands is the number of subbands in the lane.
func (l Lane) Subbands() int { return len(l.Slots[0]) }

// Plan is everything about an observation that a backend needs and that never changes during it.
type Plan struct {
	Stations   int
	Format     Format
	Lanes      []Lane
	Correlator FilterBank  // with no channels, there is no correlator
	Beamformer *Beamformer // or nil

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
func (p *Plan) FrameBytes(lane int) int { return p.Lanes[lane].FrameSlots * p.Format.SlotBytes() }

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
	pass := func(bank FilterBank, perSample float64) {
		samples := float64(p.MaxSubbands()) * float64(bank.MaxSpectra*bank.Stride()) * inputs
		operations += samples * (float64(4*bank.Taps+5*bits.Len(uint(bank.Stride()))) + perSample)
		bytes = max(bytes, samples*float64(p.Format.Bits)/4)
	}
	pass(p.Correlator, 4*inputs)
	if f := p.Beamformer; f != nil {
		beams := 0
		for _, b := range f.Beams {
			beams = max(beams, b.Coherent)
		}
		pass(f.Bank, 8*float64(beams+2))
	}
	return operations, bytes + 4*float64(p.ResultFloats())
}

// Validate reports the first thing in the plan that no backend could run.
func (p *Plan) Validate() error {
	switch f := p.Format; {
	case p.Stations < 1 || p.Stations > MaxStations:
		return fmt.Errorf("%d stations: the limit is 1 to %d", p.Stations, MaxStations)
	case f.Bits != 4 && f.Bits != 8 && f.Bits != 16:
		return fmt.Errorf("%d-bit samples: the choices are 4, 8 and 16", f.Bits)
	case f.Pols != 1 && f.Pols != 2:
		return fmt.Errorf("%d polarisations: the choices are 1 and 2", f.Pols)
	case f.FrameSamples < 4 || !isPowerOfTwo(f.FrameSamples):
		return fmt.Errorf("%d samples in a frame: it must be a power of two, at least 4", f.FrameSamples)
	case len(p.Lanes) == 0:
		return errors.New("the plan has no lanes")
	case p.MaxFrames < 1:
		return errors.New("the plan allows no frames in a block")
	case p.Pointings < 0 || p.Pointings > MaxPointings:
		return fmt.Errorf("%d pointings: the limit is %d", p.Pointings, MaxPointings)
	case p.MaxCells < 0 || p.MaxCells > 0 && !(p.SampleRateHz > 0):
		return errors.New("delays need a sample rate")
	}
	for i := range p.Lanes {
		if err := p.validateLane(i); err != nil {
			return fmt.Errorf("lane %d: %w", i, err)
		}
	}
	if p.Beamformer != nil {
		if err := p.Beamformer.validate(p); err != nil {
			return fmt.Errorf("beamformer: %w", err)
		}
		if !p.Correlates() {
			return nil
		}
	}
	return p.Correlator.validate()
}

func (p *Plan) validateLane(index int) error {
	lane := p.Lanes[index]
	if len(lane.Slots) != p.Stations {
		return fmt.Errorf("slots for %d stations, in a plan of %d", len(lane.Slots), p.Stations)
	}
	for station, slots := range lane.Slots {
		if len(slots) == 0 || len(slots) != lane.Subbands() {
			return fmt.Errorf("station %d has %d subbands and station 0 has %d", station, len(slots), lane.Subbands())
		}
		for _, slot := range slots {
			if slot < 0 || slot >= lane.FrameSlots {
				return fmt.Errorf("station %d uses slot %d of a frame of %d", station, slot, lane.FrameSlots)
			}
		}
	}
	if n := len(lane.CentresHz); n != lane.Subbands() && (n > 0 || p.MaxCells > 0) {
		return fmt.Errorf("frequencies for %d of its %d subbands", n, lane.Subbands())
	}
	if n := len(lane.Pointings); n != lane.Subbands() && n > 0 ||
		slices.ContainsFunc(lane.Pointings, func(i int) bool { return i < 0 || i >= p.PointingCount() }) {
		return fmt.Errorf("its subbands do not each have one of %d pointings", p.PointingCount())
	}
	frame := float64(lane.FrameSlots) * float64(p.Format.FrameSamples) * float64(p.Format.Pols*p.Format.Bits) / 4
	if size := float64(p.MaxFrames) * frame; size > MaxStationBytes {
		return fmt.Errorf("a block holds %.0f bytes of each station, and the limit is %d: shorten the blocks",
			size, MaxStationBytes)
	}
	return nil
}

func isPowerOfTwo(n int) bool { return n > 0 && bits.OnesCount(uint(n)) == 1 }
