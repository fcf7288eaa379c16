// Package engine builds the pools, channels and stages of a run from its config, and starts, drains and stops them.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/bundle"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/recording"
	"github.com/skyledger/skyledger/internal/shm"
	"github.com/skyledger/skyledger/internal/steering"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/gpu"
	"github.com/skyledger/skyledger/stages/ingest"
	"github.com/skyledger/skyledger/stages/output"
)

// standbyPatience is how long a live run puts off listening, so that even its first fault finds a standby ready.
const standbyPatience = 5 * time.Second

// Options describe a run.
type Options struct {
	Config     *config.Config
	Out        string // the output folder
	Overwrite  bool
	Resume     bool                      // finish the replay that the folder holds
	Distribute *Distribution             // nil: a local replay
	Drills     map[int64][]kernels.Drill // by block number
	Log        *zap.Logger               // may be nil

	Memory int64 // bytes that the run may take; 0 is all that are available
	Lanes  []int // the only ones to process, into a PartFolder; nil is all

	Measuring Measuring
}

// source is the ingest stage, of recordings or of sockets.
type source interface {
	Run(ctx context.Context, out chan<- *stages.Block, event func(flagging.Event)) error
	Held() int
}

// pipeline is all that a replay and a live run share.
type pipeline struct {
	options Options
	live    bool
	log     *zap.Logger
	logFile lateFile

	library     *recording.Library
	prelude     *ingest.Prelude             // of a live run of VDIF,
	heard       map[string]*recording.Entry // and what it found
	observation *stages.Observation
	array       *array.Array // as the config gives it
	lanes       *grouping
	steering    *steering.Steering
	input       ingest.LiveOptions // a replay uses only its Options
	available   int64              // bytes of memory
	budget      budget
	devices     []int
	moreCards   int   // than one, that the budget is for
	stepSpectra int64 // the longest block's, where another run has fixed that; otherwise 0

	ring    []byte
	results *stages.Pool
	source  source
	gpu     *gpu.Stage
	output  output.Options
	ledger  ledger

	sieve func(flagging.Event) bool // unless nil, says which events go in the ledger

	closers []func() // called last first
}

func newPipeline(o Options, live bool) *pipeline {
	r := &pipeline{options: o, live: live, library: &recording.Library{Settings: recording.SettingsOf(o.Config.Input)}}
	r.closers = append(r.closers, r.library.Close)
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.RFC3339NanoTimeEncoder
	toFile := zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.AddSync(&r.logFile), zap.InfoLevel)
	r.log = zap.New(zapcore.NewTee(cmp.Or(o.Log, zap.NewNop()).Core(), toFile))
	return r
}

// plan checks the config and sizes everything. It only reads.
func (r *pipeline) plan() error {
	o, a, g, err := r.describe()
	if err != nil {
		return err
	}
	cfg := r.options.Config
	r.observation, r.array, r.lanes = o, a, g
	if err := r.planFlagging(); err != nil {
		return err
	}
	if err := checkSinks(cfg, o, a); err != nil {
		return err
	}
	r.input = ingest.LiveOptions{Options: ingest.Options{Observation: o, Sources: g.sources, Start: cfg.Start,
		Duration: cfg.Duration, ReorderWindow: cfg.Input.ReorderWindow, MaxGap: cfg.Input.MaxGap, Depth: cfg.QueueDepth,
		Log: r.log, Open: r.openFile}}
	if g.wiring != nil {
		r.input.Strands = g.wiring.Strands
	}
	if r.live {
		if err := r.planLive(); err != nil {
			return err
		}
	}
	if err := r.planSteering(); err != nil {
		return err
	}
	if r.options.Lanes != nil {
		if err := r.narrow(); err != nil {
			return err
		}
		defer func() { o.Timeline = r.observation.Timeline }()
	}
	if r.available = r.options.Memory; r.available == 0 {
		if r.available, err = shm.Available(os.DirFS("/")); err != nil {
			return err
		}
	}
	if err := r.fitCards(r.available); err != nil {
		return err
	}
	return r.reviewFlagging()
}

// allocate plans the run, checks that it may have its folder, and maps its memory.
func (r *pipeline) allocate() (*shm.Arena, error) {
	r.warnOfParset()
	if err := r.checkFolder(); err != nil {
		return nil, err
	}
	if err := r.plan(); err != nil {
		return nil, err
	}
	return r.mapMemory()
}

func (r *pipeline) mapMemory() (*shm.Arena, error) {
	o, b := r.observation, r.budget
	r.log.Info(fmt.Sprintf("stations %d, subbands %d, lanes %d, channels %d, blocks of %v; memory %v",
		len(o.Stations), len(o.Subbands), len(o.Lanes), r.options.Config.Channels, blockLength(o), b))
	arena, parts, err := shm.New(b.ring, b.results())
	if err != nil {
		return nil, err
	}
	r.closers = append(r.closers, func() { _ = arena.Close() })
	r.ring, r.results = parts[0], stages.NewPool(parts[1], b.resultBuffers)
	return arena, nil
}

// checkFolder also keeps --overwrite from deleting the raw recording that is being replayed.
func (r *pipeline) checkFolder() error {
	doomed, err := earlierRun(r.options.Out, r.options.Overwrite)
	inputs := []string{r.options.Config.Changes}
	for _, station := range r.options.Config.Stations {
		inputs = append(inputs, station.Sources...)
	}
	var needed []os.FileInfo
	for _, path := range inputs {
		if info, err := os.Stat(path); err == nil {
			needed = append(needed, info)
		}
	}
	for _, path := range doomed {
		info, _ := os.Lstat(path)
		if slices.ContainsFunc(needed, func(input os.FileInfo) bool { return os.SameFile(input, info) }) {
			return fmt.Errorf("%q %w, whose %q is an input of this one: choose another folder", r.options.Out,
				ErrHoldsRun, path)
		}
	}
	return err
}

