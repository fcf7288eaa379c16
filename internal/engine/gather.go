package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/cluster"
	"github.com/skyledger/skyledger/internal/format/taskfile"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/gpu"
	"github.com/skyledger/skyledger/stages/ingest"
)

const (
	// So many tasks are queued beyond those that are awaited, which bounds the results on disk.
	leastAhead, aheadPerWorker = 32, 8

	// After so many wrong seeks in a row, a lane's tasks seek no more.
	wrongSeeks = 3

	pollEvery = 250 * time.Millisecond // in case a worker's word is lost
)

// slice is the time steps [from, to), of which each lane is a task.
type slice struct{ from, to int64 }

// result is a task's, open for reading.
type result struct {
	outcome
	*taskfile.Reader
	task cluster.Task
	file *os.File
}

// laneState is what the results so far have proved of a lane.
type laneState struct {
	seam, rest []ingest.Mark
	misses     int   // seeks in a row that were wrong
	end        int64 // of its data, if it has ended
	ended      bool
}

// sliceAt is the one that holds a step. The first begins where the replay does.
func (a *assembler) sliceAt(step int64) slice {
	from := step / a.job.TaskSteps * a.job.TaskSteps
	return slice{max(from, a.from().Step), from + a.job.TaskSteps}
}

// task is the first try at a lane of a slice.
func (a *assembler) task(s slice, lane int) cluster.Task {
	state := &a.lanes[lane]
	t := cluster.Task{From: s.from, To: s.to, Lane: lane, Exact: s.from == 0 || state.misses >= wrongSeeks}
	if state.ended && state.end < a.length && a.options.Config.Duration == 0 {
		t.Length = a.length
	}
	return t
}

// gather waits until a slice has a result for each lane that is what a local replay would have made.
func (a *assembler) gather(ctx context.Context, s slice) (results []*result, err error) {
	results, tasks := make([]*result, len(a.lanes)), make([]cluster.Task, len(a.lanes))
	for lane := range tasks {
		tasks[lane] = a.task(s, lane)
	}
	for ctx.Err() == nil {
		stored, awaited := a.stored(), []cluster.Task(nil)
		for lane := range tasks {
			for err == nil && results[lane] == nil && stored[tasks[lane].Name()] {
				delete(stored, tasks[lane].Name())
				results[lane], err = a.accept(&tasks[lane])
			}
			if results[lane] == nil {
				awaited = append(awaited, tasks[lane])
			}
		}
		if err == nil && awaited == nil && a.agree(s, results, tasks) {
			a.queue.Want(a.ahead(s, stored))
			return results, nil
		}
		if err == nil && awaited != nil {
			err = a.await(ctx, append(awaited, a.ahead(s, stored)...))
		}
		if err != nil {
			return results, err
		}
	}
	return results, context.Cause(ctx)
}

func (a *assembler) stored() map[string]bool {
	names := map[string]bool{}
	entries, _ := os.ReadDir(a.path(a.job.tasksFolder())) // a shared file system may be away for a while
	for _, entry := range entries {
		names[entry.Name()] = true
	}
	return names
}

// ahead lists the tasks after a slice that have no result yet.
func (a *assembler) ahead(s slice, stored map[string]bool) (tasks []cluster.Task) {
	for n := 0; n < max(leastAhead, aheadPerWorker*a.queue.Workers()); n += len(a.lanes) {
		if s = a.sliceAt(s.to); a.observation.Timeline.First(s.from) >= a.length {
			break
		}
		for lane := range a.lanes {
			if t := a.task(s, lane); !stored[t.Name()] {
				tasks = append(tasks, t)
			}
		}
	}
	return tasks
}

func (a *assembler) await(ctx context.Context, wanted []cluster.Task) error {
	if err := a.queue.Refused(); err != nil { // nothing is wrong with the data, so it is not flagged
		return err
	}
	a.queue.Want(wanted)
	for _, t := range wanted {
		if why := a.queue.Hopeless(t); why != "" {
			return a.abandon(ctx, t, why)
		}
	}
	select {
	case <-a.queue.News():
	case <-time.After(pollEvery):
	case <-ctx.Done():
	}
	return nil
}

