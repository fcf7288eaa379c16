package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/control"
)

const (
	lookEvery   = time.Second
	reopenAfter = 15 * time.Second // a refused job, whose files may since have become visible
)

// Runner does the tasks of one job.
type Runner interface {
	// Run commits a task's result. It may be called again after an error.
	Run(context.Context, Task) error
	// Progress changes for as long as Run gets on. It is safe for concurrent use.
	Progress() int64
	// Close frees memory and the backend. A later Run takes them again.
	Close()
}

// WorkerOptions describe a worker.
type WorkerOptions struct {
	Control config.Control
	Open    func(Job) (Runner, error) // an error refuses the job
	Idle    time.Duration             // without a job, after which it leaves; 0 is never
	Log     *zap.Logger
}

// engagement is a worker's part in one job.
type engagement struct {
	job      Job
	runner   Runner // nil if refused
	refusal  string
	opened   time.Time
	consumer jetstream.Consumer
	failed   Task // the latest that did,
	failures int  // so often in a row
}

type worker struct {
	WorkerOptions
	name string
	wake chan struct{}

	broker *control.Broker
	js     jetstream.JetStream

	jobs    map[string]*engagement
	current *engagement // whose runner may hold memory
	looked  time.Time
	busy    time.Time // when it last had a job
	trouble string    // the latest that was logged
}

// Work takes tasks until ctx ends or it has been idle for too long. It waits for a server that is down, and fails
// only if the first that answers refuses it, or asks for no login.
func Work(ctx context.Context, o WorkerOptions) error {
	host, _ := os.Hostname()
	host = regexp.MustCompile(`[^A-Za-z0-9-]`).ReplaceAllString(host, "_")
	w := &worker{WorkerOptions: o, name: fmt.Sprintf("%s-%d-%.4s", host, os.Getpid(), rand.Text()),
		wake: make(chan struct{}, 1), jobs: map[string]*engagement{}, busy: time.Now()}
	defer w.leave(ctx)
	for ctx.Err() == nil {
		if w.Idle > 0 && time.Since(w.busy) > w.Idle {
			w.Log.Info(fmt.Sprintf("leaving, after %v without a job", w.Idle))
			return nil
		}
		err := w.connect(ctx)
		if err != nil && w.broker == nil && !errors.Is(err, control.ErrUnreachable) {
			return err
		}
		if err == nil {
			err = w.look(ctx)
		}
		if err != nil {
			w.complain(ctx, err)
		}
		if err != nil || !w.serve(ctx) {
			pause(ctx, lookEvery/2, w.wake)
		}
	}
	return nil
}

func (w *worker) complain(ctx context.Context, err error) {
	if text := err.Error(); text != w.trouble && ctx.Err() == nil {
		w.trouble = text
		w.Log.Warn("waiting for the broker: " + text)
	}
}

// connect reads the login anew if the connection has been closed.
func (w *worker) connect(ctx context.Context) error {
	if w.broker != nil && !w.broker.IsClosed() {
		if !w.broker.IsConnected() {
			return control.ErrUnreachable
		}
		return w.broker.Guarded()
	}
	broker, err := control.Dial(ctx, w.Control)
	if err != nil {
		return err
	}
	w.broker = broker
	for _, e := range w.jobs {
		e.consumer = nil
	}
	if w.js, err = jetstream.New(broker.Conn); err == nil {
		_, err = broker.Subscribe(wakeSubject, func(*nats.Msg) { nudge(w.wake) })
	}
	w.Log.Info(fmt.Sprintf("worker %q is connected to %s", w.name, broker.Servers))
	return err
}

// look finds the jobs that are announced, and says that the worker is there for those that it takes.
func (w *worker) look(ctx context.Context) error {
	if time.Since(w.looked) < lookEvery && w.current != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	ids, err := lastTokens(ctx, w.js, bucketStream, bucketSubject+jobKey(""))
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	for id := range w.jobs {
		if !ids[id] {
			w.drop(id)
		}
	}
	var opening []Job
	for id := range ids {
		if e := w.jobs[id]; validID.MatchString(id) && (e == nil || e.runner == nil && time.Since(e.opened) > reopenAfter) {
			job, err := w.announcement(ctx, id)
			if err != nil {
				return err
			}
			opening = append(opening, job)
		}
	}
	for _, job := range opening {
		w.engage(job)
	}
	for _, e := range w.jobs {
		if e.runner != nil {
			w.attend(e)
		}
	}
	w.looked, w.trouble = time.Now(), ""
	return nil
}

func (w *worker) announcement(ctx context.Context, id string) (job Job, err error) {
	bucket, err := w.js.KeyValue(ctx, bucketName)
	if err != nil {
		return job, err
	}
	entry, err := bucket.Get(ctx, jobKey(id))
	if err != nil {
		return job, err
	}
	_ = json.Unmarshal(entry.Value(), &job) // what is not ours has no protocol, and is refused for that
	job.ID = id
	return job, w.broker.Guarded()
}

func (w *worker) engage(job Job) {
	e, before := &engagement{job: job, opened: time.Now()}, w.jobs[job.ID]
	w.jobs[job.ID] = e
	err := job.compatible(Build())
	if err == nil {
		e.runner, err = w.Open(job)
	}
	if err == nil {
		w.Log.Info(fmt.Sprintf("taking tasks of the job in %q", job.Dir))
		return
	}
	if e.runner, e.refusal = nil, err.Error(); before == nil || before.refusal != e.refusal {
		w.Log.Warn(fmt.Sprintf("refusing the job in %q: %s", job.Dir, e.refusal))
	}
	w.report(e, report{Kind: refused, Message: e.refusal})
}

// attend renews the worker's key in the bucket, without waiting for the broker.
func (w *worker) attend(e *engagement) {
	_ = w.broker.Publish(bucketSubject+workerKey(e.job.ID, w.name), []byte("{}"))
}

func (w *worker) report(e *engagement, r report) {
	r.Worker = w.name
	body, _ := json.Marshal(r) // strings always encode
	_ = w.broker.Publish(reportSubject+e.job.ID, body)
}

func (w *worker) drop(id string) {
	if e := w.jobs[id]; e.runner != nil {
		e.runner.Close()
		w.Log.Info(fmt.Sprintf("no longer taking tasks of the job in %q", e.job.Dir))
	}
	if w.current == w.jobs[id] {
		w.current = nil
	}
	delete(w.jobs, id)
}

func (w *worker) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestLimit)
	defer cancel()
	for _, id := range slices.Collect(maps.Keys(w.jobs)) {
		w.drop(id)
		purge(ctx, w.js, bucketStream, bucketSubject+workerKey(id, w.name))
	}
	if w.broker != nil {
		w.broker.Close()
	}
}
