package rfi

import (
	"fmt"
	"math"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/stages"
)

// Intervals are in data time.
const (
	lookValues = 512 // of each subband
	clipEvery  = 4 * time.Second

	laneClipping, subbandClipping = 0.01, 0.05
	coarseClipping                = 0.7 // with under 4 bits, noise at the right level fills the outer levels too
)

// Watch warns of stations that clip, or send only zeros. It reads a few samples of each block.
type Watch struct {
	*Spells
	decoder  decoder
	nextLook []int64 // [lane]: the sample from which its clipping is looked at again
}

// NewWatch makes the watch of an observation.
func NewWatch(o *stages.Observation) *Watch {
	return &Watch{Spells: NewSpells(o), decoder: newDecoder(o.Plan.Format), nextLook: make([]int64, len(o.Lanes))}
}

// Look gives an event for each fault that begins in a block, or is by then known to have ended. Blocks come in order,
// and still hold their frames. End must follow the last.
func (w *Watch) Look(b *stages.Block) []flagging.Event {
	o, lane, now := w.observation, b.Work.Lane, b.Record.First
	events := w.endIf(func(key complaint, spell flagging.Range) bool { return key.lane == lane && w.calm(spell, now) })
	if b.Record.Outcome != "" {
		return events
	}
	complain := func(kind string, station int, what string) {
		if what == "" {
			return
		}
		events = append(events, w.Add(flagging.Event{
			Time: time.Now(), Kind: kind, Station: station, Lane: lane, First: now, Samples: b.Record.Samples,
			Message: fmt.Sprintf("%s, at %s: %s", w.subject(station, lane),
				b.Record.Start.UTC().Format("2006-01-02T15:04:05.000Z"), what),
		})...)
	}
	due, cells := now >= w.nextLook[lane], o.Plan.Cells(&b.Work)
	for station := range o.Stations {
		s, ok := w.decoder.find(&o.Plan, &b.Work, cells, station)
		if !ok {
			continue
		}
		stuck := w.stuck(&s)
		if complain(flagging.EventZeros, station, stuck); due && stuck == "" {
			complain(flagging.EventClipping, station, w.clipping(&s, o.Lanes[lane]))
			w.nextLook[lane] = now + o.Rate.Count(clipEvery)
		}
	}
	return events
}

// stuck describes the polarisations that hold one value in all subbands. Some packings have no zero, and there the
// zeros of a dead station are another level.
func (w *Watch) stuck(s *stretch) string {
	pols := w.decoder.format.Pols
	var dead []int
	var value float32
	for pol := range pols {
		if code, constant := s.constant(pol); constant {
			dead, value = append(dead, pol), w.decoder.value(code)
		}
	}
	if dead == nil {
		return ""
	}
	what := "zeros"
	if value != 0 {
		what = fmt.Sprintf("the value %g", value)
	}
	if len(dead) < pols {
		what += " in polarisation " + "XY"[dead[0]:][:1]
	}
	return "it sends only " + what + ", which count as good data; check its receiver, or flag the station"
}

// clipping describes it, if there is any.
func (w *Watch) clipping(s *stretch, subbands []int) string {
	d := &w.decoder
	if d.classes == nil {
		return ""
	}
	var all, worst census
	where := 0
	for subband := range subbands {
		c := s.census(subband)
		if c[outer] > worst[outer] {
			worst, where = c, subbands[subband]
		}
		for class, n := range c {
			all[class] += n
		}
	}
	clips := func(c census, least float64) bool {
		if d.format.Bits < 4 {
			return c.share() >= coarseClipping
		}
		// Clipping piles values up at the limit. Noise that merely fills the range has as many just inside it.
		usual := float64(c[near]) * d.outerPerNear
		return c.share() >= least && float64(c[outer])-usual > 5*math.Sqrt(float64(c[outer])+usual)
	}
	switch {
	case clips(all, laneClipping):
		return fmt.Sprintf("it clips, with %.0f%% of its values at the limit of %d bits; lower its gain",
			100*all.share(), d.format.Bits)
	case clips(worst, subbandClipping):
		return fmt.Sprintf("it clips, with %.0f%% of the values of subband %d at the limit of %d bits; lower its gain, "+
			"or distrust that subband", 100*worst.share(), where, d.format.Bits)
	}
	return ""
}
