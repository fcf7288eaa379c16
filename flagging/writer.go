package flagging

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"
)

const (
	syncInterval = 800 * time.Millisecond // leaves time for the write itself within a second
	backlogBytes = 64 << 20               // in memory; about ten minutes of a lossy night of all LOFAR
)

// Writer appends to a ledger. Its methods are safe for concurrent use and keep nothing of their arguments.
// They only queue a record, which is on disk within a second; they wait only if the disk is 64 MiB behind.
// A record that is refused leaves the writer usable. A failed write is returned by every later call.
// One from [CreateLive] never waits, and outlasts a failed write.
type Writer struct {
	run  Run
	out  *segments // belongs to the background goroutine
	wake chan struct{}
	done chan struct{}

	patience *patience // nil unless live

	mu            sync.Mutex
	room          sync.Cond
	blocks, notes []row
	backlog       int
	lanes         []position
	closing       *row
	err           error

	droppedBlocks, droppedNotes int
}

// Create starts a ledger in dir, which it makes if need be. If dir holds one, the error wraps [fs.ErrExist].
// The caller must call Close.
func Create(dir string, run Run) (*Writer, error) {
	return start(&segments{dir: dir, create: createFile, maxBytes: segmentBytes}, run, false)
}

func start(out *segments, run Run, live bool) (*Writer, error) {
	w, err := create(out, run)
	if err != nil {
		return nil, fmt.Errorf("cannot start a ledger in %s: %w", out.dir, err)
	}
	if live {
		w.patience = bePatient(out)
	}
	go w.background()
	return w, nil
}

func create(out *segments, run Run) (*Writer, error) {
	if err := run.check(); err != nil {
		return nil, err
	}
	first, err := note(kindRun, time.Time{}, header{Run: run, Writer: rand.Text()})
	if err != nil {
		return nil, err
	}
	w := &Writer{
		out: out, wake: make(chan struct{}, 1), done: make(chan struct{}), lanes: make([]position, len(run.Lanes)),
	}
	w.room.L = &w.mu
	// Decoding gives a deep copy.
	if err := json.Unmarshal([]byte(first.detail), &w.run); err != nil {
		return nil, err
	}
	out.run, out.header = &w.run, first.detail
	if out.encoder, err = newEncoder(newSchema(out.header)); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(out.dir, 0o777); err != nil {
		return nil, err
	}
	if existing, err := listSegments(out.dir); err != nil {
		return nil, err
	} else if len(existing) > 0 {
		return nil, fmt.Errorf("it holds another run, so choose another folder: %w", fs.ErrExist)
	}
	if err = out.begin(); err == nil {
		err = out.file.Sync()
	}
	if err != nil {
		return nil, errors.Join(err, out.release())
	}
	return w, nil
}

// Block records a block. It refuses one whose counts cannot balance, or that does not follow its lane's last.
func (w *Writer) Block(b Block) error {
	if err := w.run.checkNew(&b); err != nil {
		return fmt.Errorf("the ledger refuses block %d: %w", b.Number, err)
	}
	r := blockRow(b)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.admit(); err != nil {
		return err
	}
	if reached := w.lanes[b.Lane]; w.run.startOf(&b).before(reached) {
		return fmt.Errorf("the ledger refuses block %d: lane %d is already recorded up to time step %d, sample %d",
			b.Number, b.Lane, reached.steps, reached.samples)
	}
	w.lanes[b.Lane] = w.run.endOf(&b)
	w.queue(&w.blocks, r)
	return nil
}

// Fault records a failure of the backend.
func (w *Writer) Fault(f Fault) error {
	f.Time, f.Message = f.Time.UTC(), clip(f.Message)
	return w.note(kindFault, f.Time, f)
}

// Event records anything else that a reader of the data should know.
func (w *Writer) Event(e Event) error {
	e.Time, e.Message = e.Time.UTC(), clip(e.Message)
	return w.note(kindEvent, e.Time, e)
}

// Loss records what an output failed to store.
func (w *Writer) Loss(l Loss) error {
	if l.Weight < 0 {
		return fmt.Errorf("the ledger refuses a loss of weight %d in %q", l.Weight, l.Product)
	}
	l.Time, l.Message = l.Time.UTC(), clip(l.Message)
	return w.note(kindLoss, l.Time, l)
}

// Close writes what is queued and the closing record, and waits until they are on disk. A nil reason says that the
// run finished; any other is the failure or signal that ended it. Later calls change nothing.
func (w *Writer) Close(reason error) error {
	c := Closing{Time: time.Now().UTC(), Finished: reason == nil}
	if reason != nil {
		c.Reason = clip(reason.Error())
	}
	var err error
	w.mu.Lock()
	if w.closing == nil {
		var end position
		for _, lane := range w.lanes {
			end.extend(lane)
		}
		c.Steps, c.Samples = end.steps, end.samples
		w.closing = new(row)
		*w.closing, err = note(kindClosing, c.Time, c)
		if w.patience != nil {
			close(w.patience.closing)
		}
	}
	w.mu.Unlock()
	w.hurry()
	return errors.Join(w.await(), err)
}

func note(kind string, t time.Time, value any) (row, error) {
	detail, err := json.Marshal(value)
	if err == nil && len(detail) > maxDetailBytes {
		err = fmt.Errorf("it takes %d bytes, and the limit is %d", len(detail), maxDetailBytes)
	}
	if err != nil {
		return row{}, fmt.Errorf("the ledger refuses a record of kind %s: %w", kind, err)
	}
	return row{kind: kind, detail: string(detail), block: Block{Start: t}}, nil
}

func (w *Writer) note(kind string, t time.Time, value any) error {
	r, err := note(kind, t, value)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.admit(); err != nil {
		return err
	}
	w.queue(&w.notes, r)
	return nil
}

// admit and queue need the lock.
func (w *Writer) admit() error {
	for w.backlog >= backlogBytes && w.err == nil && w.patience == nil {
		w.room.Wait()
	}
	if w.err == nil && w.closing != nil {
		return fmt.Errorf("cannot add to the ledger in %s: %w", w.out.dir, fs.ErrClosed)
	}
	return w.err
}

func (w *Writer) queue(list *[]row, r row) {
	if !w.keeps(&r) {
		return
	}
	*list = append(*list, r)
	if w.backlog += r.size(); w.backlog >= batchBytes {
		w.hurry()
	}
}

func (w *Writer) hurry() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *Writer) background() {
	defer close(w.done)
	ticker := time.NewTicker(syncInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-w.wake:
		}
		w.mu.Lock()
		w.confess()
		blocks, notes, closing := w.blocks, w.notes, w.closing
		w.blocks, w.notes, w.backlog = nil, nil, 0
		w.room.Broadcast()
		w.mu.Unlock()

		if err := w.flush(blocks, notes, closing); err != nil {
			err = errors.Join(err, w.out.release())
			w.mu.Lock()
			w.err = fmt.Errorf("cannot write the ledger in %s; check the disk and its free space: %w", w.out.dir, err)
			w.room.Broadcast()
			w.mu.Unlock()
			return
		}
		if closing != nil {
			return
		}
	}
}

func (w *Writer) flush(blocks, notes []row, closing *row) error {
	if closing != nil {
		notes = append(notes, *closing)
	}
	if len(blocks)+len(notes) == 0 {
		return nil
	}
	if err := w.out.write(blocks, classBlocks); err != nil {
		return err
	}
	if err := w.out.write(notes, classNotes); err != nil {
		return err
	}
	if closing != nil {
		return w.out.end()
	}
	return w.out.file.Sync()
}
