package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/skyledger/skyledger/internal/control"
)

const (
	setupLimit     = 30 * time.Second // covers the election of a cluster's leaders
	abandonedAfter = 24 * time.Hour   // what a killed coordinator left in the broker then goes
	remindEvery    = 30 * time.Second
)

// Queue is a coordinator's end of a job. It is safe for concurrent use.
type Queue struct {
	broker *control.Broker
	js     jetstream.JetStream
	job    Job
	log    *zap.Logger

	news, changed chan struct{}
	stop          func()

	mutex     sync.Mutex
	wanted    []Task // nil until the first are named
	withdrawn []string
	roll      roll

	// These belong to the goroutine that tends the broker.
	bucket jetstream.KeyValue // nil until the broker is set up, and after any trouble
	queued map[string]bool
}

// OpenQueue announces a job. It takes over the broker, unless it fails. The caller must call Close.
func OpenQueue(ctx context.Context, broker *control.Broker, job Job, log *zap.Logger) (*Queue, error) {
	job.Protocol, job.Build = Protocol, Build()
	q := &Queue{broker: broker, job: job, log: log, roll: newRoll(log, job.Timeout), queued: map[string]bool{},
		news: make(chan struct{}, 1), changed: make(chan struct{}, 1)}
	var err error
	if q.js, err = jetstream.New(broker.Conn); err == nil {
		_, err = broker.Subscribe(reportSubject+job.ID, q.hear)
	}
	if err != nil {
		return nil, err
	}
	for began := time.Now(); ; pause(ctx, time.Second/4, nil) {
		if err = q.tend(ctx); err == nil {
			break
		}
		if ctx.Err() != nil || time.Since(began) > setupLimit || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount) {
			return nil, fmt.Errorf("cannot queue tasks at %s, which needs JetStream: %w", broker.Servers, err)
		}
	}
	tending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { q.keep(tending) })
	q.stop = func() {
		cancel()
		running.Wait()
	}
	return q, nil
}

// Want names the tasks whose results are awaited, most urgent first.
func (q *Queue) Want(tasks []Task) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.wanted = append([]Task{}, tasks...)
	q.roll.keep(tasks)
	nudge(q.changed)
}

// News has a value when a task may have a result, or have become hopeless.
func (q *Queue) News() <-chan struct{} { return q.news }

// Hopeless says why no worker will finish a task, or is empty.
func (q *Queue) Hopeless(t Task) string {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return q.roll.hopeless(t.Name())
}

// Refused is an error once the only workers there are have kept refusing the job.
func (q *Queue) Refused() error {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if q.roll.impasse == "" {
		return nil
	}
	return fmt.Errorf("no worker takes tasks, and %s. Mend that, and finish the replay with --resume", q.roll.impasse)
}

// Workers is the number that are at work on the job.
func (q *Queue) Workers() int {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return len(q.roll.present)
}

func (q *Queue) hear(m *nats.Msg) {
	var r report
	if json.Unmarshal(m.Data, &r) != nil {
		return
	}
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if q.roll.hear(r); r.Kind == failed && q.wanted != nil && q.roll.tasks[r.Task] == nil && validTask.MatchString(r.Task) {
		q.withdrawn = append(q.withdrawn, r.Task)
		nudge(q.changed)
	}
	nudge(q.news)
}

// keep holds the broker to what is wanted, whatever it has forgotten.
func (q *Queue) keep(ctx context.Context) {
	tended, reminded, troubled := time.Now(), time.Now(), false
	for pause(ctx, tendEvery, q.changed); ctx.Err() == nil; pause(ctx, tendEvery-time.Since(tended), q.changed) {
		var err error
		if time.Since(tended) >= tendEvery {
			tended, err = time.Now(), q.tend(ctx)
		}
		switch err = cmp.Or(err, q.publish(ctx)); {
		case ctx.Err() != nil:
		case err != nil:
			if q.bucket = nil; !troubled {
				q.log.Warn(fmt.Sprintf("the NATS server at %s does not answer, and is being tried again: %v", q.broker.Servers, err))
			}
			troubled = true
		case troubled && q.bucket != nil:
			troubled = false
			q.log.Info("the NATS server answers again")
		case q.Workers() > 0:
			reminded = time.Now()
		case time.Since(reminded) >= remindEvery:
			reminded = time.Now()
			q.log.Warn("no worker is at work on this job: start some with pipeline worker")
		}
	}
}

func (q *Queue) tend(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*requestLimit)
	defer cancel()
	fresh := q.bucket == nil
	if fresh {
		if q.bucket, err = q.setUp(ctx); err != nil {
			return err
		}
	}
	announcement, err := json.Marshal(q.job)
	if err == nil {
		_, err = q.bucket.Put(ctx, jobKey(q.job.ID), announcement)
	}
	if err == nil {
		_, err = q.js.Consumer(ctx, taskStream, q.job.ID)
	}
	var queued, present map[string]bool
	if err == nil {
		queued, err = lastTokens(ctx, q.js, taskStream, taskSubject+q.job.ID+".")
	}
	if err == nil {
		present, err = lastTokens(ctx, q.js, bucketStream, bucketSubject+workerKey(q.job.ID, ""))
	}
	if err != nil {
		q.bucket = nil
		return err
	}
	q.mutex.Lock()
	q.queued = queued
	q.roll.call(present)
	q.mutex.Unlock()
	if fresh {
		return q.broker.Publish(wakeSubject, nil)
	}
	return nil
}

// publish queues what is wanted. It takes out failing tasks that are not, which would come round for ever.
func (q *Queue) publish(ctx context.Context) error {
	q.mutex.Lock()
	wanted, withdrawn := q.wanted, q.withdrawn
	q.withdrawn = nil
	q.mutex.Unlock()
	for _, name := range withdrawn {
		asking, cancel := context.WithTimeout(ctx, requestLimit)
		purge(asking, q.js, taskStream, taskSubject+q.job.ID+"."+name)
		cancel()
		delete(q.queued, name)
	}
	for _, t := range wanted {
		if q.queued[t.Name()] || q.bucket == nil {
			continue
		}
		body, err := json.Marshal(t)
		if err != nil {
			return err
		}
		asking, cancel := context.WithTimeout(ctx, requestLimit)
		_, err = q.js.Publish(asking, taskSubject+q.job.ID+"."+t.Name(), body)
		if cancel(); err != nil && !hasCode(err, codeNotStored) {
			return err
		}
		q.queued[t.Name()] = true
	}
	return nil
}

// Close withdraws the job and its tasks, as far as the broker answers.
func (q *Queue) Close(ctx context.Context) {
	q.stop()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestLimit)
	defer cancel()
	purge(ctx, q.js, bucketStream, bucketSubject+jobKey(q.job.ID))
	_ = q.js.DeleteConsumer(ctx, taskStream, q.job.ID) // it expires as well
	purge(ctx, q.js, taskStream, taskSubject+q.job.ID+".*")
	q.broker.Close()
}

// validTask keeps wildcards out of a subject.
var validTask = regexp.MustCompile(`^[-a-z0-9]+$`)
