package kernels

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// DelayCell is the delays over one cell of a fixed grid in time. A spectrum, or a beam's sample, belongs to the
// cell that holds its centre, so nothing depends on where blocks are cut.
type DelayCell struct {
	From, To int64   // the samples [From, To), counted from the observation's start
	Stations []Delay // [pointing][station], flat

	// Beams is each coherent beam's delay less its pointing's, in seconds, held over the cell:
	// [pointing][beam][station of the beamformer], the last two axes flat.
	Beams [][]float64
}

// Delay is how early a station receives a wavefront. It is removed by reading sample n - Shift, and multiplying
// each channel by exp(-2πi (f_sky τ - f_base Shift / W)).
type Delay struct {
	Shift   int64
	Seconds [3]float64 // τ, in rising powers of the seconds since the cell's From
}

// At is τ some seconds after the cell's From.
func (d Delay) At(seconds float64) float64 {
	return d.Seconds[0] + seconds*(d.Seconds[1]+seconds*d.Seconds[2])
}

// Calibration is what each input, a polarisation of a station, is multiplied by besides its delay:
// gain × exp(-2πi f delay), f being FilterBank.OffsetHz. For complex samples that is f_base.
type Calibration struct {
	Gains         [][2]float32 // [subband of the lane][station][polarisation], flat, as re, im
	DelaysSeconds []float64    // [station][polarisation], flat. Their phase at the subband's centre is in the gain.
}

// Within is the part [from, to) of count items, from item first on, whose centres lie in the cell. Item i stands
// for the samples [i × length, (i+1) × length), and from and to count from first.
func (c DelayCell) Within(first int64, count, length int) (from, to int) {
	before := func(sample int64) int { // the items whose centres are before a sample
		twice := 2*(sample-first*int64(length)) + int64(length) - 1
		return int(min(max(twice, 0)/int64(2*length), int64(count)))
	}
	return before(c.From), before(c.To)
}

// Cells is the block's delays or, if it has none, one cell of no delay that spans all of it.
func (p *Plan) Cells(b *Block) []DelayCell {
	if len(b.Delays) > 0 {
		return b.Delays
	}
	cell := DelayCell{From: math.MaxInt64, Stations: make([]Delay, p.PointingCount()*p.Stations)}
	for _, pass := range p.Passes(b) {
		stride := int64(pass.Bank.Stride())
		cell.From, cell.To = min(cell.From, pass.First*stride), max(cell.To, (pass.First+int64(pass.Count))*stride)
	}
	if p.Beamformer != nil {
		for _, beams := range p.Beamformer.Beams {
			cell.Beams = append(cell.Beams, make([]float64, beams.Coherent*len(p.Beamformer.Stations)))
		}
	}
	return []DelayCell{cell}
}

func (p *Plan) checkDelays(b *Block) error {
	if c, inputs := b.Calibration, p.Stations*p.Format.Pols; c != nil &&
		(len(c.Gains) != p.Lanes[b.Lane].Subbands()*inputs || len(c.DelaysSeconds) != inputs) {
		return fmt.Errorf("%d gains and %d delays for %d inputs", len(c.Gains), len(c.DelaysSeconds), inputs)
	}
	if c := b.Calibration; c != nil && !(p.SampleRateHz > 0) &&
		slices.ContainsFunc(c.DelaysSeconds, func(seconds float64) bool { return seconds != 0 }) {
		return errors.New("the delays of its calibration need a sample rate")
	}
	if len(b.Delays) > p.MaxCells {
		return fmt.Errorf("%d cells of delays, not up to %d", len(b.Delays), p.MaxCells)
	}
	for i, cell := range b.Delays {
		if cell.To <= cell.From || i > 0 && cell.From != b.Delays[i-1].To {
			return fmt.Errorf("cell %d of its delays is empty, or does not follow the one before", i)
		}
		if len(cell.Stations) != p.PointingCount()*p.Stations {
			return fmt.Errorf("cell %d has %d delays", i, len(cell.Stations))
		}
		if p.Beamformer == nil {
			continue
		}
		for pointing, beams := range p.Beamformer.Beams {
			if pointing >= len(cell.Beams) || len(cell.Beams[pointing]) != beams.Coherent*len(p.Beamformer.Stations) {
				return fmt.Errorf("cell %d lacks the delays of the beams of pointing %d", i, pointing)
			}
		}
	}
	return nil
}
