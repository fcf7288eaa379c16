package qualify

import (
	"math"
	"math/cmplx"
)

// tone is a sine wave on the sky, and its complex amplitude in each polarisation.
type tone struct {
	channel float64
	x, y    complex128
}

// delay is how early a station receives a wavefront, in seconds, as a quadratic in the time at which that passes the
// array's reference.
type delay [3]float64

// received is the delay of the wavefront that reaches the station at some time.
func (d delay) received(seconds float64) (tau float64) {
	for range 3 { // each round gains a factor of the delay's rate
		t := seconds + tau
		tau = d[0] + t*(d[1]+t*d[2])
	}
	return tau
}

// turn is exp(2πi turns).
func turn(turns float64) complex128 {
	sin, cos := math.Sincos(2 * math.Pi * (turns - math.Round(turns)))
	return complex(cos, sin)
}

// tones is what a station samples of some tones, once it has mixed their subband down to zero.
func (b *bench) tones(subband int, d delay, tones ...tone) stream {
	return func(n int) (x, y complex128) {
		seconds := float64(n) / rateHz
		tau := d.received(seconds)
		for _, t := range tones {
			offset := b.offsetHz(t.channel)
			wave := turn(offset*seconds + (centreHz(subband)+offset)*tau)
			x, y = x+t.x*wave, y+t.y*wave
		}
		return x, y
	}
}

// comb spreads tones of one amplitude over a subband, on the centres of channels. Channel 0 has two frequencies,
// and is left out.
func (b *bench) comb(count int, amplitude float64) (tones []tone) {
	for i := range count {
		tones = append(tones, tone{float64(1 + i*(b.Channels-2)/(count-1)), complex(amplitude, 0), complex(0, amplitude)})
	}
	return tones
}

// prototype is the filter that docs/conventions.md defines, written out a second time on purpose.
func (b *bench) prototype() []float64 {
	bessel := func(x float64) (mean float64) { // I0(x) is the mean of exp(x cos θ)
		const steps = 32
		for i := range steps {
			mean += math.Exp(x*math.Cos(math.Pi*(float64(i)+0.5)/steps)) / steps
		}
		return mean
	}
	h, length, norm := make([]float64, b.window()), float64(b.window()), 0.0
	for j := range h {
		if h[j] = 1; b.Taps > 1 {
			t := 2*float64(j) + 1 - length
			h[j] = math.Sin(float64(2*b.Taps-1)*math.Pi*t/(4*length)) / math.Sin(math.Pi*t/(4*length)) *
				bessel(9.0695*math.Sqrt(1-t*t/(length-1)/(length-1)))
		}
		norm = math.Hypot(norm, h[j])
	}
	for j := range h {
		h[j] /= norm
	}
	return h
}

// toneGain is a channel's power for a tone of amplitude 1 on its centre.
func (b *bench) toneGain() float64 {
	sum := 0.0
	for _, h := range b.prototype() {
		sum += h
	}
	return sum * sum
}

func power(z complex128) float64 { return real(z)*real(z) + imag(z)*imag(z) }

func degrees(z complex128) float64 { return cmplx.Phase(z) * 180 / math.Pi }

// decibels is finite even for a power of exactly 0.
func decibels(ratio float64) float64 { return 10 * math.Log10(max(ratio, 1e-20)) }

func percentOff(got, want float64) float64 { return 100 * (got/want - 1) }
