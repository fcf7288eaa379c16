package backends

import (
	"fmt"
	"time"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/kernels/cpu"
	"github.com/skyledger/skyledger/kernels/device"
)

// process is what outlives a context: the fault that poisons it.
type process struct{ poison error }

// processor is the CPU as a device. It acts out drills as a card was measured to behave, so that a machine
// without one exercises the same recovery.
type processor struct {
	*process
	threads  int
	portable bool
	lost     error // its context is gone
}

func (p *processor) health() error {
	if p.poison != nil {
		return p.poison
	}
	return p.lost
}

func (p *processor) Open(plan *kernels.Plan, _ int) (kernels.Backend, error) {
	if err := p.health(); err != nil {
		return nil, err
	}
	backend, err := cpu.Open(plan, cpu.Options{Threads: p.threads, Portable: p.portable})
	if err != nil {
		return nil, err
	}
	return actor{backend, p}, nil
}

func (p *processor) Drill(kind kernels.Drill) error {
	act := func(code cuda.Result, call string) error {
		return device.Classify(fmt.Errorf("acted out on the CPU: %w", &cuda.Error{Code: code, Call: call}))
	}
	switch kind {
	case kernels.DrillOutOfMemory:
		return act(cuda.ErrOutOfMemory, "cuMemAlloc")
	case kernels.DrillInvalidHandle:
		p.lost = act(cuda.ErrInvalidHandle, "cuEventElapsedTime")
		return p.lost
	case kernels.DrillIllegalAddress:
		p.poison = act(cuda.ErrIllegalAddress, "cuEventSynchronize")
	case kernels.DrillTrap:
		p.poison = act(cuda.ErrLaunchFailed, "cuEventSynchronize")
	case kernels.DrillHang:
		time.Sleep(kernels.HangDuration)
	default:
		return fmt.Errorf("the processor cannot act out the fault %q", kind)
	}
	return nil
}

func (p *processor) Close() error { return p.poison }

// actor is a backend that fails once its device has.
type actor struct {
	kernels.Backend
	device *processor
}

func (a actor) Submit(block *kernels.Block) error {
	if err := a.device.health(); err != nil {
		return err
	}
	return a.Backend.Submit(block)
}

func (a actor) Trace(block *kernels.Block) ([]kernels.Timing, error) {
	if err := a.device.health(); err != nil {
		return nil, err
	}
	return a.Backend.Trace(block)
}
