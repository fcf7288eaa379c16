package report

import (
	"errors"
	"math"
	"slices"

	"github.com/skyledger/skyledger/flagging"
)

// survey adds up the records of one observation as they come, and keeps no block. Each lane's blocks must come in
// order, but lanes need not keep pace with each other, so the records may be those of several ledgers.
type survey struct {
	folder string
	filter Filter
	err    error // the first; nothing is added after it

	run      flagging.Run
	chosen   selection
	timeline timeline
	lanes    []*lane
	causes   []flagging.Cause // the known ones, then any from a later writer
	step     int64            // samples in the longest block
	covered  span             // by the blocks that count
	reached  int64            // the end of the furthest block

	blocks    flagging.BlockCounts
	unknown   bool // some block has no record, whether it counts or not
	packets   []Packets
	weights   []flagging.Weight
	productAt map[string]int
	struck    map[int64]struck // by number
	heat      heat
	onBlock   func(rec flagging.Skimmed, recorded bool) // may be nil

	faults  []flagging.Fault
	events  []flagging.Event
	losses  []flagging.Loss
	damage  []flagging.Damage
	closing *flagging.Closing
}

// struck is a block that a fault may name.
type struck struct {
	span
	lost bool
}

func newSurvey(folder string, filter Filter) *survey {
	return &survey{
		folder: folder, filter: filter, causes: flagging.Causes(),
		productAt: map[string]int{}, struck: map[int64]struck{},
	}
}

func (s *survey) add(rec flagging.Skimmed) {
	switch {
	case s.err != nil:
	case rec.Block != nil:
		s.block(rec)
	case rec.Run != nil && s.lanes == nil:
		s.begin(rec.Run)
	case rec.Fault != nil:
		s.faults = append(s.faults, *rec.Fault)
	case rec.Event != nil:
		s.events = append(s.events, *rec.Event)
	case rec.Loss != nil:
		s.losses = append(s.losses, *rec.Loss)
	case rec.Damage != nil:
		s.damage = append(s.damage, *rec.Damage)
	case rec.Closing != nil:
		s.closing = rec.Closing
	}
}

func (s *survey) begin(run *flagging.Run) {
	s.run, s.timeline = *run, timeline{samples: run.RateSamples, seconds: run.RateSeconds}
	if s.chosen, s.err = s.filter.resolve(run); s.err != nil {
		return
	}
	s.packets = make([]Packets, len(run.Stations))
	s.heat = heat{stations: len(run.Stations), subbands: len(s.chosen.subbands), lanes: len(run.Lanes)}
	for i, subbands := range run.Lanes {
		s.lanes = append(s.lanes, newLane(s, i, subbands))
	}
}

func (s *survey) block(rec flagging.Skimmed) {
	b := rec.Block
	l, step := s.lanes[b.Lane], b.Number/int64(len(s.lanes))
	if step < l.steps || b.First < l.reached {
		return // another ledger had it
	}
	timeless := len(s.timeline.epochs) == 0
	if s.timeline.note(b); timeless && len(s.timeline.epochs) > 0 {
		s.err = s.chosen.setTimes(&s.filter, s.timeline.at(0))
	}
	if b.Attempts > 1 || b.Attempts > 0 && b.Outcome == flagging.Lost {
		s.struck[b.Number] = struck{spanOf(b), b.Outcome == flagging.Lost}
	}
	s.fill(l, step, b.First)
	s.count(l, rec, true)
}

// fill charges what a lane lacks before a time step to unknown.
func (s *survey) fill(l *lane, step, sample int64) {
	if step <= l.steps && sample <= l.reached {
		return
	}
	b := flagging.Block{
		Number: l.steps*int64(len(s.lanes)) + int64(l.index), Steps: max(0, step-l.steps), Lane: l.index,
		Start: s.timeline.at(l.reached), First: l.reached, Samples: max(0, sample-l.reached),
	}
	for station := range s.run.Stations {
		b.Flags = append(b.Flags, flagging.Flag{Station: station, Cause: flagging.Unknown, Samples: b.Samples * l.width})
	}
	s.unknown = true
	s.count(l, flagging.Skimmed{Record: flagging.Record{Block: &b}}, false)
}

