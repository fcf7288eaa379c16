// Package ingest is the pipeline's first stage. It reads each station's packets, places their samples by index in
// rings in shared memory, and sends a block for each lane and time step, with an account of what is not there.
//
// A replay waits when its blocks are not released or its channel is full, and never drops anything for lack of
// time: the samples, masks and counts depend on the files alone. A live input never waits: it seals on a deadline,
// and charges what it has no room for to overrun. docs/input.md gives the rules.
package ingest

import (
	"context"
	"math"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/stages"
)

// unknownLength is beyond any observation, and leaves room to add a sample index.
const unknownLength = math.MaxInt64 / 2

// Replay turns recordings into blocks.
type Replay struct {
	sealer
	options Options
	log     *zap.Logger
	sources []*source

	splitters []*splitter

	unreleased []chan struct{} // for each block sent, oldest first: closed when it is released
	watch      stopwatch

	first, last int64 // Run sends the steps [first, last); a last of 0 is none
	seams       seams
	stretch     Stretch
}

// Run sends every block in order, and closes out. It calls event, which may be nil, from its own goroutine.
// It may be called once, and does not wait for the last blocks to be released. After a skipped step, it goes on
// only when that and all earlier blocks have been released.
func (r *Replay) Run(ctx context.Context, out chan<- *stages.Block, event func(flagging.Event)) error {
	defer close(out)
	skipped := false
	r.watch.since = time.Now()
	for number := r.first; r.observation.Timeline.First(number) < r.length && (r.last == 0 || number < r.last); {
		r.seams.announce(number)
		mayHold := r.options.Depth - 1
		if skipped {
			mayHold = 0 // frames after a gap may fall anywhere in a ring, so nothing may still be reading it
		} else if r.goesByLane(number) {
			if err := r.sendByLane(ctx, number, out, event); err != nil {
				return err
			}
			number++
			continue
		}
		if err := r.awaitRelease(ctx, mayHold); err != nil {
			return err
		}
		r.watch.charge(&r.watch.Waiting)
		blocks, err := r.nextBlocks(ctx, number)
		r.handOnEvents(event)
		r.watch.charge(&r.watch.Sealing)
		if err != nil {
			return err
		}
		number, skipped = number+blocks[0].Record.Steps, blocks[0].Record.Outcome == flagging.Skipped
		if err := r.send(ctx, out, blocks); err != nil {
			return err
		}
	}
	return nil
}

// nextBlocks makes a block for each lane, of one step or of the gap that starts there.
func (r *Replay) nextBlocks(ctx context.Context, number int64) ([]*stages.Block, error) {
	held := make([]holding, len(r.sources))
	if gap, steps := r.gapAt(number); steps > 1 {
		for i, s := range r.sources {
			if s.stored.to <= r.origin+gap.from {
				s.ring.rephase()
			}
			held[i].counts = s.takeCounts()
		}
		return r.skip(number, steps, gap, r.byLane(held)), nil
	}
	step, err := r.fill(ctx, number)
	if err != nil {
		return nil, err
	}
	r.watch.charge(&r.watch.Reading)
	for i, s := range r.sources {
		held[i] = s.take(needed(r.observation, step).shift(r.origin), r.origin+step.to)
	}
	return r.seal(number, step, r.byLane(held)), nil
}

// fill reads all that a step needs, and returns its samples, which are fewer if the observation ends in it.
func (r *Replay) fill(ctx context.Context, number int64) (span, error) {
	step := r.step(number)
	until := r.origin + needed(r.observation, step).to
	if err := r.readUntil(ctx, until); err != nil {
		return span{}, err
	}
	r.findEnd()
	return r.step(number), nil
}

// dataEnd is the index after the latest sample of any source, which is known once they have all ended.
func (r *Replay) dataEnd() (end int64, known bool) {
	end = math.MinInt64
	for _, s := range r.sources {
		if !s.ended() {
			return 0, false
		}
		end = max(end, s.stored.to)
	}
	return end, true
}

// gapAt is the samples and the number of steps that can be skipped from a step on.
func (r *Replay) gapAt(number int64) (gap span, steps int64) {
	from := r.observation.Timeline.First(number)
	quiet := span{0, unknownLength}
	for _, s := range r.sources {
		next := int64(math.MaxInt64)
		if !s.ended() {
			next = s.next.Index
		}
		quiet.to = min(quiet.to, s.upcoming(r.origin+from-maxShift(r.observation), next)-r.origin)
		if end := s.stored.to - r.origin; end <= from {
			quiet.from = max(quiet.from, end)
		}
	}
	if r.stretch.Quiet == nil {
		return r.skippable(number, quiet)
	}
	if number%r.observation.Timeline.IntegrationSteps == 0 && quiet.to > from {
		r.stretch.Quiet[number] = flagging.Range{From: quiet.from, To: quiet.to}
	}
	return span{}, 0
}

// awaitRelease waits until no more than the latest few steps are unreleased.
func (r *Replay) awaitRelease(ctx context.Context, latest int) error {
	for ; len(r.unreleased) > latest*len(r.observation.Plan.Lanes); r.unreleased = r.unreleased[1:] {
		select {
		case <-r.unreleased[0]:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return ctx.Err()
}

func (r *Replay) send(ctx context.Context, out chan<- *stages.Block, blocks []*stages.Block) error {
	for _, b := range blocks {
		released := make(chan struct{})
		r.unreleased = append(r.unreleased, released)
		b.Release = sync.OnceFunc(func() {
			r.watch.hold(-1)
			close(released)
		})
		r.watch.hold(1)
		select {
		case out <- b:
		case <-ctx.Done():
			b.Release()
			return ctx.Err()
		}
	}
	return nil
}

func (r *Replay) handOnEvents(event func(flagging.Event)) {
	for _, s := range r.sources {
		handOn(s.events, r.log, event)
		s.events = nil
	}
}

// Start is the time of the observation's first sample.
func (r *Replay) Start() time.Time { return r.observation.Rate.Time(r.origin) }

// Progress is the bytes read of all files, and their size. It is safe for concurrent use.
func (r *Replay) Progress() (done, total int64) {
	for _, s := range r.sources {
		read, size := s.file.Progress()
		done, total = done+read, total+size
	}
	return done, total
}

// Held is the number of blocks that have been sent and not released. It is safe for concurrent use.
func (r *Replay) Held() int { return r.watch.hold(0) }

// Close closes the files. Run must not be running.
func (r *Replay) Close() {
	for _, s := range r.sources {
		if s.file != nil {
			s.file.Close()
		}
	}
}
