package conformance

import (
	"fmt"
	"testing"

	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/kernels"
)

// contractShapes have two lanes, and few enough taps that flagged spans leave samples unused.
func contractShapes() []shape {
	return []shape{
		{Stations: 7, Channels: 16, Taps: 4, Spectra: 150, Bits: 16, Subbands: []int{2, 3}, SpareSlots: 1},
		{Stations: 7, Channels: 1, Spectra: 700, Bits: 4, Pols: 1, Subbands: []int{2, 3}, SpareSlots: 1},
		{Stations: 7, Channels: 8, Taps: 4, Spectra: 150, Subbands: []int{2, 3}, Cells: 5, Bandpass: true, Pointings: 2,
			Beamformer: beamShape{Channels: 4, Taps: 2, Samples: 100, Average: 3, Stations: 5,
				Stokes: kernels.StokesIQUV, Beams: []beams{everyKind(17), {Coherent: 2}}}},
		{Stations: 5, Channels: 2, Taps: 2, Spectra: 150, Bits: 16, Pols: 1, Subbands: []int{2, 3}, Cells: 2,
			Beamformer: beamShape{Channels: 1, Samples: 300, Stokes: kernels.Voltages,
				Beams: []beams{{Coherent: 3, FlysEye: true}}}},
		{Stations: 5, Channels: 4, Taps: 2, Spectra: 150, Bits: 32, FrameSamples: 25, Real: true, Inverted: true,
			Subbands: []int{2, 3}, Cells: 2, Kurtosis: 24, Blanked: true,
			Beamformer: beamShape{Channels: 2, Taps: 2, Samples: 100, Average: 3, Stations: 4,
				Stokes: kernels.StokesI, Beams: []beams{everyKind(2)}}},
	}
}

// contractName tells the shapes apart.
func contractName(s shape) string {
	if s.Beamformer.Channels != 0 {
		return fmt.Sprintf("%d,beams%s", s.Channels, s.Beamformer.Stokes)
	}
	return fmt.Sprint(s.Channels)
}

func (b Backend) garbage(t *testing.T) {
	for _, s := range contractShapes() {
		b.with(t, contractName(s), s, 2, func(r *rig) {
			// Faint data shows the least leak from the garbage, which is at full scale.
			o := options{Signal: randomblock.Faint, Flagged: true, Dead: []int{1, 4}, Calibrated: s.Cells > 0}
			first := r.process(r.block(o))
			r.verify(first)
			o.Garbage++
			r.sameBits("with other bytes under the invalid spectra", results(r.process(r.block(o))), results(first))
		})
	}
}

func (b Backend) history(t *testing.T) {
	for _, s := range contractShapes() {
		b.with(t, contractName(s), s, 3, func(r *rig) {
			short := r.block(options{Number: 0, Spectra: 37, Samples: 21, Flagged: true, Dead: []int{2}})
			long := r.block(options{Number: 1, Seed: 1, Lane: 1, Signal: randomblock.Tone, Calibrated: s.Cells > 0})
			other := r.block(options{Number: 2, Seed: 2, First: late, Flagged: true, Outage: true})
			first := map[*kernels.Block][]float32{}
			for i, block := range []*kernels.Block{short, long, short, other, long, long, other, short, short} {
				r.process(block)
				if first[block] == nil {
					r.verify(block)
					first[block] = results(block)
				}
				r.sameBits(fmt.Sprintf("when block %d ran again at step %d", block.Number, i),
					results(block), first[block])
			}
		})
	}
}

// inFlight keeps the backend as full as it allows, and expects the bits that each block gives alone.
func (b Backend) inFlight(t *testing.T) {
	const count = 12
	for _, s := range contractShapes() {
		b.with(t, contractName(s), s, count, func(r *rig) {
			info := r.backend.Info()
			if info.Depth < 1 || info.Backend == "" || info.Device == "" || info.Kernels == "" {
				r.t.Fatalf("Info is incomplete: %+v", info)
			}
			var blocks []*kernels.Block
			var alone [][]float32
			for i := range count {
				block := r.process(r.block(options{
					Number: int64(i), Seed: uint64(i), Lane: i % 2, Spectra: s.Spectra / (1 + i%5), Flagged: true,
					Samples: s.Beamformer.Samples / (1 + i%4), Calibrated: s.Cells > 0 && i%3 > 0,
					SkipCorrelator: s.Cells > 0 && i == 4, SkipBeamformer: i == 7,
				}))
				r.verify(block)
				blocks, alone = append(blocks, block), append(alone, results(block))
				randomblock.Poison(block)
			}
			submitted := 0
			for i, block := range blocks {
				for ; submitted < min(count, i+info.Depth); submitted++ {
					must(r.t, "Submit", r.backend.Submit(blocks[submitted]))
				}
				must(r.t, "Wait", r.backend.Wait())
				r.sameBits(fmt.Sprintf("with others in flight beside block %d", i), results(block), alone[i])
				// A confirmed block's memory is the caller's again.
				for _, in := range block.Inputs {
					clear(in.Frames[0])
					clear(in.Frames[1])
				}
			}
		})
	}
	b.with(t, "closed early", contractShapes()[0], 1, func(r *rig) {
		must(r.t, "Submit", r.backend.Submit(r.block(options{})))
	})
}

func (b Backend) trace(t *testing.T) {
	for _, s := range contractShapes() {
		b.with(t, contractName(s), s, 1, func(r *rig) {
			block := r.process(r.block(options{Flagged: true, Calibrated: s.Cells > 0}))
			submitted := results(block)
			randomblock.Poison(block)
			timings, err := r.backend.Trace(block)
			must(r.t, "Trace", err)
			if len(timings) == 0 {
				r.t.Error("Trace named no kernel")
			}
			r.verify(block)
			r.sameBits("under Trace", results(block), submitted)
		})
	}
}

// badBlocks opens a backend for each fault, since only Close may follow an error.
func (b Backend) badBlocks(t *testing.T) {
	for _, c := range []struct {
		name  string
		spoil func(*kernels.Block)
	}{
		{"unknown lane", func(b *kernels.Block) { b.Lane = 2 }},
		{"too few inputs", func(b *kernels.Block) { b.Inputs = b.Inputs[1:] }},
		{"cut frame", func(b *kernels.Block) { b.Inputs[3].Frames[0] = b.Inputs[3].Frames[0][1:] }},
		{"short output", func(b *kernels.Block) { b.Visibilities = b.Visibilities[2:] }},
		{"too many spectra", func(b *kernels.Block) { b.Correlate.Count++ }},
		{"valid outside frames", func(b *kernels.Block) { b.Correlate.First += 100 }},
		{"short beams", func(b *kernels.Block) { b.Beams = b.Beams[4:] }},
		{"part of a sample", func(b *kernels.Block) { b.Beamform.First++ }},
		{"too few cells", func(b *kernels.Block) { b.Delays = b.Delays[1:] }},
		{"too few beam delays", func(b *kernels.Block) { b.Delays[1].Beams[1] = nil }},
		{"too few gains", func(b *kernels.Block) { b.Calibration.Gains = b.Calibration.Gains[1:] }},
		{"shifted outside frames", func(b *kernels.Block) { b.Delays[1].Stations[2].Shift += 1 << 20 }},
	} {
		b.with(t, c.name, contractShapes()[2], 1, func(r *rig) {
			block := r.block(options{Calibrated: true})
			whole, poison := *block, results(block)
			c.spoil(block)
			if r.backend.Submit(block) == nil {
				r.t.Fatal("Submit took the block")
			}
			r.sameBits("though the block was refused", results(&whole), poison)
		})
	}
}
