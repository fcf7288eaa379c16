package device

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/conformance"
	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/internal/testenv"
	"github.com/skyledger/skyledger/kernels"
)

// tolerance allows for rounding each operand to fp16, by at most 2^-11.
const tolerance = 1e-3

// owner keeps one card on one goroutine, so that subtests need not each pay for a context.
type owner struct {
	card  *Card
	calls chan func()
}

func (o *owner) do(call func() error) error {
	result := make(chan error)
	o.calls <- func() { result <- call() }
	return <-result
}

func ownCard(t *testing.T, portable bool) *owner {
	driver, err := cuda.Open()
	if err != nil {
		testenv.Lack(t, "gpu", "there is no GPU: "+err.Error())
	}
	o := &owner{calls: make(chan func())}
	go func() {
		for call := range o.calls {
			call()
		}
	}()
	must(t, o.do(func() (err error) {
		o.card, err = OpenCard(driver, Options{Portable: portable})
		return err
	}))
	t.Cleanup(func() {
		must(t, o.do(o.card.Close))
		close(o.calls)
	})
	return o
}

func (o *owner) open(t *testing.T, plan *kernels.Plan, memory []byte, maxBatch int) kernels.Backend {
	r := remote{owner: o}
	must(t, o.do(func() (err error) {
		if r.Backend, err = o.card.Open(plan, maxBatch); err != nil {
			return err
		}
		return o.card.context.Pin(memory)
	}))
	r.unpin = func() error { return o.card.context.Unpin(memory) }
	return r
}

type remote struct {
	kernels.Backend
	owner *owner
	unpin func() error
}

func (r remote) Submit(b *kernels.Block) error {
	return r.owner.do(func() error { return r.Backend.Submit(b) })
}
func (r remote) Wait() error { return r.owner.do(r.Backend.Wait) }
func (r remote) Close() error {
	return r.owner.do(func() error { return errors.Join(r.Backend.Close(), r.unpin()) })
}

func (r remote) Trace(b *kernels.Block) (timings []kernels.Timing, err error) {
	err = r.owner.do(func() (err error) {
		timings, err = r.Backend.Trace(b)
		return err
	})
	return timings, err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCUDAConforms(t *testing.T) {
	for _, portable := range []bool{false, true} {
		t.Run(fmt.Sprint("portable=", portable), func(t *testing.T) {
			o := ownCard(t, portable)
			conformance.Run(t, conformance.Backend{Tolerance: tolerance,
				Open: func(t *testing.T, plan *kernels.Plan, memory []byte) kernels.Backend {
					return o.open(t, plan, memory, 2)
				}})
		})
	}
}

func TestCUDABatchSizeAndTracingChangeNoBit(t *testing.T) {
	o := ownCard(t, false)
	plan, err := randomblock.Plan(randomblock.Shape{Stations: 70, Channels: 16, Spectra: 300, Subbands: []int{7}}, 1)
	must(t, err)
	memory, err := unix.Mmap(-1, 0, randomblock.Bytes(plan, 8), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	must(t, err)
	defer func() { must(t, unix.Munmap(memory)) }()
	rest := memory
	block := randomblock.Block(plan, randomblock.Options{Flagged: true}, func(n int) (part []byte) {
		part, rest = rest[:n], rest[(n+7)&^7:]
		return part
	})
	var first []float32
	for _, batch := range []int{0, 1, 3} {
		backend := o.open(t, plan, memory, batch)
		randomblock.Poison(block)
		if batch == 3 {
			_, err = backend.Trace(block)
		} else {
			err = errors.Join(backend.Submit(block), backend.Wait())
		}
		must(t, errors.Join(err, backend.Close()))
		if first == nil {
			first = slices.Clone(block.Visibilities)
		}
		if !slices.Equal(first, block.Visibilities) {
			t.Errorf("batches of %d changed the result", batch)
		}
	}
}
