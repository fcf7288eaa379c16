package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/cluster"
	"github.com/skyledger/skyledger/internal/format/taskfile"
	"github.com/skyledger/skyledger/internal/rfi"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/ingest"
)

// outcome is the trailer of a task's result.
type outcome struct {
	Start     []ingest.Mark
	Stretch   ingest.Stretch
	ReadBytes int64 // how far into the lane's recordings it came
	AllBytes  int64 // of those
	Events    []flagging.Event
	Faults    []flagging.Fault
}

// laneReader is one lane's recordings, kept open for a later task.
type laneReader struct {
	*ingest.Replay
	share  *share
	next   int64 // the step that it stands at
	sought bool
}

// performer reads the blocks of tasks, and commits their products.
type performer struct {
	*pipeline
	job     *job
	ringOf  func(lane int) []byte
	readers map[int]*laneReader
	sums    []float64

	lastResort bool // it is the coordinator's, for tasks that failed everywhere

	reading atomic.Pointer[laneReader]
	blocks  atomic.Int64 // written so far

	mutex   sync.Mutex
	outcome outcome // of the present task
}

// Event and Fault gather what the present task's result is to tell the ledger.
func (p *performer) Event(e flagging.Event) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if e.Kind != "drill_unfired" { // it was for another worker's block
		p.outcome.Events = append(p.outcome.Events, e)
	}
	return nil
}

func (p *performer) Fault(f flagging.Fault) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.outcome.Faults = append(p.outcome.Faults, f)
	return nil
}

func (p *performer) closeReaders() {
	for lane, reader := range p.readers {
		reader.Close()
		delete(p.readers, lane)
	}
}

// reader goes on with an earlier task's recordings where that saves reading, as it does for compressed ones.
func (p *performer) reader(ctx context.Context, t cluster.Task) (*laneReader, error) {
	if old := p.readers[t.Lane]; old != nil && t.From >= old.next &&
		(t.Exact && !old.sought || !t.Exact && (t.From == old.next || !old.Seekable())) {
		return old, nil
	}
	for lane, old := range p.readers {
		if lane == t.Lane || &p.ringOf(lane)[0] == &p.ringOf(t.Lane)[0] {
			old.Close()
			delete(p.readers, lane)
		}
	}
	in := p.input.Options
	s, err := newShare(p.observation, []int{t.Lane})
	if err == nil && in.Steering != nil {
		in.Steering, err = p.steering.Again()
	}
	if err != nil {
		return nil, err
	}
	reader := &laneReader{share: s, sought: !t.Exact}
	if reader.Replay, err = ingest.OpenAt(ctx, s.input(in), p.ringOf(t.Lane), p.job.Origin, t.From, reader.sought); err != nil {
		if t.Exact {
			return nil, err
		}
		t.Exact = true // a seek may land where nothing can be believed
		return p.reader(ctx, t)
	}
	p.readers[t.Lane] = reader
	return reader, nil
}

// process turns blocks into products, which it gives to store in order. It returns once it has released them all.
type process func(blocks <-chan *stages.Block, store func(*stages.Product) error) error

// perform writes a task's result under another name, and gives it its own only when it is whole and on disk.
func (p *performer) perform(ctx context.Context, t cluster.Task, root *os.Root, work process) (err error) {
	path := filepath.Join(p.job.tasksFolder(), t.Name())
	partial := path + "." + rand.Text() + ".partial"
	file, err := root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	w := taskfile.NewWriter(file, p.observation.Timeline, p.sums)
	err = p.run(ctx, t, work, func(product *stages.Product) error {
		p.blocks.Add(1)
		return w.Add(product)
	})
	p.mutex.Lock()
	result := p.outcome
	p.outcome = outcome{}
	p.mutex.Unlock()
	if err == nil {
		err = cmp.Or(w.End(result), file.Sync())
	}
	if p.sums, err = w.Sums(), cmp.Or(err, file.Close()); err == nil {
		err = root.Rename(partial, path)
	}
	if err != nil {
		p.closeReaders()
		_ = root.Remove(partial) // its folder may be gone
	}
	return err
}

func (p *performer) run(ctx context.Context, t cluster.Task, work process, store func(*stages.Product) error) error {
	timeline := p.observation.Timeline
	if t.From < 0 || t.To <= t.From || t.To > ingest.Endless/timeline.MaxStepSamples() || t.Length < 0 {
		return fmt.Errorf("%s is not a task of this job", t.Name())
	}
	reader, err := p.reader(ctx, t)
	if err != nil {
		return err
	}
	p.reading.Store(reader)
	defer p.reading.Store(nil)
	reader.MarkEvery(p.job.TaskSteps, nil)
	start, err := reader.MoveTo(ctx, t.From)
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	own, blocks := make(chan *stages.Block), make(chan *stages.Block)
	var stretch ingest.Stretch
	var readErr error
	var running sync.WaitGroup
	running.Go(func() {
		stretch, readErr = reader.RunStretch(ctx, t.To, t.Length, own, func(e flagging.Event) {
			_ = p.Event(reader.share.event(e))
		})
	})
	running.Go(func() {
		defer close(blocks)
		watch := rfi.NewWatch(p.observation)
		for b := range own {
			b.Record = reader.share.block(b.Record)
			b.Work.Number, b.Work.Lane = b.Record.Number, b.Record.Lane
			for _, e := range watch.Look(b) {
				_ = p.Event(e)
			}
			blocks <- b
		}
		for _, e := range watch.End() {
			_ = p.Event(e)
		}
	})
	if err := work(blocks, store); err != nil {
		stop(err)
	}
	for b := range blocks {
		b.Release()
	}
	running.Wait()

	p.mutex.Lock()
	defer p.mutex.Unlock()
	reader.next, p.outcome.Start, p.outcome.Stretch = t.To, start, stretch
	p.outcome.ReadBytes, p.outcome.AllBytes = reader.Progress()
	return cmp.Or(context.Cause(ctx), readErr, p.diskError(reader))
}

// diskError fails a worker's task where a local replay would flag the rest of a file, since another node may read it.
func (p *performer) diskError(reader *laneReader) error {
	if p.lastResort {
		return nil
	}
	return reader.DiskError()
}
