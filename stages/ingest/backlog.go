package ingest

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

const (
	// maxBacklog is how many steps may wait before those without frames are merged. The ring bounds the others.
	maxBacklog = 256

	maxMergedRanges = 16 // in one flag
)

// backlog has the steps that are sealed and not yet sent, and knows which frames are in use.
type backlog struct {
	steps [][]*stages.Block // each without the lanes that have been sent
	moved time.Duration     // when it last lost a block, or was empty
	holds []*hold
	added bool // since the last prune
	held  atomic.Int64
}

// hold keeps one step's frames.
type hold struct {
	first  []int64 // [source]: a frame
	blocks atomic.Int64
}

func (q *backlog) full() bool { return len(q.steps) >= maxBacklog }

func (q *backlog) head() *stages.Block {
	if len(q.steps) == 0 {
		return nil
	}
	return q.steps[0][0]
}

// sent drops the head, which now has another owner.
func (q *backlog) sent(now time.Duration) {
	q.held.Add(1)
	q.moved = now
	if q.steps[0] = q.steps[0][1:]; len(q.steps[0]) == 0 {
		q.steps = slices.Delete(q.steps, 0, 1)
	}
}

func (q *backlog) add(blocks []*stages.Block, held []holding, now time.Duration) {
	q.added = true
	if len(q.steps) == 0 {
		q.moved = now
	}
	if q.full() {
		if last := q.steps[len(q.steps)-1]; idle(last) && idle(blocks) && last[0].Scan == blocks[0].Scan {
			for lane, b := range last {
				merge(b, &blocks[lane].Record)
			}
			return
		}
	}
	h := &hold{first: make([]int64, len(held))}
	for i := range held {
		if h.first[i] = math.MaxInt64; len(held[i].present) > 0 {
			h.first[i] = held[i].ring.frameAt(held[i].present[0].from)
		}
	}
	h.blocks.Store(int64(len(blocks)))
	if !idle(blocks) {
		q.holds = append(q.holds, h)
	}
	for _, b := range blocks {
		b.Release = sync.OnceFunc(func() {
			h.blocks.Add(-1)
			q.held.Add(-1)
		})
	}
	q.steps = append(q.steps, blocks)
}

// idle reports whether a step has no work for a backend, and so no frames.
func idle(blocks []*stages.Block) bool {
	return !slices.ContainsFunc(blocks, func(b *stages.Block) bool { return b.Record.Outcome == "" })
}

// merge makes a block a skipped one that also has the account of its successor.
func merge(b *stages.Block, next *flagging.Block) {
	r := &b.Record
	b.Work, r.Outcome = kernels.Block{Number: b.Work.Number, Lane: b.Work.Lane}, flagging.Skipped
	for _, more := range next.Flags {
		same := func(f flagging.Flag) bool { return f.Station == more.Station && f.Cause == more.Cause }
		i := slices.IndexFunc(r.Flags, same)
		if i < 0 {
			i, r.Flags = len(r.Flags), append(r.Flags, flagging.Flag{Station: more.Station, Cause: more.Cause})
		}
		f := &r.Flags[i]
		f.Samples += more.Samples
		for _, run := range more.Ranges {
			run.From, run.To = run.From+r.Samples, run.To+r.Samples
			switch last := len(f.Ranges) - 1; {
			case last >= 0 && f.Ranges[last].To == run.From:
				f.Ranges[last].To = run.To
			case len(f.Ranges) < maxMergedRanges:
				f.Ranges = append(f.Ranges, run)
			default:
				f.Omitted++
			}
		}
	}
	for _, more := range next.Packets {
		same := func(p flagging.Packets) bool { return p.Station == more.Station }
		if i := slices.IndexFunc(r.Packets, same); i >= 0 {
			addCounts(&r.Packets[i], more)
		} else {
			r.Packets = append(r.Packets, more)
		}
	}
	r.Steps, r.Samples = r.Steps+next.Steps, r.Samples+next.Samples
}

// prune forgets the holds that have ended, and reports whether the frames in use may have changed.
func (q *backlog) prune() bool {
	before, added := len(q.holds), q.added
	q.holds, q.added = slices.DeleteFunc(q.holds, func(h *hold) bool { return h.blocks.Load() == 0 }), false
	return added || len(q.holds) < before
}

func (q *backlog) firstHeld(source int) int64 {
	first := int64(math.MaxInt64)
	for _, h := range q.holds {
		first = min(first, h.first[source])
	}
	return first
}
