package cluster

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"
)

const (
	// A task is hopeless once it has failed this often, and on every worker that is present,
	enoughFailures = 3
	// or once this many workers have taken it and never been heard of again.
	enoughSilences = 8

	// A job cannot go on once a worker has refused it this often, while no other has been present.
	enoughRefusals = 3
)

// roll is what a coordinator has heard of its workers, and of the tasks that it awaits.
type roll struct {
	log      *zap.Logger
	present  map[string]bool
	refusers map[string]bool
	tasks    map[string]*history

	// The first worker to come may be a broken one, so its failures settle nothing until others have had time to join.
	patience time.Duration
	opened   time.Time // when a worker last came to find no other

	refusals map[string]int // by each worker, since any was last present
	impasse  string         // the refusal that was one too many
}

type history struct {
	holders  int // took it, and have said no more
	failures int
	failedOn map[string]bool
	latest   string // failure
}

func newRoll(log *zap.Logger, patience time.Duration) roll {
	return roll{log: log, present: map[string]bool{}, refusers: map[string]bool{}, tasks: map[string]*history{},
		patience: patience, refusals: map[string]int{}}
}

// keep forgets all other tasks.
func (r *roll) keep(wanted []Task) {
	tasks := make(map[string]*history, len(wanted))
	for _, t := range wanted {
		if tasks[t.Name()] = r.tasks[t.Name()]; tasks[t.Name()] == nil {
			tasks[t.Name()] = &history{failedOn: map[string]bool{}}
		}
	}
	r.tasks = tasks
}

// call takes the broker's word for who is present.
func (r *roll) call(present map[string]bool) {
	for _, worker := range slices.Sorted(maps.Keys(r.present)) {
		if !present[worker] {
			delete(r.present, worker)
			r.log.Info(fmt.Sprintf("worker %q has left", worker))
		}
	}
	for _, worker := range slices.Sorted(maps.Keys(present)) {
		r.greet(worker)
	}
}

func (r *roll) greet(worker string) {
	clear(r.refusals)
	if r.impasse = ""; len(r.present) == 0 {
		r.opened = time.Now()
	}
	if !r.present[worker] {
		r.present[worker] = true
		r.log.Info(fmt.Sprintf("worker %q has joined", worker))
	}
}

func (r *roll) hear(news report) {
	h := r.tasks[news.Task]
	switch {
	case news.Kind == refused:
		r.refuse(news)
	case h == nil:
	case news.Kind == taken:
		if r.greet(news.Worker); h.holders > 0 {
			r.log.Warn(fmt.Sprintf("task %s was not heard of in time, and is delivered again, to %q", news.Task, news.Worker))
		}
		h.holders++
	case news.Kind == failed:
		h.failures, h.failedOn[news.Worker], h.latest = h.failures+1, true, news.Message
		r.log.Warn(fmt.Sprintf("task %s failed on %q: %s", news.Task, news.Worker, news.Message))
		fallthrough
	default:
		h.holders = max(h.holders-1, 0)
	}
}

func (r *roll) refuse(news report) {
	text := fmt.Sprintf("worker %q refuses the job: %s", news.Worker, news.Message)
	if !r.refusers[news.Worker] {
		r.refusers[news.Worker] = true
		r.log.Warn(text)
	}
	if len(r.present) > 0 {
		return
	}
	if r.refusals[news.Worker]++; r.refusals[news.Worker] >= enoughRefusals {
		r.impasse = text
	}
}

func (r *roll) hopeless(task string) string {
	h := r.tasks[task]
	switch {
	case h == nil:
		return ""
	case h.holders > enoughSilences:
		return fmt.Sprintf("%d workers died or fell silent while they had it", h.holders-1)
	case h.failures < enoughFailures, time.Since(r.opened) < r.patience:
		return ""
	}
	for worker := range r.present {
		if !h.failedOn[worker] {
			return ""
		}
	}
	return fmt.Sprintf("it failed %d times, and on every worker: %s", h.failures, h.latest)
}
