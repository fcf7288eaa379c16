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

// slotReader copies a slot's samples out of their frames. Those that the input lacks become zeros.
type slotReader struct {
	path                  path
	run, next             []byte
	slotBytes, frameBytes int
	lacking               int // bytes before the first frame
	at, within            int // of the next slot in run, and of the next byte in that slot
}

// newSlotReader starts at the sample first.
func newSlotReader(p path, in kernels.Input, format kernels.Format, frameBytes, slot int, first int64) slotReader {
	slotBytes, skip := format.SlotBytes(), int(first-in.First)*sampleBytes(format)
	lacking, skip := max(0, -skip), max(0, skip)
	return slotReader{p, in.Frames[0], in.Frames[1], slotBytes, frameBytes, lacking, skip/slotBytes*frameBytes + slot*slotBytes, skip % slotBytes}
}

// read fills dst with the next samples.
func (r *slotReader) read(dst []byte) {
	if r.lacking > 0 {
		n := min(r.lacking, len(dst))
		clear(dst[:n])
		dst, r.lacking = dst[n:], r.lacking-n
	}
	for len(dst) > 0 && len(r.run)+len(r.next) > 0 {
		switch run := r.run; {
		case r.at >= len(run):
			r.run, r.next, r.at = r.next, nil, r.at-len(run)
		case r.within == 0 && len(dst) >= r.slotBytes:
			slots := min(len(dst)/r.slotBytes, ceilDiv(len(run)-r.at, r.frameBytes))
			r.path.slots(dst, run[r.at:], r.slotBytes, r.frameBytes, slots)
			dst, r.at = dst[slots*r.slotBytes:], r.at+slots*r.frameBytes
		default:
			n := copy(dst, run[r.at+r.within:r.at+r.slotBytes])
			if dst, r.within = dst[n:], r.within+n; r.within == r.slotBytes {
				r.at, r.within = r.at+r.frameBytes, 0
			}
		}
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
