package ingest

import (
	"context"
	"io"
	"math"
	"slices"
	"strconv"
	"unsafe"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/recording"
	"github.com/skyledger/skyledger/internal/recording/timeguard"
	"github.com/skyledger/skyledger/internal/wiring"
)

// A replay of packed frames has a source for each thread that each station's lane takes.

func quote(path string) string { return strconv.Quote(path) }

// allParts lists the parts of all stations and lanes.
func (o Options) allParts() []wiring.Part { return slices.Concat(slices.Concat(o.Parts...)...) }

// longestPacket is in samples.
func (o Options) longestPacket() int64 {
	longest := o.Observation.Plan.Format.FrameSamples
	for _, lanes := range o.Parts {
		for _, parts := range lanes {
			for _, part := range parts {
				longest = max(longest, part.Samples)
			}
		}
	}
	return int64(longest)
}

// packedHeapBytes is HeapBytes for packed frames.
func packedHeapBytes(o Options) (total int64) {
	taps := map[*recording.Set]int{}
	for _, part := range o.allParts() {
		taps[part.Set]++
	}
	for set, n := range taps {
		file, frames := set.Files[0], timeguard.Lookahead+2
		if n > 1 {
			frames += queueLimit(n, file.PayloadBytes)
		}
		total += file.HeapBytes + int64(n)*(int64(frames*file.PayloadBytes)+int64(o.ringFrames())*int64(unsafe.Sizeof(tag{})))
	}
	return total
}

// addParts adds the sources of one station's lane.
func (r *Replay) addParts(station, lane int, memory []byte, counted span) {
	o, parts := r.options, r.options.Parts[station][lane]
	for _, part := range parts {
		ring := newPackedRing(memory, o.ringFrames(), &o.Observation.Plan, lane, part)
		ring.phase, ring.phased = parts[0].Set.Files[0].Start()%ring.length, true
		i := slices.IndexFunc(r.splitters, func(p *splitter) bool { return p.set == part.Set })
		if i < 0 {
			i, r.splitters = len(r.splitters), append(r.splitters, newSplitter(part.Set))
		}
		s := &source{
			feed: newFeed(ring, station, counted), path: part.Set.Files[0].Path, number: len(r.sources),
			reporter: newReporter(part.Name(), station, lane), limits: r.limits, floor: math.MinInt64,
		}
		s.limits.Packet = ring.packet
		s.guard, s.window = timeguard.New(s.limits), s.limits.Window
		s.tap = r.splitters[i].newTap(s, part.Thread, part.Channels)
		s.file, s.packets = s.tap, s.tap
		r.sources = append(r.sources, s)
	}
}

// openSources opens every source, and reads until no packet can come that is earlier than those stored.
func (r *Replay) openSources(ctx context.Context) error {
	for _, p := range r.splitters {
		if err := p.open(r.options); err != nil {
			return err
		}
	}
	if err := r.each(func(s *source) error { return s.open(ctx, r.options) }); err != nil {
		return err
	}
	for _, p := range r.splitters {
		if !slices.ContainsFunc(p.taps, func(t *tap) bool { return !t.source.stored.empty() }) {
			return recording.NoTimeError(p.lead().path, p.lead().wild, io.EOF)
		}
	}
	return nil
}

// idle stands a source by at the place that the other threads have reached. What it has from before then is late.
func (s *source) idle() {
	s.tap.starved, s.floor = false, s.tap.horizon-s.window
	s.next = timeguard.Verdict{Packet: format.Packet{Index: s.tap.horizon, Condition: format.Untimed}}
	s.guard = timeguard.New(s.limits)
}

func (s *source) isIdle() bool { return s.next.Condition == format.Untimed }

// storeNext stores the packet that is held, and reads the next.
func (s *source) storeNext(ctx context.Context) error {
	if !s.isIdle() {
		s.store(s.next)
	}
	return s.advance(ctx)
}

// byLane combines what the sources hold into one holding for each station's lane.
func (r *Replay) byLane(held []holding) []holding {
	lanes := held[:0]
	for i, s := range r.sources {
		if i > 0 && s.station == r.sources[i-1].station && s.lane == r.sources[i-1].lane {
			lanes[len(lanes)-1].combine(held[i])
		} else {
			lanes = append(lanes, held[i])
		}
	}
	return lanes
}
