package randomblock

import (
	"fmt"
	"math"

	"github.com/skyledger/skyledger/kernels"
)

// Verify compares a processed block's visibilities and beams with the reference, as Compare and CompareBeams do.
// It checks the flags first, and then judges the sums given those flags.
func Verify(p *kernels.Plan, b *kernels.Block, tolerance float64) (worst float64, err error) {
	if err := compareFlags(p, b); err != nil {
		return math.Inf(1), err
	}
	if b.Correlate.Count != 0 {
		if worst, err = Compare(p, b.Visibilities, kernels.Reference(p, b), tolerance); err != nil {
			return worst, err
		}
	}
	beams, err := CompareBeams(p, b, kernels.ReferenceBeams(p, b), tolerance)
	return max(worst, beams), err
}

// Compare returns the worst relative error of a block's visibilities, or an error for the first one past the
// tolerance. It takes the norm of the difference over each subband, relative to the subband's norm, and over each
// baseline, relative to its two stations' powers, so that a bright station cannot hide a fault in a faint one.
// A baseline to a station with no power must be exactly zero, and NaN never passes.
func Compare(p *kernels.Plan, got []float32, want []complex128, tolerance float64) (worst float64, err error) {
	size := p.VisibilityFloats() / 2
	if len(got) != 2*len(want) || len(want) == 0 || len(want)%size != 0 {
		return math.Inf(1), fmt.Errorf("%d floats and %d reference values are not the same whole subbands",
			len(got), len(want))
	}
	for subband := range len(want) / size {
		relative, err := compareSubband(p, got[2*subband*size:][:2*size], want[subband*size:][:size], tolerance)
		if err != nil {
			return relative, fmt.Errorf("subband %d: %w", subband, err)
		}
		worst = max(worst, relative)
	}
	return worst, nil
}

func compareSubband(p *kernels.Plan, got []float32, want []complex128, tolerance float64) (float64, error) {
	size := len(want) / p.Baselines()
	powers := make([]float64, p.Stations)
	var worst, totalError, total float64
	for b := range p.Stations {
		powers[b] = power(want[kernels.Baseline(b, b)*size:][:size], p.Format.Pols)
		for a := 0; a <= b; a++ {
			at := kernels.Baseline(a, b) * size
			squares := 0.0
			for i, w := range want[at:][:size] {
				re, im := float64(got[2*(at+i)])-real(w), float64(got[2*(at+i)+1])-imag(w)
				squares += re*re + im*im
				total += real(w)*real(w) + imag(w)*imag(w)
			}
			relative := relativeNorm(squares, powers[a]*powers[b])
			if relative > tolerance {
				return relative, fmt.Errorf("baseline %d-%d is off by %.3g of its stations' powers, and the limit is "+
					"%.3g; it starts with %v, and the reference with %v",
					a, b, relative, tolerance, complex(got[2*at], got[2*at+1]), want[at])
			}
			worst, totalError = max(worst, relative), totalError+squares
		}
	}
	relative := relativeNorm(totalError, total)
	if relative > tolerance {
		return relative, fmt.Errorf("off by %.3g of its norm, and the limit is %.3g", relative, tolerance)
	}
	return max(worst, relative), nil
}

// power is the norm, over channels, of an autocorrelation's XX + YY.
func power(auto []complex128, pols int) float64 {
	squares := 0.0
	for ; len(auto) > 0; auto = auto[pols*pols:] {
		sum := 0.0
		for pol := range pols {
			sum += real(auto[pol*pols+pol])
		}
		squares += sum * sum
	}
	return math.Sqrt(squares)
}

// relativeNorm is the ratio of two norms, from their squares. It is 0 for no error, and infinite in place of NaN.
func relativeNorm(errorSquared, scaleSquared float64) float64 {
	relative := math.Sqrt(errorSquared / scaleSquared)
	switch {
	case errorSquared == 0:
		return 0
	case math.IsNaN(relative):
		return math.Inf(1)
	}
	return relative
}
