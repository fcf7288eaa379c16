// Command bulk writes the assembly of internal/bulk. It lies here to share the module that has avo.
// Run `go generate ./internal/bulk`.
//
// Every count is positive and a whole number of steps. The callers check that, and the bounds.
package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	lineBytes  = 64
	stepFloats = 8

	// aheadBytes reaches into the next page, which a processor's own prefetcher does not.
	aheadBytes = 4096
)

func main() {
	stream("streamAVX2", reg.Y0, reg.Y1)
	stream("streamAVX512", reg.Z0)

	build.TEXT("fence", build.NOSPLIT, "func()")
	build.SFENCE()
	build.RET()

	scale("scale32AVX2", "float32", 4, func(from operand.Mem, to reg.Register) { build.VCVTPS2PD(from, to) })
	scale("scale64AVX2", "float64", 8, func(from operand.Mem, to reg.Register) { build.VMOVUPD(from, to) })

	begin("addAVX2", "dst *float64, src *float32, n int")
	loop(stepFloats, 8, 4, func(dst, src operand.Mem) {
		for i, r := range []reg.Register{reg.Y0, reg.Y1} {
			build.VCVTPS2PD(src.Offset(16*i), r)
			build.VADDPD(dst.Offset(32*i), r, r)
			build.VMOVUPD(r, dst.Offset(32*i))
		}
	})

	begin("prefetch", "at *byte")
	build.PREFETCHT1(operand.Mem{Base: param("at")})
	build.RET()

	build.Generate()
}

// stream copies cache lines, each through some registers.
func stream(name string, line ...reg.Register) {
	begin(name, "dst, src *byte, n int")
	loop(lineBytes, 1, 1, func(dst, src operand.Mem) {
		for i, r := range line {
			build.VMOVUPS(src.Offset(i*int(r.Size())), r)
		}
		for i, r := range line {
			build.VMOVNTPS(r, dst.Offset(i*int(r.Size())))
		}
	})
}

func scale(name, kind string, bytes int, load func(operand.Mem, reg.Register)) {
	begin(name, "dst *float32, src *"+kind+", n int, by float64")
	build.Load(build.Param("by"), reg.X2)
	build.VBROADCASTSD(reg.X2, reg.Y2)
	loop(stepFloats, 4, bytes, func(dst, src operand.Mem) {
		for i := range 2 {
			load(src.Offset(4*bytes*i), reg.Y0)
			build.VMULPD(reg.Y2, reg.Y0, reg.Y0)
			build.VCVTPD2PSY(reg.Y0, reg.X0)
			build.VMOVUPS(reg.X0, dst.Offset(16*i))
		}
	})
}

func param(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }

func begin(name, parameters string) {
	build.TEXT(name, build.NOSPLIT, "func("+parameters+")")
	build.Pragma("noescape")
}

// loop ends a routine with a body for each step of so many elements, whose sizes are given.
func loop(step, dstBytes, srcBytes int, body func(dst, src operand.Mem)) {
	dst, src, n := param("dst"), param("src"), param("n")
	build.Label("step")
	build.PREFETCHT1(operand.Mem{Base: src, Disp: aheadBytes})
	body(operand.Mem{Base: dst}, operand.Mem{Base: src})
	build.ADDQ(operand.U8(step*dstBytes), dst)
	build.ADDQ(operand.U8(step*srcBytes), src)
	build.SUBQ(operand.U8(step), n)
	build.JG(operand.LabelRef("step"))
	build.VZEROUPPER()
	build.RET()
}
