package ingest

import (
	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// spectraOf is the spectra that stand for the samples of a step. Samples left over at the end make none.
func spectraOf(bank kernels.FilterBank, step span) kernels.Spectra {
	stride := int64(bank.Stride())
	return kernels.Spectra{First: step.from / stride, Count: int(step.length() / stride)}
}

// windows is the samples that the spectra [from, to) are made from.
func windows(bank kernels.FilterBank, spectra span) span {
	return span{bank.WindowStart(spectra.from), bank.WindowStart(spectra.to-1) + int64(bank.Window())}
}

// needed is the samples that must be final before a step is sealed. Both count from the observation's start.
func needed(o *stages.Observation, step span) span {
	s := spectraOf(o.Plan.Correlator, step)
	read := windows(o.Plan.Correlator, span{s.First, s.First + int64(s.Count)})
	return span{min(read.from, step.from), max(read.to, step.to)}
}

// validSpectra marks the spectra whose windows lie within a run of present samples, and returns the samples from
// the first such window to the last.
func validSpectra(bank kernels.FilterBank, s kernels.Spectra, present []span) (valid kernels.Mask, used span) {
	valid = kernels.NewMask(s.Count)
	stride, first := int64(bank.Stride()), windows(bank, span{s.First, s.First + 1})
	for _, run := range present {
		fit := span{ceilDiv(run.from-first.from, stride), floorDiv(run.to-first.to, stride) + 1}
		if fit = fit.within(span{0, int64(s.Count)}); fit.empty() {
			continue
		}
		valid.Set(int(fit.from), int(fit.to))
		read := windows(bank, fit.shift(s.First))
		if used.empty() {
			used.from = read.from
		}
		used.to = read.to
	}
	return valid, used
}

// sealer makes blocks from what the feeds hold. Its steps count samples from the observation's start.
type sealer struct {
	observation *stages.Observation
	origin      int64
	feeds       [][]*feed // [lane][station]
}

// seal makes a lane's block for a step whose needed samples are final.
func (s *sealer) seal(number int64, lane int, step span) *stages.Block {
	b := s.newBlock(number, 1, lane, step)
	b.Record.Outcome = flagging.Empty
	bank, feeds := s.observation.Plan.Correlator, s.feeds[lane]
	b.Work.Inputs = make([]kernels.Input, len(feeds))
	b.Work.Correlate = spectraOf(bank, step)
	b.Work.Correlate.Valid = make([]kernels.Mask, len(feeds))
	for station, f := range feeds {
		present, invalid := f.ring.survey(needed(s.observation, step).shift(s.origin))
		f.ring.forgetHoles(s.origin + step.to)
		for _, list := range [][]span{present, invalid} {
			for i := range list {
				list[i] = list[i].shift(-s.origin)
			}
		}
		s.flag(&b.Record, station, flagging.Missing, subtract(subtract([]span{step}, present), invalid))
		s.flag(&b.Record, station, flagging.Invalid, invalid)

		valid, used := validSpectra(bank, b.Work.Correlate, present)
		b.Work.Correlate.Valid[station] = valid
		if !used.empty() {
			first, frames := f.ring.frames(used.shift(s.origin))
			b.Work.Inputs[station] = kernels.Input{First: first - s.origin, Frames: frames}
			b.Record.Outcome = ""
		}
	}
	return b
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
