package output

import (
	"github.com/skyledger/skyledger/internal/rfi"
	"github.com/skyledger/skyledger/kernels"
)

// cut is what flagging took from one subband of a step, for the beams that share a set of weights.
type cut struct {
	channels []int32   // that have weights of their own, rising
	weights  []float32 // [one of those][sample]
	spectra  int64     // taken, summed over stations and channels
	left     []int32   // [sample]: the spectra that the latest channel has kept
}

// cutBytes is the most that the cuts of one subband can take.
func cutBytes(p *kernels.Plan, pointing int) int64 {
	if !p.Flagging() {
		return 0
	}
	f := p.Beamformer
	return 4 * int64(weightRows(f, pointing)*(f.Bank.Channels+1)) * int64(1+f.Bank.MaxSpectra/f.Average)
}

func (c *cut) copy(from *cut) {
	c.channels, c.weights = append(c.channels[:0], from.channels...), append(c.weights[:0], from.weights...)
	c.spectra = from.spectra
}

// take takes a station's valid spectra in a cell out of its channel, which is the latest or follows it.
func (c *cut) take(cell *rfi.Cell, valid kernels.Mask, subband shares, average int) {
	if last := len(c.channels) - 1; last < 0 || int(c.channels[last]) != cell.Channel {
		c.channels, c.weights = append(c.channels, int32(cell.Channel)), append(c.weights, subband.weights...)
		c.left = append(c.left[:0], subband.counts...)
	}
	weights := c.weights[len(c.weights)-len(c.left):]
	for sample := cell.From / average; sample*average < cell.To; sample++ {
		n := rfi.CountBoth(valid, valid, max(sample*average, cell.From), min((sample+1)*average, cell.To))
		c.left[sample], c.spectra = c.left[sample]-int32(n), c.spectra+int64(n)
		weights[sample] = float32(float64(c.left[sample]) / float64(subband.stations*average))
	}
}

// blank takes a whole channel, which follows the latest and had so many spectra.
func (c *cut) blank(channel, samples int, spectra int64) {
	c.channels, c.weights = append(c.channels, int32(channel)), append(c.weights, make([]float32, samples)...)
	c.spectra += spectra
}

// shares is one set of a pointing's weights.
type shares struct {
	stations int
	counts   []int32   // [sample]: the valid spectra of those stations
	weights  []float32 // [sample]
}

// shares gives set 0, which is of all stations, or a fly's eye's.
func (j *joiner) shares(l *joinedLane, pointing, row int) shares {
	s := shares{1, l.counts[pointing][row*j.samples:][:j.samples], l.weights[pointing][row*j.samples:][:j.samples]}
	if row == 0 {
		s.stations = len(j.plan.Beamformer.Stations)
	}
	return s
}

// flag takes in the flags of the block that was just added, and returns the weight that they took.
func (j *joiner) flag(cells *rfi.Cells, lane int) (lost int64) {
	if cells == nil {
		return 0
	}
	l, f, subbands := &j.lanes[lane], j.plan.Beamformer, j.plan.Lanes[lane].Subbands()
	inParallel(subbands, len(l.data)/parallelFloats, func(subband int) { j.cutSubband(cells, lane, subband) })
	for subband, cuts := range l.cuts {
		lost += cuts[0].spectra * int64(stationSets(f, j.plan.Lanes[lane].Pointing(subband)))
	}
	return lost
}

func (j *joiner) cutSubband(cells *rfi.Cells, lane, subband int) {
	l, f, pointing := &j.lanes[lane], j.plan.Beamformer, j.plan.Lanes[lane].Pointing(subband)
	cuts, blanked, masks := l.cuts[subband], cells.Blanked(subband), cells.Masks(subband)
	for row := range cuts {
		cuts[row].copy(&cut{})
	}
	next := 0
	blankUpTo := func(end int) {
		for ; next < min(end, len(blanked)); next++ {
			for row := 0; blanked[next] && row < len(cuts); row++ {
				cuts[row].blank(next, j.samples, l.good[pointing][row])
			}
		}
	}
	cells.Each(subband, func(cell *rfi.Cell, station int) {
		blankUpTo(cell.Channel)
		cuts[0].take(cell, masks[station], j.shares(l, pointing, 0), f.Average)
		if len(cuts) > 1 {
			cuts[1+station].take(cell, masks[station], j.shares(l, pointing, 1+station), f.Average)
		}
	})
	blankUpTo(len(blanked))
}
