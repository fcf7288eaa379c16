package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// correlate adds to out the products of the pair of inputs at a with each of some pairs at b. A pair is
// [input][re, im][pitch]. Each pair's eight sums lie a step after the last, and each step is longer by growth.
func (s isa) correlate() {
	s.begin("correlate", "out *float32, step, growth int, a, b *float32, pairs, pitch, n int")
	out, step, growth := param("out"), paramBytes("step"), paramBytes("growth")
	b, pitch, ahead := param("b"), paramBytes("pitch"), param("a")
	pitch3 := triple(pitch)
	build.LEAQ(indexed(ahead, pitch, 4), ahead)
	sums, x, y := registers(s.full, 0, 8), registers(s.full, 8, 4), registers(s.full, 12, 4)
	loop("pair", param("pairs"), 1, func() {
		// The next call takes the next pair as a, and its sums lie one growth further on.
		build.PREFETCHT0(indexed(out, growth, 1))
		zero(sums)
		first, second := param("a"), clone(b)
		loop("vector", param("n"), s.lanes, func() {
			build.PREFETCHT0(at(ahead, 0))
			for i := range 4 {
				build.VMOVUPS(four(first, pitch, pitch3)[i], x[i])
				build.VMOVUPS(four(second, pitch, pitch3)[i], y[i])
			}
			for i := range 4 {
				build.VFMADD231PS(x[i&2], y[i%2*2], sums[2*i])
				build.VFMADD231PS(x[i&2], y[i%2*2+1], sums[2*i+1])
			}
			for i := range 4 {
				build.VFMADD231PS(x[i&2+1], y[i%2*2+1], sums[2*i])
				build.VFNMADD231PS(x[i&2+1], y[i%2*2], sums[2*i+1])
			}
			advance(s.bytes(), first, second)
			advance(s.bytes()/2, ahead)
		})
		addTo(s.reduce(sums, x[0]), at(out, 0))
		build.ADDQ(step, out)
		build.ADDQ(growth, step)
		build.LEAQ(indexed(b, pitch, 4), b)
	})
	end()
}

// reduce returns a register whose eight floats are the totals of eight vectors.
func (s isa) reduce(r []reg.Register, spare reg.Register) reg.Register {
	for i := 0; i < 8; i += 2 {
		build.VUNPCKHPS(r[i+1], r[i], spare)
		build.VUNPCKLPS(r[i+1], r[i], r[i])
		build.VADDPS(spare, r[i], r[i])
	}
	low, high, t := as(reg.S256, r[0]), as(reg.S256, r[4]), as(reg.S256, spare)
	for i := 0; i < 8; i += 4 {
		build.VUNPCKHPD(r[i+2], r[i], spare)
		build.VUNPCKLPD(r[i+2], r[i], r[i])
		build.VADDPS(spare, r[i], r[i])
		if y := as(reg.S256, r[i]); s.lanes == 16 {
			build.VEXTRACTF64X4(operand.U8(1), r[i], t)
			build.VADDPS(t, y, y)
		}
	}
	build.VPERM2F128(operand.U8(0x21), high, low, t)
	build.VBLENDPS(operand.U8(0xf0), high, low, low)
	build.VADDPS(t, low, low)
	return low
}

// combine adds to four beams, [beam][re, im][pitch], the weighted sums of stations' rows, which lie a step apart.
// The weights are [station][beam].
func (s isa) combine() {
	s.begin("combine", "out, rows *float32, pitch, step int, weights *complex64, stations, n int")
	out, rows, pitch, step := param("out"), param("rows"), paramBytes("pitch"), paramBytes("step")
	sums, x, w := registers(s.full, 0, 8), registers(s.full, 8, 2), registers(s.full, 10, 2)
	loop("vector", param("n"), s.lanes, func() {
		zero(sums)
		row, weights := clone(rows), param("weights")
		loop("station", param("stations"), 1, func() {
			build.VMOVUPS(at(row, 0), x[0])
			build.VMOVUPS(indexed(row, pitch, 1), x[1])
			for beam := range 4 {
				re, im := sums[2*beam], sums[2*beam+1]
				build.VBROADCASTSS(at(weights, 8*beam), w[0])
				build.VBROADCASTSS(at(weights, 8*beam+4), w[1])
				build.VFMADD231PS(x[0], w[0], re)
				build.VFMADD231PS(x[0], w[1], im)
				build.VFNMADD231PS(x[1], w[1], re)
				build.VFMADD231PS(x[1], w[0], im)
			}
			build.ADDQ(step, row)
			advance(4*8, weights)
		})
		beam := clone(out)
		for _, sum := range sums {
			addTo(sum, at(beam, 0))
			build.ADDQ(pitch, beam)
		}
		advance(s.bytes(), out, rows)
	})
	end()
}

// power adds the squared magnitudes of a row to float64 sums.
func (s isa) power() {
	s.begin("power", "sums *float64, re, im *float32, n int")
	sums, re, im := param("sums"), param("re"), param("im")
	x, wide := registers(s.half, 0, 2), registers(s.full, 2, 1)[0]
	loop("vector", param("n"), s.lanes/2, func() {
		for i, part := range []reg.Register{re, im} {
			build.VMOVUPS(at(part, 0), x[i])
			build.VMULPS(x[i], x[i], x[i])
		}
		build.VADDPS(x[0], x[1], x[0])
		build.VCVTPS2PD(x[0], wide)
		build.VADDPD(at(sums, 0), wide, wide)
		build.VMOVUPD(wide, at(sums, 0))
		advance(s.bytes()/2, re, im)
		advance(s.bytes(), sums)
	})
	end()
}
