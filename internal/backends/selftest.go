package backends

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels"
)

// SelfTest checks a device's answers against the float64 reference, on small blocks that take the paths through
// the kernels that a plan will take: see selfTestShapes. With no plan, it checks a small correlator.
func SelfTest(d worker.Device, plan *kernels.Plan, tolerance float64) error {
	if plan == nil {
		plan = &kernels.Plan{
			Stations: 2, Format: kernels.Format{Bits: 8, Pols: 2}, Correlator: kernels.FilterBank{Channels: 64},
		}
	}
	for i, shape := range selfTestShapes(plan) {
		// Only a block says whether it is calibrated, so wherever it may be, both ways are tried.
		o := randomblock.Options{Seed: 1, Flagged: true, Calibrated: i == 0 && plan.SampleRateHz > 0}
		if plan.Kurtosis != nil {
			o.Signal = randomblock.Interference
		}
		o.OddOrigin = i%2 == 0
		small, err := smallPlan(plan, shape)
		if err != nil {
			return err
		}
		if err := knownAnswer(d, small, o, tolerance); err != nil {
			return err
		}
	}
	return nil
}

func knownAnswer(d worker.Device, plan *kernels.Plan, o randomblock.Options, tolerance float64) error {
	// Not on Go's heap, since a card copies to it. After an error it stays mapped, as a copy may be running.
	const alignment = 8
	memory, err := unix.Mmap(-1, 0, randomblock.Bytes(plan, alignment), unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return err
	}
	rest := memory
	block := randomblock.Block(plan, o, func(bytes int) (part []byte) {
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
