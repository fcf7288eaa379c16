package output

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	retryEvery = time.Second
	drainLimit = 30 * time.Second // for all queues, at the end of a live run

	// Small items would fill a queue's bytes only after hours, and hide a stalled disk for as long.
	maxQueueTime  = time.Minute
	maxQueueItems = 1 << 14
)

// extent is what an item stands for in the ledger.
type extent struct{ first, samples, weight int64 }

// store is an output of items of one kind: integrations, or steps of beams.
type store[T any] interface {
	extent(item T) extent
	// keep copies what the store needs of an item into a buffer, which it makes if it is nil.
	keep(buffer, item T) T
	// write returns the weight that is not in the files. What failed before is tried again only on request.
	write(item T, retry bool) (lost int64, err error)
	close() error
}

// sink feeds one store: directly in a replay, and through a queue in a live run.
type sink[T any] struct {
	store   store[T]
	account *account
	tried   time.Time // when a failing store was last tried; the writer's own

	mutex     sync.Mutex
	work      sync.Cond
	capacity  int // 0 in a replay
	queue     []T // the first is being written
	free      []T // a stack, so that a disk which keeps up touches few buffers
	shedding  bool
	ended     bool
	abandoned bool
	closed    chan error
}

// queueItems is the capacity of a queue.
func queueItems(queueBytes, itemBytes int64, itemTime time.Duration) int {
	return int(max(1, min(queueBytes/max(itemBytes, 1), int64(maxQueueTime/max(itemTime, 1)), maxQueueItems)))
}

func newSink[T any](store store[T], account *account, capacity int) *sink[T] {
	s := &sink[T]{store: store, account: account, capacity: capacity, closed: make(chan error, 1)}
	s.work.L = &s.mutex
	return s
}

func (s *sink[T]) start() {
	if s.capacity > 0 {
		go s.background()
	}
}

// put hands over an item, which the caller keeps. Only a replay waits, and only a replay gets an error.
func (s *sink[T]) put(item T) error {
	if s.capacity == 0 {
		lost, err := s.store.write(item, false)
		s.account.written(s.store.extent(item), lost, err)
		return err
	}
	var buffer T
	s.mutex.Lock()
	// Dropping until half the queue is free gives a slow disk a few long files in place of many short ones.
	s.shedding = len(s.queue) == s.capacity || s.shedding && len(s.queue) > s.capacity/2
	shed := s.shedding
	if last := len(s.free) - 1; last >= 0 && !shed {
		buffer, s.free = s.free[last], s.free[:last]
	}
	s.mutex.Unlock()
	if shed {
		s.account.dropped(s.store.extent(item), "its queue was full: use a faster disk, or raise output.queue_mb")
		return nil
	}
	buffer = s.store.keep(buffer, item)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.queue = append(s.queue, buffer)
	s.work.Signal()
	return nil
}

func (s *sink[T]) background() {
	s.mutex.Lock()
	for !s.abandoned && (!s.ended || len(s.queue) > 0) {
		if len(s.queue) == 0 {
			s.work.Wait()
			continue
		}
		item := s.queue[0]
		s.mutex.Unlock()
		retry := time.Since(s.tried) >= retryEvery
		lost, err := s.store.write(item, retry)
		if retry && err != nil {
			s.tried = time.Now()
		}
		s.mutex.Lock()
		if !s.abandoned {
			s.account.written(s.store.extent(item), lost, err)
			s.queue, s.free = s.queue[1:], append(s.free, item)
		}
	}
	s.mutex.Unlock()
	s.closed <- s.store.close()
}

// end says that no item will follow.
func (s *sink[T]) end() {
	if s.capacity == 0 {
		s.closed <- s.store.close()
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.ended = true
	s.work.Signal()
}

// wait returns once the store is closed, or gives it up. Nothing can interrupt a write to a disk that hangs, so its
// goroutine is left to close the files if it ever returns.
func (s *sink[T]) wait(deadline time.Time) (err error) {
	defer func() { s.account.close(err) }()
	select {
	case err := <-s.closed:
		return err
	case <-time.After(time.Until(deadline)):
	}
	if len(s.closed) > 0 { // another sink used up the time
		return <-s.closed
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	err = errors.New("its disk did not answer in time at the end of the run")
	for _, item := range s.queue {
		s.account.dropped(s.store.extent(item), err.Error())
	}
	s.abandoned, s.queue = true, nil
	return fmt.Errorf("%s was left unfinished: %w", s.account.stats.Name, err)
}

func (s *sink[T]) stats() SinkStats {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	stats := s.account.snapshot()
	stats.Depth, stats.Capacity = len(s.queue), s.capacity
	return stats
}

// anySink is a sink, whatever its items.
type anySink interface {
	start()
	end()
	wait(deadline time.Time) error
	stats() SinkStats
}

// drain closes all sinks, and returns the first error.
func drain(sinks []anySink) (err error) {
	for _, s := range sinks {
		s.end()
	}
	deadline := time.Now().Add(drainLimit)
	for _, s := range sinks {
		err = cmp.Or(err, s.wait(deadline))
	}
	return err
}
