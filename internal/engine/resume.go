package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format/resume"
	"github.com/skyledger/skyledger/stages/ingest"
)

// ErrFinished is returned in place of a replay that was to be resumed, and has nothing left to do.
var ErrFinished = errors.New("the replay has already finished")

// earlier is the interrupted replay that a folder holds.
type earlier struct {
	config *config.Config
	job    *job // nil if it has finished
	from   checkpoint
}

func (r *Replay) path(name string) string { return filepath.Join(r.options.Out, name) }

func (r *Replay) refuse(why error) error {
	return fmt.Errorf("the run in %q %w: %w. To start again, use --overwrite or another folder", r.options.Out,
		ErrCannotResume, why)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// findEarlier locks the folder and reads what it holds, before the run is planned. With nothing there to keep, the
// replay starts from the beginning.
func (r *Replay) findEarlier() (err error) {
	if !exists(r.path(jobFile)) {
		s, err := flagging.Summarize(r.path(ledgerFolder))
		if (err != nil || s.Blocks.Total == 0) && len(productsIn(r.options.Out)) == 0 {
			r.log.Info("there is nothing to resume, so the replay starts from the beginning")
			r.options.Overwrite = true
			return nil //nolint:nilerr // without a ledger, nothing is overwritten
		}
		if err != nil || !s.Complete() || !exists(r.path(inputsFile)) {
			return r.refuse(cmp.Or(err, errors.New("it is a live run, or a replay with no checkpoint or a damaged ledger")))
		}
	}
	lock, err := lockFolder(r.options.Out)
	if err != nil {
		return err
	}
	r.closers = append(r.closers, func() { _, _ = lock.Close(), r.logFile.file.Close() })
	e := &earlier{}
	if e.config, err = config.Load(r.path(configFile), nil); err != nil {
		return r.refuse(err)
	}
	if cfg := *r.options.Config; !cfg.Given("block_duration") && e.config.BlockDuration > cfg.BlockDuration {
		cfg.BlockDuration, r.options.Config = e.config.BlockDuration, &cfg // as fitLong chose
		cfg.QueueDepth = e.config.QueueDepth
	}
	if r.earlier = e; !exists(r.path(jobFile)) {
		return nil
	}
	e.job = new(job)
	if err := loadJSON(r.path(jobFile), e.job); err != nil {
		return r.refuse(err)
	}
	r.stepSpectra = e.job.StepSpectra
	stored, err := os.ReadFile(r.path(checkpointFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err = cmp.Or(err, resume.Decode(stored, &e.from)); err != nil || e.from.Version != jobVersion {
		return r.refuse(fmt.Errorf("%q is damaged, or of another version", r.path(checkpointFile)))
	}
	return nil
}

// checkEarlier refuses a planned replay that would give other products than the earlier one.
func (r *Replay) checkEarlier() error {
	// These keys say where and how fast it runs.
	changed := r.options.Config.Difference(r.earlier.config, "threads", "device", "devices", "standby", "queue_depth",
		"block_deadline", "control", "http")
	if changed != "" {
		return r.refuse(errors.New("the config has changed: " + changed))
	}
	var list inputs
	if err := cmp.Or(loadJSON(r.path(inputsFile), &list), list.unchanged(true)); err != nil {
		return r.refuse(err)
	}
	if r.earlier.job == nil {
		return cmp.Or(os.RemoveAll(r.path(resumeFolder)), ErrFinished)
	}
	return nil
}

// from is the checkpoint that the replay starts at, which is step 0 for a new one.
func (r *Replay) from() checkpoint {
	if r.earlier == nil {
		return checkpoint{}
	}
	return r.earlier.from
}

// openIngest opens the recordings at the step where the replay starts.
func (r *Replay) openIngest(ctx context.Context) (err error) {
	from := r.from()
	if from.Step == 0 {
		r.ingest, err = ingest.Open(ctx, r.input.Options, r.ring)
		return err
	}
	for _, seek := range []bool{true, false} {
		in := r.input.Options
		if in.Steering != nil { // an attempt moves it on
			if r.steering, err = r.steering.Again(); err != nil {
				return err
			}
			in.Steering, r.input.Steering = r.steering, r.steering
		}
		if r.ingest, err = ingest.OpenAt(ctx, in, r.ring, r.earlier.job.Origin, from.Step, seek); err != nil {
			continue
		}
		r.ingest.MarkEvery(r.markSteps(), nil)
		if r.options.Distribute != nil { // the workers read
			return nil
		}
		var marks []ingest.Mark
		marks, err = r.ingest.MoveTo(ctx, from.Step)
		if err == nil && (!seek || slices.EqualFunc(r.ingest.MarksByLane(marks), from.Marks, ingest.SameMarks)) {
			return nil
		}
		r.ingest.Close()
	}
	return err
}

// beginJob stores what it takes to resume a new replay. The job comes last: without it there is nothing to keep.
func (r *Replay) beginJob() error {
	t := r.observation.Timeline
	r.job = &job{Version: jobVersion, ID: rand.Text(), Origin: r.ingest.Origin(), StepSpectra: t.MaxStepSamples() / t.Stride,
		TaskSteps: r.taskSteps(), Drills: r.options.Drills}
	if err := cmp.Or(os.Mkdir(r.path(resumeFolder), 0o777), storeJSON(r.path(inputsFile), r.inputs)); err != nil {
		return err
	}
	return storeJSON(r.path(jobFile), r.job)
}

// endJob removes what a finished replay has no more use for, the job first.
func (r *Replay) endJob() {
	err := os.Remove(r.path(jobFile))
	// Workers may still have tasks that are not needed. This leaves them nowhere to start a file.
	_ = os.Rename(r.path(r.job.tasksFolder()), r.path(r.job.tasksFolder()+".ended")) // a local replay has none
	for range 3 {
		if err == nil && os.RemoveAll(r.path(resumeFolder)) == nil {
			return
		}
	}
	r.log.Warn(fmt.Sprintf("%q could not be removed, and is no longer needed", r.path(resumeFolder)))
}
