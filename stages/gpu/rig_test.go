package gpu

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/internal/shm"
	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// In virtual time, a scripted worker takes about as long as one on an H100.
const (
	openTime  = 350 * time.Millisecond
	blockTime = 10 * time.Millisecond
	reapTime  = 130 * time.Millisecond

	blockSamples = 100
)

func fault(class kernels.Class) *kernels.Fault {
	return &kernels.Fault{Class: class, Code: 700, Name: "SCRIPTED", Call: "cuCall", Kernel: "k", Message: "scripted"}
}

// hang makes a scripted worker fall silent.
func hang() *kernels.Fault { return &kernels.Fault{Name: "hang"} }

// rig runs the stage on scripted workers. Its scripts are called one at a time, and nil means success.
type rig struct {
	*testing.T
	Options
	blocks, buffers int
	pace            time.Duration // before each block
	stall           time.Duration // of the stage, as it records a fault
	prepare         func(*stages.Block)
	onOpen          func(*scripted) *kernels.Fault
	onBlock         func(w *scripted, number int64) *kernels.Fault
	slowness        func(*scripted) int // how many times blockTime it takes
	onSpawn         func() error
	ctx             context.Context

	mutex   sync.Mutex
	workers []*scripted
	writers map[shm.Extent]*scripted // who may still write to each result buffer
	ending  chan struct{}

	err     error
	cards   []CardStatus
	records []flagging.Block
	left    []time.Duration // when each product came out
	faults  []flagging.Fault
	events  []flagging.Event
}

func simulate(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		test(&rig{T: t, blocks: 12, buffers: ResultBuffers, pace: time.Second, ctx: t.Context(),
			Options: Options{Backend: backendCUDA, Retries: 2, OnLoss: "cpu", Log: zap.NewNop()}})
	})
}

func (r *rig) Fault(f flagging.Fault) error {
	time.Sleep(r.stall)
	r.faults = append(r.faults, f)
	return nil
}

func (r *rig) Event(e flagging.Event) error { r.events = append(r.events, e); return nil }

// run sends every block through, and checks what must hold whatever the workers do.
func (r *rig) run() {
	r.Helper()
	plan, err := randomblock.Plan(randomblock.Shape{Stations: 2, Channels: 2, Spectra: 4}, 1)
	if err != nil {
		r.Fatal(err)
	}
	arena, parts, err := shm.New(ResultBytes(plan) * int64(r.buffers))
	if err != nil {
		r.Fatal(err)
	}
	defer arena.Close()
	r.Plan, r.Arena, r.Results, r.spawn = plan, arena, stages.NewPool(parts[0], r.buffers), r.start
	r.writers, r.ending = map[shm.Extent]*scripted{}, make(chan struct{})
	defer func() { close(r.ending); synctest.Wait() }()
	stage, err := Start(r.ctx, r.Options)
	if r.err = err; err == nil {
		r.observe(stage)
	}

	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, w := range r.workers {
		if !w.reaped && !w.unkillable {
			r.Errorf("worker %d outlived the stage", w.number)
		}
	}
	if r.Results.Held() != len(r.writers) {
		r.Errorf("%d result buffers are out, and stuck workers hold %d", r.Results.Held(), len(r.writers))
	}
}

