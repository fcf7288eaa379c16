package rfi

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/skyledger/skyledger/kernels"
)

var spectraFlag = flag.Float64("spectra", 4e6, "spectra of noise that each Monte Carlo test draws")

func plainFFT() kernels.FilterBank { return kernels.FilterBank{Channels: 16, Taps: 1} }

func TestDistributionsHaveTheExactMoments(t *testing.T) {
	for d := pair(); d.n <= 1<<18; {
		// The moments of r - 1, from its upper tail.
		var raw [3]float64
		const steps = 4000
		previous := 0.0
		for i := range steps + 1 {
			x := excess(d.from+d.step*(gridPoints-1)*float64(i)/steps, d.n)
			_, above := d.tails((x + previous) / 2)
			for k := range raw {
				raw[k] += above * (math.Pow(x, float64(k+1)) - math.Pow(previous, float64(k+1)))
			}
			previous = x
		}
		n, variance := d.n, raw[1]-raw[0]*raw[0]
		wantVariance := 4 * n * n * (n - 1) / ((n + 1) * (n + 1) * (n + 2) * (n + 3))
		skew := (raw[2] - 3*raw[0]*variance - raw[0]*raw[0]*raw[0]) / math.Pow(variance, 1.5)
		wantSkew := 2 * (5*n - 7) / ((n + 4) * (n + 5)) * math.Sqrt((n+2)*(n+3)/(n-1))
		if n >= MinSpectra && (math.Abs(raw[0]-(n-1)/(n+1)) > 0.005*math.Sqrt(wantVariance) ||
			math.Abs(variance/wantVariance-1) > 0.005 || math.Abs(skew/wantSkew-1) > 0.02) {
			t.Errorf("%g spectra: mean %g, variance %g and skew %g, not %g, %g and %g",
				n, raw[0], variance, skew, (n-1)/(n+1), wantVariance, wantSkew)
		}
		if d.n < everyUpTo {
			d = d.next()
		} else {
			d = d.doubled()
		}
	}
}

// Below r = n/(n-1), the shares of the power fill a ball that lies within their simplex.
func TestLowerLimitsOfFewSpectraAreTheVolumeOfABall(t *testing.T) {
	const rate = 1e-6
	k := Kurtosis(8, rate, 1, plainFFT())
	for n := MinSpectra; n <= 12; n++ {
		excess, m := float64(k.Lower[n])-1, float64(n-1)
		ball := math.Pow(math.Pi*excess/float64(n), m/2) / math.Gamma(m/2+1) * math.Gamma(m+1) / math.Sqrt(float64(n))
		if excess > 1/m || math.Abs(ball/(rate/2)-1) > 0.01 {
			t.Errorf("%d spectra: a limit of 1 + %g leaves %g below it", n, excess, ball)
		}
	}
}

// Adding spectra one by one shares neither the doubling nor the interpolation.
func TestInterpolatedLimitsHoldInTheFarTails(t *testing.T) {
	const window = 100
	rates := []float64{1e-6, 1e-3, 0.1}
	var limits []*kernels.Kurtosis
	for _, rate := range rates {
		limits = append(limits, Kurtosis(window, rate, 1, plainFFT()))
	}
	for d := pair().next().next(); d.n < 2*window; d = d.next() {
		for i, k := range limits {
			below, _ := d.tails(float64(k.Lower[int(d.n)]) - 1)
			_, above := d.tails(float64(k.Upper[int(d.n)]) - 1)
			if low, high := 2*below/rates[i], 2*above/rates[i]; math.Abs(low-1) > 0.03 || math.Abs(high-1) > 0.03 {
				t.Errorf("%g spectra at a rate of %g: the tails hold %.3f and %.3f of their shares", d.n, rates[i], low, high)
			}
		}
	}
}

// noisePowers gives the powers of each channel of a filter bank that is fed white noise, some spectra at a time.
func noisePowers(bank kernels.FilterBank, spectra int, digitise func(float64) float64, each func(powers []float64)) {
	const run = 1 << 14
	random, h, n := rand.New(rand.NewPCG(1, 2)), bank.Prototype(), bank.Channels
	fft, folded := fourier.NewCmplxFFT(n), make([]complex128, n)
	samples, powers := make([]complex128, run*n+len(h)), make([]float64, n*run)
	for range max(spectra/run/n, 1) {
		for i := range samples {
			samples[i] = complex(digitise(random.NormFloat64()), digitise(random.NormFloat64()))
		}
		for m := range run {
			clear(folded)
			for j, x := range samples[m*n:][:len(h)] {
				folded[j&(n-1)] += complex(h[j]*real(x), h[j]*imag(x))
			}
			for c, x := range fft.Coefficients(folded, folded) {
				powers[c*run+m] = real(x)*real(x) + imag(x)*imag(x)
			}
		}
		for c := range n {
			each(powers[c*run:][:run])
		}
	}
}

