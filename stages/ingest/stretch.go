package ingest

import (
	"context"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/recording"
	"github.com/skyledger/skyledger/stages"
)

// Endless is the length of an observation whose end is still far off.
const Endless = unknownLength

// seekMargin is the packets by which a seek stays clear of the reorder window, so that the guard has settled.
const seekMargin = 64

// OpenAt is Open for a replay whose origin is known, and that MoveTo will take to a step. With seek, it skips what it
// can of each recording, and then the marks at that step must be checked.
func OpenAt(ctx context.Context, o Options, ring []byte, origin, step int64, seek bool) (*Replay, error) {
	if err := o.validate(len(ring), func() int64 { return RingBytes(o) }); err != nil {
		return nil, err
	}
	r := newReplay(o, ring)
	if r.origin = origin; seek && step > 0 {
		target := r.before(r.edge(step)) - seekMargin*r.limits.Packet
		r.options.Open = func(path string) (*recording.File, error) {
			f, err := o.open(path)
			if err == nil {
				f.SkipTo(target)
			}
			return f, err
		}
	}
	if err := r.openSources(ctx); err != nil {
		r.Close()
		return nil, err
	}
	if o.Duration > 0 {
		r.length = r.observation.Rate.Count(o.Duration)
		for _, s := range r.sources {
			s.counted.to = origin + r.length
		}
	}
	return r, nil
}

// MoveTo makes Run begin at a step, which must not be before any that it has sent, and returns the marks there.
// Every block must have been released.
func (r *Replay) MoveTo(ctx context.Context, step int64) ([]Mark, error) {
	if step == 0 {
		return nil, r.readUntil(ctx, r.origin+1)
	}
	marks, err := r.marksAt(ctx, step)
	if err != nil {
		return nil, err
	}
	// As if the step before had been sealed: what was read for that is counted there.
	timeline := r.observation.Timeline
	end := timeline.First(step)
	if err := r.readUntil(ctx, r.origin+needed(r.observation, span{end - 1, end}).to); err != nil {
		return nil, err
	}
	for _, s := range r.sources {
		s.takeCounts()
		s.ring.forgetHoles(r.origin + end)
		s.events = nil
		clear(s.made)
	}
	for old := max(r.first, timeline.StepAt(max(r.edge(step)-r.origin, 0))); old < step; old++ {
		r.steer(old)
		for station := range r.banned {
			if r.flagged(station) {
				r.banned[station] = extend(r.banned[station], span{timeline.First(old), timeline.First(old + 1)})
			}
		}
	}
	r.first, r.unreleased = step, nil
	r.findEnd()
	return marks, nil
}

// findEnd ends the observation with its data, once that is known, unless it has a length of its own.
func (r *Replay) findEnd() {
	if end, known := r.dataEnd(); known && r.options.Duration == 0 && !r.stretch.given {
		r.length = end - r.origin
	}
}

// Stretch is what a replay of some steps of some lanes has learnt that bears on the others.
type Stretch struct {
	Length int64 // of the observation, as its blocks have it
	Ended  bool  // its sources have no more samples,
	End    int64 // and end this far from the observation's start

	Seam []Mark // at the step after its last
	Rest []Mark // where reading stopped; the marks of a later step, if no packet lies between

	// Quiet is, for each integration that may begin in a gap, the samples in which its sources have nothing.
	Quiet map[int64]flagging.Range

	given bool // the length
}

// RunStretch is Run for the steps before one. It skips no gap, since that takes all lanes: see SkipGap. A length of 0
// ends the observation with the sources' data. After it, the replay can be moved on.
func (r *Replay) RunStretch(ctx context.Context, to, length int64, out chan<- *stages.Block,
	event func(flagging.Event),
) (Stretch, error) {
	r.stretch, r.last = Stretch{Quiet: map[int64]flagging.Range{}, given: length > 0}, to
	if r.options.Duration == 0 {
		if r.length = length; length == 0 {
			r.length = Endless
		}
		r.findEnd()
	}
	if err := r.Run(ctx, out, event); err != nil {
		return Stretch{}, err
	}
	s := r.stretch
	end, ended := r.dataEnd()
	s.Length, s.Ended, s.End, s.Seam, r.first = r.length, ended, end-r.origin, r.seams.taken[to], to
	for _, source := range r.sources {
		s.Rest = append(s.Rest, source.mark(r.edge(to)))
	}
	if s.Seam == nil { // the observation ended first
		s.Seam = s.Rest
	}
	return s, nil
}

// Seekable reports whether a later step is reached sooner by OpenAt than by MoveTo.
func (r *Replay) Seekable() bool {
	for _, s := range r.sources {
		if !s.file.Seekable() {
			return false
		}
	}
	return true
}

// Origin is the sample index of the observation's start.
func (r *Replay) Origin() int64 { return r.origin }

// Horizon is the length from which on an observation's end makes no difference to the steps before one.
func Horizon(o *stages.Observation, step int64) int64 { return o.Timeline.First(step) + overhang(o) }

// SkipGap makes the blocks that a replay would send in place of some steps from one on, if it would, given what is
// quiet in all lanes. They have no packet counters.
func SkipGap(o Options, origin, step int64, quiet flagging.Range) []*stages.Block {
	s := newSealer(o)
	if s.origin = origin; o.Duration > 0 {
		s.length = o.Observation.Rate.Count(o.Duration)
	}
	gap, steps := s.skippable(step, span{quiet.From, quiet.To})
	if steps <= 1 {
		return nil
	}
	return s.skip(step, steps, gap, nil)
}