func (s *survey) count(l *lane, rec flagging.Skimmed, recorded bool) {
	b := rec.Block
	l.steps, l.reached = b.Number/int64(len(s.lanes))+b.Steps, b.First+b.Samples
	s.reached = max(s.reached, l.reached)
	if s.onBlock != nil {
		s.onBlock(rec, recorded)
	}
	if s.chosen.timed() {
		var ok bool
		if rec, ok = s.within(l, rec); !ok {
			return
		}
		b = rec.Block
	}
	if s.covered.length() == 0 {
		s.covered = spanOf(b)
	}
	s.covered = s.covered.hull(spanOf(b))
	if b.Steps == 1 {
		s.step = max(s.step, b.Samples)
	}
	s.addWeights(b.Weights)
	if l.chosenCount == 0 {
		return
	}
	s.countBlock(b, recorded)
	if b.Samples > 0 {
		l.add(rec, recorded)
	}
}

// within says whether a block is in the chosen time. A long gap is cut to it, since all its samples fared alike.
func (s *survey) within(l *lane, rec flagging.Skimmed) (flagging.Skimmed, bool) {
	b, chosen := rec.Block, &s.chosen
	length := s.timeline.samplesIn
	kept := span{0, b.Samples}
	if !chosen.from.IsZero() && chosen.from.After(b.Start) {
		kept.from = length(chosen.from.Sub(b.Start))
	}
	if !chosen.to.IsZero() {
		kept.to = min(kept.to, length(chosen.to.Sub(b.Start)))
	}
	partial := func(f flagging.Flag) bool { return f.Samples != b.Samples*l.width }
	if kept.length() <= 0 || kept.length() == b.Samples || b.Steps == 1 || slices.ContainsFunc(b.Flags, partial) {
		return rec, kept.length() > 0
	}
	cut, share := *b, float64(kept.length())/float64(b.Samples)
	cut.First, cut.Samples, cut.Steps = b.First+kept.from, kept.length(), int64(math.Ceil(share*float64(b.Steps)))
	cut.Flags, cut.Weights = nil, nil
	for _, f := range b.Flags {
		cut.Flags = append(cut.Flags, flagging.Flag{Station: f.Station, Cause: f.Cause, Samples: cut.Samples * l.width})
	}
	for _, w := range b.Weights {
		w.Expected, w.Lost = int64(share*float64(w.Expected)), int64(share*float64(w.Lost))
		cut.Weights = append(cut.Weights, w)
	}
	return flagging.Skimmed{Record: flagging.Record{Block: &cut}}, true
}

func (s *survey) addWeights(weights []flagging.Weight) {
	for _, w := range weights {
		i, ok := s.productAt[w.Product]
		if !ok {
			i, s.weights = len(s.weights), append(s.weights, flagging.Weight{Product: w.Product})
			s.productAt[w.Product] = i
		}
		sum := &s.weights[i]
		if sum.Expected, sum.Lost = sum.Expected+w.Expected, sum.Lost+w.Lost; sum.Expected < 0 {
			s.err = errors.New("the weights in the ledger add up to more than 2^63")
		}
	}
}

func (s *survey) countBlock(b *flagging.Block, recorded bool) {
	c := &s.blocks
	c.Total += b.Steps
	if b.Attempts > 1 {
		c.Retried += b.Steps
	}
	switch {
	case !recorded:
		c.Unknown += b.Steps
	case b.Outcome == flagging.Lost:
		c.Lost += b.Steps
	case b.Outcome == flagging.Empty:
		c.Empty += b.Steps
	case b.Outcome == flagging.Skipped:
		c.Skipped += b.Steps
	}
	for _, p := range b.Packets {
		sum := &s.packets[p.Station]
		*sum = Packets{
			sum.Late + p.Late, sum.Repeated + p.Repeated, sum.Reordered + p.Reordered, sum.Invalid + p.Invalid,
			sum.JunkBytes + p.JunkBytes,
		}
	}
}

func (s *survey) causeIndex(cause flagging.Cause) int {
	i := slices.Index(s.causes, cause)
	if i < 0 {
		i, s.causes = len(s.causes), append(s.causes, cause)
	}
	return i
}

// plus stops at the largest number. One station's counts always fit, but all stations' over a gap of years may not.
func plus(a, b int64) int64 { return a + min(b, math.MaxInt64-a) }
