package cpu

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/skyledger/skyledger/kernels"
)

// tableSteps is the most time steps that a decoder keeps the offsets of.
const tableSteps = 1024

// decoder turns one input of packed frames into values: [sample][re, im], or [sample] if they are real.
type decoder struct {
	*kernels.Packing
	format kernels.Format
	parts  int // values in a sample

	// offsets is [time step][part], in bits. It covers whole runs, so that it serves anywhere in a frame, or the
	// start of one run if that is longer than the table.
	offsets []int32
	period  int // time steps after which the table starts again

	// bytes is [byte][value], if an input's fields fill whole bytes in order, and are narrower than one.
	bytes []float32
}

func newDecoder(format kernels.Format, h *heap) *decoder {
	k := format.Packing
	d := &decoder{Packing: k, format: format, parts: 2, period: format.FrameSamples}
	if format.Real {
		d.parts = 1
	}
	steps := tableSteps
	switch {
	case k.Run > tableSteps:
		d.period = k.Run
	case k.Run > 0:
		steps = tableSteps / k.Run * k.Run
		d.period = steps
	}
	d.offsets = allocate[int32](h, min(steps, format.FrameSamples)*d.parts)
	for i := range d.offsets {
		d.offsets[i] = int32(k.Offset(i/d.parts) + i%d.parts*k.Imag)
	}
	if bits := format.Bits; bits < 8 && 8%bits == 0 && k.Step == d.parts*bits && (format.Real || k.Imag == bits) &&
		(k.Run == 0 || k.Run > tableSteps || k.RunStep == k.Run*k.Step) {
		d.bytes = allocate[float32](h, 256*8/bits)
		for i := range d.bytes {
			d.bytes[i] = k.Levels[i*bits/8>>(i*bits%8)&(1<<bits-1)]
		}
	}
	return d
}

// source is one input of a block.
type source struct {
	kernels.Input
	frameBytes int
	start      int     // its first bit in a frame
	peak       float32 // the block's
}

// decode fills dst with an input's samples from first on. Those that the input lacks become zeros.
func (d *decoder) decode(dst []float32, in *source, first int64) {
	skip := int(first - in.First)
	if skip < 0 {
		lacking := min(-skip, len(dst)/d.parts) * d.parts
		clear(dst[:lacking])
		dst, skip = dst[lacking:], 0
	}
	length := d.format.FrameSamples
	frame, t := skip/length, skip%length
	for _, run := range in.Frames {
		frames := len(run) / in.frameBytes
		for ; frame < frames && len(dst) > 0; frame, t = frame+1, 0 {
			n := min(len(dst), (length-t)*d.parts)
			d.decodeFrame(dst[:n], run[frame*in.frameBytes:][:in.frameBytes], in, t)
			dst = dst[n:]
		}
		frame -= frames
	}
	clear(dst)
}

// decodeFrame fills dst from time step t of a frame on.
func (d *decoder) decodeFrame(dst []float32, frame []byte, in *source, t int) {
	for len(dst) > 0 {
		base, within := in.start, t%d.period
		offsets := d.offsets[within%tableSteps*d.parts:]
		offsets = offsets[:min(len(offsets), len(dst), (d.period-within)*d.parts)]
		base += d.Offset(t) - int(offsets[0])
		switch {
		case d.format.Bits == 32:
			decodeFloats(dst, frame, base, offsets, in.peak)
		case d.bytes != nil:
			d.decodeBytes(dst, frame, base, offsets)
		default:
			decodeLevels(dst, frame, base, offsets, d.Levels)
		}
		dst, t = dst[len(offsets):], t+len(offsets)/d.parts
	}
}

func word(frame []byte, bit uint) uint32 {
	at := bit / 32 * 4
	return binary.LittleEndian.Uint32(frame[at : at+4])
}

func decodeLevels(dst []float32, frame []byte, base int, offsets []int32, levels []float32) {
	dst, mask := dst[:len(offsets)], uint32(len(levels)-1)
	for i, offset := range offsets {
		bit := uint(base + int(offset))
		dst[i] = levels[word(frame, bit)>>(bit%32)&mask]
	}
}

func decodeFloats(dst []float32, frame []byte, base int, offsets []int32, peak float32) {
	// Magnitudes are in the order of their bits, and NaN is above them all.
	dst, limit := dst[:len(offsets)], math.Float32bits(peak)<<1
	for i, offset := range offsets {
		bits := word(frame, uint(base+int(offset)))
		if bits<<1 > limit {
			bits = 0
		}
		dst[i] = math.Float32frombits(bits)
	}
}

// decodeBytes looks up a byte at a time, and leaves only the ends to decodeLevels.
func (d *decoder) decodeBytes(dst []float32, frame []byte, base int, offsets []int32) {
	bits, first := d.format.Bits, base+int(offsets[0])
	head := min(-first&7/bits, len(offsets))
	if first%bits != 0 {
		head = len(offsets)
	}
	whole := frame[min(ceilDiv(first, 8), len(frame)):][:(len(offsets)-head)*bits/8]
	tail, out := head+len(whole)*8/bits, dst[head:]
	switch bits {
	case 1:
		lookUp[[8]float32](out, whole, d.bytes)
	case 2:
		lookUp[[4]float32](out, whole, d.bytes)
	default:
		lookUp[[2]float32](out, whole, d.bytes)
	}
	decodeLevels(dst, frame, base, offsets[:head], d.Levels)
	decodeLevels(dst[tail:], frame, base, offsets[tail:], d.Levels)
}

// lookUp copies each byte's row of a table, [byte][value], to dst.
func lookUp[Row [2]float32 | [4]float32 | [8]float32](dst []float32, bytes []byte, table []float32) {
	if len(bytes) == 0 {
		return
	}
	var row Row
	rows := (*[256]Row)(unsafe.Pointer(span(table, 256*len(row))))
	out := unsafe.Slice((*Row)(unsafe.Pointer(span(dst, len(bytes)*len(row)))), len(bytes))
	for i, b := range bytes {
		out[i] = rows[b]
	}
}
