package device

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
)

func TestDivisorsAreExactBelow2To31(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		value := 1 + random.IntN(1<<random.IntN(32))
		d, multiple := newDivisor(value), math.MaxInt32/value*value
		for _, n := range []int{0, value - 1, max(multiple-1, 0), multiple, math.MaxInt32, random.IntN(1 << 31)} {
			if got := int(uint64(n) * uint64(d.factor) >> d.shift); got != n/value {
				t.Fatalf("%d / %d gave %d", n, value, got)
			}
		}
	}
}

// Hopper's filter bank gives a phase's mirror image the same taps, reversed and negated.
func TestCoefficientsMirrorExactly(t *testing.T) {
	for _, channels := range []int{512, 1024} {
		h := kernels.FilterBank{Channels: channels, Taps: hopperTaps}.Coefficients()
		for i := range h {
			if h[i] != -h[len(h)-1-i] {
				t.Fatalf("%d channels: coefficient %d is %g, and its mirror image %g", channels, i, h[i], h[len(h)-1-i])
			}
		}
	}
}

func TestGridsCoverTheirSpectraWithinTheDriversLimits(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		channels := 16 << random.IntN(9)
		shape, _ := tileShapeFor(channels)
		tile := tile{tileShape: shape, channels: channels, staged: random.IntN(2) == 0}
		from, subbands := random.IntN(1000), 1+random.IntN(500)
		to := from + 1 + random.IntN(1<<random.IntN(21))
		grid, args := tile.grid(3, subbands, from, to, 132)
		run, first := int(args[2].(int32))*shape.spectra, from&-max(shape.spectra, chunkSpectra)
		if first+grid.Y*run < to || first+(grid.Y-1)*run >= to || grid.Y > 65535 || grid.Z<<args[1].(int32) < subbands {
			t.Fatalf("%d channels, spectra %d to %d of %d subbands: grid %v with %v", channels, from, to, subbands, grid, args)
		}
	}
}

func TestEveryBeamLaunchFitsItsKernel(t *testing.T) {
	loaded := &kernel{threads: mostGroups * groupThreads, sharedBytes: barrierBytes + ringBytes}
	for stations := 1; stations <= mostSteps*hopperStepStations; stations++ {
		b := backend{Card: &Card{device: cuda.Device{Multiprocessors: 132}},
			plan: &kernels.Plan{Beamformer: &kernels.Beamformer{Average: 16, Stations: make([]int, stations)}}}
		for _, beams := range []int{1, 32, 33, 65, 127, 129, kernels.MaxBeams} {
			l := b.hopperBeams(loaded, beams, 190, 64)
			if l.kernel.threads > loaded.threads || l.sharedBytes > loaded.sharedBytes || l.run < 1 {
				t.Fatalf("%d stations, %d beams: %d threads, %d bytes, runs of %d", stations, beams, l.kernel.threads,
					l.sharedBytes, l.run)
			}
		}
	}
}
