package cpu

import (
	"math"
	"math/bits"
)

// fft transforms many series at once, in place, by decimation in time. Each point is a row that holds that point
// of every series, so a butterfly runs along whole rows with constant twiddles.
type fft struct {
	points   int
	twiddles []complex64 // exp(-2πi k / points)
}

func newFFT(points int, h *heap) fft {
	f := fft{points, allocate[complex64](h, points)}
	for k := range f.twiddles {
		sin, cos := math.Sincos(-2 * math.Pi * float64(k) / float64(points))
		f.twiddles[k] = complex64(complex(cos, sin))
	}
	return f
}

// position is the row in which forward expects an input point: its index with the bits reversed.
func (f fft) position(point int) int {
	return int(bits.Reverse32(uint32(point)) >> (32 - bits.TrailingZeros(uint(f.points))))
}

// forward transforms n series, held as [point][re, im][n]. The result is in natural order.
func (f fft) forward(data []float32, n int) { f.combine(data[:f.points*2*n], f.points, n) }

// combine works depth first, so that each short transform stays in the nearest cache that holds it.
func (f fft) combine(data []float32, points, n int) {
	if points == 2 {
		butterfly2(data[:2*n], data[2*n:])
		return
	}
	quarter := points / 4
	if quarter > 1 {
		for i := range 4 {
			f.combine(data[i*quarter*2*n:], quarter, n)
		}
	}
	for k := range quarter {
		a, b := rowAt(data, k, n, n), rowAt(data, k+quarter, n, n)
		c, d := rowAt(data, k+2*quarter, n, n), rowAt(data, k+3*quarter, n, n)
		if k > 0 {
			// Bit reversal leaves the transforms of points 0, 2, 1 and 3 (mod 4) in that order.
			turn := k * (f.points / points)
			rotate(b, f.twiddles[2*turn])
			rotate(c, f.twiddles[turn])
			rotate(d, f.twiddles[3*turn])
		}
		butterfly4(a, b, c, d)
	}
}

func butterfly2(a, b []float32) {
	b = b[:len(a)]
	for i, x := range a {
		a[i], b[i] = x+b[i], x-b[i]
	}
}

// rotate multiplies a row by w. It is written in parts, because Go multiplies complex64 in float64.
func rotate(r row, w complex64) {
	re, im, wr, wi := r.re, r.im[:len(r.re)], real(w), imag(w)
	for i, x := range re {
		y := im[i]
		re[i], im[i] = x*wr-y*wi, x*wi+y*wr
	}
}

// butterfly4 is a four-point transform from the order 0, 2, 1, 3 to the natural one.
func butterfly4(a, b, c, d row) {
	n := len(a.re)
	ar, ai, br, bi, cr, ci, dr, di := a.re, a.im[:n], b.re[:n], b.im[:n], c.re[:n], c.im[:n], d.re[:n], d.im[:n]
	for i := range ar {
		evenSumR, evenSumI, evenDiffR, evenDiffI := ar[i]+br[i], ai[i]+bi[i], ar[i]-br[i], ai[i]-bi[i]
		oddSumR, oddSumI, oddDiffR, oddDiffI := cr[i]+dr[i], ci[i]+di[i], cr[i]-dr[i], ci[i]-di[i]
		ar[i], ai[i] = evenSumR+oddSumR, evenSumI+oddSumI
		br[i], bi[i] = evenDiffR+oddDiffI, evenDiffI-oddDiffR
		cr[i], ci[i] = evenSumR-oddSumR, evenSumI-oddSumI
		dr[i], di[i] = evenDiffR-oddDiffI, evenDiffI+oddDiffR
	}
}