func (r *rig) observe(stage *Stage) {
	in, out, stopped, began := make(chan *stages.Block), make(chan *stages.Product), make(chan struct{}), time.Now()
	var held atomic.Int64
	var running sync.WaitGroup
	running.Go(func() { r.err = stage.Run(r.ctx, in, out, r); close(stopped) })
	running.Go(func() {
		defer close(in)
		for n := range int64(r.blocks) {
			time.Sleep(r.pace)
			block := &stages.Block{Step: n, Work: kernels.Block{Number: n}, Release: func() { held.Add(-1) },
				Record: flagging.Block{Number: n, Samples: blockSamples}}
			block.Work.Correlate.Count = 1
			if r.prepare != nil {
				r.prepare(block)
			}
			select {
			case in <- block:
				held.Add(1)
			case <-stopped:
				return
			}
		}
	})
	for p := range out {
		done, n := p.Record.Outcome == flagging.Done, p.Record.Number
		wrong := slices.ContainsFunc(p.Visibilities, func(v float32) bool { return v != float32(n+1) })
		if n != int64(len(r.records)) || wrong || done != (p.Visibilities != nil) || p.Record.Attempts > r.Retries+1 {
			r.Errorf("product %d is %+v with %v", len(r.records), p.Record, p.Visibilities)
		}
		flagged := int64(0)
		for _, flag := range p.Record.Flags {
			flagged += flag.Samples
		}
		if (p.Record.Outcome == flagging.Lost) != (flagged == int64(r.Plan.Stations)*blockSamples) {
			r.Errorf("block %d does not balance: %+v", n, p.Record)
		}
		r.records, r.left = append(r.records, p.Record), append(r.left, time.Since(began))
		p.Release()
	}
	running.Wait()
	r.cards = stage.Cards()
	if held.Load() != 0 || r.err == nil && len(r.records) != r.blocks {
		r.Errorf("%d blocks are still held, and %d of %d came out", held.Load(), len(r.records), r.blocks)
	}
}

func (r *rig) lost() (numbers []int64) {
	for _, record := range r.records {
		if record.Outcome == flagging.Lost {
			numbers = append(numbers, record.Number)
		}
	}
	return numbers
}

// expect runs, and wants no error, exactly these blocks lost, and exactly these actions in the ledger.
func (r *rig) expect(lost []int64, actions ...string) {
	r.Helper()
	if r.run(); r.err != nil || !slices.Equal(r.lost(), lost) || !slices.Equal(r.actions(), actions) {
		r.Fatalf("error %v, lost %v, actions %v; want none, %v, %v", r.err, r.lost(), r.actions(), lost, actions)
	}
}

func (r *rig) actions() (actions []string) {
	for _, f := range r.faults {
		actions = append(actions, f.Action)
	}
	return actions
}

// noted gives the times of the events of a kind.
func (r *rig) noted(kind string) (times []time.Time) {
	for _, e := range r.events {
		if e.Kind == kind {
			times = append(times, e.Time)
		}
	}
	return times
}

// failBlock makes the first attempts at a block end in these faults.
func (r *rig) failBlock(block int64, faults ...*kernels.Fault) {
	r.onBlock = func(_ *scripted, number int64) (f *kernels.Fault) {
		if number == block && len(faults) > 0 {
			f, faults = faults[0], faults[1:]
		}
		return f
	}
}

// scripted is a worker that keeps the protocol, and claims its unfinished blocks as done once it is killed.
type scripted struct {
	rig        *rig
	number     int // from 1
	born       time.Time
	setup      worker.Setup
	rebuilds   int
	unkillable bool
	lifetime   time.Duration // if set, it dies after being idle for so long
	reaped     bool

	unfinished map[shm.Extent]int64
	requests   chan worker.Request
	killed     context.Context
	kill       func()
	reply      func(worker.Reply)
}

func (r *rig) start(reply func(worker.Reply)) (process, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.onSpawn != nil {
		if err := r.onSpawn(); err != nil {
			return nil, err
		}
	}
	w := &scripted{rig: r, number: len(r.workers) + 1, born: time.Now(), reply: reply,
		requests: make(chan worker.Request, 64), unfinished: map[shm.Extent]int64{}}
	w.killed, w.kill = context.WithCancel(context.Background())
	r.workers = append(r.workers, w)
	go w.live()
	return w, nil
}

func (w *scripted) onCard() bool { return w.setup.Backend == backendCUDA }

func (w *scripted) Kill() { w.kill() }

func (w *scripted) locked(do func()) {
	w.rig.mutex.Lock()
	defer w.rig.mutex.Unlock()
	do()
}

