package cpu

import (
	"math"
	"math/bits"
)

// fft transforms many series at once, in place, by decimation in time. Each point is a row that holds that point
// of every series, so a butterfly runs along whole rows with constant twiddles.
type fft struct {
	path     path
	points   int
	twiddles []complex64 // exp(-2πi k / points)
}

func newFFT(path path, points int, h *heap) fft {
	f := fft{path, points, allocate[complex64](h, points)}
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
func (f fft) forward(data []float32, n int) {
	if f.points > 1 {
		f.combine(data[:f.points*2*n], f.points, n)
	}
}

// combine works depth first, so that each short transform stays in the nearest cache that holds it.
func (f fft) combine(data []float32, points, n int) {
	if points == 2 {
		f.path.butterfly2(data[:4*n])
		return
	}
	quarter := points / 4
	if quarter > 1 {
		for i := range 4 {
			f.combine(data[i*quarter*2*n:], quarter, n)
		}
	}
	f.path.butterflies4(data, quarter, n, f.twiddles, f.points/points)
}
