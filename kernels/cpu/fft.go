package cpu

import (
	"math"
	"math/bits"
)

// passValues is how many complex values stay in the first-level cache from one pass to the next.
const passValues = 2048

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

// forward transforms n series, whose points are the channels of data. The result is in natural order.
func (f fft) forward(data series, n int) {
	if f.points > 1 {
		f.combine(data, f.points, n)
	}
}

// combine works depth first, so that each short transform stays in the nearest cache that holds it. Once it fits in
// the first, one call takes a whole pass.
func (f fft) combine(data series, points, n int) {
	if quarter := points / 4; points*n > passValues && quarter > 1 {
		for i := range 4 {
			f.combine(data.from(i*quarter), quarter, n)
		}
		f.path.butterflies4(data, 1, quarter, n, f.twiddles, f.points/points)
		return
	}
	quarter := 1
	if bits.TrailingZeros(uint(points))%2 == 1 {
		f.path.butterflies2(data, points/2, n)
		quarter = 2
	}
	for ; quarter < points; quarter *= 4 {
		f.path.butterflies4(data, points/(4*quarter), quarter, n, f.twiddles, f.points/(4*quarter))
	}
}
