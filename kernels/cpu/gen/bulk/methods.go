package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func param(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }

// methods writes the routines of bulk.Method. Each copies 1, 2 or 4 adjacent parts of n bytes.
func methods() {
	hints := []func(operand.Op){nil, build.PREFETCHT0, build.PREFETCHT1, build.PREFETCHT2}
	for _, store := range []string{"nt", "mov"} {
		for h, hint := range []string{"", "t0", "t1", "t2"} {
			for _, parts := range []int{1, 2, 4} {
				begin(fmt.Sprint(store, hint, "x", parts), "dst, src *byte, n, ahead int")
				method(store == "nt", hints[h], parts)
			}
		}
	}
	begin("movsb", "dst, src *byte, n, ahead int")
	build.Load(build.Param("dst"), reg.RDI)
	build.Load(build.Param("src"), reg.RSI)
	build.Load(build.Param("n"), reg.RCX)
	build.Instruction(&ir.Instruction{Opcode: "REP; MOVSB"})
	build.RET()

	begin("kickPages", "at *byte, n, lines int")
	at, n, lines := param("at"), param("n"), param("lines")
	build.ADDQ(n, at)
	build.ANDQ(operand.I32(-4096), at)
	build.ADDQ(operand.U32(4096), at)
	build.Label("line")
	build.PREFETCHT2(operand.Mem{Base: at})
	build.PREFETCHT2(operand.Mem{Base: at, Disp: 4096})
	build.ADDQ(operand.U8(lineBytes), at)
	build.DECQ(lines)
	build.JG(operand.LabelRef("line"))
	build.RET()

	begin("prefetch", "at *byte")
	build.PREFETCHT1(operand.Mem{Base: param("at")})
	build.RET()
}

func method(streams bool, hint func(operand.Op), parts int) {
	dst, src, n, ahead := []reg.Register{param("dst")}, []reg.Register{param("src")}, param("n"), param("ahead")
	for i := 1; i < parts; i++ {
		dst, src = append(dst, build.GP64()), append(src, build.GP64())
		build.LEAQ(operand.Mem{Base: dst[i-1], Index: n, Scale: 1}, dst[i])
		build.LEAQ(operand.Mem{Base: src[i-1], Index: n, Scale: 1}, src[i])
	}
	lines := []reg.Register{reg.Z0, reg.Z1, reg.Z2, reg.Z3}
	build.Label("step")
	for i := range parts {
		if hint != nil {
			hint(operand.Mem{Base: src[i], Index: ahead, Scale: 1})
		}
		if hint != nil && !streams {
			hint(operand.Mem{Base: dst[i], Index: ahead, Scale: 1})
		}
		build.VMOVUPS(operand.Mem{Base: src[i]}, lines[i])
	}
	for i := range parts {
		if streams {
			build.VMOVNTPS(lines[i], operand.Mem{Base: dst[i]})
		} else {
			build.VMOVUPS(lines[i], operand.Mem{Base: dst[i]})
		}
		build.ADDQ(operand.U8(lineBytes), dst[i])
		build.ADDQ(operand.U8(lineBytes), src[i])
	}
	build.SUBQ(operand.U8(lineBytes), n)
	build.JG(operand.LabelRef("step"))
	build.VZEROUPPER()
	build.RET()
}
