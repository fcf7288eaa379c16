package sim

import "math"

// turn is exp(2πi cycles).
func turn(cycles float64) complex128 {
	sin, cos := math.Sincos(2 * math.Pi * (cycles - math.Round(cycles)))
	return complex(cos, sin)
}

// fft holds the twiddles of a Stockham transform, whose length is a power of four. The simulator spends much of
// its time here, and shares no transform with the kernels that it tests.
type fft []complex128

func newFFT(points int) fft {
	f := make(fft, points)
	for k := range f {
		f[k] = turn(-float64(k) / float64(points))
	}
	return f
}

// forward transforms data in place, without scaling. Scratch is at least as long.
func (f fft) forward(data, scratch []complex128) {
	from, to := data, scratch[:len(data)]
	quarter := len(f) / 4
	for run := 1; run < len(f); run *= 4 {
		a, b, c, d := from[:quarter], from[quarter:][:quarter], from[2*quarter:][:quarter], from[3*quarter:][:quarter]
		for k := 0; k < quarter; k += run {
			w1, w2, w3, out := f[k], f[2*k], f[3*k], to[3*k:]
			for i := k; i < k+run; i++ {
				evenSum, evenDiff, oddSum, oddDiff := a[i]+c[i], a[i]-c[i], b[i]+d[i], b[i]-d[i]
				oddDiff = complex(imag(oddDiff), -real(oddDiff))
				out[i], out[i+run] = evenSum+oddSum, w1*(evenDiff+oddDiff)
				out[i+2*run], out[i+3*run] = w2*(evenSum-oddSum), w3*(evenDiff-oddDiff)
			}
		}
		from, to = to, from
	}
	if &from[0] != &data[0] {
		copy(data, from)
	}
}

// inverse undoes forward, but leaves the data multiplied by their number.
func (f fft) inverse(data, scratch []complex128) {
	f.forward(data, scratch)
	for i, j := 1, len(data)-1; i < j; i, j = i+1, j-1 {
		data[i], data[j] = data[j], data[i]
	}
}
