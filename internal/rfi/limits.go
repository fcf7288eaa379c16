// Package rfi is the host's part of interference flagging: the limits of spectral kurtosis, the reading of a block's
// flags, and a watch on the stations' sample levels. docs/interference.md describes them.
package rfi

import (
	"math"

	"gonum.org/v1/gonum/interp"

	"github.com/skyledger/skyledger/kernels"
)

const (
	// MinSpectra is the fewest valid spectra that are tested. With fewer, a lower limit can be closer to 1 than
	// float32 sums resolve.
	MinSpectra = 4

	// Up to this many spectra, every distribution is computed. Beyond, the limits lie on a curve through the powers of 2.
	everyUpTo = 32
)

// Kurtosis sets the limits at which so great a share of the cells of Gaussian noise is flagged, whatever their number
// of valid spectra. A cell has so many polarisations, each with two tails, and all get the same share. The bank is
// the one that makes the spectra.
func Kurtosis(window int, falseAlarmRate float64, pols int, bank kernels.FilterBank) *kernels.Kurtosis {
	k := &kernels.Kurtosis{Window: window, Lower: make([]float32, 2*window), Upper: make([]float32, 2*window)}
	tail, overlaps := -math.Expm1(math.Log1p(-falseAlarmRate)/float64(pols))/2, overlaps(bank)
	var logs, lowers, uppers []float64 // from half of everyUpTo on
	for n := range MinSpectra {
		k.Upper[n] = math.MaxFloat32
	}
	for d := pair(); ; {
		lower, upper := d.limits(tail, overlaps)
		if n := int(d.n); n >= MinSpectra && n < len(k.Lower) {
			k.Lower[n], k.Upper[n] = float32(1+lower), float32(1+upper)
		}
		if d.n >= everyUpTo/2 && int(d.n)%(everyUpTo/4) == 0 {
			logs = append(logs, math.Log(d.n))
			lowers, uppers = append(lowers, math.Log(lower)*math.Sqrt(d.n)), append(uppers, math.Log(upper)*math.Sqrt(d.n))
		}
		switch {
		case d.n < everyUpTo:
			d = d.next()
		case d.n < float64(2*len(k.Lower)) || d.n == everyUpTo:
			d = d.doubled()
		default:
			fill(k.Lower, logs, lowers)
			fill(k.Upper, logs, uppers)
			return k
		}
	}
}

// fill interpolates the limits beyond everyUpTo. As √n log(r - 1), they level off.
func fill(limits []float32, logs, scaled []float64) {
	var curve interp.NotAKnotCubic
	_ = curve.Fit(logs, scaled) // it fails only for points that do not rise
	for n := everyUpTo + 1; n < len(limits); n++ {
		limits[n] = float32(1 + math.Exp(curve.Predict(math.Log(float64(n)))/math.Sqrt(float64(n))))
	}
}

// overlaps is the squared correlation of a channel's values that are 1, 2, ... spectra apart, in white noise.
func overlaps(bank kernels.FilterBank) (squares []float64) {
	h := bank.Prototype()
	for lag := bank.Stride(); lag < len(h); lag += bank.Stride() {
		sum := 0.0
		for j, value := range h[lag:] {
			sum += value * h[j]
		}
		squares = append(squares, sum*sum)
	}
	return squares
}

// limits gives the values of r - 1 that leave a probability in each tail. To second order, correlation between spectra
// multiplies the density of r by exp(-tilt (r - mean)), which thins the upper tail and thickens the lower.
func (d *distribution) limits(tail float64, overlaps []float64) (lower, upper float64) {
	n, tilt := d.n, 0.0
	for i, square := range overlaps {
		tilt += square * max(1-float64(i+1)/n, 0) * (n + 1) / (n - 1)
	}
	// A tail's weight lies a little beyond its limit: by the distance in which it falls by a factor of e.
	tilted := func(z, side float64) float64 {
		const dz = 1e-3
		logTail := func(z float64) float64 { return -math.Log1p(math.Exp(side * d.logit(z))) }
		fall := (logTail(z) - logTail(z+side*dz)) / math.Abs(excess(z+side*dz, n)-excess(z, n))
		centre := min(max(excess(z, n)+side/fall, 0), n-1)
		return logTail(z) - tilt*(centre-(n-1)/(n+1))
	}
	within := func(z, side float64) bool { return side*d.logit(z) < 0 || tilted(z, side) > math.Log(tail) }
	return excess(d.solve(func(z float64) bool { return within(z, -1) }), n),
		excess(d.solve(func(z float64) bool { return !within(z, 1) }), n)
}

// LeastChannels is the fewest channels, from the bank's own up, at which quantisation adds under a fifth to the rate of
// false alarms. Coarse samples have a negative excess kurtosis. A channel sums many, and keeps a share of it.
func LeastChannels(format kernels.Format, bank kernels.FilterBank, spectra int, falseAlarmRate float64) int {
	// Of Gaussian noise at the level that loses least.
	excess := map[int]float64{1: 2, 2: 0.8, 3: 0.35, 4: 0.15}[format.Bits]
	if !format.Real {
		excess /= 2
	}
	share := 0.0
	for _, h := range bank.Prototype() {
		share += h * h * h * h
	}
	// A shift of s deviations multiplies the two tails of a bell curve, cut at ±z, by about cosh(z s).
	z := math.Sqrt2 * math.Erfcinv(falseAlarmRate/float64(format.Pols))
	shift, channels := excess*share*math.Sqrt(float64(spectra))/2, bank.Channels
	for ; math.Cosh(z*shift) > 1.2 && channels < kernels.MaxChannels; channels *= 2 {
		shift /= 2
	}
	return channels
}
