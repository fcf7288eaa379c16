package ingest

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/bulk"
	"github.com/skyledger/skyledger/stages"
)

// goesByLane reports whether a step is for sendByLane. Sources that share a file can only be read together.
func (r *Replay) goesByLane(number int64) bool {
	if !r.options.ByLane || r.options.Strands != nil {
		return false
	}
	_, steps := r.gapAt(number)
	return steps <= 1
}

// sendByLane reads, seals and sends a step's lanes one after the other, each as soon as its own ring has room.
func (r *Replay) sendByLane(ctx context.Context, number int64, out chan<- *stages.Block, event func(flagging.Event)) error {
	lanes := len(r.observation.Plan.Lanes)
	old := max(len(r.unreleased)-(r.options.Depth-1)*lanes, 0) // the blocks of one step, or none
	reading := r.readLanes(ctx, r.unreleased[:old], r.reader(ctx, r.origin+needed(r.observation, r.step(number)).to))
	r.unreleased = r.unreleased[old:]
	defer func() {
		reading.all.Wait()
		r.watch.charge(&r.watch.Waiting)
		r.watch.Reading, r.watch.Waiting = r.watch.Reading+reading.busy, r.watch.Waiting-reading.busy
	}()

	sent, goesOn := 0, false
	for lane := range lanes {
		if err := <-reading.done[lane]; err != nil {
			return err
		}
		// While every source so far has ended, the observation may end in this step, which only the rest can tell.
		goesOn = goesOn || slices.ContainsFunc(r.sourcesOf(lane), func(s *source) bool { return !s.ended() })
		if !goesOn && lane < lanes-1 {
			continue
		} else if !goesOn {
			r.findEnd()
		}
		for ; sent <= lane; sent++ {
			if err := r.send(ctx, out, r.sealLane(number, sent, event)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Replay) sourcesOf(lane int) []*source {
	return slices.DeleteFunc(slices.Clone(r.sources), func(s *source) bool { return s.lane != lane })
}

// sealLane makes the one block of a lane that has been read.
func (r *Replay) sealLane(number int64, lane int, event func(flagging.Event)) []*stages.Block {
	defer func(began time.Time) { r.watch.Sealing += time.Since(began) }(time.Now())
	step, held := r.step(number), make([]holding, len(r.sources))
	if lane == 0 {
		r.beginStep(number, step)
	}
	for _, s := range r.sourcesOf(lane) {
		held[s.number] = s.take(needed(r.observation, step).shift(r.origin), r.origin+step.to)
		handOn(s.events, r.log, event)
		s.events = nil
	}
	b := r.newBlocks(number, 1, step, held)[lane]
	r.complete(b, step, held)
	return []*stages.Block{b}
}

// laneReading is the reading of one step.
type laneReading struct {
	done []chan error // [lane]: its sources are no longer touched
	all  sync.WaitGroup
	busy time.Duration // once all is done: the time that it took, less the waits for room
}

// readLanes reads all sources, lane after lane, each once its old block, if any, is released. No core waits for a
// lane's last source before it starts on the next lane.
func (r *Replay) readLanes(ctx context.Context, old []chan struct{}, read func(*source) error) *laneReading {
	reading := &laneReading{}
	for range r.observation.Plan.Lanes {
		reading.done = append(reading.done, make(chan error, 1))
	}
	reading.all.Go(func() {
		var group errgroup.Group
		group.SetLimit(runtime.GOMAXPROCS(0))
		began := time.Now()
		for lane, done := range reading.done {
			if since := time.Now(); len(old) > 0 {
				select {
				case <-old[lane]:
				case <-ctx.Done():
				}
				reading.busy -= time.Since(since)
			}
			if ctx.Err() != nil {
				done <- ctx.Err()
				break
			}
			sources, left := r.sourcesOf(lane), new(sync.WaitGroup)
			errs := make([]error, len(sources))
			left.Add(len(sources))
			for i, s := range sources {
				group.Go(func() error {
					defer left.Done()
					errs[i] = read(s)
					bulk.Fence()
					return nil
				})
			}
			reading.all.Go(func() {
				left.Wait()
				done <- cmp.Or(errs...)
			})
		}
		_ = group.Wait()
		reading.busy += time.Since(began)
	})
	return reading
}
