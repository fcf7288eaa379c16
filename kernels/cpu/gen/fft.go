package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// butterflies2 replaces pairs of points with their sum and difference. Points are [re, im][pitch], a step apart.
func (s isa) butterflies2() {
	s.begin("butterflies2", "data *float32, pitch, step, pairs, n int")
	point, pitch, step, r := param("data"), paramBytes("pitch"), paramBytes("step"), registers(s.full, 0, 3)
	loop("pair", param("pairs"), 1, func() {
		re, im := clone(point), clone(point)
		build.ADDQ(pitch, im)
		loop("vector", param("n"), s.lanes, func() {
			for _, part := range []reg.Register{re, im} {
				build.VMOVUPS(at(part, 0), r[0])
				build.VMOVUPS(indexed(part, step, 1), r[1])
				sumAndDifference(r[0], r[1], r[2], at(part, 0), indexed(part, step, 1))
			}
			advance(s.bytes(), re, im)
		})
		build.LEAQ(indexed(point, step, 2), point)
	})
	end()
}

func sumAndDifference(a, b, spare reg.Register, sum, difference operand.Mem) {
	build.VADDPS(b, a, spare)
	build.VMOVUPS(spare, sum)
	build.VSUBPS(b, a, spare)
	build.VMOVUPS(spare, difference)
}

// butterflies4 joins groups of four transforms of quarter points, which come in the order 0, 2, 1, 3.
func (s isa) butterflies4() {
	s.begin("butterflies4", "data *float32, pitch, step, groups, quarter, n int, twiddles *complex64, turn int")
	point, step, turn, apart := param("data"), paramBytes("step"), param("turn"), param("quarter")
	build.IMULQ(step, apart)
	apart3, angle, w := triple(apart), build.GP64(), registers(s.full, 10, 6)
	build.SHLQ(operand.U8(3), turn)
	loop("group", param("groups"), 1, func() {
		build.XORQ(angle, angle)
		loop("point", param("quarter"), 1, func() {
			twiddles := param("twiddles")
			for i, m := range []operand.Mem{
				indexed(twiddles, angle, 2), indexed(twiddles, angle, 1), indexed(twiddles, triple(angle), 1),
			} {
				build.VBROADCASTSS(m, w[2*i])
				build.VBROADCASTSS(m.Offset(4), w[2*i+1])
			}
			re, im := clone(point), paramBytes("pitch")
			build.ADDQ(re, im)
			loop("vector", param("n"), s.lanes, func() {
				s.butterfly4(four(re, apart, apart3), four(im, apart, apart3), w)
				advance(s.bytes(), re, im)
			})
			build.ADDQ(step, point)
			build.ADDQ(turn, angle)
		})
		build.ADDQ(apart3, point)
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
