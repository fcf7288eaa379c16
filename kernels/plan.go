// Package kernels defines the maths of Skyledger: the plan of an observation, the blocks that a backend
// processes, the filter design, and a float64 reference. docs/conventions.md gives the formulas.
package kernels

import (
	"errors"
	"fmt"
	"math/bits"
)

// Limits on a plan.
const (
	MaxStations = 1024
	MaxChannels = 4096
	MaxTaps     = 64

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
}

// Subbands is the number of subbands in the lane.
func (l Lane) Subbands() int { return len(l.Slots[0]) }

// Plan is everything about an observation that a backend needs and that never changes during it.
type Plan struct {
	Stations   int
	Format     Format
	Lanes      []Lane
	Correlator FilterBank

	MaxFrames int // the most frames that one station brings to one block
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
	bank, inputs := p.Correlator, float64(p.Stations*p.Format.Pols)
	samples := float64(p.MaxSubbands()) * float64(bank.MaxSpectra*bank.Stride()) * inputs
	operations = samples * (float64(4*bank.Taps+5*bits.Len(uint(bank.Stride()))) + 4*inputs)
	return operations, samples*float64(p.Format.Bits)/4 + 4*float64(p.MaxSubbands())*float64(p.VisibilityFloats())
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
	}
	for i := range p.Lanes {
		if err := p.validateLane(i); err != nil {
			return fmt.Errorf("lane %d: %w", i, err)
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
	frame := float64(lane.FrameSlots) * float64(p.Format.FrameSamples) * float64(p.Format.Pols*p.Format.Bits) / 4
	if size := float64(p.MaxFrames) * frame; size > MaxStationBytes {
		return fmt.Errorf("a block holds %.0f bytes of each station, and the limit is %d: shorten the blocks",
			size, MaxStationBytes)
	}
	return nil
}

func isPowerOfTwo(n int) bool { return n > 0 && bits.OnesCount(uint(n)) == 1 }
