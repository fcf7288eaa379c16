package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// column copies a vector of floats from each of some rows.
func (s isa) column() {
	s.begin("column", "out, in *float32, step, rows int")
	out, in, step, v := param("out"), param("in"), paramBytes("step"), registers(s.full, 0, 1)[0]
	loop("row", param("rows"), 1, func() {
		build.VMOVUPS(at(in, 0), v)
		build.VMOVUPS(v, at(out, 0))
		build.ADDQ(step, in)
		advance(s.bytes(), out)
	})
	end()
}

// untangle makes channels c and N - c of a real transform from those points of a complex one.
func (s isa) untangle() {
	s.begin("untangle", "lowRe, lowIm, highRe, highIm *float32, n int, twiddle *complex64")
	parts, twiddle := []reg.Register{param("lowRe"), param("lowIm"), param("highRe"), param("highIm")}, param("twiddle")
	r := registers(s.full, 0, 10)
	ar, ai, br, bi, evenRe, evenIm, re, im, wr, wi := r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7], r[8], r[9]
	build.VBROADCASTSS(at(twiddle, 0), wr)
	build.VBROADCASTSS(at(twiddle, 4), wi)
	loop("vector", param("n"), s.lanes, func() {
		rows := []operand.Mem{at(parts[0], 0), at(parts[1], 0), at(parts[2], 0), at(parts[3], 0)}
		for i, row := range rows {
			build.VMOVUPS(row, r[i])
		}
		build.VADDPS(br, ar, evenRe)
		build.VSUBPS(bi, ai, evenIm)
		build.VADDPS(bi, ai, ai)
		build.VSUBPS(ar, br, br)
		multiply(ai, br, wr, wi, re, im)
		sumAndDifference(evenRe, re, ar, rows[0], rows[2])
		sumAndDifference(im, evenIm, ar, rows[1], rows[3])
		advance(s.bytes(), parts...)
	})
	end()
}

// moments adds n squared magnitudes to sums[0], and their squares to sums[1], in float64.
func (s isa) moments() {
	s.begin("moments", "sums *float64, re, im *float32, n int")
	sums, re, im := param("sums"), param("re"), param("im")
	r := registers(s.full, 0, 4)
	x, y := as(s.half, r[2]), as(s.half, r[3])
	zero(r[:2])
	loop("vector", param("n"), s.lanes/2, func() {
		build.VMOVUPS(at(re, 0), x)
		build.VMOVUPS(at(im, 0), y)
		build.VMULPS(x, x, x)
		build.VFMADD231PS(y, y, x)
		build.VCVTPS2PD(x, r[2])
		build.VADDPD(r[2], r[0], r[0])
		build.VFMADD231PD(r[2], r[2], r[1])
		advance(s.bytes()/2, re, im)
	})
	four := registers(reg.S256, 0, 3)
	for i := 0; i < 2 && s.lanes == 16; i++ {
		build.VEXTRACTF64X4(operand.U8(1), r[i], four[2])
		build.VADDPD(four[2], four[i], four[i])
	}
	two := registers(reg.S128, 0, 2)
	build.VHADDPD(four[1], four[0], four[0])
	build.VEXTRACTF128(operand.U8(1), four[0], two[1])
	build.VADDPD(two[1], two[0], two[0])
	build.VADDPD(at(sums, 0), two[0], two[0])
	build.VMOVUPD(two[0], at(sums, 0))
	end()
}
