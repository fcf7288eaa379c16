package cpu

import (
	"math"
	"sort"

	"github.com/skyledger/skyledger/kernels"
)

// pass is one filter bank's work on a block.
type pass struct {
	kernels.Spectra
	block *kernels.Block
	cells []kernels.DelayCell
	flags *cellFlags // or nil
}

// cell returns the cell that a tile's spectrum belongs to, and where in the tile that cell ends. Spectra go to
// cells in groups: one at a time for a station's delay, and a sample at a time for a beam's.
func (p *pass) cell(t *tile, spectrum, group, stride int) (cell *kernels.DelayCell, end int) {
	endOf := func(i int) int {
		_, to := p.cells[i].Within(p.First/int64(group), p.Count/group, group*stride)
		return to*group - t.offset
	}
	i := sort.Search(len(p.cells)-1, func(i int) bool { return endOf(i) > spectrum })
	return &p.cells[i], min(endOf(i), t.count)
}

// ramp is a factor whose phase is linear in frequency: its value in one channel, and its ratio to the next.
// In float64, 4096 steps along one stray by less than 1e-8.
type ramp struct{ value, step complex128 }

// newRamp is exp(-2πi (turns + f seconds)), from f = firstHz in steps of widthHz.
func newRamp(turns, seconds, firstHz, widthHz float64) ramp {
	return ramp{lag(turns + firstHz*seconds), lag(widthHz * seconds)}
}

func (r ramp) times(other ramp) ramp { return ramp{r.value * other.value, r.step * other.step} }

// next returns the ramp's value, and moves it on by a channel.
func (r *ramp) next() (re, im float32) {
	value := r.value
	r.value *= r.step
	return float32(real(value)), float32(imag(value))
}

// rampRow has a ramp for each spectrum of a run: [value re, value im, step re, step im][spectrum].
type rampRow [4][maxTileSpectra]float64

func (r *rampRow) set(i int, to ramp) {
	r[0][i], r[1][i], r[2][i], r[3][i] = real(to.value), imag(to.value), real(to.step), imag(to.step)
}

// lag is exp(-2πi turns).
func lag(turns float64) complex128 {
	sin, cos := math.Sincos(2 * math.Pi * (turns - math.RoundToEven(turns)))
	return complex(cos, -sin)
}

// bandHz is channel 0's offset from the centre of a subband, and the width of a channel.
func bandHz(plan *kernels.Plan, bank *kernels.FilterBank) (first, width float64) {
	return bank.OffsetHz(0, plan.SampleRateHz), plan.SampleRateHz / float64(bank.Stride())
}

// centreHz is that of a subband, or 0 in a plan that has no delays and so need not say.
func centreHz(plan *kernels.Plan, lane, subband int) float64 {
	if centres := plan.Lanes[lane].CentresHz; len(centres) > 0 {
		return centres[subband]
	}
	return 0
}

// track follows one of the cells' delays from a tile's spectrum for as long as its shift holds. It returns that
// shift and where it ends, and sets the ramps of the spectra in between.
func (f *filterBank) track(ramps []ramp, t *tile, p *pass, index, from int) (shift int64, to int) {
	if len(p.block.Delays) == 0 {
		for i := range ramps {
			ramps[i] = ramp{1, 1}
		}
		return 0, t.count
	}
	stride, rate := f.design.Stride(), f.plan.SampleRateHz
	centre, dt := centreHz(f.plan, p.block.Lane, t.subband), float64(stride)/rate
	first, width := bandHz(f.plan, &f.design)
	// Ramps run over the sampled band, so the centre is the sky frequency that was sampled as zero.
	base := f.design.BaseHz(0, rate)
	centre, first = centre+(first-base), base
	for to = from; to < t.count; {
		cell, end := p.cell(t, to, 1, stride)
		delay := cell.Stations[index]
		if to > from && delay.Shift != shift {
			break
		}
		shift = delay.Shift
		// τ is quadratic in time, so its second difference is constant, and two products make each spectrum's ramp.
		at := (float64((p.First+int64(t.offset+to))*int64(stride)-cell.From) + float64(stride)/2) / rate
		tau, change, bend := delay.At(at), dt*(delay.Seconds[1]+delay.Seconds[2]*(2*at+dt)), 2*dt*dt*delay.Seconds[2]
		r := newRamp(centre*tau, tau-float64(shift)/rate, first, width)
		ratio, growth := newRamp(centre*change, change, first, width), newRamp(centre*bend, bend, first, width)
		for ; to < end; to++ {
			ramps[to], r, ratio = r, r.times(ratio), ratio.times(growth)
		}
	}
	return shift, to
}

// calibration is the gain and the delay of one of the plan's inputs.
func (f *filterBank) calibration(c *kernels.Calibration, subband, input int) ramp {
	if c == nil {
		return ramp{1, 1}
	}
	first, width := bandHz(f.plan, &f.design)
	r, gain := newRamp(0, c.DelaysSeconds[input], first, width), c.Gains[subband*len(c.DelaysSeconds)+input]
	r.value *= complex(float64(gain[0]), float64(gain[1]))
	return r
}
