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

// allStrands lists the strands of all stations and lanes.
func (o Options) allStrands() []wiring.Strand { return slices.Concat(slices.Concat(o.Strands...)...) }

// longestPacket is in samples.
func (o Options) longestPacket() int64 {
	longest := o.Observation.Plan.Format.FrameSamples
	for _, lanes := range o.Strands {
		for _, strands := range lanes {
			for _, strand := range strands {
				longest = max(longest, strand.Samples)
			}
		}
	}
	return int64(longest)
}

// packedHeapBytes is HeapBytes for packed frames.
func packedHeapBytes(o Options) (total int64) {
	outlets := map[*recording.Set]int{}
	for _, strand := range o.allStrands() {
		outlets[strand.Set]++
	}
	for set, n := range outlets {
		file, frames := set.Files[0], timeguard.Lookahead+2
		if n > 1 {
			frames += queueLimit(n, file.PayloadBytes)
		}
		total += file.HeapBytes + int64(n)*(int64(frames*file.PayloadBytes)+int64(o.ringFrames())*int64(unsafe.Sizeof(tag{})))
	}
	return total
}

// addStrands adds the sources of one station's lane.
func (r *Replay) addStrands(station, lane int, memory []byte, counted span) {
	o, strands := r.options, r.options.Strands[station][lane]
	for _, strand := range strands {
		ring := newPackedRing(memory, o.ringFrames(), &o.Observation.Plan, lane, strand)
		ring.phase, ring.phased = strands[0].Set.Files[0].Start()%ring.length, true
		i := slices.IndexFunc(r.splitters, func(p *splitter) bool { return p.set == strand.Set })
		if i < 0 {
			i, r.splitters = len(r.splitters), append(r.splitters, newSplitter(strand.Set))
		}
		s := &source{
			feed: newFeed(ring, station, counted), path: strand.Set.Files[0].Path, number: len(r.sources),
			reporter: newReporter(strand.Name(), station, lane), limits: r.limits, floor: math.MinInt64,
		}
		s.limits.Packet = ring.packet
		s.guard, s.window = timeguard.New(s.limits), s.limits.Window
		s.outlet = r.splitters[i].newOutlet(s, strand.Thread, strand.Channels)
		s.file, s.packets = s.outlet, s.outlet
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
		if !slices.ContainsFunc(p.outlets, func(o *outlet) bool { return !o.source.stored.empty() }) {
			return recording.NoTimeError(p.lead().path, p.lead().wild, io.EOF)
		}
	}
	return nil
}

// idle stands a source by at the place that the other threads have reached. What it has from before then is late.
func (s *source) idle() {
	s.outlet.starved, s.floor = false, s.outlet.horizon-s.window
	s.next = timeguard.Verdict{Packet: format.Packet{Index: s.outlet.horizon, Condition: format.Untimed}}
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
