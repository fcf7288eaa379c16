package device

import (
	"errors"
	"slices"
	"time"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
)

// headStart is how long the card is held before a traced kernel, so that the host's time to launch it is not counted.
const headStart = 60 * time.Microsecond

func (b *backend) Trace(block *kernels.Block) ([]kernels.Timing, error) {
	b.timings = []kernels.Timing{}
	defer func() { b.timings = nil }()
	if err := b.Submit(block); err != nil {
		return nil, err
	}
	return b.timings, b.Wait()
}

// launch queues a kernel, and in a traced block also waits for it.
func (b *backend) launch(k *kernel, grid cuda.Dim, sharedBytes int, args ...any) error {
	name := k.name
	if !slices.Contains(b.launched, name) {
		b.launched = append(b.launched, name)
	}
	if b.timings == nil {
		return b.Card.launch(k, grid, sharedBytes, args...)
	}
	if err := b.Card.launch(b.kernels[drillKernel], cuda.Dim{X: 1}, 0, drillHang, headStart.Nanoseconds()); err != nil {
		return err
	}
	if err := b.compute.Record(b.events.before); err != nil {
		return err
	}
	if err := b.Card.launch(k, grid, sharedBytes, args...); err != nil {
		return err
	}
	if err := errors.Join(b.compute.Record(b.events.after), b.events.after.Synchronize()); err != nil {
		return inKernel(name, err)
	}
	elapsed, err := b.events.after.Since(b.events.before)
	i := slices.IndexFunc(b.timings, func(t kernels.Timing) bool { return t.Kernel == name })
	if i < 0 {
		i, b.timings = len(b.timings), append(b.timings, kernels.Timing{Kernel: name})
	}
	b.timings[i].Elapsed += elapsed
	return err
}
