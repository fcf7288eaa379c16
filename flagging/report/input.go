package report

import (
	"slices"

	"github.com/skyledger/skyledger/flagging"
)

// inputFinder sorts one lane's missing or invalid samples three ways: those that all stations lost at once, a
// station's outages of a block or more, and its scattered losses. Each sample goes to exactly one.
type inputFinder struct {
	lane    *lane
	cause   flagging.Cause
	sources []source // [station]
	common  chain
	stalled int64 // samples in common's windows
}

// source is one station's part of an inputFinder.
type source struct {
	scatter scatter
	run     unbroken
	paused  int64 // samples in its outages
	shared  int64 // the end of the last block in which it had a common loss
	outages chain
}

// unbroken is a loss that reaches the end of a block, and so may go on.
type unbroken struct {
	stretch
	whole   bool // it holds a whole block
	guessed bool // the ledger has not its ranges, which may be anywhere in the block
}

// census counts the stations that have a flag in a view.
type census struct {
	dead    int  // stations that were in an outage already
	fresh   int  // of the others, those with no recent loss
	notable int  // those that lost over a hundredth of the block, and more than is usual for them
	detail  bool // ranges are needed
}

const notableShare = 100

func newInputFinder(l *lane, cause flagging.Cause) *inputFinder {
	return &inputFinder{lane: l, cause: cause, sources: make([]source, len(l.survey.run.Stations))}
}

func (s *source) dead(v *view) bool { return s.run.whole && s.run.to == v.from }

func (f *inputFinder) watched(v *view, s *source) span {
	from := v.before - f.stalled - s.paused
	return span{from, from + v.length()}
}

func (f *inputFinder) recent(v *view, s *source) bool {
	return s.scatter.recent(f.watched(v, s).from, v.length())
}

func (f *inputFinder) notable(v *view, flag *flagging.Flag) bool {
	s := &f.sources[flag.Station]
	return flag.Samples >= v.length()*f.lane.width/notableShare && (!f.recent(v, s) || s.scatter.exceeds(flag.Samples))
}

func (f *inputFinder) add(v *view) {
	// Ranges take as long to read as all the rest, and a night of steady loss on many stations can do without them.
	const fewFlags = 8
	c, full := census{detail: len(v.flags) <= fewFlags}, v.length()*f.lane.width
	for _, flag := range v.flags {
		s := &f.sources[flag.Station]
		if s.dead(v) {
			c.dead, c.detail = c.dead+1, c.detail || flag.Samples < full
			continue
		}
		if !f.recent(v, s) {
			c.fresh++
		}
		if f.notable(v, flag) {
			c.notable++
		}
		c.detail = c.detail || s.shared == v.from
	}
	if c.detail || c.fresh+c.notable > 0 {
		v.AddRanges()
	}
	stall := f.findStall(v, c)
	for _, flag := range v.flags {
		if s := &f.sources[flag.Station]; stall.length() == 0 || s.dead(v) || !f.shareStall(v, flag, stall) {
			f.own(v, flag, s)
		}
	}
	if !stall.byCount {
		f.stalled += stall.length()
	}
}

// own takes a flag that has no part in a common loss, unless as its end.
func (f *inputFinder) own(v *view, flag *flagging.Flag, s *source) {
	width := f.lane.width
	rest := stretch{span: v.span, watched: f.watched(v, s), samples: flag.Samples, hits: 1}
	goesOn := s.run.samples > 0 && s.run.to == v.from
	if flag.Samples == v.length()*width {
		if s.paused += v.length(); goesOn {
			s.run.join(&rest)
		} else {
			f.settle(s, flag.Station)
			s.run.stretch = rest
		}
		s.run.whole = true
		return
	}
	ranges := flag.Ranges
	if len(ranges) > 0 && ranges[0].From == 0 && ranges[0].To > 0 && ranges[0].To <= rest.samples/width {
		head := stretch{span: span{v.from, v.from + ranges[0].To}, watched: rest.watched, samples: ranges[0].To * width}
		switch {
		case s.shared == v.from && v.from > 0:
			f.addCommon(v, flag.Station, head.span, head.samples)
			rest.samples, ranges = rest.samples-head.samples, ranges[1:]
		case goesOn && (s.run.whole || !s.run.guessed):
			s.run.join(&head)
			rest.samples, ranges = rest.samples-head.samples, ranges[1:]
		}
	}
	if s.run.samples > 0 {
		f.settle(s, flag.Station)
	}
	if len(ranges) > 0 || rest.samples >= v.length()*width/notableShare {
		f.holdTail(v, flag, ranges, &rest)
	}
	if rest.samples > 0 {
		s.scatter.add(&rest)
	}
}

// holdTail narrows what is left of a flag to its ranges, and keeps back the part that may begin an outage.
func (f *inputFinder) holdTail(v *view, flag *flagging.Flag, ranges []flagging.Range, rest *stretch) {
	s, width, tail := &f.sources[flag.Station], f.lane.width, *rest
	if len(ranges) > 0 {
		rest.from = v.from + ranges[0].From
	}
	if n := len(ranges); n > 0 && flag.Omitted == 0 {
		last := span{ranges[n-1].From, ranges[n-1].To}.shift(v.from)
		if rest.to = last.to; last.to != v.to || last.length() <= 0 || last.length() > rest.samples/width {
			return
		}
		if tail.span, tail.samples = last, last.length()*width; n > 1 {
			rest.to = v.from + ranges[n-2].To
		}
		s.run = unbroken{stretch: tail}
	} else {
		if tail.samples = min(rest.samples, unlisted(flag, width)*width); tail.samples == 0 || !f.notable(v, flag) {
			return
		}
		tail.from = v.to - tail.samples/width
		s.run = unbroken{stretch: tail, guessed: true}
	}
	rest.samples -= tail.samples
}

// unlisted is the time steps of a flag that are in none of its stored ranges.
func unlisted(f *flagging.Flag, width int64) int64 {
	n := f.Samples / width
	for _, r := range f.Ranges {
		n -= r.To - r.From
	}
	return max(0, n)
}

// settle files an unbroken loss that has ended.
func (f *inputFinder) settle(s *source, station int) {
	switch run := s.run; {
	case run.samples == 0:
	case run.whole || run.length() >= f.lane.survey.step:
		s.outages.add(piece{span: run.span, samples: f.lane.share(station, run.samples)}, 0)
	default:
		if run.guessed {
			run.from = run.to - run.watched.length()
		}
		s.scatter.add(&run.stretch)
	}
	s.run = unbroken{}
}

func (f *inputFinder) findings() (found []finding) {
	for _, p := range f.common.folded() {
		found = append(found, f.lane.finding(AllStations, f.cause, p))
	}
	for station, s := range f.sources { // a copy
		s.outages, s.scatter.done = slices.Clone(s.outages), slices.Clone(s.scatter.done)
		s.scatter.firsts = slices.Clone(s.scatter.firsts)
		f.settle(&s, station)
		for _, p := range s.outages.folded() {
			p.stations = setOf(station)
			found = append(found, f.lane.finding(LaneDown, f.cause, p))
		}
		for _, st := range s.scatter.stretches() {
			p := piece{span: st.span, samples: f.lane.share(station, st.samples), times: 1, stations: setOf(station)}
			one := f.lane.finding(Gap, f.cause, p)
			if st.hits > fewHits {
				one.kind = SteadyLoss
			}
			one.hits = st.hits
			one.rate, one.hit = st.rate()/float64(f.lane.width), float64(st.samples)/float64(st.hits*f.lane.width)
			found = append(found, one)
		}
	}
	return found
}
