package main

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These routines are for AVX-512 alone. A panel is four pairs of inputs: [spectrum][pair][input][re, im].
const (
	panelPairs = 4
	pairsOfA   = 2
	rowsOfA    = 4 * pairsOfA
)

// panel makes a panel from four pairs, [pair][input][re, im][pitch].
func (s isa) panel() {
	s.begin("panel", "out, in *float32, pitch, n int")
	out, in, pitch := param("out"), param("in"), paramBytes("pitch")
	pitch3, ahead := triple(pitch), build.GP64()
	build.IMUL3Q(operand.U32(s.lanes), pitch, ahead)
	build.ADDQ(in, ahead) // the next four pairs
	rows, spare := registers(s.full, 0, s.lanes), registers(s.full, s.lanes, s.lanes)
	loop("square", param("n"), s.lanes, func() {
		row := clone(in)
		for i := 0; i < s.lanes; i += 4 {
			for j, m := range four(row, pitch, pitch3) {
				build.VMOVUPS(m, rows[i+j])
			}
			build.LEAQ(indexed(row, pitch, 4), row)
		}
		for i := range s.lanes {
			build.PREFETCHT0(at(ahead, i*s.bytes()))
		}
		for i, spectrum := range s.transpose(rows, spare) {
			build.VMOVUPS(spectrum, at(out, i*s.bytes()))
		}
		advance(s.bytes(), in)
		advance(s.lanes*s.bytes(), out, ahead)
	})
	end()
}

// outer correlates the two pairs at a with all pairs of some panels at b, in each of some channels.
//
// The sums for successive pairs of b lie a step apart, and each step is longer by growth. Those for the two pairs of
// a lie growth apart. Bit (2 × pair of b + pair of a) of wanted says whether to touch them at all, and what they held
// is masked with keep.
func (s isa) outer(panels int) {
	s.begin(fmt.Sprint("outer", panels), "out *float32, step, growth int, wanted, keep uint32, "+
		"a *float32, aStep int, b *float32, bStep, pitch, n, channels int")
	sums := registers(s.full, 16, rowsOfA*panels) // [row of a][panel]
	x, y := registers(s.full, 0, 2), registers(s.full, 2, panels)
	results, channels := build.AllocLocal(len(sums)/2*s.bytes()), build.AllocLocal(8)
	out, a, b := param("out"), param("a"), param("b")
	pitch, growth := paramBytes("pitch"), paramBytes("growth")
	pitch3, panelBytes := triple(pitch), build.GP64()
	build.IMUL3Q(operand.U32(s.lanes), pitch, panelBytes)
	build.MOVQ(param("channels"), channels)

	build.Label("channel")
	zero(sums)
	first, second, spectrum, ahead := clone(a), build.GP64(), clone(b), build.GP64()
	build.LEAQ(indexed(first, pitch, 4), second)
	build.LEAQ(indexed(first, pitch, rowsOfA), ahead) // the next two pairs
	sum, step := clone(out), paramBytes("step")
	loop("spectra", param("n"), s.lanes, func() {
		// The sums are fetched a few at a time, so that they do not hold up the loads of b.
		build.PREFETCHT0(at(sum, 0))
		build.PREFETCHT0(indexed(sum, growth, 1))
		build.ADDQ(step, sum)
		build.ADDQ(growth, step)
		for i := range s.lanes {
			if bytes := 4 * i * rowsOfA; bytes%s.bytes() == 0 {
				build.PREFETCHT1(at(ahead, bytes))
			}
			for p, m := range []operand.Mem{at(spectrum, 0), indexed(spectrum, panelBytes, 1)}[:panels] {
				build.VMOVUPS(m.Offset(i*s.bytes()), y[p])
			}
			for r, row := range append(four(first, pitch, pitch3), four(second, pitch, pitch3)...) {
				build.VBROADCASTSS(row.Offset(4*i), x[r%2])
				for p := range panels {
					build.VFMADD231PS(x[r%2], y[p], sums[r*panels+p])
				}
			}
		}
		advance(s.bytes(), first, second)
		advance(rowsOfA*s.bytes(), ahead)
		advance(s.lanes*s.bytes(), spectrum)
	})
	s.conjugateProducts(sums, panels, results)
	s.addProducts(results, panels, clone(out), growth)
	advance(8*4, out)
	build.ADDQ(paramBytes("aStep"), a)
	build.ADDQ(paramBytes("bStep"), b)
	build.DECQ(channels)
	build.JG(operand.LabelRef("channel"))
	end()
}

// conjugateProducts joins the sums of re(a) × b and im(a) × b into those of conj(a) × b: [input of a][panel].
// The four real products are summed apart until here, which makes a pair's products with itself exactly Hermitian.
func (s isa) conjugateProducts(sums []reg.Register, panels int, results operand.Mem) {
	ones, one := registers(s.full, 0, 1)[0], build.GP32()
	build.MOVL(operand.U32(math.Float32bits(1)), one)
	build.VPBROADCASTD(one, ones)
	for input := range rowsOfA / 2 {
		for p := range panels {
			re, im := sums[2*input*panels+p], sums[(2*input+1)*panels+p]
			build.VPERMILPS(operand.U8(0xb1), im, im) // swaps neighbours
			build.VFMSUBADD231PS(ones, re, im)
			build.VMOVUPS(im, results.Offset((input*panels+p)*s.bytes()))
		}
	}
}

// addProducts takes the eight results of each two pairs to their sums.
func (s isa) addProducts(results operand.Mem, panels int, out, growth reg.Register) {
	r, step, input := registers(reg.S256, 0, 3), paramBytes("step"), panels*s.bytes()
	keep, product, held := r[0], r[1], r[2]
	build.VPBROADCASTD(build.Load(build.Param("keep"), build.GP32()), keep)
	wanted := build.Load(build.Param("wanted"), build.GP32())
	for b := range panels * panelPairs {
		for a, sums := range []operand.Mem{at(out, 0), indexed(out, growth, 1)} {
			next, first := fmt.Sprintf("after%d_%d", b, a), results.Offset(2*a*input+16*b)
			build.TESTL(operand.U32(1<<(b*pairsOfA+a)), wanted)
			build.JE(operand.LabelRef(next))
			build.VMOVUPS(first, as(reg.S128, product))
			build.VINSERTF128(operand.U8(1), first.Offset(input), product, product)
			build.VANDPS(sums, keep, held)
			build.VADDPS(held, product, product)
			build.VMOVUPS(product, sums)
			build.Label(next)
		}
		build.ADDQ(step, out)
		build.ADDQ(growth, step)
	}
}
