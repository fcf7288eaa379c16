package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

// Story is all that a ledger says of one block. If the block lies in a gap, the figures are the whole gap's.
type Story struct {
	Version  int        `json:"version"`
	Block    int64      `json:"block"`
	Lane     int        `json:"lane"`
	Subbands []int      `json:"subbands"`
	Steps    int64      `json:"steps"` // time steps that its record covers
	Start    *time.Time `json:"start"`
	End      *time.Time `json:"end"`
	First    int64      `json:"first"`
	Samples  int64      `json:"samples"` // of one subband

	Outcome  flagging.Outcome `json:"outcome"` // "unknown" without a record
	Attempts int              `json:"attempts"`
	Backend  string           `json:"backend"`
	Card     string           `json:"card"` // in a run with several

	Stations  []Station        `json:"stations"`
	Flags     []StoryFlag      `json:"flags"`
	Products  []Product        `json:"products"`
	Faults    []Fault          `json:"faults"` // that it was in flight at
	Events    []flagging.Event `json:"events"` // that name it
	Losses    []flagging.Loss  `json:"losses"` // of outputs, that reach into it
	Incidents []Incident       `json:"incidents"`
}

// StoryFlag is a [flagging.Flag].
type StoryFlag struct {
	Station  string         `json:"station"`
	Cause    flagging.Cause `json:"cause"`
	Samples  int64          `json:"samples"`
	Ranges   [][2]int64     `json:"ranges"` // each [from, to), from the block's first sample
	Omitted  int64          `json:"omitted"`
	Subbands []int64        `json:"subbands"` // samples in each of the block's; empty if all lost the same
}

// LoadBlock tells the story of the block of a number.
func LoadBlock(outDir string, number int64) (*Story, error) {
	var story *Story
	s := newSurvey(outDir, Filter{})
	s.onBlock = func(rec flagging.Skimmed, recorded bool) {
		b, lanes := rec.Block, int64(len(s.lanes))
		if number >= b.Number && number%lanes == int64(b.Lane) && (number-b.Number)/lanes < b.Steps {
			rec.AddRanges()
			rec.AddSubbands()
			if story = s.storyOf(b, number); !recorded {
				story.Outcome = flagging.Outcome(flagging.Unknown)
			}
		}
	}
	if err := s.read(); err != nil {
		return nil, err
	}
	if story == nil {
		return nil, refusef("%s has no block %d: it has %s, numbered from 0", outDir, number, count(s.blocks.Total))
	}
	s.surround(story)
	return story, nil
}

func (s *survey) storyOf(b *flagging.Block, number int64) *Story {
	story := &Story{
		Version: version, Block: number, Lane: b.Lane, Subbands: s.run.Lanes[b.Lane], Steps: b.Steps, First: b.First,
		Samples: b.Samples, Outcome: b.Outcome, Attempts: b.Attempts, Backend: b.Backend, Card: b.Card,
		Flags: []StoryFlag{}, Products: []Product{}, Faults: []Fault{}, Events: []flagging.Event{}, Losses: []flagging.Loss{},
	}
	expected := b.Samples * int64(len(story.Subbands))
	for _, name := range s.run.Stations {
		story.Stations = append(story.Stations,
			Station{Name: name, Expected: expected, Good: expected, Flagged: map[flagging.Cause]int64{}})
	}
	for _, f := range b.Flags {
		s.charge(&story.Stations[f.Station], s.causeIndex(f.Cause), f.Samples)
		told := StoryFlag{
			s.run.Stations[f.Station], f.Cause, f.Samples, [][2]int64{}, f.Omitted, append([]int64{}, f.Subbands...),
		}
		for _, r := range f.Ranges {
			told.Ranges = append(told.Ranges, [2]int64{r.From, r.To})
		}
		story.Flags = append(story.Flags, told)
	}
	for _, p := range b.Packets {
		story.Stations[p.Station].Packets = Packets{p.Late, p.Repeated, p.Reordered, p.Invalid, p.JunkBytes}
	}
	for _, w := range b.Weights {
		story.Products = append(story.Products, Product{w.Product, w.Expected, w.Lost, map[string]int64{}})
	}
	return story
}