func (r *pipeline) startWorker(ctx context.Context, arena *shm.Arena) (err error) {
	cfg, plan := r.options.Config, &r.observation.Plan
	bundles := &bundle.Store{Dir: filepath.Join(r.options.Out, bundleFolder), Plan: plan,
		LimitBytes: int64(cfg.BundleLimitMB) * 1e6}
	save := func(block *kernels.Block, info kernels.Info, fault flagging.Fault) {
		event := bundles.Save(block, info, fault)
		r.log.Warn(event.Message)
		r.event(event)
	}
	await := r.options.Measuring.AwaitStandby
	if r.live {
		await = standbyPatience
	}
	r.gpu, err = gpu.Start(ctx, gpu.Options{Plan: plan, Arena: arena, Results: r.results, AwaitStandby: await,
		Backend: cfg.Backend, Devices: r.devices, Threads: cfg.Threads, Retries: cfg.Retries, OnLoss: cfg.OnGPULoss,
		NoStandby: !cfg.Standby, Deadline: cfg.BlockDeadline, Drills: r.options.Drills, Save: save, Log: r.log})
	return err
}

// openFolder claims the folder and opens its files. Any further steps come just before the sinks.
func (r *pipeline) openFolder(further ...func() error) error {
	dir := r.options.Out
	lock, err := claim(dir, r.options.Overwrite)
	if err != nil {
		return err
	}
	r.closers = append(r.closers, func() { _, _ = lock.Close(), r.logFile.file.Close() })
	if s := r.ledger.share; s != nil {
		further = append(further, func() error { return writeFile(filepath.Join(dir, partFile), s.describe) })
	}
	if err := r.createLedger(); err != nil {
		return err
	}
	r.output = r.outputOptions()
	err = errors.Join(r.logFile.open(filepath.Join(dir, logFile), os.O_TRUNC),
		writeFile(filepath.Join(dir, configFile), r.options.Config.WriteYAML))
	for _, step := range further {
		if err == nil {
			err = step()
		}
	}
	if err == nil {
		err = openSinks(r.options.Config, dir, r.ledger.share.scans(r.steering.Array), &r.output, false)
	}
	if err != nil {
		_ = r.ledger.file.Close(err) // the first error is the cause
	}
	return err
}

func (r *pipeline) createLedger() (err error) {
	dir, o := r.options.Out, r.observation
	create, whole := flagging.Create, o
	if r.live {
		create = flagging.CreateLive
	}
	if s := r.ledger.share; s != nil {
		whole = s.whole
	}
	r.ledger.file, err = create(filepath.Join(dir, ledgerFolder), flagging.Run{Name: o.Name,
		Stations: o.Stations, Lanes: whole.Lanes, RateSamples: o.Rate.Samples, RateSeconds: o.Rate.Seconds,
		FrequenciesHz: knownCentresHz(whole), FalseAlarmRate: r.falseAlarmRate(), RFICellSamples: r.cellSamples()})
	return err
}

func (r *pipeline) outputOptions() output.Options {
	return output.Options{Observation: r.observation, Ledger: &r.ledger, Live: r.live, Log: r.log,
		Borrow: r.options.Distribute == nil && r.mayBorrow()}
}

func writeFile(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

// event leaves the ledger's errors to output, which meets them too.
func (r *pipeline) event(e flagging.Event) {
	if r.sieve == nil || r.sieve(e) {
		_ = r.ledger.Event(e)
	}
}

// note logs an event of the whole run, and records it.
func (r *pipeline) note(level zapcore.Level, kind, message string) {
	r.log.Log(level, message)
	r.event(flagging.Event{Time: time.Now(), Kind: kind, Station: -1, Lane: -1, Message: message})
}

// flow runs the three stages until the source ends, or has been stopped and they have drained.
func (r *pipeline) flow(reading context.Context, stopReading func(error), out *output.Stage) error {
	draining := context.WithoutCancel(reading)
	blocks, products := make(chan *stages.Block), make(chan *stages.Product, 1)
	var ingestErr, gpuErr error
	var running sync.WaitGroup
	unwatched := make(chan *stages.Block, len(r.observation.Lanes))
	running.Go(func() { r.watchLevels(unwatched, blocks) })
	running.Go(func() {
		if ingestErr = r.source.Run(reading, unwatched, r.event); ingestErr != nil && reading.Err() != nil && !r.live {
			ingestErr = context.Cause(reading)
		}
	})
	running.Go(func() {
		if gpuErr = r.gpu.Run(draining, blocks, products, &r.ledger); gpuErr != nil {
			stopReading(gpuErr)
		}
		for block := range blocks {
			block.Release()
		}
	})
	outputErr := out.Run(draining, products)
	running.Wait()
	return cmp.Or(outputErr, gpuErr, ingestErr)
}

// Status is that of the GPU stage. It is safe for concurrent use.
func (r *pipeline) Status() gpu.Status { return r.gpu.Status() }

// Held is the number of blocks and result buffers that are out of their pools: none, after Run.
func (r *pipeline) Held() int { return r.source.Held() + r.results.Held() }

func (r *pipeline) close() {
	for _, closer := range slices.Backward(r.closers) {
		closer()
	}
	r.closers = nil
}
