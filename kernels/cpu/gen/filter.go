package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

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

// fir filters in, [time][lane], with weights, [tap][lane], and writes each lane's n results to its row of out.
// It sums a square of as many spectra as lanes, and turns that in registers.
func (s isa) fir() {
	s.begin("fir", "out *float32, rows *int32, in, weights *float32, taps, n int")
	out, rows, in, pitch := param("out"), param("rows"), param("in"), paramBytes("n")
	sums, spare := registers(s.full, 0, s.lanes), registers(s.full, s.lanes, s.lanes)
	loop("square", param("n"), s.lanes, func() {
		zero(sums)
		samples, weights := clone(in), param("weights")
		loop("tap", param("taps"), 1, func() {
			build.VMOVUPS(at(weights, 0), spare[0])
			for i, sum := range sums {
				build.VFMADD231PS(at(samples, i*s.bytes()), spare[0], sum)
			}
			advance(s.bytes(), samples, weights)
		})
		for lane, series := range s.transpose(sums, spare) {
			row := build.GP64()
			build.MOVLQSX(at(rows, 4*lane), row)
			build.IMULQ(pitch, row)
			build.VMOVUPS(series, indexed(out, row, 1))
		}
		advance(s.bytes(), out)
		advance(s.lanes*s.bytes(), in)
	})
	end()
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

// butterfly2 replaces two runs of n floats, one after the other, with their sum and difference.
func (s isa) butterfly2() {
	s.begin("butterfly2", "data *float32, n int")
	data, apart, r := param("data"), paramBytes("n"), registers(s.full, 0, 3)
	loop("vector", param("n"), s.lanes, func() {
		build.VMOVUPS(at(data, 0), r[0])
		build.VMOVUPS(indexed(data, apart, 1), r[1])
		sumAndDifference(r[0], r[1], r[2], at(data, 0), indexed(data, apart, 1))
		advance(s.bytes(), data)
	})
	end()
}

func sumAndDifference(a, b, spare reg.Register, sum, difference operand.Mem) {
	build.VADDPS(b, a, spare)
	build.VMOVUPS(spare, sum)
	build.VSUBPS(b, a, spare)
	build.VMOVUPS(spare, difference)
}

// butterflies4 joins four transforms of quarter points, [point][re, im][n], which come in the order 0, 2, 1, 3.
func (s isa) butterflies4() {
	s.begin("butterflies4", "data *float32, quarter, n int, twiddles *complex64, turn int")
	re, pitch, twiddles, turn := param("data"), paramBytes("n"), param("twiddles"), param("turn")
	apart, angle := param("quarter"), build.GP64()
	build.IMULQ(pitch, apart)
	build.ADDQ(apart, apart)
	apart3 := triple(apart)
	build.SHLQ(operand.U8(3), turn)
	build.XORQ(angle, angle)
	w := registers(s.full, 10, 6)
	loop("point", param("quarter"), 1, func() {
		for i, m := range []operand.Mem{
			indexed(twiddles, angle, 2), indexed(twiddles, angle, 1), indexed(twiddles, triple(angle), 1),
		} {
			build.VBROADCASTSS(m, w[2*i])
			build.VBROADCASTSS(m.Offset(4), w[2*i+1])
		}
		im := clone(re)
		build.ADDQ(pitch, im)
		loop("vector", param("n"), s.lanes, func() {
			s.butterfly4(four(re, apart, apart3), four(im, apart, apart3), w)
			advance(s.bytes(), re, im)
		})
		build.MOVQ(im, re)
		build.ADDQ(turn, angle)
	})
	end()
}

func (s isa) butterfly4(re, im []operand.Mem, w []reg.Register) {
	x, y, t := registers(s.full, 0, 4), registers(s.full, 4, 4), registers(s.full, 8, 2)
	build.VMOVUPS(re[0], x[0])
	build.VMOVUPS(im[0], y[0])
	for i := 1; i < 4; i++ {
		build.VMOVUPS(re[i], t[0])
		build.VMOVUPS(im[i], t[1])
		multiply(t[0], t[1], w[2*i-2], w[2*i-1], x[i], y[i])
	}
	for _, pair := range [][]reg.Register{x[:2], y[:2], x[2:], y[2:]} {
		build.VADDPS(pair[1], pair[0], t[0])
		build.VSUBPS(pair[1], pair[0], pair[1])
		pair[0], t[0] = t[0], pair[0]
	}
	sumAndDifference(x[0], x[2], t[0], re[0], re[2])
	sumAndDifference(y[0], y[2], t[0], im[0], im[2])
	sumAndDifference(x[1], y[3], t[0], re[1], re[3])
	sumAndDifference(y[1], x[3], t[0], im[3], im[1])
}
