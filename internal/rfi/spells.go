package rfi

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/stages"
)

// calmAfter is in data time. A fault that returns sooner is the same one.
const calmAfter = time.Minute

// Spells joins the sightings of each station's clipping or zeros, so that a spell is two events: its first block,
// and later its whole span.
type Spells struct {
	observation *stages.Observation
	open        map[complaint]flagging.Range
}

type complaint struct {
	kind          string
	station, lane int
}

// NewSpells starts with none open.
func NewSpells(o *stages.Observation) *Spells {
	return &Spells{o, map[complaint]flagging.Range{}}
}

// Add takes a sighting, or any event from the [Watch] of a later piece of the observation, and gives what is news.
// Events of other kinds pass through.
func (s *Spells) Add(e flagging.Event) []flagging.Event {
	key := complaint{strings.TrimSuffix(e.Kind, flagging.EventEnded), e.Station, e.Lane}
	if key.kind != flagging.EventClipping && key.kind != flagging.EventZeros {
		return []flagging.Event{e}
	}
	var events []flagging.Event
	spell, open := s.open[key]
	if open && s.calm(spell, e.First) {
		events, open = append(events, s.end(key)), false
	}
	if !open {
		events, spell = append(events, e), flagging.Range{From: e.First}
	}
	s.open[key] = flagging.Range{From: spell.From, To: max(spell.To, e.First+e.Samples)}
	return events
}

func (s *Spells) calm(spell flagging.Range, now int64) bool {
	return now-spell.To >= s.observation.Rate.Count(calmAfter)
}

// End closes the spells that are open when the data ends.
func (s *Spells) End() []flagging.Event {
	return s.endIf(func(complaint, flagging.Range) bool { return true })
}

func (s *Spells) endIf(over func(complaint, flagging.Range) bool) (events []flagging.Event) {
	for key, spell := range s.open {
		if over(key, spell) {
			events = append(events, s.end(key))
		}
	}
	slices.SortFunc(events, func(a, b flagging.Event) int {
		return cmp.Or(cmp.Compare(a.Station, b.Station), cmp.Compare(a.Lane, b.Lane), cmp.Compare(a.Kind, b.Kind))
	})
	return events
}

func (s *Spells) end(key complaint) flagging.Event {
	spell, hz := s.open[key], s.observation.Rate.Hz()
	delete(s.open, key)
	what := "sent only zeros"
	if key.kind == flagging.EventClipping {
		what = "clipped"
	}
	return flagging.Event{
		Time: time.Now(), Kind: key.kind + flagging.EventEnded, Station: key.station, Lane: key.lane,
		First: spell.From, Samples: spell.To - spell.From,
		Message: fmt.Sprintf("%s %s from %.3f s to %.3f s of the data", s.subject(key.station, key.lane), what,
			float64(spell.From)/hz, float64(spell.To)/hz),
	}
}

func (s *Spells) subject(station, lane int) string {
	text := fmt.Sprintf("station %q", s.observation.Stations[station])
	if len(s.observation.Lanes) > 1 {
		text += fmt.Sprintf(" in lane %d", lane)
	}
	return text
}
