package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const spreadParameters = "out *float32, pitch, step int, in *float32, inPitch, inStep, channels, n int"

// eachChannel walks in and out, whose channels are [re, im][pitch] and lie a step apart.
// It calls start for each channel, and body for each few values, with their real and imaginary parts.
func eachChannel(values int, start func(), body func(out, in []operand.Mem)) {
	channel, pitch, step := param("out"), paramBytes("pitch"), paramBytes("step")
	source, inPitch := param("in"), paramBytes("inPitch")
	loop("channel", param("channels"), 1, func() {
		start()
		out, in, ahead := clone(channel), clone(source), build.GP64()
		build.LEAQ(indexed(channel, step, 2), ahead) // the processor does not foresee so long a step
		loop("vector", param("n"), values, func() {
			build.PREFETCHT0(at(ahead, 0))
			build.PREFETCHT0(indexed(ahead, pitch, 1))
			body([]operand.Mem{at(out, 0), indexed(out, pitch, 1)}, []operand.Mem{at(in, 0), indexed(in, inPitch, 1)})
			advance(4*values, out, in, ahead)
		})
		build.ADDQ(paramBytes("inStep"), source)
		build.ADDQ(step, channel)
	})
}

// spread copies channels.
func (s isa) spread() {
	s.begin("spread", spreadParameters)
	eachChannel(s.lanes, func() {}, func(out, in []operand.Mem) {
		for i, r := range registers(s.full, 0, 2) {
			build.VMOVUPS(in[i], r)
			build.VMOVUPS(r, out[i])
		}
	})
	end()
}

// rotate multiplies each channel by its scale and by ramps, [value re, value im, step re, step im][rampPitch], and
// moves those on. They are float64, so it takes half a vector of spectra at a time.
func (s isa) rotate() {
	s.begin("rotate", spreadParameters+", scales *float32, ramps *float64, rampPitch int")
	scales, ramps, pitch := param("scales"), build.GP64(), param("rampPitch")
	build.SHLQ(operand.U8(3), pitch)
	ramp, d, f := four(ramps, pitch, triple(pitch)), registers(s.full, 0, 6), registers(s.half, 6, 7)
	eachChannel(s.lanes/2, func() {
		build.Load(build.Param("ramps"), ramps)
		build.VBROADCASTSS(at(scales, 0), f[6])
		advance(4, scales)
	}, func(out, in []operand.Mem) {
		s.nextRamps(ramp, d, f[:2])
		build.VMULPS(in[0], f[6], f[2])
		build.VMULPS(in[1], f[6], f[3])
		multiply(f[2], f[3], f[0], f[1], f[4], f[5])
		build.VMOVUPS(f[4], out[0])
		build.VMOVUPS(f[5], out[1])
		advance(s.bytes(), ramps)
	})
	end()
}

// nextRamps rounds the ramps' values into a pair of registers, and multiplies them by their steps, with d as room.
func (s isa) nextRamps(ramp []operand.Mem, d, values []reg.Register) {
	for i, m := range ramp {
		build.VMOVUPD(m, d[i])
	}
	for i, value := range values {
		if s.lanes == 8 {
			build.VCVTPD2PSY(d[i], value)
		} else {
			build.VCVTPD2PS(d[i], value)
		}
		build.VMULPD(d[0], d[2+i], d[4+i])
	}
	build.VFNMADD231PD(d[1], d[3], d[4])
	build.VFMADD231PD(d[1], d[2], d[5])
	build.VMOVUPD(d[4], ramp[0])
	build.VMOVUPD(d[5], ramp[1])
}
