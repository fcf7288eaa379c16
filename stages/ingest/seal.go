package ingest

import (
	"slices"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// sealer makes blocks from what the feeds hold. Its steps count samples from the observation's start.
type sealer struct {
	observation *stages.Observation
	origin      int64
	feeds       [][]*feed // [lane][station]
	cells       cellCache
}

// seal makes a lane's block for a step whose needed samples are final, in an observation that ends at a sample.
func (s *sealer) seal(number int64, lane int, step span, end int64) *stages.Block {
	b := s.newBlock(number, 1, lane, step)
	b.Record.Outcome = flagging.Empty
	s.prepare(&b.Work, step, end)
	cells := s.observation.Plan.Cells(&b.Work)
	pointings := slices.Compact(slices.Sorted(slices.Values(s.observation.Plan.Lanes[lane].Pointings)))
	if len(pointings) == 0 {
		pointings = []int{0}
	}
	for station, f := range s.feeds[lane] {
		present, invalid := f.ring.survey(needed(s.observation, step).shift(s.origin))
		f.ring.forgetHoles(s.origin + step.to)
		for _, list := range [][]span{present, invalid} {
			for i := range list {
				list[i] = list[i].shift(-s.origin)
			}
		}
		s.flag(&b.Record, station, flagging.Missing, subtract(subtract([]span{step}, present), invalid))
		s.flag(&b.Record, station, flagging.Invalid, invalid)

		var used span
		for _, pass := range s.passes(&b.Work, station) {
			for _, pointing := range pointings {
				used = used.hull(markValid(pass, pointing*len(b.Work.Inputs)+station, cells, present))
			}
		}
		if !used.empty() {
			first, frames := f.ring.frames(used.shift(s.origin))
			b.Work.Inputs[station] = kernels.Input{First: first - s.origin, Frames: frames}
			b.Record.Outcome = ""
		}
	}
	return b
}

// prepare gives a block its spectra, none of them valid yet, with their delays and calibration.
func (s *sealer) prepare(work *kernels.Block, step span, end int64) {
	o, plan := s.observation, &s.observation.Plan
	work.Inputs = make([]kernels.Input, plan.Stations)
	if plan.Correlates() {
		work.Correlate = correlated(plan.Correlator, step)
		work.Correlate.Valid = newMasks(plan, work.Correlate.Count)
	}
	if plan.Beamformer != nil {
		work.Beamform = beamformed(plan.Beamformer, step, end)
		work.Beamform.Valid = newMasks(plan, work.Beamform.Count)
	}
	var over span
	for _, pass := range plan.Passes(work) {
		stride := int64(pass.Bank.Stride())
		over = over.hull(span{pass.First * stride, (pass.First + int64(pass.Count)) * stride})
	}
	if o.Delays != nil && !over.empty() {
		work.Delays = s.cells.cover(o.Delays, s.origin, over)
	}
	if len(o.Calibration) > 0 {
		work.Calibration = o.Calibration[work.Lane]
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

// skip makes a lane's one block for a run of steps in which no feed has anything.
func (s *sealer) skip(number, steps int64, lane int, gap span) *stages.Block {
	b := s.newBlock(number, steps, lane, gap)
	b.Record.Outcome = flagging.Skipped
	for station := range s.feeds[lane] {
		s.flag(&b.Record, station, flagging.Missing, []span{gap})
	}
	return b
}

func (s *sealer) newBlock(number, steps int64, lane int, over span) *stages.Block {
	b := &stages.Block{Origin: s.origin, Step: number}
	b.Work.Number, b.Work.Lane = number*int64(len(s.feeds))+int64(lane), lane
	b.Record = flagging.Block{
		Number: b.Work.Number, Steps: steps, Lane: lane,
		Start: s.observation.Rate.Time(s.origin + over.from), First: over.from, Samples: over.length(),
	}
	for _, f := range s.feeds[lane] {
		if counts, odd := f.takeCounts(); odd {
			b.Record.Packets = append(b.Record.Packets, counts)
		}
	}
	return b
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
