package cpu

import (
	"encoding/binary"

	"github.com/skyledger/skyledger/kernels"
)

// sampleBytes is the size of one time step of a slot.
func sampleBytes(f kernels.Format) int { return f.SlotBytes() / f.FrameSamples }

// wirePitch leaves a cache line between long strides. The FIR reads a little of each in turn, and at a large power
// of two apart they would evict each other.
func wirePitch(strideBytes int) int {
	const long, cacheLine = 512, 64
	if strideBytes < long {
		return strideBytes
	}
	return strideBytes + cacheLine
}

// gather copies a slot's samples, from first on, out of their frames. Those that the input lacks become zeros.
func gather(dst []byte, in kernels.Input, format kernels.Format, frameBytes, slot int, first int64) {
	size, slotBytes := sampleBytes(format), format.SlotBytes()
	skip := int(first-in.First) * size // bytes of the slot's stream that come before dst
	if skip < 0 {
		lacking := min(-skip, len(dst))
		clear(dst[:lacking])
		dst, skip = dst[lacking:], 0
	}
	at, within := skip/slotBytes*frameBytes+slot*slotBytes, skip%slotBytes
	for _, run := range in.Frames {
		for ; at < len(run) && len(dst) > 0; at += frameBytes {
			dst, within = dst[copy(dst, run[at+within:at+slotBytes]):], 0
		}
		at -= len(run)
	}
	clear(dst)
}

// unpacker fills a row with the complex values that lie step bytes apart in wire.
type unpacker func(dst row, wire []byte, step int)

func newUnpacker(bits int) unpacker {
	switch bits {
	case 4:
		return unpack4
	case 8:
		return unpack8
	default:
		return unpack16
	}
}

func unpack4(dst row, wire []byte, step int) {
	re, im := dst.re, dst.im[:len(dst.re)]
	for i := range re {
		v := int8(wire[i*step])
		re[i], im[i] = float32(v<<4>>4), float32(v>>4)
	}
}

func unpack8(dst row, wire []byte, step int) {
	re, im := dst.re, dst.im[:len(dst.re)]
	for i := range re {
		v := binary.LittleEndian.Uint16(wire[i*step : i*step+2])
		re[i], im[i] = float32(int8(v)), float32(int8(v>>8))
	}
}

func unpack16(dst row, wire []byte, step int) {
	re, im := dst.re, dst.im[:len(dst.re)]
	for i := range re {
		v := binary.LittleEndian.Uint32(wire[i*step : i*step+4])
		re[i], im[i] = float32(int16(v)), float32(int16(v>>16))
	}
}
