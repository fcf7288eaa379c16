package engine

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/skyledger/skyledger/internal/format/resume"
	"github.com/skyledger/skyledger/stages/ingest"
)

const (
	// Marks are taken between integrations, but no closer than this in data time.
	markSpacing = 10 * time.Millisecond

	// Snapshots hold up the output, and saving them waits for the disk, so each gets a small share of the time.
	snapshotShare, saveShare = 100, 10
	saveEvery                = 250 * time.Millisecond // at most
)

// checkpoint is a time step before which all is on disk, and how to go on from there.
type checkpoint struct {
	Version int
	Step    int64
	Marks   [][]ingest.Mark // [lane]
	Output  []byte
}

// keeper takes a replay's checkpoints, and saves them in the background.
type keeper struct {
	r     *Replay
	saved func(step int64) // may be nil
	fresh chan struct{}

	// These are the output stage's own. The least that a snapshot took leaves out a busy machine's pauses.
	snapshotDue  time.Time
	snapshotCost time.Duration

	mutex  sync.Mutex
	marks  map[int64][][]ingest.Mark
	latest *checkpoint // not yet saved
}

func newKeeper(r *Replay) *keeper {
	return &keeper{r: r, fresh: make(chan struct{}, 1), marks: map[int64][][]ingest.Mark{}}
}

// mark must hear of a step before the output stage gets there.
func (k *keeper) mark(step int64, marks [][]ingest.Mark) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.marks[step] = marks
}

// between is called by the output stage.
func (k *keeper) between(step int64) {
	k.mutex.Lock()
	marks := k.marks[step]
	maps.DeleteFunc(k.marks, func(at int64, _ [][]ingest.Mark) bool { return at <= step })
	k.mutex.Unlock()
	began := time.Now()
	if marks == nil || began.Before(k.snapshotDue) {
		return
	}
	state := k.r.out.Snapshot()
	if state == nil {
		return
	}
	took := time.Since(began)
	k.snapshotCost = min(cmp.Or(k.snapshotCost, took), took)
	k.snapshotDue = began.Add(snapshotShare * k.snapshotCost)
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.latest = &checkpoint{jobVersion, step, marks, state}
	select {
	case k.fresh <- struct{}{}:
	default:
	}
}

// keep saves checkpoints until ctx ends. One that cannot be saved costs only work after an interruption.
func (k *keeper) keep(ctx context.Context) {
	for rest, warned := saveEvery, false; ; {
		select {
		case <-time.After(rest):
		case <-ctx.Done():
			return
		}
		select {
		case <-k.fresh:
		case <-ctx.Done():
			return
		}
		var err error
		if rest = max(saveShare*timed(func() { err = k.save() }), saveEvery); err != nil && !warned {
			warned = true
			k.r.log.Warn("cannot save a checkpoint, so --resume would go back further: " + err.Error())
		}
	}
}

func (k *keeper) save() error {
	k.mutex.Lock()
	c := k.latest
	k.latest = nil
	k.mutex.Unlock()
	if c == nil {
		return nil
	}
	dir := k.r.options.Out
	if err := cmp.Or(k.r.ledger.file.Sync(), syncFiles(dir, "."), syncFiles(dir, beamFolder)); err != nil {
		return err
	}
	if err := replaceFile(filepath.Join(dir, checkpointFile), resume.Encode(c), 0o666); err != nil {
		return err
	}
	if k.saved != nil {
		k.saved(c.Step)
	}
	return nil
}

// syncFiles waits until a run's files in one of its folders are on disk.
func syncFiles(dir, folder string) error {
	entries, _ := os.ReadDir(filepath.Join(dir, folder)) // not every run has beams
	for _, entry := range entries {
		if name := filepath.Join(folder, entry.Name()); runFile.MatchString(name) {
			file, err := os.Open(filepath.Join(dir, name))
			if err == nil {
				err = cmp.Or(file.Sync(), file.Close())
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) { // temporary files come and go
				return err
			}
		}
	}
	return nil
}

// markSteps is the spacing of a local replay's marks.
func (r *Replay) markSteps() int64 {
	o := r.observation
	return (o.Rate.Count(markSpacing)/o.Timeline.IntegrationSamples() + 1) * o.Timeline.IntegrationSteps
}
