package ingest

import (
	"context"
	"maps"
	"slices"

	"github.com/skyledger/skyledger/flagging"
)

// Mark is where the reading of one source stands, just before the first packet that a time step can need. Two
// readings with the same mark give the same blocks from that step on, whatever they read before. So a reading that
// began with a seek, and knows nothing of earlier packets, is proved right by the mark of one that does.
type Mark struct {
	Offset, Index int64 // of the next packet that is believed; both -1 after the last
	Stored        int64 // the index after the latest sample so far
	Holes         []flagging.Range
}

// SameMarks compares those of all sources.
func SameMarks(a, b []Mark) bool {
	return slices.EqualFunc(a, b, func(a, b Mark) bool {
		return a.Offset == b.Offset && a.Index == b.Index && a.Stored == b.Stored && slices.Equal(a.Holes, b.Holes)
	})
}

// seams is the time steps at which marks are taken.
type seams struct {
	every, next int64 // in steps; none are taken while every is 0
	taken       map[int64][]Mark
	tell        func(step int64, marks []Mark)
}

// MarkEvery makes Run take marks at every so many steps. It gives each to tell, which may be nil, before it sends
// that step's blocks.
func (r *Replay) MarkEvery(steps int64, tell func(step int64, marks []Mark)) {
	if r.seams.tell = tell; r.seams.every != steps {
		r.seams.every, r.seams.next, r.seams.taken = steps, (r.first/steps+1)*steps, map[int64][]Mark{}
	}
}

// edge is the index of the first sample that a step needs.
func (r *Replay) edge(step int64) int64 {
	first := r.observation.Timeline.First(step)
	return r.origin + needed(r.observation, span{first, first + 1}).from
}

// before is the argument of fill that stores every packet which ends before an index, and no other.
func (r *Replay) before(index int64) int64 { return index - r.limits.Packet - r.limits.Window }

func (s *source) mark(edge int64) Mark {
	m := Mark{Offset: -1, Index: -1, Stored: s.stored.to}
	if !s.ended() {
		m.Offset, m.Index = s.next.Offset, s.next.Index
	}
	for _, hole := range union(slices.Clone(s.ring.holes)) {
		if hole.to > edge {
			m.Holes = append(m.Holes, flagging.Range{From: max(hole.from, edge), To: hole.to})
		}
	}
	return m
}

// readUntil fills every source, and takes the marks that it passes on the way.
func (r *Replay) readUntil(ctx context.Context, until int64) error {
	return r.each(r.reader(ctx, until))
}

// reader is readUntil's work for one source. It must be done for all.
func (r *Replay) reader(ctx context.Context, until int64) func(*source) error {
	var edges []int64
	var marks [][]Mark
	for k := &r.seams; k.every > 0 && r.before(r.edge(k.next)) <= until; k.next += k.every {
		k.taken[k.next] = make([]Mark, len(r.sources))
		edges, marks = append(edges, r.edge(k.next)), append(marks, k.taken[k.next])
	}
	return func(s *source) error {
		for i, edge := range edges {
			if err := s.fill(ctx, r.before(edge)); err != nil {
				return err
			}
			marks[i][s.number] = s.mark(edge)
		}
		return s.fill(ctx, until)
	}
}

// reach forgets the seams before a step.
func (k *seams) reach(step int64) {
	if k.every > 0 {
		k.next = max(k.next, ceilDiv(step, k.every)*k.every)
		maps.DeleteFunc(k.taken, func(seam int64, _ []Mark) bool { return seam < step })
	}
}

// announce tells of a step's marks, if it has any.
func (k *seams) announce(step int64) {
	if k.reach(step); k.tell != nil && k.taken[step] != nil {
		k.tell(step, k.taken[step])
	}
}

// marksAt reads up to a step's edge, dropping all before it.
func (r *Replay) marksAt(ctx context.Context, step int64) ([]Mark, error) {
	if r.seams.reach(step); r.seams.taken[step] != nil {
		return r.seams.taken[step], nil
	}
	edge := r.edge(step)
	marks := make([]Mark, len(r.sources))
	return marks, r.each(func(s *source) error {
		const stride = 1 << 10 // packets at a time, so that old holes never crowd out new ones
		for end := r.before(edge); !s.ended() && s.next.Index-s.window < end; s.ring.forgetHoles(edge) {
			ahead := min(stride, int64(len(s.ring.tags))) * r.limits.Packet
			if err := s.fill(ctx, min(end, s.next.Index-s.window+ahead)); err != nil {
				return err
			}
		}
		marks[s.number] = s.mark(edge)
		return nil
	})
}
