package cpu

import (
	"fmt"
	"testing"

	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/kernels"
)

// benchmark times step on a backend that has just processed a block, whose last batch it still holds.
// step returns its work, in the unit given. The flag -cpu sets the threads.
func benchmark(b *testing.B, shape randomblock.Shape, unit string, step func(*backend, *kernels.Block) float64) {
	channels := max(shape.Channels, shape.Beamformer.Channels)
	name := fmt.Sprintf("stations=%d/channels=%d/cells=%d", shape.Stations, channels, shape.Cells)
	onEveryPath(b, name+"/", func(b *testing.B, path path) {
		plan := newPlan(b, shape)
		block := randomblock.Block(plan, randomblock.Options{}, randomblock.Heap)
		cpu := open(path, plan, Options{}.threads(), &heap{})
		process(b, cpu, block)
		b.ReportAllocs()
		work := 0.0
		for b.Loop() {
			work += step(cpu, block)
		}
		b.ReportMetric(work/b.Elapsed().Seconds(), unit)
	})
}

func BenchmarkFilterBank(b *testing.B) {
	for _, channels := range []int{1, 64, 256, 1024, 4096} {
		shape := randomblock.Shape{Stations: 16, Channels: channels, Spectra: 65536 / channels}
		benchmark(b, shape, "Msamples/s", func(cpu *backend, block *kernels.Block) float64 {
			bank := cpu.correlatorBank
			bank.fill(bank.tiles, &pass{Spectra: block.Correlate, block: block, cells: cpu.plan.Cells(block)})
			return float64(len(bank.tiles)*bank.tiles[0].count*channels*shape.Stations) / 1e6
		})
	}
}

func BenchmarkCorrelator(b *testing.B) {
	for _, shape := range []randomblock.Shape{
		{Stations: 48, Channels: 64, Spectra: maxTileSpectra},
		{Stations: 256, Channels: 16, Spectra: maxTileSpectra},
		{Stations: 256, Channels: 1, Spectra: maxTileSpectra},
		{Stations: 16, Channels: 4096, Spectra: vector},
	} {
		benchmark(b, shape, "GFLOP/s", func(cpu *backend, block *kernels.Block) float64 {
			cpu.correlator.add(block, cpu.correlatorBank.tiles)
			return float64(4*len(block.Visibilities)*shape.Spectra) / 1e9 // 8 operations a complex product
		})
	}
}

func BenchmarkBeams(b *testing.B) {
	const stations, beams, samples = 48, 127, 1 << 14
	for _, channels := range []int{1, 16, 1024} {
		shape := randomblock.Shape{Stations: stations, Cells: 2, Beamformer: randomblock.BeamShape{
			Channels: channels, Samples: samples / channels / 16, Average: 16, Beams: []kernels.Beams{{Coherent: beams}},
		}}
		benchmark(b, shape, "GFLOP/s", func(cpu *backend, block *kernels.Block) float64 {
			process(b, cpu, block)
			return 8 * 2 * stations * beams * samples / 1e9
		})
	}
}

func BenchmarkBlock(b *testing.B) {
	for _, shape := range []randomblock.Shape{
		{Stations: 1, Channels: 64, Spectra: 768, Subbands: []int{122}},
		{Stations: 48, Channels: 64, Spectra: 768},
		{Stations: 48, Channels: 1, Spectra: 49152},
		{Stations: 1, Channels: 64, Spectra: 768, Subbands: []int{122}, Cells: 2},
		{Stations: 48, Channels: 1, Spectra: 49152, Cells: 2},
	} {
		benchmark(b, shape, "Msamples/s", func(cpu *backend, block *kernels.Block) float64 {
			process(b, cpu, block)
			return float64(shape.Stations*cpu.plan.MaxSubbands()*shape.Spectra*shape.Channels) / 1e6
		})
	}
}

// BenchmarkFormats counts the values of all inputs: two for a complex sample, and one for a real one.
func BenchmarkFormats(b *testing.B) {
	for _, shape := range []randomblock.Shape{
		{Bits: 8}, {Bits: 8, Kurtosis: 256}, {Bits: 8, Order: randomblock.Plain}, {Bits: 32, Order: randomblock.Plain},
		{Bits: 2, Order: randomblock.Words, Real: true}, {Bits: 2, Order: randomblock.TimeMajor, Real: true},
	} {
		shape.Stations, shape.Channels, shape.Spectra = 8, 64, 768
		if shape.Order != "" {
			shape.FrameSamples = 4000
		}
		b.Run(fmt.Sprintf("bits=%d,order=%s,real=%t,kurtosis=%d", shape.Bits, shape.Order, shape.Real, shape.Kurtosis), func(b *testing.B) {
			benchmark(b, shape, "Mvalues/s", func(cpu *backend, block *kernels.Block) float64 {
				process(b, cpu, block)
				return float64(4*shape.Stations*shape.Spectra*shape.Channels) / 1e6
			})
		})
	}
}
