package kernels

import (
	"encoding/binary"
	"math"
	"math/cmplx"
)

// sample decodes sample n, counted from the observation's start, with frequency rising.
func (r *reference) sample(station, subband, pol int, n int64) complex128 {
	format, in, lane := &r.plan.Format, &r.block.Inputs[station], &r.plan.Lanes[r.block.Lane]
	frame, step := int(n-in.First)/format.FrameSamples, int(n-in.First)%format.FrameSamples
	run, offset := in.Frames[0], frame*r.frameBytes
	if offset >= len(run) {
		run, offset = in.Frames[1], offset-len(run)
	}
	if format.Packing == nil {
		slot, re := run[offset+lane.Slots[station][subband]*format.SlotBytes():], 2*(step*format.Pols+pol)
		return complex(component(slot, re, format.Bits), component(slot, re+1, format.Bits))
	}

	bit, inverted := lane.Starts[station][subband*format.Pols+pol]+format.Packing.Offset(step), lane.IsInverted(station, subband)
	re := r.field(run[offset:], bit)
	if format.Real {
		if odd := (n%2 != 0) != r.block.OddOrigin; inverted && odd {
			re = -re
		}
		return complex(re, 0)
	}
	x := complex(re, r.field(run[offset:], bit+format.Packing.Imag))
	if inverted {
		return cmplx.Conj(x)
	}
	return x
}

// field is the value that lies at a bit of a packed frame.
func (r *reference) field(frame []byte, bit int) float64 {
	format, word := &r.plan.Format, binary.LittleEndian.Uint32(frame[bit/32*4:])
	if format.Bits < 32 {
		return float64(format.Packing.Levels[word>>(bit%32)&(1<<format.Bits-1)])
	}
	if value := float64(math.Float32frombits(word)); math.Abs(value) <= float64(r.block.Peak) {
		return value
	}
	return 0
}

// component is the ith integer of a slot.
func component(slot []byte, i, bits int) float64 {
	var value int
	switch bits {
	case 4:
		value = int(slot[i/2]>>(4*(i%2))) & 15
	case 8:
		value = int(slot[i])
	default:
		value = int(binary.LittleEndian.Uint16(slot[2*i:]))
	}
	if value >= 1<<(bits-1) {
		value -= 1 << bits
	}
	return float64(value)
}
