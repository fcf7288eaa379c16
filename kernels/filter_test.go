package kernels_test

import (
	"math"
	"testing"

	"github.com/skyledger/skyledger/kernels"
)

func TestPrototypeHasTheShapeOfCOBALTs(t *testing.T) {
	// COBALT's filter, whose peak is 256/N: h[0], h[N], h[7N], Σh and N Σh².
	for n, want := range map[int][5]float64{
		16:  {-4.8424668e-4, 7.8973797e-3, 0.98134254, 264.67938, 63267.37},
		64:  {-1.1319944e-4, 1.810335e-3, 0.15108224, 264.28960, 63094.89},
		256: {-2.7795603e-5, 4.4220705e-4, 0.032055332, 264.26528, 63086.69},
	} {
		h := kernels.FilterBank{Channels: n, Taps: 16}.Prototype()
		scale := 256 / float64(n) / h[8*n-1]
		got := [5]float64{scale * h[0], scale * h[n], scale * h[7*n]}
		for _, x := range h {
			got[3] += scale * x
			got[4] += float64(n) * scale * x * scale * x
		}
		for i := range got {
			if !(math.Abs(got[i]/want[i]-1) < 5e-7) { // the table has seven digits or more
				t.Errorf("%d channels: got %v, want %v", n, got, want)
			}
		}
	}
}

func TestEveryFilterIsSymmetricCentredAndOfUnitEnergy(t *testing.T) {
	for _, channels := range []int{2, 64, kernels.MaxChannels} {
		for _, taps := range []int{1, 2, 5, 16, kernels.MaxTaps} {
			bank := kernels.FilterBank{Channels: channels, Taps: taps}
			h, applied, energy := bank.Prototype(), bank.Coefficients(), 0.0
			for j, x := range h {
				energy += x * x
				if math.Abs(x-h[len(h)-1-j]) > 1e-15 || taps == 1 && x != h[0] {
					t.Fatalf("%+v: point %d is %g, and its mirror %g", bank, j, x, h[len(h)-1-j])
				}
				if want := float32(x * math.Pow(-1, float64(j))); applied[j] != want {
					t.Fatalf("%+v: coefficient %d is %g, want %g", bank, j, applied[j], want)
				}
			}
			if !(math.Abs(energy-1) < 1e-10) { // a float64 sum of up to 262,144 terms
				t.Errorf("%+v: energy %g", bank, energy)
			}
			for _, m := range []int64{0, 1 << 40} {
				before := m*int64(channels) - bank.WindowStart(m)
				if after := int64(bank.Window()-channels) - before; before != after {
					t.Errorf("%+v: spectrum %d has %d samples before it and %d after", bank, m, before, after)
				}
			}
		}
	}
}
