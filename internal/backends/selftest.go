package backends

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels"
)

// SelfTest checks a device's answers against the float64 reference, on small blocks that take the paths through
// the kernels that a plan will take: one with its filter bank, and one with its stations.
func SelfTest(d worker.Device, plan *kernels.Plan, tolerance float64) error {
	const (
		inputsInSeveralTiles   = 140
		spectraInSeveralStages = 100
	)
	base := randomblock.Shape{Bits: plan.Format.Bits, Pols: plan.Format.Pols, FrameSamples: plan.Format.FrameSamples,
		Taps: plan.Correlator.Taps, SpareSlots: 1}
	filter, stations := base, base
	filter.Stations, filter.Channels, filter.Spectra = min(plan.Stations, 2), plan.Correlator.Channels, 9
	stations.Stations = min(plan.Stations, inputsInSeveralTiles/plan.Format.Pols)
	stations.Channels, stations.Spectra = min(plan.Correlator.Channels, 2), spectraInSeveralStages
	for _, shape := range []randomblock.Shape{filter, stations} {
		if err := knownAnswer(d, shape, tolerance); err != nil {
			return err
		}
	}
	return nil
}

func knownAnswer(d worker.Device, shape randomblock.Shape, tolerance float64) error {
	plan, err := randomblock.Plan(shape, 1)
	if err != nil {
		return err
	}
	// Not on Go's heap, since a card copies to it. After an error it stays mapped, as a copy may be running.
	const alignment = 8
	memory, err := unix.Mmap(-1, 0, randomblock.Bytes(plan, alignment), unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return err
	}
	rest := memory
	block := randomblock.Block(plan, randomblock.Options{Seed: 1, Flagged: true}, func(bytes int) (part []byte) {
		part, rest = rest[:bytes:bytes], rest[(bytes+alignment-1)/alignment*alignment:]
		return part
	})
	backend, err := d.Open(plan, 0)
	if err != nil {
		return err
	}
	name := backend.Info().Kernels
	if _, err := backend.Trace(block); err != nil {
		return err
	}
	if err := backend.Close(); err != nil {
		return err
	}
	if _, err := randomblock.Verify(plan, block, tolerance); err != nil {
		return &kernels.Fault{Class: kernels.ClassKernel, Name: "SELF_TEST_FAILED",
			Message: fmt.Sprintf("the %s kernels gave a wrong answer: %v", name, err)}
	}
	return unix.Munmap(memory)
}
