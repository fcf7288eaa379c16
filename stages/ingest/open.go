package ingest

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/skyledger/skyledger/internal/bulk"
	"github.com/skyledger/skyledger/internal/recording/timeguard"
)

// Open opens every source, fixes the observation's start, and reads up to it.
// The ring must hold RingBytes, and belongs to the replay until its last block is released.
func Open(ctx context.Context, o Options, ring []byte) (*Replay, error) {
	if err := o.validate(len(ring), func() int64 { return RingBytes(o) }); err != nil {
		return nil, err
	}
	r := newReplay(o, ring)
	r.watch.since = time.Now()
	defer r.watch.charge(&r.watch.Opening)
	if err := r.prime(ctx); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func newReplay(o Options, memory []byte) *Replay {
	plan := &o.Observation.Plan
	r := &Replay{
		sealer:  newSealer(o),
		options: o, log: cmp.Or(o.Log, zap.NewNop()),
	}
	counted := span{math.MinInt64, math.MaxInt64}
	if !o.Start.IsZero() {
		counted.from = o.Observation.Rate.Index(o.Start)
	}
	for station, paths := range o.Sources {
		for lane, path := range paths {
			if o.Strands != nil {
				r.addStrands(station, lane, memory, counted)
				memory = memory[o.laneBytes(o.ringFrames(), lane):]
				continue
			}
			f := newFeed(newRing(memory, o.ringFrames(), plan.Format, plan.Lanes[lane].FrameSlots), station, counted)
			f.ring.streams = true
			memory = memory[o.laneBytes(o.ringFrames(), lane):]
			r.sources = append(r.sources, &source{
				feed: f, path: path, number: len(r.sources), reporter: newReporter(quote(path), station, lane),
				guard: timeguard.New(r.limits), window: r.limits.Window,
			})
		}
	}
	return r
}

func (r *Replay) prime(ctx context.Context) error {
	if err := r.openSources(ctx); err != nil {
		return err
	}
	rate := r.observation.Rate
	byStart := func(a, b *source) int { return cmp.Compare(a.stored.from, b.stored.from) }
	begun := slices.DeleteFunc(slices.Clone(r.sources), func(s *source) bool { return s.stored.empty() })
	first, last := slices.MinFunc(begun, byStart), slices.MaxFunc(begun, byStart)
	if last.stored.from-first.stored.from > r.limits.MaxGap {
		whose := "recordings"
		if first.path == last.path {
			whose = "threads"
		}
		return fmt.Errorf("the %s' clocks disagree by more than %v: %s starts at %s, and %s at %s: "+
			"check that they are of one observation, or raise input.max_gap", whose, r.options.MaxGap,
			first.name, stamp(rate, first.stored.from), last.name, stamp(rate, last.stored.from))
	}
	r.origin = first.stored.from
	if !r.options.Start.IsZero() {
		r.origin = rate.Index(r.options.Start)
	}
	if r.options.Duration > 0 {
		r.length = rate.Count(r.options.Duration)
		for _, s := range r.sources {
			s.counted.to = r.origin + r.length
		}
	}
	if err := r.each(func(s *source) error { return s.fill(ctx, r.origin+1) }); err != nil {
		return err
	}
	if end, known := r.dataEnd(); known && end <= r.origin {
		return fmt.Errorf("the start, %s, is past the end of every recording: they cover %s to %s, so start earlier",
			stamp(rate, r.origin), stamp(rate, first.stored.from), stamp(rate, end))
	}
	return nil
}

// each works on all files in parallel. Of several errors it returns that of the first source, not the fastest.
func (r *Replay) each(work func(*source) error) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	errs := make([]error, len(r.sources))
	for i, s := range r.sources {
		if s.outlet != nil && s != s.outlet.lead() {
			continue
		}
		group.Go(func() error {
			if s.outlet != nil {
				errs[i] = s.outlet.each(work)
			} else {
				errs[i] = work(s)
			}
			bulk.Fence()
			return errs[i]
		})
	}
	if group.Wait() == nil {
		return nil
	}
	return cmp.Or(errs...)
}