func ratio(powers []float64) float32 {
	var s1, s2 float64
	for _, p := range powers {
		s1, s2 = s1+p, s2+p*p
	}
	return float32(float64(len(powers)) * s2 / (s1 * s1))
}

// With -spectra 1e9 -v, this prints the table of docs/interference.md.
func TestNoiseCrossesEachLimitAtTheRateAskedFor(t *testing.T) {
	sizes, rates := []int{4, 8, 16, 45, 100, 256, 1000}, []float64{0.1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6}
	for _, taps := range []int{1, 2, 4, 16} {
		t.Run(fmt.Sprint(taps, " taps"), func(t *testing.T) {
			bank := kernels.FilterBank{Channels: 8, Taps: taps}
			var limits []*kernels.Kurtosis
			for _, rate := range rates {
				if *spectraFlag*rate > 1e3 {
					limits = append(limits, Kurtosis(512, rate, 1, bank))
				}
			}
			windows, crossed := make([]float64, len(sizes)), make([][2]float64, len(sizes)*len(limits))
			noisePowers(bank, int(*spectraFlag), func(x float64) float64 { return x }, func(powers []float64) {
				for i, n := range sizes {
					for rest := powers; len(rest) >= n; rest = rest[n:] {
						r := ratio(rest[:n])
						windows[i]++
						for j, k := range limits {
							if r < k.Lower[n] {
								crossed[i*len(limits)+j][0]++
							} else if r > k.Upper[n] {
								crossed[i*len(limits)+j][1]++
							}
						}
					}
				}
			})
			for at, got := range crossed {
				n, rate := sizes[at/len(limits)], rates[at%len(limits)]
				want := windows[at/len(limits)] * rate / 2
				if want < 25 {
					continue
				}
				t.Logf("%4d spectra, rate %-6g: %.3f below, %.3f above, %.3f in all, ± %.3f", n, rate, got[0]/want,
					got[1]/want, (got[0]+got[1])/2/want, 1/math.Sqrt(2*want))
				if slack := 0.1*want + 4*math.Sqrt(want); math.Abs(got[0]-want) > slack || math.Abs(got[1]-want) > slack {
					t.Errorf("%d spectra at a rate of %g: %v crossed, not %.0f each", n, rate, got, want)
				}
			}
		})
	}
}

func TestCoarseSamplesKeepTheRateFromTheLeastChannelsOn(t *testing.T) {
	const spectra, rate = 64, 0.01
	for bits, outer := range map[int]float64{1: 1, 2: 3.3165} {
		flagged := func(channels int) float64 {
			bank := kernels.FilterBank{Channels: channels, Taps: 16}
			k, windows, crossed := Kurtosis(spectra, rate, 1, bank), 0.0, 0.0
			noisePowers(bank, int(*spectraFlag), func(x float64) float64 {
				return math.Copysign(1+(outer-1)*min(math.Floor(math.Abs(x)/0.98), 1), x)
			}, func(powers []float64) {
				for window := range slices.Chunk(powers, spectra) {
					if windows++; ratio(window) < k.Lower[spectra] || ratio(window) > k.Upper[spectra] {
						crossed++
					}
				}
			})
			return crossed / windows / rate
		}
		least := LeastChannels(kernels.Format{Bits: bits, Pols: 1}, kernels.FilterBank{Channels: 2, Taps: 16}, spectra, rate)
		enough, few := flagged(least), flagged(least/4)
		t.Logf("%d bits: %.2f of the rate with %d channels, and %.2f with a quarter of them", bits, enough, least, few)
		if math.Abs(enough-1) > 0.2 || few < 1.2 {
			t.Fail()
		}
	}
}

func TestLimitsAreOrderedAndSpareTooFewSpectra(t *testing.T) {
	for _, window := range []int{kernels.MinKurtosisWindow, 17, 1 << 16} {
		k := Kurtosis(window, 1e-7, 2, kernels.FilterBank{Channels: 4, Taps: 16})
		for n := range k.Lower {
			spared := k.Lower[n] == 0 && k.Upper[n] == math.MaxFloat32
			if spared != (n < MinSpectra) || !spared && !(k.Lower[n] > max(k.Lower[n-1]-1e-6, 1) &&
				k.Lower[n] < 2 && k.Upper[n] > 2 && k.Upper[n] < float32(n)) {
				t.Fatalf("%d of %d spectra have the limits %g and %g", n, window, k.Lower[n], k.Upper[n])
			}
		}
	}
}

func BenchmarkKurtosis(b *testing.B) {
	for _, window := range []int{256, 1 << 16} {
		b.Run(fmt.Sprint(window), func(b *testing.B) {
			for b.Loop() {
				Kurtosis(window, 1e-3, 2, kernels.FilterBank{Channels: 64, Taps: 16})
			}
		})
	}
}
