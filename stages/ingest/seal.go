package ingest

import (
	"reflect"
	"slices"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/recording/timeguard"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// holding is what one source has for a step, by sample index. The lists are in order, and share no sample.
type holding struct {
	ring                      ring // a copy, for its frames
	present, invalid, overrun []span
	counts                    flagging.Packets
}

// sealer makes blocks from what the sources hold, which it is given as [station][lane], flat. Its steps count
// samples from the observation's start.
type sealer struct {
	observation *stages.Observation
	steering    stages.Steering
	limits      timeguard.Limits
	origin      int64
	origins     int   // changes of origin so far
	length      int64 // of the observation, in samples

	setting stages.Setting // of the latest step
	cells   cellCache
	banned  [][]span // [station]: recent steps in which it was flagged, which must not serve as history
}

func newSealer(o Options) sealer {
	return sealer{
		observation: o.Observation, steering: o.Steering, limits: o.limits(), length: unknownLength,
		setting: stages.Setting{Delays: o.Observation.Delays, Calibration: o.Observation.Calibration},
		banned:  make([][]span, o.Observation.Plan.Stations),
	}
}

// step is the samples of one, which are fewer if the observation ends in it.
func (s *sealer) step(number int64) span {
	timeline := s.observation.Timeline
	return span{timeline.First(number), min(timeline.First(number+1), s.length)}
}

func (s *sealer) steer(number int64) {
	if s.steering == nil {
		return
	}
	next := s.steering.At(s.origin, number)
	if next.Pointings != s.setting.Pointings || !reflect.ValueOf(next.Delays).Comparable() ||
		next.Delays != s.setting.Delays {
		s.cells = cellCache{}
	}
	s.setting = next
}

func (s *sealer) flagged(station int) bool {
	return station < len(s.setting.Flagged) && s.setting.Flagged[station]
}

// seal makes a block for each lane, of a step whose needed samples are final.
func (s *sealer) seal(number int64, step span, held []holding) []*stages.Block {
	s.beginStep(number, step)
	blocks := s.newBlocks(number, 1, step, held)
	for _, b := range blocks {
		s.complete(b, step, held)
	}
	return blocks
}

// beginStep takes the operator's settings for a step.
func (s *sealer) beginStep(number int64, step span) {
	s.steer(number)
	history := needed(s.observation, step).from
	for station, banned := range s.banned {
		s.banned[station] = slices.DeleteFunc(banned, func(old span) bool { return old.to <= history })
		if s.flagged(station) {
			s.banned[station] = extend(s.banned[station], step)
		}
	}
}

// complete gives a new block all that its lane's sources hold.
func (s *sealer) complete(b *stages.Block, step span, held []holding) {
	b.Record.Outcome = flagging.Empty
	s.prepare(&b.Work, step)
	for station := range b.Work.Inputs {
		s.place(b, station, step, &held[station*len(s.observation.Plan.Lanes)+b.Work.Lane])
	}
}

// place gives a block one station's account, masks and frames.
func (s *sealer) place(b *stages.Block, station int, step span, h *holding) {
	plan := &s.observation.Plan
	pointings := slices.Compact(slices.Sorted(slices.Values(plan.Lanes[b.Work.Lane].Pointings)))
	if len(pointings) == 0 {
		pointings = []int{0}
	}
	unknown := s.unknownDelays(needed(s.observation, step), pointings, station)
	present, invalid := shifted(h.present, -s.origin), shifted(h.invalid, -s.origin)
	usable := subtract(present, unknown)
	overrun := shifted(h.overrun, -s.origin)
	s.flag(&b.Record, station, flagging.Missing, subtract(subtract(subtract([]span{step}, present), invalid), overrun))
	s.flag(&b.Record, station, flagging.Invalid, union(append(subtract(present, usable), invalid...)))
	s.flag(&b.Record, station, flagging.Overrun, overrun)
	if s.flagged(station) {
		s.flag(&b.Record, station, flagging.Operator, usable)
		return
	}
	present = subtract(present, s.banned[station])
	cells := without(plan.Cells(&b.Work), unknown)
	var used span
	for _, pass := range s.passes(&b.Work, station) {
		for _, pointing := range pointings {
			used = used.hull(markValid(pass, pointing*plan.Stations+station, cells, present))
		}
	}
	if !used.empty() {
		first, frames := h.ring.frames(used.shift(s.origin))
		b.Work.Inputs[station] = kernels.Input{First: first - s.origin, Frames: frames}
		b.Record.Outcome = ""
		if plan.Format.Floats() {
			b.Work.Peak = max(b.Work.Peak, h.ring.peak(clip(h.present, used.shift(s.origin))))
		}
	}
}

// prepare gives a block its spectra, none of them valid yet, with their delays and calibration.
func (s *sealer) prepare(work *kernels.Block, step span) {
	plan := &s.observation.Plan
	work.Inputs, work.OddOrigin = make([]kernels.Input, plan.Stations), plan.Format.Real && s.origin&1 != 0
	if plan.Correlates() {
		work.Correlate, work.Scale = correlated(plan.Correlator, step), s.observation.Scale
		work.Correlate.Valid = newMasks(plan, work.Correlate.Count)
	}
	if plan.Beamformer != nil {
		work.Beamform = beamformed(plan.Beamformer, step, s.length)
		work.Beamform.Valid = newMasks(plan, work.Beamform.Count)
	}
	var over span
	for _, pass := range plan.Passes(work) {
		stride := int64(pass.Bank.Stride())
		over = over.hull(span{pass.First * stride, (pass.First + int64(pass.Count)) * stride})
	}
	if s.setting.Delays != nil && !over.empty() {
		work.Delays = s.cells.cover(s.setting.Delays, s.origin, over)
	}
	if len(s.setting.Calibration) > 0 {
		work.Calibration = s.setting.Calibration[work.Lane]
	}
}

// passes lists those of a block that a station takes part in.
func (s *sealer) passes(work *kernels.Block, station int) []kernels.Pass {
	plan := &s.observation.Plan
	passes := plan.Passes(work)
	if work.Beamform.Count > 0 && !slices.Contains(plan.Beamformer.Stations, station) {
		return passes[:len(passes)-1]
	}
	return passes
}

// skippable is the samples and the number of steps that can be skipped from a step on, where all is quiet from
// the last sample of any source to the next. It takes whole integrations, or the rest of the observation, so that
// block length has no say in which products are written. It stops short of any spectrum or beam sample that could
// read a sample on either side.
func (s *sealer) skippable(number int64, quiet span) (gap span, steps int64) {
	o, timeline := s.observation, s.observation.Timeline
	if number%timeline.IntegrationSteps != 0 {
		return span{}, 0
	}
	gap = span{timeline.First(number), quiet.to - s.limits.Window - maxShift(o) - overhang(o)}
	if gap.to >= s.length {
		gap.to = s.length
	} else {
		gap.to -= gap.to % timeline.IntegrationSamples()
	}
	if gap.empty() || min(quiet.to, s.length)-quiet.from <= s.limits.MaxGap {
		return span{}, 0
	}
	return gap, timeline.StepAt(gap.to-1) + 1 - number
}

// skip makes each lane's one block for a run of steps in which no source has anything.
func (s *sealer) skip(number, steps int64, gap span, held []holding) []*stages.Block {
	s.steer(number)
	blocks := s.newBlocks(number, steps, gap, held)
	for _, b := range blocks {
		b.Record.Outcome = flagging.Skipped
		for station := range s.observation.Plan.Stations {
			s.flag(&b.Record, station, flagging.Missing, []span{gap})
		}
	}
	return blocks
}

func (s *sealer) newBlocks(number, steps int64, over span, held []holding) []*stages.Block {
	blocks := make([]*stages.Block, len(s.observation.Plan.Lanes))
	for lane := range blocks {
		b := &stages.Block{Origin: s.origin, Step: number, Scan: s.setting.Pointings + s.origins}
		b.Work.Number, b.Work.Lane = number*int64(len(blocks))+int64(lane), lane
		b.Record = flagging.Block{
			Number: b.Work.Number, Steps: steps, Lane: lane,
			Start: s.observation.Rate.Time(s.origin + over.from), First: over.from, Samples: over.length(),
		}
		for i := lane; i < len(held); i += len(blocks) {
			if counts := held[i].counts; counts != (flagging.Packets{Station: counts.Station}) {
				b.Record.Packets = append(b.Record.Packets, counts)
			}
		}
		blocks[lane] = b
	}
	return blocks
}

// flag charges the part of some runs that lies in the block.
func (s *sealer) flag(record *flagging.Block, station int, cause flagging.Cause, runs []span) {
	flag := flagging.Flag{Station: station, Cause: cause}
	subbands := int64(s.observation.Plan.Lanes[record.Lane].Subbands())
	for _, run := range runs {
		if run = run.shift(-record.First).within(span{0, record.Samples}); !run.empty() {
			flag.Samples += run.length() * subbands
			flag.Ranges = append(flag.Ranges, flagging.Range{From: run.from, To: run.to})
		}
	}
	if flag.Samples > 0 {
		record.Flags = append(record.Flags, flag)
	}
}
