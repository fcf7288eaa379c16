package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/skyledger/skyledger/internal/cluster"
	"github.com/skyledger/skyledger/internal/control"
)

// Distribution makes a replay the coordinator of workers. The config's control says where the broker is.
type Distribution struct {
	TaskDuration time.Duration // of data; 0 suits the observation's length
	Timeout      time.Duration // of a worker's silence, after which its task is delivered again
	Token        string        // of an embedded server; empty: one that is generated, and kept in the folder
}

// By default there are about so many tasks, within these lengths. A task reads two reorder windows beyond its own data.
const (
	usualTasks                = 256
	shortestTask, longestTask = 500 * time.Millisecond, 30 * time.Second
	windowsInTask             = 5
)

// taskSteps is the length of a task, in whole integrations.
func (r *Replay) taskSteps() int64 {
	cfg, o := r.options.Config, r.observation
	_, bytes := r.ingest.Progress()
	seconds := cmp.Or(cfg.Duration.Seconds(), float64(bytes)/r.lanes.bytesPerSecond) * float64(len(o.Lanes)) / usualTasks
	seconds = max(min(seconds, longestTask.Seconds()), max(shortestTask, windowsInTask*cfg.Input.ReorderWindow).Seconds())
	if d := r.options.Distribute; d != nil && d.TaskDuration > 0 {
		seconds = d.TaskDuration.Seconds()
	}
	integrations := math.Round(seconds * o.Rate.Hz() / float64(o.Timeline.IntegrationSamples()))
	return max(int64(integrations), 1) * o.Timeline.IntegrationSteps
}

// dial connects to an outside broker before the folder is touched, so that a wrong login leaves nothing behind.
func (r *Replay) dial(ctx context.Context) (err error) {
	cfg := r.options.Config
	if path := r.inputs.stream(); path != "" {
		return cfg.Errorf("stations", "%q is not a plain file, and workers can read only those: save it to the shared "+
			"file system first", path)
	}
	if cfg.Control.NATS == "" {
		return nil
	}
	if r.broker, err = control.Dial(ctx, cfg.Control); err == nil {
		r.closers = append(r.closers, r.broker.Close)
	}
	return err
}

// announce offers the job to workers, on an embedded server unless there is another.
func (r *Replay) announce(ctx context.Context) error {
	dir, err := filepath.Abs(r.options.Out)
	if err = cmp.Or(err, os.MkdirAll(r.path(r.job.tasksFolder()), 0o777)); err != nil {
		return err
	}
	if r.broker == nil {
		if err := r.listen(ctx, dir); err != nil {
			return err
		}
	}
	job := cluster.Job{ID: r.job.ID, Dir: dir, Timeout: r.options.Distribute.Timeout}
	if r.queue, err = cluster.OpenQueue(ctx, r.broker, job, r.log); err != nil {
		return err
	}
	r.closers = append(r.closers, func() { r.queue.Close(ctx) })
	o := r.observation
	r.log.Info(fmt.Sprintf("tasks of %v of one lane are queued at %s", o.Rate.Duration(o.Timeline.First(r.job.TaskSteps)),
		r.broker.Servers))
	return nil
}

// listen keeps a generated token, so that the workers of a coordinator that is resumed can log in again.
func (r *Replay) listen(ctx context.Context, dir string) (err error) {
	token, path := r.options.Distribute.Token, filepath.Join(dir, tokenFile)
	if token == "" {
		kept, _ := os.ReadFile(path) // only a resumed job has one
		token = cmp.Or(strings.TrimSpace(string(kept)), rand.Text())
		if err := replaceFile(path, []byte(token+"\n"), 0o600); err != nil {
			return err
		}
		r.log.Info(fmt.Sprintf("workers log in with --token-file %q", path))
	}
	cfg := r.options.Config
	if r.broker, err = control.Listen(ctx, cfg.Control.Listen, token, r.path(brokerFolder)); err != nil {
		return fmt.Errorf("%w; check --nats-listen", err)
	}
	r.closers = append(r.closers, r.broker.Close)
	return nil
}