// accept opens a task's result. If that is not to be believed, it is nil, and the task is what to try instead.
func (a *assembler) accept(t *cluster.Task) (*result, error) {
	r := &result{task: *t}
	path := filepath.Join(a.path(a.job.tasksFolder()), t.Name())
	var err error
	if r.file, err = os.Open(path); err != nil {
		return nil, err
	}
	info, err := r.file.Stat()
	if err == nil {
		r.Reader, err = taskfile.NewReader(r.file, info.Size(), &r.outcome)
	}
	if errors.Is(err, taskfile.ErrDamaged) {
		a.log.Warn(fmt.Sprintf("task %s is done again, since its result cannot be used: %v", t.Name(), err))
		return nil, errors.Join(r.file.Close(), os.Remove(path))
	}
	if err != nil {
		return nil, errors.Join(err, r.file.Close())
	}
	state := &a.lanes[t.Lane]
	switch {
	case t.Exact:
	case ingest.SameMarks(r.Start, state.seam) || ingest.SameMarks(r.Start, state.rest):
		state.misses = 0
	default:
		a.log.Info(fmt.Sprintf("task %s is done again without a seek, which disordered time stamps misled", t.Name()))
		state.misses, t.Exact = state.misses+1, true
		return nil, r.file.Close()
	}
	return r, nil
}

// agree learns the observation's end from a slice's results, and replaces the tasks of those that took it for another.
func (a *assembler) agree(s slice, results []*result, tasks []cluster.Task) bool {
	if a.options.Config.Duration > 0 {
		return true
	}
	end := int64(0)
	for lane, r := range results {
		if a.lanes[lane].ended, a.lanes[lane].end = r.Stretch.Ended, r.Stretch.End; !r.Stretch.Ended {
			end = ingest.Endless
		}
		end = max(end, r.Stretch.End)
	}
	a.length = min(a.length, end)
	horizon, agreed := ingest.Horizon(a.observation, s.to), true
	for lane, r := range results {
		if min(r.Stretch.Length, horizon) != min(a.length, horizon) {
			_ = r.file.Close() // it was only read
			results[lane], tasks[lane].Length, agreed = nil, a.length, false
		}
	}
	return agreed
}

// abandon makes the result of a task that no worker can do. Its samples are read here, and flagged as a lost block's.
func (a *assembler) abandon(ctx context.Context, t cluster.Task, why string) error {
	if err := a.inputs.unchanged(false); err != nil { // then every task fails, and flags would hide the cause
		return err
	}
	root, err := os.OpenRoot(a.options.Out)
	if err != nil {
		return err
	}
	defer root.Close()
	if a.fallback == nil {
		a.fallback = &performer{pipeline: a.pipeline, job: a.job, readers: map[int]*laneReader{}, lastResort: true,
			ringOf: func(int) []byte { return a.ring }}
		a.closers = append(a.closers, a.fallback.closeReaders)
	}
	o := a.observation
	at := func(step int64) time.Duration { return o.Rate.Duration(o.Timeline.First(step)) }
	_ = a.fallback.Event(flagging.Event{Time: time.Now(), Kind: "task_failed", Station: -1, Lane: t.Lane, Message: fmt.Sprintf(
		"lane %d is flagged from %v to %v into the observation, since its task cannot be done: %s", t.Lane, at(t.From),
		at(t.To), why)})
	return a.fallback.perform(ctx, t, root, func(blocks <-chan *stages.Block, store func(*stages.Product) error) error {
		for b := range blocks {
			if err := store(gpu.Abandon(b, &o.Plan)); err != nil {
				return err
			}
		}
		return nil
	})
}

// sweep deletes the results that end by a checkpoint.
func (a *assembler) sweep(step int64) {
	for name := range a.stored() {
		if fields := strings.Split(name, "-"); len(fields) > 2 {
			if to, err := strconv.ParseInt(fields[1], 10, 64); err == nil && to <= step && !strings.HasSuffix(name, ".partial") {
				_ = os.Remove(filepath.Join(a.path(a.job.tasksFolder()), name)) // the folder goes at the end
			}
		}
	}
}
