// Command gen writes the CPU backend's AVX2 and AVX-512 assembly, from one description of each routine that both have.
// It is a module of its own, so that building Skyledger does not need avo. Run `go generate ./kernels/cpu`.
//
// Lengths and steps arrive in floats, except those of wire data. Every count is positive, and every length in floats
// a whole number of vectors. The callers, in vector_amd64.go and panel_amd64.go, check the bounds.
package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// isa is an instruction set. Vector registers are numbered by hand, since only AVX-512 may use more than 16.
type isa struct {
	name       string
	lanes      int // float32s in a vector
	full, half reg.Spec
}

func main() {
	for _, s := range []isa{{"AVX2", 8, reg.S256, reg.S128}, {"AVX512", 16, reg.S512, reg.S256}} {
		s.slots()
		s.unpack(4)
		s.unpack(8)
		s.unpack(16)
		s.fir()
		s.butterflies2()
		s.butterflies4()
		s.spread()
		s.rotate()
		s.correlate()
		s.combine()
		s.power()
		s.column()
		s.untangle()
		s.moments()
		if s.lanes == 4*panelPairs {
			s.panel()
			s.outer(1)
			s.outer(2)
		}
	}
	build.Generate()
}

func (s isa) begin(name, parameters string) {
	build.TEXT(name+s.name, build.NOSPLIT, "func("+parameters+")")
	build.Pragma("noescape")
}

func end() {
	build.VZEROUPPER()
	build.RET()
}

func (s isa) bytes() int { return 4 * s.lanes }

// registers returns n vector registers of a width, from number first on.
func registers(width reg.Spec, first, n int) (list []reg.Register) {
	for i := range n {
		list = append(list, reg.Vector.Lookup(reg.Index(first+i), width))
	}
	return list
}

// as is the same register at another width.
func as(width reg.Spec, r reg.Register) reg.Register {
	return reg.Vector.Lookup(reg.ToPhysical(r).PhysicalIndex(), width)
}

func zero(list []reg.Register) {
	for _, r := range list {
		x := as(reg.S128, r)
		build.VXORPS(x, x, x)
	}
}

func param(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }

// paramBytes loads a number of floats, as bytes.
func paramBytes(name string) reg.Register {
	r := param(name)
	build.SHLQ(operand.U8(2), r)
	return r
}

func clone(r reg.Register) reg.Register {
	c := build.GP64()
	build.MOVQ(r, c)
	return c
}

func triple(r reg.Register) reg.Register {
	c := build.GP64()
	build.LEAQ(indexed(r, r, 2), c)
	return c
}

func at(base reg.Register, bytes int) operand.Mem { return operand.Mem{Base: base, Disp: bytes} }

func indexed(base, index reg.Register, scale uint8) operand.Mem {
	return operand.Mem{Base: base, Index: index, Scale: scale}
}

// four addresses four rows that lie a pitch apart.
func four(base, pitch, pitch3 reg.Register) []operand.Mem {
	return []operand.Mem{at(base, 0), indexed(base, pitch, 1), indexed(base, pitch, 2), indexed(base, pitch3, 1)}
}

func advance(bytes int, pointers ...reg.Register) {
	for _, p := range pointers {
		build.ADDQ(operand.U32(bytes), p)
	}
}

// loop repeats a body while it counts a register down to zero, in steps.
func loop(label string, count reg.Register, step int, body func()) {
	build.Label(label)
	body()
	build.SUBQ(operand.U8(step), count)
	build.JG(operand.LabelRef(label))
}

// multiply sets (re, im) to (xr, xi) × (wr, wi), in float32.
func multiply(xr, xi, wr, wi, re, im reg.Register) {
	build.VMULPS(xr, wr, re)
	build.VMULPS(xr, wi, im)
	build.VFNMADD231PS(xi, wi, re)
	build.VFMADD231PS(xi, wr, im)
}

// addTo adds a register to memory, and spoils it.
func addTo(r reg.Register, m operand.Mem) {
	build.VADDPS(m, r, r)
	build.VMOVUPS(r, m)
}
