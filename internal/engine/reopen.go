package engine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/flagging"
)

// reopenFolder is openFolder for an earlier replay. Its sinks then need Restore.
func (r *Replay) reopenFolder() error {
	r.job = r.earlier.job
	r.job.Drills = r.options.Drills
	if d := r.options.Distribute; d != nil && d.TaskDuration > 0 {
		r.job.TaskSteps = r.taskSteps()
	}
	if err := cmp.Or(r.logFile.open(r.path(logFile), os.O_APPEND), storeJSON(r.path(jobFile), r.job)); err != nil {
		return err
	}
	if err := r.carryLedger(); err != nil {
		return err
	}
	from := r.from().Step
	if from == 0 {
		if err := removeProducts(r.options.Out); err != nil {
			return err
		}
	} else if r.input.Steering != nil {
		r.steering.At(r.job.Origin, from-1) // the sinks ask for the scans so far
	}
	r.note(zap.InfoLevel, "resumed", fmt.Sprintf("resumed at block %d, %v into the observation",
		from*int64(len(r.observation.Lanes)), r.observation.Rate.Duration(r.observation.Timeline.First(from))))
	r.output = r.outputOptions()
	return openSinks(r.options.Config, r.options.Out, r.steering.Array, &r.output, from > 0)
}

// restore cuts the products back to the checkpoint, and then takes a last step.
func (r *Replay) restore(last func() error) (err error) {
	if from := r.from(); from.Step > 0 {
		if err = r.out.Restore(r.job.Origin, from.Output); err != nil {
			err = r.refuse(err)
		}
	}
	if err == nil {
		err = last()
	}
	if err != nil {
		_ = r.ledger.file.Close(err) // the first error is the cause
	}
	return err
}

// carryLedger starts a new ledger with the old one's blocks before the checkpoint, and all its faults and events. The
// old one stays until then, so this too can be interrupted.
func (r *Replay) carryLedger() (err error) {
	dir, old := r.path(ledgerFolder), r.path(oldLedger)
	if exists(old) {
		err = os.RemoveAll(dir)
	} else {
		err = os.Rename(dir, old)
	}
	if err == nil {
		err = r.createLedger()
	}
	if err != nil {
		return err
	}
	lanes, w := int64(len(r.observation.Lanes)), r.ledger.file
	missing := r.from().Step * lanes
	for record, readErr := range flagging.Read(old) {
		switch b := record.Block; {
		case b != nil && b.Number < r.from().Step*lanes:
			missing, err = missing-b.Steps, w.Block(*b)
		case record.Fault != nil:
			r.told.admitFault(*record.Fault)
			err = w.Fault(*record.Fault)
		case record.Event != nil:
			r.told.admit(*record.Event)
			err = w.Event(*record.Event)
		}
		if err = cmp.Or(readErr, err); err != nil {
			break
		}
	}
	if err == nil && missing > 0 {
		err = r.refuse(fmt.Errorf("its ledger is damaged, and lacks %d of the blocks that were finished", missing))
	}
	if err = cmp.Or(err, w.Sync()); err != nil {
		return errors.Join(err, w.Close(err), os.RemoveAll(dir), os.Rename(old, dir))
	}
	// In one step, since half of an old ledger would be taken for a damaged one.
	return cmp.Or(os.RemoveAll(old+".done"), os.Rename(old, old+".done"), os.RemoveAll(old+".done"))
}

// removeProducts deletes those of a replay that saved no checkpoint.
func removeProducts(dir string) error {
	paths, err := earlierRun(dir, true)
	for _, path := range paths {
		if name, _ := filepath.Rel(dir, path); productFile.MatchString(name) {
			err = cmp.Or(err, os.Remove(path))
		}
	}
	return err
}
