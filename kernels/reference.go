package kernels

import (
	"encoding/binary"
	"math/cmplx"

	"gonum.org/v1/gonum/dsp/fourier"
)

// Reference computes a block's sums in float64, as plainly as it can: it is what backends are judged by.
// The order is that of Block.Visibilities, [subband][baseline][channel][product], which it leaves untouched.
// The plan must pass Validate, and the block Check.
func Reference(p *Plan, b *Block) []complex128 {
	r := reference{p, b, p.Correlator.Prototype(), fourier.NewCmplxFFT(p.Correlator.Stride())}
	size := p.VisibilityFloats() / 2
	sums := make([]complex128, p.Lanes[b.Lane].Subbands()*size)
	for subband := range p.Lanes[b.Lane].Subbands() {
		for i := range b.Correlate.Count {
			spectra := make([][][]complex128, p.Stations)
			for station := range spectra {
				if !b.Correlate.Valid[station].Has(i) {
					continue
				}
				for pol := range p.Format.Pols {
					x := r.spectrum(station, subband, pol, b.Correlate.First+int64(i))
					spectra[station] = append(spectra[station], x)
				}
			}
			r.correlate(sums[subband*size:], spectra)
		}
	}
	return sums
}

type reference struct {
	plan      *Plan
	block     *Block
	prototype []float64
	fft       *fourier.CmplxFFT
}

// sample decodes sample n, counted from the observation's start.
func (r *reference) sample(station, subband, pol int, n int64) complex128 {
	format, in := r.plan.Format, &r.block.Inputs[station]
	frame, step := int(n-in.First)/format.FrameSamples, int(n-in.First)%format.FrameSamples
	slot := r.plan.Lanes[r.block.Lane].Slots[station][subband]

	run, offset := in.Frames[0], frame*r.plan.FrameBytes(r.block.Lane)+slot*format.SlotBytes()
	if offset >= len(run) {
		run, offset = in.Frames[1], offset-len(run)
	}
	re := 2 * (step*format.Pols + pol)
	return complex(component(run[offset:], re, format.Bits), component(run[offset:], re+1, format.Bits))
}

// component is the ith integer of a slot.
func component(slot []byte, i, bits int) float64 {
	var value int
	switch bits {
	case 4:
		value = int(slot[i/2]>>(4*(i%2))) & 15
	case 8:
		value = int(slot[i])
	default:
		value = int(binary.LittleEndian.Uint16(slot[2*i:]))
	}
	if value >= 1<<(bits-1) {
		value -= 1 << bits
	}
	return float64(value)
}

// spectrum returns spectrum m, in rising frequency.
func (r *reference) spectrum(station, subband, pol int, m int64) []complex128 {
	bank := r.plan.Correlator
	n, start := bank.Stride(), bank.WindowStart(m)
	folded := make([]complex128, n)
	for j, h := range r.prototype {
		folded[j%n] += complex(h, 0) * r.sample(station, subband, pol, start+int64(j))
	}
	bins := r.fft.Coefficients(folded, folded)
	// Channel c lies c - N/2 bins from the subband's centre, and the FFT keeps negative frequencies last.
	channels := make([]complex128, n)
	for c := range channels {
		channels[c] = bins[(c-n/2+n)%n]
	}
	return channels
}

// correlate adds one spectrum's products to a subband's sums. spectra is [station][polarisation][channel], and
// empty for a station whose spectrum is invalid.
func (r *reference) correlate(sums []complex128, spectra [][][]complex128) {
	channels, pols := r.plan.Correlator.Channels, r.plan.Format.Pols
	for b := range spectra {
		for a := 0; a <= b; a++ {
			for p, x := range spectra[a] {
				for q, y := range spectra[b] {
					for c := range channels {
						sums[((Baseline(a, b)*channels+c)*pols+p)*pols+q] += cmplx.Conj(x[c]) * y[c]
					}
				}
			}
		}
	}
}