func (w *scripted) Send(request worker.Request) {
	if job := request.Job; job != nil {
		w.locked(func() {
			if other := w.rig.writers[job.Visibilities]; other != nil {
				w.rig.Errorf("block %d got a buffer that worker %d may still write to", job.Block.Number, other.number)
			}
			w.rig.writers[job.Visibilities], w.unfinished[job.Visibilities] = w, job.Block.Number
		})
	}
	w.requests <- request
}

// letGo ends the worker's hold on the buffers of jobs that it dropped.
func (w *scripted) letGo() (blocks []int64) {
	w.locked(func() {
		for extent, block := range w.unfinished {
			delete(w.rig.writers, extent)
			blocks = append(blocks, block)
		}
		clear(w.unfinished)
	})
	return blocks
}

func (w *scripted) sleep(d time.Duration) (alive bool) {
	select {
	case <-time.After(d):
		return true
	case <-w.killed.Done():
		return false
	}
}

func (w *scripted) live() {
	for failed := false; w.killed.Err() == nil; {
		var f *kernels.Fault
		select {
		case request := <-w.requests:
			if request.Open != nil {
				f, failed = w.open(request), false
			} else if !failed {
				f = w.process(request.Job)
			}
		case <-time.After(cmp.Or(w.lifetime, 1000*time.Hour)):
			f = fault(kernels.ClassProcess)
		case <-w.killed.Done():
		}
		if f != nil && f.Name == hang().Name {
			<-w.killed.Done()
		} else if f != nil {
			failed = true
			w.reply(worker.Reply{Kind: worker.Failed, Fault: f})
		}
	}
	if w.unkillable {
		<-w.rig.ending
		return
	}
	time.Sleep(reapTime)
	for _, block := range w.letGo() {
		w.reply(worker.Reply{Kind: worker.Done, Block: block})
	}
	w.reply(worker.Reply{Kind: worker.Failed, Fault: fault(kernels.ClassProcess)})
	w.locked(func() { w.reaped = true })
	w.reply(worker.Reply{Kind: worker.Exited, Fault: &kernels.Fault{Name: worker.Died, Message: "reaped"}})
}

func (w *scripted) open(request worker.Request) (f *kernels.Fault) {
	w.locked(func() {
		if w.setup = *request.Open; request.Rebuild {
			w.rebuilds++
		}
		if w.rig.onOpen != nil {
			f = w.rig.onOpen(w)
		}
	})
	if w.sleep(openTime) && f == nil {
		w.letGo()
		w.reply(worker.Reply{Kind: worker.Ready, Info: kernels.Info{Backend: w.setup.Backend, Device: "scripted",
			Tuned: w.onCard() && !w.setup.Portable, Depth: 2, Batch: cmp.Or(w.setup.MaxBatch, 8)}})
	}
	return f
}

func (w *scripted) process(job *worker.Job) (f *kernels.Fault) {
	number := job.Block.Number
	if job.Drill != "" {
		w.reply(worker.Reply{Kind: worker.Firing, Block: number})
		return map[kernels.Drill]*kernels.Fault{
			kernels.DrillOutOfMemory: fault(kernels.ClassResource), kernels.DrillInvalidHandle: fault(kernels.ClassContext),
			kernels.DrillIllegalAddress: fault(kernels.ClassKernel), kernels.DrillTrap: fault(kernels.ClassKernel),
			kernels.DrillHang: hang(), kernels.DrillCrash: fault(kernels.ClassProcess)}[job.Drill]
	}
	if w.rig.onBlock != nil {
		w.locked(func() { f = w.rig.onBlock(w, number) })
	}
	took := blockTime
	if w.rig.slowness != nil {
		took *= time.Duration(w.rig.slowness(w))
	}
	if w.sleep(took) && f == nil {
		results := shm.Floats(w.rig.Arena.Slice(job.Visibilities))
		for i := range results {
			results[i] = float32(number + 1)
		}
		w.locked(func() { delete(w.rig.writers, job.Visibilities); delete(w.unfinished, job.Visibilities) })
		w.reply(worker.Reply{Kind: worker.Done, Block: number})
	}
	return f
}
