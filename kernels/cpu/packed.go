package cpu

import (
	"math"

	"github.com/skyledger/skyledger/kernels"
)

// packedFront is the start of a filter bank for frames that have a Packing: it decodes one input at a time, and
// filters it.
//
// A stride is 2N values, whether they are N complex samples or 2N real ones. So real samples go through the same
// FFT of N points, with the even ones as real parts and the odd ones as imaginary, and are untangled afterwards.
// To conjugate, or to multiply by (-1)^n, is then to negate every other value, which the FIR's weights do.
type packedFront struct {
	decoder *decoder
	pitch   int // values from one stride to the next
	fir     valueFIR
	weights [3][]float32 // for the FIR: as designed, with the odd values negated, and with the even ones

	twiddles []complex64 // exp(-2πi c / 2N), up to c = N/2, if the samples are real
}

// valueFIR filters decoded values, [stride][pitch], into n spectra that are ready for the FFT.
// Its weights are [group of columns][tap][column of the group].
type valueFIR struct {
	group int
	run   func(spectra series, s *filterScratch, weights []float32, n int)
}

func newPackedFront(f *filterBank, h *heap) *packedFront {
	columns, taps := 2*f.design.Channels, f.design.Taps
	k := &packedFront{decoder: newDecoder(f.plan.Format, h), pitch: wirePitch(4*columns) / 4}
	k.fir = f.path.newValueFIR(f, k.pitch, h)
	for i := range k.weights {
		k.weights[i] = allocate[float32](h, columns*taps)
	}
	if f.design.Real {
		k.twiddles = allocate[complex64](h, f.design.Channels/2+1)
	}
	if h.countOnly {
		return k
	}
	for c := range k.twiddles {
		sin, cos := math.Sincos(-2 * math.Pi * float64(c) / float64(columns))
		k.twiddles[c] = complex64(complex(cos, sin))
	}
	coefficients, group := f.design.Coefficients(), k.fir.group
	for i := range columns * taps {
		tap, column, weight := i/columns, i%columns, coefficients[i/k.decoder.parts]
		if f.design.Real {
			weight /= 2 // for untangling
		}
		at, sign := (column/group*taps+tap)*group+column%group, float32(1-2*(column%2))
		k.weights[0][at], k.weights[1][at], k.weights[2][at] = weight, sign*weight, -sign*weight
	}
	return k
}

// filterPacked decodes and filters n spectra of each of a station's polarisations, from the window at a sample on.
func (f *filterBank) filterPacked(
	s *filterScratch, out series, b *kernels.Block, station, subband int, first int64, n int,
) {
	k, lane, pols := f.packed, &f.plan.Lanes[b.Lane], f.plan.Format.Pols
	weights := k.weights[0]
	if lane.IsInverted(station, subband) {
		weights = k.weights[1]
		if f.design.Real && (first%2 != 0) != b.OddOrigin {
			weights = k.weights[2]
		}
	}
	columns, strides, padded, together := 2*f.design.Channels, n+f.design.Taps-1, roundUp(n, vector), 1
	if k.pitch == columns {
		together = strides
	}
	for pol := range pols {
		in := source{b.Inputs[station], lane.FrameBytes, lane.Starts[station][subband*pols+pol], b.Peak}
		for i := 0; i < strides; i += together {
			k.decoder.decode(s.values[i*k.pitch:][:together*columns], &in, first+int64(i*f.design.Stride()))
		}
		k.fir.run(out.input(pol), s, weights, padded)
	}
}

// untangle turns the transforms of n series of real values, taken in pairs, into twice those of the series.
func (f *filterBank) untangle(spectra series, n int) {
	channels, edge := f.design.Channels, spectra.row(0, n)
	for i, im := range edge.im {
		edge.re[i], edge.im[i] = 2*(edge.re[i]+im), 0
	}
	for c := 1; c <= channels/2; c++ {
		f.path.untangle(spectra.row(c, n), spectra.row(channels-c, n), &f.packed.twiddles[c])
	}
}

func (portable) newValueFIR(f *filterBank, pitch int, _ *heap) valueFIR {
	taps := f.design.Taps
	return valueFIR{1, func(spectra series, s *filterScratch, weights []float32, n int) {
		samples := s.samples[:n+taps-1]
		for column := range 2 * f.design.Channels {
			out, values := spectra.from(f.fft.position(column / 2)).data[column%2*spectra.pitch:][:n], s.values[column:]
			if taps == 1 {
				for i, weight := 0, weights[column]; i < n; i++ {
					out[i] = weight * values[i*pitch]
				}
				continue
			}
			for i := range samples {
				samples[i] = values[i*pitch]
			}
			convolve(out, samples, weights[column*taps:][:taps])
		}
	}}
}

func (portable) untangle(low, high row, twiddle *complex64) {
	n := len(low.re)
	ar, ai, br, bi, wr, wi := low.re, low.im[:n], high.re[:n], high.im[:n], real(*twiddle), imag(*twiddle)
	for i := range ar {
		evenRe, evenIm, oddRe, oddIm := ar[i]+br[i], ai[i]-bi[i], ai[i]+bi[i], br[i]-ar[i]
		re, im := oddRe*wr-oddIm*wi, oddRe*wi+oddIm*wr
		ar[i], ai[i], br[i], bi[i] = evenRe+re, evenIm+im, evenRe-re, im-evenIm
	}
}
