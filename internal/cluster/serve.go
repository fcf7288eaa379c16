package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	fetchWait = time.Second

	// After a failure a worker stands back, so that the task goes to another.
	firstRest, longestRest = 100 * time.Millisecond, 3200 * time.Millisecond

	// A worker that has not got on for so long, as on a disk that hangs, lets its task be delivered again.
	stallLimit = 10 * time.Minute
)

// serve does one task if there is one, by choice of the job that it did the last of. It reports whether it has
// spent time on that, or on waiting for one.
func (w *worker) serve(ctx context.Context) (spent bool) {
	order := []*engagement{w.current}
	for _, id := range slices.Sorted(maps.Keys(w.jobs)) {
		if w.jobs[id] != w.current {
			order = append(order, w.jobs[id])
		}
	}
	for _, e := range order {
		if e == nil || e.runner == nil {
			continue
		}
		w.busy = time.Now()
		message, err := w.fetch(ctx, e)
		if spent = spent || err == nil; message == nil {
			continue
		}
		if w.current != nil && w.current != e {
			w.current.runner.Close()
		}
		w.current = e
		w.do(ctx, e, message)
		w.busy = time.Now()
		break
	}
	return spent
}

func (w *worker) fetch(ctx context.Context, e *engagement) (message jetstream.Msg, err error) {
	if e.consumer == nil {
		asking, cancel := context.WithTimeout(ctx, requestLimit)
		defer cancel()
		if e.consumer, err = w.js.Consumer(asking, taskStream, e.job.ID); err != nil {
			return nil, err
		}
	}
	batch, err := e.consumer.Fetch(1, jetstream.FetchMaxWait(fetchWait))
	if err != nil {
		return nil, err
	}
	if message = <-batch.Messages(); message == nil {
		return nil, batch.Error()
	}
	if err := w.broker.Guarded(); err != nil {
		return nil, err
	}
	return message, nil
}

// do ignores the broker's errors: a task that it does not hear of is delivered again.
func (w *worker) do(ctx context.Context, e *engagement, message jetstream.Msg) {
	var t Task
	if json.Unmarshal(message.Data(), &t) != nil {
		_ = message.Term()
		return
	}
	w.report(e, report{Kind: taken, Task: t.Name()})
	_ = w.broker.FlushTimeout(requestLimit) // in case the task kills this process
	stop := w.hold(ctx, e, message)
	began := time.Now()
	err := e.runner.Run(ctx, t)
	switch stop(); {
	case err == nil:
		_ = message.Ack()
		w.report(e, report{Kind: done, Task: t.Name()})
		w.Log.Info(fmt.Sprintf("task %s is done, in %.2f s", t.Name(), time.Since(began).Seconds()))
	case ctx.Err() != nil:
		w.report(e, report{Kind: returned, Task: t.Name()})
		_ = message.Nak()
	default:
		w.report(e, report{Kind: failed, Task: t.Name(), Message: fmt.Sprintf("%.2000s", err)})
		_ = message.Nak()
		w.Log.Warn(fmt.Sprintf("task %s failed: %v", t.Name(), err))
		if e.failed != t {
			e.failed, e.failures = t, 0
		}
		pause(ctx, min(firstRest<<min(e.failures, 16), longestRest), nil)
		e.failures++
	}
}

// hold tells the broker that a task is being worked on, until stop is called.
func (w *worker) hold(ctx context.Context, e *engagement, message jetstream.Msg) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var holding sync.WaitGroup
	holding.Go(func() {
		progress, moved := e.runner.Progress(), time.Now()
		every := min(e.job.Timeout/4, presenceLimit/4)
		for pause(ctx, every, nil); ctx.Err() == nil; pause(ctx, every, nil) {
			if now := e.runner.Progress(); now != progress {
				progress, moved = now, time.Now()
			}
			if time.Since(moved) < stallLimit {
				_ = message.InProgress()
				w.attend(e)
			}
		}
	})
	return func() {
		cancel()
		holding.Wait()
	}
}
