package engine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/bundle"
	"github.com/skyledger/skyledger/internal/shm"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/kernels/cpu"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/gpu"
)

// Bundle is a saved block, loaded where a worker can reach it.
type Bundle struct {
	Header *bundle.Header
	Block  kernels.Block // its results count only after a Run without a fault

	arena   *shm.Arena
	results []byte
}

// OpenBundle reads and checks a bundle. Unless it fails, the caller must call Close.
func OpenBundle(path string) (*Bundle, error) {
	b := &Bundle{}
	if err := b.load(path); err != nil {
		b.Close()
		return nil, fmt.Errorf("cannot use the bundle %q: %w", path, err)
	}
	return b, nil
}

func (b *Bundle) load(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if b.Header, err = bundle.ReadHeader(file); err != nil {
		return err
	}
	plan, frames := b.Header.Plan, b.Header.FrameBytes()
	available, err := shm.Available(os.DirFS("/"))
	if err != nil {
		return err
	}
	if wanted := frames + gpu.ResultBytes(plan) + cpu.HeapBytes(plan, cpu.Options{}); wanted > available {
		return fmt.Errorf("its block needs %s of memory, and %s is available", size(wanted), size(available))
	}
	arena, parts, err := shm.New(frames, gpu.ResultBytes(plan))
	if err != nil {
		return err
	}
	b.arena, b.results = arena, parts[1]
	if b.Block, err = b.Header.Place(parts[0], shm.Floats(b.results)); err != nil {
		return err
	}
	return bundle.ReadFrames(file, parts[0])
}

// Run gives the block to a worker, once. It returns where the block ran, and the fault that it met, if any.
// Of the options, it takes the drills, the log, and the config's backend, device, threads and deadline.
func (b *Bundle) Run(ctx context.Context, o Options) (kernels.Info, *flagging.Fault, error) {
	cfg := o.Config
	stage, err := gpu.Start(ctx, gpu.Options{Plan: b.Header.Plan, Arena: b.arena, Results: stages.NewPool(b.results, 1),
		Backend: cfg.Backend, Device: cfg.Device, Threads: cfg.Threads, OnLoss: "stop", NoStandby: true,
		Deadline: cfg.BlockDeadline, Drills: o.Drills, Log: cmp.Or(o.Log, zap.NewNop())})
	if err != nil {
		return kernels.Info{}, nil, err
	}
	info := stage.Status().Info
	in, out := make(chan *stages.Block, 1), make(chan *stages.Product, 1)
	in <- &stages.Block{Work: b.Block, Release: func() {},
		Record: flagging.Block{Number: b.Block.Number, Lane: b.Block.Lane, Steps: 1}}
	close(in)

	var met faults
	err = stage.Run(ctx, in, out, &met)
	if product := <-out; product != nil && product.Record.Outcome == flagging.Done {
		b.Block.Visibilities, b.Block.Beams, b.Block.Flags = product.Visibilities, product.Beams, product.Flags
		return info, nil, err
	}
	// Faults without the block are those of workers that could not start.
	if i := slices.IndexFunc(met, func(f flagging.Fault) bool { return len(f.Blocks) > 0 }); i >= 0 {
		return info, &met[i], nil
	}
	return info, nil, cmp.Or(err, fmt.Errorf("no backend ran block %d", b.Block.Number))
}

// Close frees the block's memory.
func (b *Bundle) Close() {
	if b.arena != nil {
		_ = b.arena.Close()
	}
}

// faults stands in for the ledger.
type faults []flagging.Fault

func (f *faults) Fault(fault flagging.Fault) error {
	*f = append(*f, fault)
	return nil
}

func (*faults) Event(flagging.Event) error { return nil } // the log has it
