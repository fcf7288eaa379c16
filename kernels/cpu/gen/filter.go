package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// slots joins runs of size bytes, a multiple of 32, which lie a step apart.
func (s isa) slots() {
	s.begin("slots", "out, in *byte, size, step, count int")
	out, in, step, v := param("out"), param("in"), param("step"), registers(reg.S256, 0, 1)[0]
	loop("slot", param("count"), 1, func() {
		from := clone(in)
		loop("piece", param("size"), 32, func() {
			build.PREFETCHT0(indexed(from, step, 8))
			build.VMOVUPS(at(from, 0), v)
			build.VMOVUPS(v, at(out, 0))
			advance(32, from, out)
		})
		build.ADDQ(step, in)
	})
	end()
}

// unpack converts a vector of integers from each of some rows of wire.
func (s isa) unpack(bits int) {
	s.begin(fmt.Sprint("unpack", bits), "out *float32, wire *byte, step, rows int")
	out, wire, step := param("out"), param("wire"), param("step")
	r := registers(s.full, 0, 2)
	v, shifts, x := r[0], r[1], as(reg.S128, r[0])
	if bits == 4 {
		pair := build.GP64()
		build.MOVQ(operand.U64(24<<32|28), pair) // what takes the low nibble to the top, and then the high one
		build.VMOVQ(pair, x)
		build.VPBROADCASTQ(x, shifts)
	}
	loop("row", param("rows"), 1, func() {
		switch bits {
		case 4:
			if s.lanes == 8 {
				build.VMOVD(at(wire, 0), x)
			} else {
				build.VMOVQ(at(wire, 0), x)
			}
			build.VPUNPCKLBW(x, x, x)
			build.VPMOVSXBD(x, v)
			build.VPSLLVD(shifts, v, v)
			build.VPSRAD(operand.U8(28), v, v)
		case 8:
			build.VPMOVSXBD(at(wire, 0), v)
		default:
			build.VPMOVSXWD(at(wire, 0), v)
		}
		build.VCVTDQ2PS(v, v)
		build.VMOVUPS(v, at(out, 0))
		build.ADDQ(step, wire)
		advance(s.bytes(), out)
	})
	end()
}

// fir filters in, [time][lane], with weights, [tap][lane], and writes each lane's n results to its place in out,
// which is so many steps and pitches on. It sums a square of as many spectra as lanes, and turns that in registers.
func (s isa) fir() {
	s.begin("fir", "out *float32, pitch, step int, places *[2]int32, in, weights *float32, taps, n int")
	out, pitch, step, places, in := param("out"), paramBytes("pitch"), paramBytes("step"), param("places"), param("in")
	sums, spare := registers(s.full, 0, s.lanes), registers(s.full, s.lanes, s.lanes)
	offsets := build.AllocLocal(8 * s.lanes)
	for lane := range s.lanes {
		channel, row := build.GP64(), build.GP64()
		build.MOVLQSX(at(places, 8*lane), channel)
		build.MOVLQSX(at(places, 8*lane+4), row)
		build.IMULQ(step, channel)
		build.IMULQ(pitch, row)
		build.ADDQ(channel, row)
		build.MOVQ(row, offsets.Offset(8*lane))
	}
	place := func(lane int) operand.Mem {
		offset := build.GP64()
		build.MOVQ(offsets.Offset(8*lane), offset)
		return indexed(out, offset, 1)
	}
	loop("square", param("n"), s.lanes, func() {
		zero(sums)
		for lane := range s.lanes { // these arrive while the taps are summed
			build.PREFETCHT0(place(lane))
		}
		samples, weights := clone(in), param("weights")
		taps := param("taps")
		for _, together := range []int{4, 1} { // taps that share each load of a sample
			done := fmt.Sprint("done", together)
			build.SUBQ(operand.U8(together-1), taps)
			build.JLE(operand.LabelRef(done))
			loop(fmt.Sprint("taps", together), taps, together, func() {
				s.addTaps(sums, spare[:together], spare[together], samples, weights)
			})
			build.Label(done)
			build.ADDQ(operand.U8(together-1), taps)
		}
		for lane, series := range s.transpose(sums, spare) {
			build.VMOVUPS(series, place(lane))
		}
		advance(s.bytes(), out)
		advance(s.lanes*s.bytes(), in)
	})
	end()
}

// addTaps adds as many taps as w has registers to the sums of successive spectra, and moves on by as many.
func (s isa) addTaps(sums, w []reg.Register, x, samples, weights reg.Register) {
	for tap, r := range w {
		build.VMOVUPS(at(weights, tap*s.bytes()), r)
	}
	for i := range len(sums) + len(w) - 1 {
		build.VMOVUPS(at(samples, i*s.bytes()), x)
		for tap := max(0, i+1-len(sums)); tap <= min(i, len(w)-1); tap++ {
			build.VFMADD231PS(x, w[tap], sums[i-tap])
		}
	}
	advance(len(w)*s.bytes(), samples, weights)
}

// transpose turns the square in r, with t as room, and returns whichever holds the result.
func (s isa) transpose(r, t []reg.Register) []reg.Register {
	for i := 0; i < s.lanes; i += 2 {
		build.VUNPCKLPS(r[i+1], r[i], t[i])
		build.VUNPCKHPS(r[i+1], r[i], t[i+1])
	}
	for i := 0; i < s.lanes; i += 4 {
		for j := range 2 {
			build.VUNPCKLPD(t[i+j+2], t[i+j], r[i+2*j])
			build.VUNPCKHPD(t[i+j+2], t[i+j], r[i+2*j+1])
		}
	}
	if s.lanes == 8 {
		for i := range 4 {
			build.VPERM2F128(operand.U8(0x20), r[i+4], r[i], t[i])
			build.VPERM2F128(operand.U8(0x31), r[i+4], r[i], t[i+4])
		}
		return t
	}
	for _, apart := range []int{4, 8} {
		for i := range r {
			if i&apart == 0 {
				build.VSHUFF32X4(operand.U8(0x88), r[i+apart], r[i], t[i])
				build.VSHUFF32X4(operand.U8(0xdd), r[i+apart], r[i], t[i+apart])
			}
		}
		r, t = t, r
	}
	return r
}
