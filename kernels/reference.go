package kernels

import (
	"math"
	"math/cmplx"
	"sort"

	"gonum.org/v1/gonum/dsp/fourier"
)

// Reference computes a block's sums in float64, as plainly as it can: it is what backends are judged by.
// The order is that of Block.Visibilities, [subband][baseline][channel][product], which it leaves untouched.
// It takes Block.Flags as given: see ReferenceFlags. The plan must pass Validate, and the block Check.
func Reference(p *Plan, b *Block) []complex128 {
	if b.Correlate.Count == 0 {
		return nil
	}
	r := correlatorReference(p, b)
	size := p.VisibilityFloats() / 2
	sums := make([]complex128, p.Lanes[b.Lane].Subbands()*size)
	for subband := range p.Lanes[b.Lane].Subbands() {
		for i := range b.Correlate.Count {
			spectra := make([]voltages, p.Stations)
			for station := range spectra {
				spectra[station] = r.unflagged(station, subband, i).voltages
			}
			r.correlate(sums[subband*size:], spectra)
		}
	}
	for i := 0; b.Scale != 0 && i < len(sums); i++ {
		sums[i] *= complex(float64(b.Scale), 0)
	}
	return sums
}

// reference is one filter bank's pass over a block.
type reference struct {
	Pass
	plan       *Plan
	block      *Block
	cells      []DelayCell
	prototype  []float64
	fft        *fourier.CmplxFFT
	frameBytes int

	stations  []int  // of the plan, that the pass takes
	blanked   []bool // [subband][channel], or empty
	firstFlag int    // where its part of Block.Flags starts
}

func newReference(p *Plan, b *Block, pass Pass) *reference {
	return &reference{Pass: pass, plan: p, block: b, cells: p.Cells(b), prototype: pass.Bank.Prototype(),
		fft: fourier.NewCmplxFFT(pass.Bank.Stride()), frameBytes: p.FrameBytes(b.Lane)}
}

func correlatorReference(p *Plan, b *Block) *reference {
	r := newReference(p, b, Pass{p.Correlator, b.Correlate})
	r.blanked = p.Lanes[b.Lane].Blanked[0]
	for station := range p.Stations {
		r.stations = append(r.stations, station)
	}
	return r
}

func beamReference(p *Plan, b *Block) *reference {
	r := newReference(p, b, Pass{p.Beamformer.Bank, b.Beamform})
	r.stations, r.blanked = p.Beamformer.Stations, p.Lanes[b.Lane].Blanked[1]
	r.firstFlag, _ = p.FlagLengths(b)
	return r
}

// voltages is one station's spectrum, [polarisation][channel]. It is empty if the spectrum is invalid.
type voltages [][]complex128

// voltages returns the pass's ith spectrum of a station, delayed and calibrated.
func (r *reference) voltages(station, subband, i int) (x voltages) {
	p, m, stride := r.plan, r.First+int64(i), r.Bank.Stride()
	index := p.Lanes[r.block.Lane].Pointing(subband)*p.Stations + station
	if !r.Valid[index].Has(i) {
		return nil
	}
	cell := r.cell(m, stride)
	delay := cell.Stations[index]
	x = make(voltages, p.Format.Pols)
	for pol := range x {
		x[pol] = r.spectrum(station, subband, pol, r.Bank.WindowStart(m)-delay.Shift)
	}
	for c := range r.Bank.Channels {
		base, offset, sky := r.frequenciesHz(subband, c)
		factor := complex(1, 0)
		if len(r.block.Delays) > 0 {
			tau := delay.At((float64(m*int64(stride)-cell.From) + float64(stride)/2) / p.SampleRateHz)
			factor = turn(-(sky*tau - base*float64(delay.Shift)/p.SampleRateHz))
		}
		if len(r.Bank.Bandpass) > 0 {
			factor *= complex(float64(r.Bank.Bandpass[c]), 0)
		}
		for pol := range x {
			x[pol][c] *= factor
			if k, input := r.block.Calibration, station*p.Format.Pols+pol; k != nil {
				gain := k.Gains[subband*p.Stations*p.Format.Pols+input]
				x[pol][c] *= complex(float64(gain[0]), float64(gain[1])) * turn(-offset*k.DelaysSeconds[input])
			}
		}
	}
	return x
}

// cell is the one that holds the centre of the samples [item × length, (item+1) × length). It does not use Within,
// so that backends which do are judged by something else.
func (r *reference) cell(item int64, length int) *DelayCell {
	twice := (2*item + 1) * int64(length)
	return &r.cells[sort.Search(len(r.cells), func(i int) bool { return twice < 2*r.cells[i].To })]
}

// frequenciesHz is a channel's centre in the sampled band, from the middle of the subband, and on the sky.
func (r *reference) frequenciesHz(subband, channel int) (base, offset, sky float64) {
	rate, n := r.plan.SampleRateHz, r.Bank.Channels
	base = float64(channel-n/2) * rate / float64(n)
	offset = base
	if r.Bank.Real {
		base = float64(channel) * rate / float64(2*n)
		offset = base - rate/4
	}
	if centres := r.plan.Lanes[r.block.Lane].CentresHz; len(centres) > 0 {
		sky = centres[subband]
	}
	return base, offset, sky + offset
}

// turn is exp(2πi turns).
func turn(turns float64) complex128 { return cmplx.Rect(1, 2*math.Pi*(turns-math.Round(turns))) }

// spectrum filters the window that starts at a sample, and returns its channels in rising frequency.
func (r *reference) spectrum(station, subband, pol int, start int64) []complex128 {
	n := r.Bank.Stride()
	folded := make([]complex128, n)
	for j, h := range r.prototype {
		folded[j%n] += complex(h, 0) * r.sample(station, subband, pol, start+int64(j))
	}
	bins := r.fft.Coefficients(folded, folded)
	if r.Bank.Real {
		return bins[:n/2]
	}
	// Channel c lies c - N/2 bins from the subband's centre, and the FFT keeps negative frequencies last.
	channels := make([]complex128, n)
	for c := range channels {
		channels[c] = bins[(c-n/2+n)%n]
	}
	return channels
}

// correlate adds one spectrum's products to a subband's sums. spectra is [station].
func (r *reference) correlate(sums []complex128, spectra []voltages) {
	pols := r.plan.Format.Pols
	products := pols * pols
	size := r.Bank.Channels * products
	for b, second := range spectra {
		for a, first := range spectra[:b+1] {
			baseline := sums[Baseline(a, b)*size:][:size]
			for p, x := range first {
				for q, y := range second {
					addProducts(baseline[p*pols+q:], products, x, y)
				}
			}
		}
	}
}

// addProducts adds conj(x) y, for each channel, to sums that lie step apart.
func addProducts(sums []complex128, step int, x, y []complex128) {
	for c := range x {
		sums[c*step] += cmplx.Conj(x[c]) * y[c]
	}
}
