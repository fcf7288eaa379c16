// Package device is the CUDA backend. Each kernel's source lies beside its launcher, and ptx/ holds the result
// of compiling them. Every error that it returns from the driver holds a *kernels.Fault.
package device

import (
	"errors"
	"fmt"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/ptx"
)

// Options choose a card and its kernels.
type Options struct {
	Device   int    // the driver's number for the card
	Portable bool   // take the kernels that run on every card, even if this one has faster ones
	Memory   []byte // holds blocks' frames and results, and is pinned; it must not be on Go's heap
}

// Card is a context with every kernel loaded. It belongs to the goroutine that opened it, and runs one backend
// at a time.
type Card struct {
	device  cuda.Device
	context *cuda.Context
	variant ptx.Variant
	tuned   bool
	pinned  []byte
	kernels map[string]*kernel

	upload, compute, download *cuda.Stream
	events                    events
}

type events struct {
	uploaded, finished [maxDepth]*cuda.Event
	computed, drained  [2]*cuda.Event // for each result buffer
	before, after      *cuda.Event    // timed
}

// OpenCard makes a context and does at once all that could fail later: it compiles the kernels, compares each
// with the card's limits, and pins memory.
func OpenCard(driver *cuda.Driver, o Options) (*Card, error) {
	count, err := driver.DeviceCount()
	if err != nil {
		return nil, Classify(err)
	}
	if o.Device < 0 || o.Device >= count {
		return nil, unusable("NO_SUCH_CARD", "there is no card %d: the driver shows %d", o.Device, count)
	}
	c := &Card{}
	if c.device, err = driver.Device(o.Device); err != nil {
		return nil, Classify(err)
	}
	variants := ptx.For(c.device.Major, c.device.Minor)
	if len(variants) == 0 {
		return nil, unusable("CARD_UNSUPPORTED", "%s has compute capability %d.%d, and the kernels need 7.5 or "+
			"more: use a newer card, or --backend cpu", c.device.Name, c.device.Major, c.device.Minor)
	}
	if o.Portable {
		variants = variants[len(variants)-1:]
	}
	c.variant, c.tuned = variants[0], len(variants) > 1
	if c.context, err = driver.NewContext(c.device); err != nil {
		if isOutOfMemory(err) { // without a context, the driver does not say how much is free
			err = fmt.Errorf("of its %d bytes, too few are free even for a context, which takes up to 1 GiB: %w",
				c.device.MemoryBytes, err)
		}
		return nil, fmt.Errorf("%s: %w", c.device.Name, Classify(err))
	}
	if err := c.prepare(o.Memory); err != nil {
		_ = c.Close() // the first error is the cause
		return nil, fmt.Errorf("%s: %w", c.device.Name, Classify(err))
	}
	return c, nil
}

func (c *Card) prepare(memory []byte) (err error) {
	if err := c.loadKernels(); err != nil {
		return err
	}
	for _, stream := range []**cuda.Stream{&c.upload, &c.compute, &c.download} {
		if *stream, err = c.context.NewStream(); err != nil {
			return err
		}
	}
	e := &c.events
	for _, event := range []**cuda.Event{&e.uploaded[0], &e.uploaded[1], &e.finished[0], &e.finished[1],
		&e.computed[0], &e.computed[1], &e.drained[0], &e.drained[1], &e.before, &e.after} {
		if *event, err = c.context.NewEvent(event == &e.before || event == &e.after); err != nil {
			return err
		}
	}
	if len(memory) > 0 {
		if err := c.context.Pin(memory); err != nil {
			return fmt.Errorf("pinning %d bytes of host memory: %w", len(memory), err)
		}
		c.pinned = memory
	}
	return nil
}

// Close destroys the context. Nothing on the card touches host memory once it has returned nil.
func (c *Card) Close() error {
	err := c.context.Synchronize()
	if err == nil && c.pinned != nil {
		err = c.context.Unpin(c.pinned)
	}
	return Classify(errors.Join(err, c.context.Close()))
}

func (c *Card) info() kernels.Info {
	return kernels.Info{Backend: "cuda", Device: c.device.Name, Kernels: c.variant.Name, Tuned: c.tuned}
}
