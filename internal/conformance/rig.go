package conformance

import (
	"bytes"
	"hash/crc32"
	"math"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/kernels"
)

const (
	alignment = 64   // of each allocation, and the length of the guard that follows it
	guardByte = 0xa5 // fills the guards
)

// rig is one open backend and the memory of its blocks.
type rig struct {
	t         *testing.T
	plan      *kernels.Plan
	backend   kernels.Backend
	tolerance float64

	memory []byte
	used   int
	guards [][]byte
	inputs map[*kernels.Block]uint32 // checksums, as made
}

// with runs a subtest on a backend of its own, with memory for a number of blocks.
func (b Backend) with(t *testing.T, name string, shape randomblock.Shape, blocks int, test func(*rig)) {
	t.Run(name, func(t *testing.T) {
		plan, err := randomblock.Plan(shape, uint64(crc32.ChecksumIEEE([]byte(name))))
		must(t, "making the plan", err)
		page := unix.Getpagesize()
		size := (blocks*randomblock.Bytes(plan, 2*alignment) + page - 1) / page * page
		memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
		must(t, "mapping memory", err)
		// Registered before Open, so that the memory outlives any clean-up of the backend's.
		t.Cleanup(func() { must(t, "unmapping memory", unix.Munmap(memory)) })

		r := &rig{t: t, plan: plan, tolerance: b.Tolerance, memory: memory, inputs: map[*kernels.Block]uint32{}}
		r.backend = b.Open(t, plan, memory)
		defer func() {
			if err := r.backend.Close(); err != nil {
				t.Errorf("Close: %v", err)
			}
			r.checkGuards()
			if t.Failed() {
				t.Logf("shape: %+v", shape)
			}
		}()
		test(r)
	})
}

func must(t *testing.T, doing string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", doing, err)
	}
}

func (r *rig) alloc(size int) []byte {
	start, end := r.used, r.used+size
	r.used = (end + 2*alignment - 1) / alignment * alignment
	guard := r.memory[end:r.used]
	for i := range guard {
		guard[i] = guardByte
	}
	r.guards = append(r.guards, guard)
	return r.memory[start:end:end]
}

func (r *rig) checkGuards() {
	for _, guard := range r.guards {
		if bytes.Count(guard, []byte{guardByte}) != len(guard) {
			r.t.Error("the backend wrote outside a block's results")
			return
		}
	}
}

func (r *rig) block(o randomblock.Options) *kernels.Block {
	b := randomblock.Block(r.plan, o, r.alloc)
	r.inputs[b] = checksum(b)
	return b
}

func checksum(b *kernels.Block) (sum uint32) {
	for _, in := range b.Inputs {
		for _, run := range in.Frames {
			sum = crc32.Update(sum, crc32.IEEETable, run)
		}
	}
	return sum
}

// process poisons a block's results and runs it alone.
func (r *rig) process(b *kernels.Block) *kernels.Block {
	r.t.Helper()
	randomblock.Poison(b)
	must(r.t, "Submit", r.backend.Submit(b))
	must(r.t, "Wait", r.backend.Wait())
	return b
}

// verify checks a processed block against the reference.
func (r *rig) verify(b *kernels.Block) {
	r.t.Helper()
	if checksum(b) != r.inputs[b] {
		r.t.Fatalf("block %d: the backend changed its frames, so it could not run again", b.Number)
	}
	worst, err := randomblock.Verify(r.plan, b, r.tolerance)
	if err != nil {
		r.t.Fatalf("block %d (lane %d, %d and %d spectra): %v",
			b.Number, b.Lane, b.Correlate.Count, b.Beamform.Count, err)
	}
	r.t.Logf("block %d: worst relative error %.2g", b.Number, worst)
	if b.Correlate.Count != 0 {
		r.verifyZeroBaselines(b)
	}
	if b.Beamform.Count != 0 {
		r.verifyZeroSamples(b)
	}
}

func nonzero(value float32) bool { return value != 0 }

// results is a copy of a block's visibilities, then its beams, then its flags.
func results(b *kernels.Block) []float32 {
	all := slices.Concat(b.Visibilities, b.Beams)
	for _, flag := range b.Flags {
		all = append(all, float32(flag))
	}
	return all
}

func (r *rig) sameBits(when string, got, want []float32) {
	r.t.Helper()
	for i := range want {
		if math.Float32bits(got[i]) != math.Float32bits(want[i]) {
			r.t.Fatalf("%s, value %d changed from %g to %g", when, i, want[i], got[i])
		}
	}
}
