package ingest

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/skyledger/skyledger/internal/wiring"
	"github.com/skyledger/skyledger/kernels"
)

// Packets come at any sample, short, repeated and out of order. The model is a map of the first code at each place.
func TestPackedRingHoldsTheFirstCopyOfEverySample(t *testing.T) {
	const samples, frames = 48, 40
	for name, c := range map[string]struct {
		format kernels.Format
		starts []int
		bytes  int
	}{
		"bits":             {kernels.Format{Bits: 1, Real: true, Packing: &kernels.Packing{Step: 2}}, []int{0, 1}, 12},
		"within words":     {kernels.Format{Bits: 5, Packing: &kernels.Packing{Step: 10, Imag: 5, Run: 3, RunStep: 32}}, []int{0}, 64},
		"channels slowest": {kernels.Format{Bits: 4, Packing: &kernels.Packing{Step: 16, Imag: -4}}, []int{4, 12, 772, 780}, 192},
		"heaps":            {kernels.Format{Bits: 8, Real: true, Packing: &kernels.Packing{Step: 8, Run: 4, RunStep: 64}}, []int{0, 32}, 96},
		"falling in words": {kernels.Format{Bits: 2, Real: true, Packing: &kernels.Packing{Step: -2, Run: 4, RunStep: 8}}, []int{6}, 12},
	} {
		f, k, random := c.format, c.format.Packing, rand.New(rand.NewPCG(1, 2))
		f.FrameSamples = samples
		plan := &kernels.Plan{Format: f, Lanes: []kernels.Lane{{FrameBytes: c.bytes + 8}}}
		r := newPackedRing(make([]byte, frames*plan.FrameBytes(0)), frames, plan, 0,
			wiring.Strand{Samples: samples, Offset: 4, Bytes: c.bytes, Starts: c.starts})
		codes := func(payload []byte, step int) (all []uint32) {
			for _, start := range c.starts {
				for _, bit := range []int{start + k.Offset(step), start + k.Offset(step) + k.Imag} {
					all = append(all, binary.LittleEndian.Uint32(payload[bit/32*4:])>>(bit%32)&(1<<f.Bits-1))
				}
			}
			return all
		}
		model := map[int64][]uint32{}
		for due := int64(-500); due < 5000; due += samples {
			payload := make([]byte, c.bytes)
			for i := range payload {
				payload[i] = byte(random.Uint32())
			}
			packet := span{0, samples}.shift(due - due%samples + []int64{0, 0, 24, random.Int64N(200)}[random.IntN(4)])
			packet.to -= int64(random.IntN(2) * random.IntN(samples))
			r.putRun(0, packet, payload)
			for i := packet.from; i < packet.to; i++ {
				if model[i] == nil {
					model[i] = codes(payload, int(i-packet.from))
				}
			}
			over := span{due - 300, due}
			present, _ := r.survey(over, over)
			for i := over.from; i < over.to; i++ {
				first, held := r.frames(span{i, i + 1})
				if there := len(clip(present, span{i, i + 1})) > 0; there != (model[i] != nil) ||
					there && !slices.Equal(codes(held[0][4:], int(i-first)), model[i]) {
					t.Fatalf("%s: sample %d is wrong, or wrongly present: %v", name, i, there)
				}
			}
		}
		if len(r.runs[0].present) > frames {
			t.Errorf("%s: %d runs are kept", name, len(r.runs[0].present))
		}
	}
}
