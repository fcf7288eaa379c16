package randomblock

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/skyledger/skyledger/kernels"
)

// floatSteps is the full scale of float32 samples, in units of the faintest signal.
const floatSteps = 1 << 15

// encoder writes values into a block's frames, in steps of the quantiser from -full to full.
type encoder struct {
	plan  *kernels.Plan
	block *kernels.Block
	full  float64
	codes []uint32 // of a packing, by rising level
}

func newEncoder(p *kernels.Plan, b *kernels.Block) *encoder {
	e, k := &encoder{plan: p, block: b}, p.Format.Packing
	switch {
	case k == nil:
		e.full = float64(int(1)<<(p.Format.Bits-1) - 1)
	case p.Format.Floats():
		e.full = floatSteps - 1
	default:
		e.full = float64(len(k.Levels)-1) / 2
		for code := range k.Levels {
			e.codes = append(e.codes, uint32(code))
		}
		slices.SortFunc(e.codes, func(a, b uint32) int { return cmp.Compare(k.Levels[a], k.Levels[b]) })
	}
	return e
}

// write writes values, [sample][polarisation], from sample n on. They must all lie in one frame. An inverted band
// is written inverted, so that every station shows the same sky.
func (e *encoder) write(station, subband int, n int64, values []complex128) {
	format, in, lane := e.plan.Format, e.block.Inputs[station], &e.plan.Lanes[e.block.Lane]
	frame, step := int(n-in.First)/format.FrameSamples, int(n-in.First)%format.FrameSamples
	run, offset := in.Frames[0], frame*e.plan.FrameBytes(e.block.Lane)
	if offset >= len(run) {
		run, offset = in.Frames[1], offset-len(run)
	}
	if format.Packing == nil {
		offset += lane.Slots[station][subband]*format.SlotBytes() + step*format.Pols*format.Bits/4
		pack(run[offset:], values, format.Bits)
		return
	}
	for i, value := range values {
		t, re, im := i/format.Pols, real(value), imag(value)
		if lane.IsInverted(station, subband) {
			im = -im
			if format.Real && ((n+int64(t))%2 != 0) != e.block.OddOrigin {
				re = -re
			}
		}
		bit := lane.Starts[station][subband*format.Pols+i%format.Pols] + format.Packing.Offset(step+t)
		e.put(run[offset:], bit, re)
		if !format.Real {
			e.put(run[offset:], bit+format.Packing.Imag, im)
		}
	}
}

// put sets one field of a packed frame.
func (e *encoder) put(frame []byte, bit int, value float64) {
	word, levels := frame[bit/32*4:], len(e.codes)
	if levels == 0 {
		binary.LittleEndian.PutUint32(word, math.Float32bits(float32(value/floatSteps)*e.block.Peak))
		return
	}
	code := e.codes[min(max(int(value+float64(levels/2)), 0), levels-1)]
	others := binary.LittleEndian.Uint32(word) &^ (uint32(levels-1) << (bit % 32))
	binary.LittleEndian.PutUint32(word, others|code<<(bit%32))
}

// pack rounds values, which must be in range, to their wire form.
func pack(out []byte, values []complex128, bits int) {
	const bias = 1 << 16 // makes truncation round to nearest, and falls outside every width
	for i, value := range values {
		re, im := int32(real(value)+bias+0.5), int32(imag(value)+bias+0.5)
		switch bits {
		case 4:
			out[i] = byte(re&15 | im<<4)
		case 8:
			binary.LittleEndian.PutUint16(out[2*i:], uint16(re&255|im<<8))
		default:
			binary.LittleEndian.PutUint32(out[4*i:], uint32(re&65535|im<<16))
		}
	}
}
