package ingest

import (
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// Spans in this file count samples from the observation's start.

func maxShift(o *stages.Observation) int64 {
	if o.Delays == nil {
		return 0
	}
	return o.Delays.MaxShift()
}

// overhang is how far after its step a beam's sample may end.
func overhang(o *stages.Observation) int64 {
	if o.Plan.Beamformer == nil {
		return 0
	}
	return int64(o.Plan.Beamformer.SampleLength()) - 1
}

// needed is the samples that must be final before a step is sealed. Its margins are the same for every step.
func needed(o *stages.Observation, step span) span {
	read := step
	widen := func(bank kernels.FilterBank, end int64) {
		before := -bank.WindowStart(0)
		after := int64(bank.Window()-bank.Stride()) - before
		read = read.hull(span{step.from - before, end + after})
	}
	if o.Plan.Correlates() {
		widen(o.Plan.Correlator, step.to)
	}
	if f := o.Plan.Beamformer; f != nil {
		widen(f.Bank, step.to+overhang(o))
	}
	return span{read.from - maxShift(o), read.to + maxShift(o)}
}

// correlated is the spectra that stand for the samples of a step. Samples left over at the end make none.
func correlated(bank kernels.FilterBank, step span) kernels.Spectra {
	stride := int64(bank.Stride())
	return kernels.Spectra{First: step.from / stride, Count: int(step.length() / stride)}
}

// beamformed is the spectra of the beam samples that start in a step, and end by the observation's end.
func beamformed(f *kernels.Beamformer, step span, end int64) kernels.Spectra {
	length := int64(f.SampleLength())
	from := ceilDiv(step.from, length)
	to := max(from, min(ceilDiv(step.to, length), end/length))
	return kernels.Spectra{First: from * int64(f.Average), Count: int(to-from) * f.Average}
}

// windows is the samples that the spectra [from, to) are made from.
func windows(bank kernels.FilterBank, spectra span) span {
	return span{bank.WindowStart(spectra.from), bank.WindowStart(spectra.to-1) + int64(bank.Window())}
}

// markValid sets one of a pass's masks: the spectra whose shifted windows lie within a run of present samples.
// It returns the samples from the first such window to the last.
func markValid(pass kernels.Pass, mask int, cells []kernels.DelayCell, present []span) (used span) {
	stride := int64(pass.Bank.Stride())
	for _, cell := range cells {
		from, to := cell.Within(pass.First, pass.Count, pass.Bank.Stride())
		shift := cell.Stations[mask].Shift
		first := windows(pass.Bank, span{pass.First, pass.First + 1}).shift(-shift)
		for _, run := range present {
			fit := span{ceilDiv(run.from-first.from, stride), floorDiv(run.to-first.to, stride) + 1}
			if fit = fit.within(span{int64(from), int64(to)}); !fit.empty() {
				pass.Valid[mask].Set(int(fit.from), int(fit.to))
				used = used.hull(windows(pass.Bank, fit.shift(pass.First)).shift(-shift))
			}
		}
	}
	return used
}

// newMasks makes the empty masks of so many spectra, in one allocation.
func newMasks(plan *kernels.Plan, spectra int) []kernels.Mask {
	masks, words := make([]kernels.Mask, plan.PointingCount()*plan.Stations), kernels.MaskWords(spectra)
	all := make(kernels.Mask, len(masks)*words)
	for i := range masks {
		masks[i] = all[i*words:][:words:words]
	}
	return masks
}

// cellCache keeps the latest block's cells, which the other lanes share and the next step mostly does.
type cellCache struct {
	first int64 // the index of cells[0]
	cells []kernels.DelayCell
}

// cover returns the cells that hold a span. Blocks keep the list, so it is never changed.
func (c *cellCache) cover(model stages.DelayModel, origin int64, over span) []kernels.DelayCell {
	first := over.from / model.CellSamples()
	cells := make([]kernels.DelayCell, ceilDiv(over.to, model.CellSamples())-first)
	for i := range cells {
		if known := first + int64(i) - c.first; known >= 0 && known < int64(len(c.cells)) {
			cells[i] = c.cells[known]
		} else {
			cells[i] = model.Cell(origin, first+int64(i))
		}
	}
	c.first, c.cells = first, cells
	return cells
}
