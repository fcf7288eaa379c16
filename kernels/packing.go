package kernels

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// Limits on packed samples.
const (
	// maxFrameBytes lets kernels index the bits of a frame in 32 bits.
	maxFrameBytes = 1 << 28

	// MinPeak and MaxPeak bound Block.Peak and the largest level, so that sums of squares fit in a float32.
	MinPeak = 1e-12
	MaxPeak = 1e12
)

// Packing says where the samples of an input, a polarisation of a subband, lie in a frame. Bits count from the
// least significant of little-endian 32-bit words, and no field straddles a word.
//
// Time step t has its real part at the input's start + Offset(t), and its imaginary part Imag bits later.
type Packing struct {
	Step    int // bits from one time step to the next; like RunStep and Imag, it may be negative
	Run     int // time steps in a run, or 0 if there are no runs
	RunStep int // bits from one run to the next
	Imag    int // unused if the samples are real

	// Levels is the value of each of the 2^Bits codes. Fields of 32 bits have none: they are float32, and one that
	// is not a number, or whose magnitude is above Block.Peak, reads as zero.
	Levels []float32
}

// Offset is how many bits after an input's start a time step of a frame lies.
func (k *Packing) Offset(t int) int {
	if k.Run == 0 {
		return t * k.Step
	}
	return t/k.Run*k.RunStep + t%k.Run*k.Step
}

// Floats reports whether the samples are float32, so that blocks need a Peak.
func (f Format) Floats() bool { return f.Packing != nil && f.Bits == 32 }

// FloatPeak is a Block.Peak for some float32 samples: their largest magnitude, but at least MinPeak. It passes over
// those that are not numbers or are above MaxPeak, which therefore read as zero.
func FloatPeak(samples []byte) float32 {
	peak := float32(MinPeak)
	for ; len(samples) >= 4; samples = samples[4:] {
		if v := math.Float32frombits(binary.LittleEndian.Uint32(samples) &^ (1 << 31)); v > peak && v <= MaxPeak {
			peak = v
		}
	}
	return peak
}

// Peak bounds the magnitude of every real and imaginary part in a block.
func (p *Plan) Peak(b *Block) float32 {
	switch f := p.Format; {
	case f.Packing == nil:
		return float32(int(1) << (f.Bits - 1))
	case f.Floats():
		return b.Peak
	default:
		return max(slices.Max(f.Packing.Levels), -slices.Min(f.Packing.Levels))
	}
}

// IsInverted reports whether frequency falls in a station's subband, as it was sampled.
func (l Lane) IsInverted(station, subband int) bool {
	return len(l.Inverted) > 0 && l.Inverted[station][subband]
}

func (f Format) validate() error {
	k := f.Packing
	switch {
	case f.Pols != 1 && f.Pols != 2:
		return fmt.Errorf("%d polarisations: the choices are 1 and 2", f.Pols)
	case k != nil:
		return k.validate(f)
	case f.Bits != 4 && f.Bits != 8 && f.Bits != 16:
		return fmt.Errorf("%d-bit samples: the choices are 4, 8 and 16", f.Bits)
	case f.FrameSamples < 4 || !isPowerOfTwo(f.FrameSamples):
		return fmt.Errorf("%d samples in a frame: it must be a power of two, at least 4", f.FrameSamples)
	case f.Real:
		return errors.New("real samples need a packing")
	}
	return nil
}

func (k *Packing) validate(f Format) error {
	const most = 8 * maxFrameBytes
	switch {
	case (f.Bits < 1 || f.Bits > 16) && f.Bits != 32:
		return fmt.Errorf("%d-bit samples: the choices are 1 to 16, and 32", f.Bits)
	case f.FrameSamples < 1 || f.FrameSamples > most:
		return fmt.Errorf("%d samples in a frame: the limit is 1 to %d", f.FrameSamples, most)
	case k.Run < 0 || min(k.Step, k.RunStep, k.Imag) <= -most || max(k.Step, k.Run, k.RunStep, k.Imag) >= most:
		return fmt.Errorf("steps of %d, %d and %d bits, in runs of %d, fit in no frame", k.Step, k.RunStep, k.Imag, k.Run)
	case f.Floats() && len(k.Levels) == 0:
		return nil
	case f.Floats() || len(k.Levels) != 1<<f.Bits:
		return fmt.Errorf("%d levels for %d-bit samples", len(k.Levels), f.Bits)
	}
	// A level that is not a number makes the peak one too.
	if peak := max(slices.Max(k.Levels), -slices.Min(k.Levels)); !(peak >= MinPeak && peak <= MaxPeak) {
		return fmt.Errorf("levels of up to %g: the limit is %g to %g", peak, MinPeak, MaxPeak)
	}
	return nil
}

// extent returns the least and the greatest offset of an input's fields, and the set of their offsets modulo 32.
// Offsets are linear within a run and from run to run, so only the first 32 and the last two of each matter.
func (k *Packing) extent(f Format) (least, greatest int, residues uint32) {
	run := k.Run
	if run == 0 {
		run = f.FrameSamples
	}
	next := func(i, n int) int {
		if i < 32 {
			return i + 1
		}
		return max(i+1, n-2)
	}
	for r, runs := 0, (f.FrameSamples+run-1)/run; r < runs; r = next(r, runs) {
		for i, steps := 0, min(run, f.FrameSamples-r*run); i < steps; i = next(i, steps) {
			re := k.Offset(r*run + i)
			im := re
			if !f.Real {
				im += k.Imag
			}
			least, greatest = min(least, re, im), max(greatest, re, im)
			residues |= 1<<(re&31) | 1<<(im&31)
		}
	}
	return least, greatest, residues
}

func (p *Plan) validateStarts(lane Lane) error {
	f := p.Format
	switch {
	case lane.FrameBytes < 4 || lane.FrameBytes%4 != 0 || lane.FrameBytes > maxFrameBytes:
		return fmt.Errorf("frames of %d bytes: it must be a multiple of 4, up to %d", lane.FrameBytes, maxFrameBytes)
	case len(lane.Starts) != p.Stations:
		return fmt.Errorf("starts for %d stations, in a plan of %d", len(lane.Starts), p.Stations)
	case lane.Subbands() == 0:
		return errors.New("packed subbands need their frequencies")
	case len(lane.Inverted) > 0 && (len(lane.Inverted) != p.Stations ||
		slices.ContainsFunc(lane.Inverted, func(s []bool) bool { return len(s) != lane.Subbands() })):
		return fmt.Errorf("its sidebands are not those of %d stations and %d subbands", p.Stations, lane.Subbands())
	}
	least, greatest, residues := f.Packing.extent(f)
	for station, starts := range lane.Starts {
		if len(starts) != lane.Subbands()*f.Pols {
			return fmt.Errorf("station %d has %d inputs, for %d subbands of %d polarisations",
				station, len(starts), lane.Subbands(), f.Pols)
		}
		for _, start := range starts {
			if start < -least || start > 8*lane.FrameBytes-greatest-f.Bits {
				return fmt.Errorf("station %d: the samples from bit %d leave a frame of %d bytes", station, start, lane.FrameBytes)
			}
			if bits.Len32(bits.RotateLeft32(residues, start))-1+f.Bits > 32 {
				return fmt.Errorf("station %d: a sample from bit %d on straddles two 32-bit words", station, start)
			}
		}
	}
	return nil
}
