// Package engine builds the pools, channels and stages of a run from its config, and starts, drains and stops them.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/bundle"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/shm"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/gpu"
	"github.com/skyledger/skyledger/stages/ingest"
	"github.com/skyledger/skyledger/stages/output"
)

// Options describe a run.
type Options struct {
	Config    *config.Config
	Out       string // the output folder
	Overwrite bool
	Drills    map[int64][]kernels.Drill // by block number
	Log       *zap.Logger               // may be nil

	Memory int64 // bytes that the run may take; 0 is all that are available
}

// Replay is a replay of recordings that is ready to run.
type Replay struct {
	options     Options
	log         *zap.Logger
	logFile     lateFile
	observation *stages.Observation
	array       *array.Array

	results *stages.Pool
	ingest  *ingest.Replay
	gpu     *gpu.Stage
	output  output.Options
	ledger  *flagging.Writer

	closers []func() // called last first
}

// OpenReplay does everything that can fail before the first block, and touches the output folder last.
// Unless it fails, the caller must call Run.
func OpenReplay(ctx context.Context, o Options) (*Replay, error) {
	r := &Replay{options: o}
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.RFC3339NanoTimeEncoder
	toFile := zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.AddSync(&r.logFile), zap.InfoLevel)
	r.log = zap.New(zapcore.NewTee(cmp.Or(o.Log, zap.NewNop()).Core(), toFile))

	_, err := earlierRun(o.Out, o.Overwrite)
	if err == nil {
		err = r.openStages(ctx)
	}
	if err == nil {
		if err = r.openFolder(); err != nil {
			r.gpu.Close()
		}
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *Replay) openStages(ctx context.Context) error {
	cfg := r.options.Config
	o, a, sources, err := describe(cfg, r.log)
	if err != nil {
		return err
	}
	r.observation, r.array = o, a
	if err := checkSinks(cfg, o, r.array); err != nil {
		return err
	}
	in := ingest.Options{Observation: o, Sources: sources, Start: cfg.Start, Duration: cfg.Duration,
		ReorderWindow: cfg.Input.ReorderWindow, MaxGap: cfg.Input.MaxGap, Depth: cfg.QueueDepth, Log: r.log}
	available := r.options.Memory
	if available == 0 {
		if available, err = shm.Available(os.DirFS("/")); err != nil {
			return err
		}
	}
	b, err := fit(cfg, a, in, available)
	if err != nil {
		return err
	}
	r.log.Info(fmt.Sprintf("stations %d, subbands %d, lanes %d, channels %d, blocks of %v; memory %v",
		len(o.Stations), len(o.Subbands), len(o.Lanes), cfg.Channels, o.Rate.Duration(o.Timeline.MaxStepSamples()), b))

	arena, parts, err := shm.New(b.ring, b.results())
	if err != nil {
		return err
	}
	r.closers = append(r.closers, func() { _ = arena.Close() })
	r.results = stages.NewPool(parts[1], b.resultBuffers)
	if r.ingest, err = ingest.Open(ctx, in, parts[0]); err != nil {
		return err
	}
	r.closers = append(r.closers, r.ingest.Close)
	if err := r.review(r.ingest.Start()); err != nil {
		return err
	}
	bundles := &bundle.Store{Dir: filepath.Join(r.options.Out, bundleFolder), Plan: &o.Plan,
		LimitBytes: int64(cfg.BundleLimitMB) * 1e6}
	save := func(block *kernels.Block, info kernels.Info, fault flagging.Fault) {
		event := bundles.Save(block, info, fault)
		r.log.Warn(event.Message)
		_ = r.ledger.Event(event) // its errors are sticky
	}
	r.gpu, err = gpu.Start(ctx, gpu.Options{Plan: &o.Plan, Arena: arena, Results: r.results,
		Backend: cfg.Backend, Device: cfg.Device, Threads: cfg.Threads, Retries: cfg.Retries, OnLoss: cfg.OnGPULoss,
		NoStandby: !cfg.Standby, Deadline: cfg.BlockDeadline, Drills: r.options.Drills, Save: save, Log: r.log})
	return err
}

func (r *Replay) openFolder() error {
	dir, o := r.options.Out, r.observation
	lock, err := claim(dir, r.options.Overwrite)
	if err != nil {
		return err
	}
	r.closers = append(r.closers, func() { _, _ = lock.Close(), r.logFile.file.Close() })
	r.ledger, err = flagging.Create(filepath.Join(dir, ledgerFolder), flagging.Run{Name: o.Name, Stations: o.Stations,
		Lanes: o.Lanes, RateSamples: o.Rate.Samples, RateSeconds: o.Rate.Seconds})
	if err != nil {
		return err
	}
	r.output = output.Options{Observation: o, Ledger: r.ledger, Log: r.log}
	err = errors.Join(r.logFile.create(filepath.Join(dir, logFile)), r.writeConfig())
	if err == nil {
		err = openSinks(r.options.Config, dir, oneScan(r.array), &r.output)
	}
	if err != nil {
		_ = r.ledger.Close(err) // the first error is the cause
	}
	return err
}

func (r *Replay) writeConfig() error {
	file, err := os.Create(filepath.Join(r.options.Out, configFile))
	if err != nil {
		return err
	}
	return errors.Join(r.options.Config.WriteYAML(file), file.Close())
}

// Run replays everything and closes every file. If ctx ends first, it stops reading and finishes what it has read.
func (r *Replay) Run(ctx context.Context) error {
	defer r.close()
	reading, stopReading := context.WithCancelCause(ctx)
	defer stopReading(nil)
	draining := context.WithoutCancel(ctx)
	blocks, products := make(chan *stages.Block, len(r.observation.Lanes)), make(chan *stages.Product, 1)
	r.output.Failed = stopReading

	var ingestErr, gpuErr error
	var running sync.WaitGroup
	running.Go(func() {
		// The ledger's errors are sticky, so output reports any that an event meets.
		ingestErr = r.ingest.Run(reading, blocks, func(e flagging.Event) { _ = r.ledger.Event(e) })
		if ingestErr != nil && reading.Err() != nil {
			ingestErr = context.Cause(reading)
		}
	})
	running.Go(func() {
		if gpuErr = r.gpu.Run(draining, blocks, products, r.ledger); gpuErr != nil {
			stopReading(gpuErr)
		}
		for block := range blocks {
			block.Release()
		}
	})
	outputErr := output.New(r.output).Run(draining, products)
	running.Wait()

	err := cmp.Or(outputErr, gpuErr, ingestErr)
	return cmp.Or(err, r.ledger.Close(err))
}

// Progress is the bytes of the recordings that have been read, and their size. It is safe for concurrent use,
// as is Status.
func (r *Replay) Progress() (done, total int64) { return r.ingest.Progress() }

// Status is that of the GPU stage.
func (r *Replay) Status() gpu.Status { return r.gpu.Status() }

// Held is the number of blocks and result buffers that are out of their pools: none, after Run.
func (r *Replay) Held() int { return r.ingest.Held() + r.results.Held() }

func (r *Replay) close() {
	for _, closer := range slices.Backward(r.closers) {
		closer()
	}
}