// surround adds what other records say.
func (s *survey) surround(story *Story) {
	at, r := span{story.First, story.First + story.Samples}, s.report()
	story.Start, story.End = s.timeline.bounds(at)
	inFlight := func(f Fault) bool { return slices.Contains(f.Blocks, story.Block) }
	for _, f := range r.Faults {
		if inFlight(f) {
			story.Faults = append(story.Faults, f)
		}
	}
	for _, e := range s.events {
		if strings.Contains(e.Message, fmt.Sprintf("block-%d.", story.Block)) ||
			strings.Contains(e.Message, fmt.Sprintf("block %d ", story.Block)) {
			story.Events = append(story.Events, e)
		}
	}
	for _, l := range s.losses {
		if at.shared(span{l.First, l.First + l.Samples}) > 0 && (l.Lane < 0 || l.Lane == story.Lane) {
			story.Losses = append(story.Losses, l)
		}
	}
	story.Incidents = slices.DeleteFunc(r.Incidents, func(in Incident) bool {
		flagged := func(f StoryFlag) bool { return f.Cause == in.Cause && slices.Contains(in.Stations, f.Station) }
		touches := in.Kind == OutputLoss && len(story.Losses) > 0 ||
			slices.Contains(in.Lanes, story.Lane) && (in.Cause == "" || slices.ContainsFunc(story.Flags, flagged))
		return !slices.ContainsFunc(in.Faults, inFlight) && (in.at.shared(at) <= 0 || !touches)
	})
}

// WriteJSON writes the story as one indented JSON object.
func (s *Story) WriteJSON(w io.Writer) error { return writeJSON(w, s) }

// WriteText writes the story for an operator.
func (s *Story) WriteText(w io.Writer) error {
	var p page
	p.linef("Block %d: %s", s.Block, s.fate())
	p.linef("  Lane     %d, with %s %s", s.Lane, plural(len(s.Subbands), "subband"),
		spans(slices.Sorted(slices.Values(s.Subbands))))
	if s.Start != nil {
		p.linef("  Data     %s UTC (%s)", period(*s.Start, *s.End), lasting(s.End.Sub(*s.Start)))
	}
	p.linef("  Samples  %s in each subband, from %s", count(s.Samples), count(s.First))
	if s.Steps > 1 {
		p.linef("  It is one of %s time steps that share a record; the figures are for all of them.", count(s.Steps))
	}
	if p.heading("Flags (ranges are samples from the block's start)"); len(s.Flags) == 0 {
		p.linef("  none: every station's samples are good")
	}
	for _, f := range s.Flags {
		p.wrapped("  ", fmt.Sprintf("%s: %s samples %s (%s)%s", f.Station, count(f.Samples), f.Cause,
			share(f.Samples, s.Stations[0].Expected), s.places(&f)))
	}
	r := Report{Stations: s.Stations, Products: s.Products, Faults: s.Faults, Events: s.Events, Incidents: s.Incidents}
	r.packets(&p)
	p.section("Weight lost in each product", r.productRows())
	r.faults(&p)
	r.events(&p)
	if len(s.Losses) > 0 {
		p.heading("Not stored")
	}
	for _, l := range s.Losses {
		p.linef("  %s as %s: %s", l.Product, l.Output, l.Message)
	}
	r.incidents(&p)
	_, err := io.WriteString(w, p.String())
	return err
}

func (s *Story) fate() string {
	attempts := fmt.Sprintf("%d %s", s.Attempts, plural(s.Attempts, "attempt"))
	switch s.Outcome {
	case flagging.Done:
		return strings.TrimSuffix(fmt.Sprintf("done, by the %s backend in %s, on %s", s.Backend, attempts, s.Card), ", on ")
	case flagging.Lost:
		return "lost after " + attempts + "; its data reached no product"
	case flagging.Empty:
		return "empty; it held no valid spectrum"
	case flagging.Skipped:
		return "skipped, in a gap in all inputs"
	case flagging.Outcome(flagging.Unknown):
		return "unknown; the ledger has no readable record of it"
	}
	return string(s.Outcome)
}

func (s *Story) places(f *StoryFlag) string {
	var places []string
	for _, r := range f.Ranges {
		places = append(places, fmt.Sprintf("%d..%d", r[0], r[1]-1))
	}
	if f.Omitted > 0 {
		places = append(places, count(f.Omitted)+" more ranges")
	}
	for slot, n := range f.Subbands {
		if n > 0 {
			places = append(places, fmt.Sprintf("subband %d: %d", s.Subbands[slot], n))
		}
	}
	if len(places) == 0 {
		return ""
	}
	return ", at " + few(places, maxListed)
}
