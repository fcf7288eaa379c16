package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/bulk"
	"github.com/skyledger/skyledger/internal/cluster"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/shm"
	"github.com/skyledger/skyledger/kernels/cpu"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/gpu"
	"github.com/skyledger/skyledger/stages/ingest"
)

// RunnerOptions are what a worker has of its own.
type RunnerOptions struct {
	Folders cluster.Folders
	Adjust  func(*config.Config) // gives a job's config this node's backend
	Log     *zap.Logger
}

// Runner does the tasks of one job on a worker. Its backend and memory last from task to task.
type Runner struct {
	performer
	folders cluster.Folders
	inputs  inputs

	arena   *shm.Arena // nil while it holds no memory
	backend *backend   // nil while none runs
}

// backend is a GPU stage that is running.
type backend struct {
	in   chan *stages.Block
	out  chan *stages.Product
	done chan error
}

// OpenRunner checks a job, and reads no file before it knows that it may.
func OpenRunner(announced cluster.Job, o RunnerOptions) (*Runner, error) {
	dir := announced.Dir
	if err := o.Folders.Writable(dir); err != nil {
		return nil, err
	}
	r, j := &Runner{folders: o.Folders}, new(job)
	for _, name := range []string{jobFile, inputsFile, configFile} {
		if err := o.Folders.Readable(filepath.Join(dir, name)); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(loadJSON(filepath.Join(dir, jobFile), j), loadJSON(filepath.Join(dir, inputsFile), &r.inputs)); err != nil {
		return nil, err
	}
	if j.ID != announced.ID || j.StepSpectra < 1 || j.TaskSteps < 1 {
		return nil, errors.New("its folder holds another job")
	}
	cfg, err := config.LoadIf(filepath.Join(dir, configFile), o.Folders.Readable)
	if err != nil {
		return nil, err
	}
	if !slices.EqualFunc(cfg.Inputs(), r.inputs.Files, func(path string, in input) bool { return path == in.Path }) {
		return nil, fmt.Errorf("%s does not list the inputs of its config", inputsFile)
	}
	o.Adjust(cfg)
	// The plan is that of the whole replay, of whose memory a worker needs only a part.
	p := newPipeline(Options{Config: cfg, Out: dir, Drills: j.Drills, Memory: math.MaxInt64 / 2}, false)
	p.log, p.stepSpectra = o.Log, j.StepSpectra
	p.sieve = func(e flagging.Event) bool { return r.Event(e) != nil }
	r.pipeline, r.job, r.readers = p, j, map[int]*laneReader{}
	if err := r.check(true); err != nil {
		return nil, err
	}
	return r, p.plan()
}

// check is made for each task, since links and files can change under a job.
func (r *Runner) check(thorough bool) error {
	dir := r.options.Out
	err := cmp.Or(r.folders.Writable(dir), r.folders.Writable(filepath.Join(dir, bundleFolder)))
	for _, in := range r.inputs.Files {
		err = cmp.Or(err, r.folders.Readable(in.Path))
	}
	if err != nil {
		return err
	}
	return r.inputs.unchanged(thorough)
}

// Run does a task, unless its result is there already.
func (r *Runner) Run(ctx context.Context, t cluster.Task) error {
	if err := r.check(false); err != nil {
		return err
	}
	root, err := os.OpenRoot(r.options.Out)
	if err != nil {
		return err
	}
	defer root.Close()
	if _, err := root.Stat(filepath.Join(r.job.tasksFolder(), t.Name())); err == nil || r.over(root) {
		return nil
	}
	r.followJob()
	if err = r.prepare(ctx); err == nil {
		err = r.perform(ctx, t, root, r.process)
	}
	if err != nil && r.over(root) {
		return nil
	}
	return err
}

// followJob takes up the length of tasks that a resumed coordinator has chosen. With the old one, a task would not mark
// its end, and the next would be done again without a seek.
func (r *Runner) followJob() {
	var now job
	if path := filepath.Join(r.options.Out, jobFile); r.folders.Readable(path) == nil && loadJSON(path, &now) == nil &&
		now.ID == r.job.ID && now.TaskSteps > 0 {
		r.job.TaskSteps = now.TaskSteps
	}
}

// over reports whether the job has ended, or been replaced.
func (r *Runner) over(root *os.Root) bool {
	_, err := root.Stat(r.job.tasksFolder())
	return errors.Is(err, os.ErrNotExist)
}

// prepare takes memory and starts the backend, unless an earlier task has.
func (r *Runner) prepare(ctx context.Context) error {
	if r.arena == nil {
		if err := r.allocateLanes(); err != nil {
			return err
		}
	}
	if r.backend != nil {
		return nil
	}
	if err := r.startWorker(ctx, r.arena); err != nil {
		return err
	}
	b := &backend{make(chan *stages.Block), make(chan *stages.Product, 1), make(chan error, 1)}
	go func(stage *gpu.Stage) { b.done <- stage.Run(context.WithoutCancel(ctx), b.in, b.out, &r.performer) }(r.gpu)
	r.backend = b
	return nil
}

// allocateLanes maps one ring, which lanes take in turn. Recordings that cannot seek are kept open, so then each lane
// has its own.
func (r *Runner) allocateLanes() error {
	plan, apart := &r.observation.Plan, false
	for _, path := range slices.Concat(r.input.Sources...) {
		if f, err := r.openFile(path); err == nil { // a task reports those that fail
			apart = apart || !f.Seekable()
			f.Close()
		}
	}
	starts, b := make([]int64, len(plan.Lanes)), budget{result: gpu.ResultBytes(plan), buffer: r.budget.buffer}
	for lane := range starts {
		s, _ := newShare(r.observation, []int{lane}) // it is one of the plan's
		if apart {
			starts[lane] = b.ring
		}
		b.ring = max(b.ring, starts[lane]+ingest.RingBytes(s.input(r.input.Options)))
	}
	b.private = int64(len(r.devices))*baseBytes + 2*b.result + 2*cpu.HeapBytes(plan, cpu.Options{Threads: r.options.Config.Threads}) +
		ingest.HeapBytes(r.input.Options) + cellBytes(r.input.Options, len(r.devices))
	available, err := shm.Available(os.DirFS("/"))
	if err != nil {
		return err
	}
	for b.resultBuffers = r.budget.resultBuffers; b.total() > available; b.resultBuffers-- {
		if b.resultBuffers <= 2 {
			return fmt.Errorf("a task needs %v of memory, and %s is available; use a shorter block_duration", b, size(available))
		}
	}
	arena, parts, err := shm.New(b.ring, b.results())
	if err != nil {
		return err
	}
	bulk.Touch(arena.Memory()) // in huge pages, it takes no fault for each small one, here or in the backend
	r.arena, r.results = arena, stages.NewPool(parts[1], b.resultBuffers)
	r.ringOf = func(lane int) []byte { return parts[0][starts[lane]:] }
	r.log.Info(fmt.Sprintf("blocks of %v; memory %v", blockLength(r.observation), b))
	return nil
}

// process passes a task's blocks through the backend. After any loss it ends that, which records its last faults.
func (r *Runner) process(blocks <-chan *stages.Block, store func(*stages.Product) error) (err error) {
	var next *stages.Block
	b, inside, lost := r.backend, 0, false
	for err == nil && (blocks != nil || next != nil || inside > 0) {
		take, give := blocks, b.in
		if next != nil {
			take = nil
		} else {
			give = nil
		}
		select {
		case next = <-take:
			if next == nil {
				blocks = nil
			}
		case give <- next:
			next, inside = nil, inside+1
		case p, open := <-b.out:
			if !open {
				err = errors.New("the backend has stopped")
				break
			}
			inside, lost, err = inside-1, lost || p.Record.Outcome == flagging.Lost, store(p)
			p.Release()
		}
	}
	if next != nil {
		next.Release()
	}
	if err != nil || lost {
		return cmp.Or(r.stopBackend(), err)
	}
	return nil
}

func (r *Runner) stopBackend() error {
	b := r.backend
	if r.backend = nil; b == nil {
		return nil
	}
	close(b.in)
	for p := range b.out {
		p.Release()
	}
	return <-b.done
}

// Progress grows with every block, and with every read.
func (r *Runner) Progress() (progress int64) {
	if reader := r.reading.Load(); reader != nil {
		progress, _ = reader.Progress()
	}
	return progress + r.blocks.Load()
}

// Close frees the backend and the memory.
func (r *Runner) Close() {
	_ = r.stopBackend() // it had no block
	if r.closeReaders(); r.arena != nil {
		_ = r.arena.Close()
	}
	r.arena, r.sums = nil, nil
}
