package kernels_test

import (
	"math"
	"slices"
	"testing"

	"github.com/skyledger/skyledger/kernels"
)

func evenLimits(window int, lower, upper float32) *kernels.Kurtosis {
	return &kernels.Kurtosis{
		Window: window, Lower: slices.Repeat([]float32{lower}, 2*window), Upper: slices.Repeat([]float32{upper}, 2*window),
	}
}

// In two windows of 8 and 9 samples: station 0 is steady (r = 1) and then on half of the time (r = 2, since its
// last sample is lost), and station 1 is on half of the time and then has one pulse (r = 9). Station 2 is silent.
func TestKurtosisFlagsWhatIsSteadyOrPulsedAndTakesItOutOfSumsAndBeams(t *testing.T) {
	samples := [][]float64{
		{2, 2, 2, 2, 2, 2, 2, 2, 3, 0, 3, 0, 3, 0, 3, 0, 50},
		{4, 0, 4, 0, 4, 0, 4, 0, 0, 0, 9, 0, 0, 0, 0, 0, 0},
		make([]float64, 17),
	}
	bank := kernels.FilterBank{Channels: 1, Taps: 1, MaxSpectra: 17}
	p, b := recorded(bank, make([]bool, 3), func(station int, n int64) []float64 {
		return []float64{samples[station][min(max(n, 0), 16)], 0}
	})
	b.Correlate.Valid[0].Clear(16, 17)
	p.Kurtosis, p.Beamformer = evenLimits(8, 1.5, 2.1), &kernels.Beamformer{Bank: bank, Stokes: kernels.StokesI,
		Average: 17, Stations: []int{0, 1}, Beams: []kernels.Beams{{Coherent: 1, Incoherent: true, FlysEye: true}}}
	b.Beamform, b.Beams, b.Flags = b.Correlate, make([]float32, 4), make([]byte, p.FlagBytes())

	all, wantFlags := means(t, p, b), []byte{1, 0, 0, 0, 1, 0, 1, 0, 0, 1}
	if flags, doubtful := kernels.ReferenceFlags(p, b); !slices.Equal(flags, wantFlags) ||
		!slices.Equal(b.Flags, wantFlags) || slices.Contains(doubtful, true) {
		t.Fatalf("the reference flags %v and the CPU %v, want %v; doubtful: %v", flags, b.Flags, wantFlags, doubtful)
	}
	for name, got := range all {
		for baseline, want := range []float64{4 * 9, 0, 4 * 16, 0, 0, 0} {
			if math.Abs(17*real(got[baseline])-want) > 1e-9 {
				t.Errorf("%s: baseline %d sums to %v, want %g", name, baseline, 17*got[baseline], want)
			}
		}
	}
	// One station is left in each of 16 spectra, and none in the last.
	wantBeams := []float64{(4*16 + 4*9) / 16.0, (4*16 + 4*9) / 16.0, 4 * 9 / 8.0, 4 * 16 / 8.0}
	for beam, got := range kernels.ReferenceBeams(p, b) {
		if got != wantBeams[beam] || float64(b.Beams[beam]) != got {
			t.Errorf("beam %d is %g in the reference and %g on the CPU, want %g", beam, got, b.Beams[beam], wantBeams[beam])
		}
	}

	p.Kurtosis = evenLimits(8, 1.5, 2.009)
	if _, doubtful := kernels.ReferenceFlags(p, b); !slices.Equal(doubtful[:6], []bool{false, true, false, true, false, false}) {
		t.Errorf("with a limit near r = 2, these are doubtful: %v", doubtful)
	}
}

func TestChannelZeroOfRealSamplesIsFlaggedOnlyByBlanking(t *testing.T) {
	p, b := recorded(kernels.FilterBank{Channels: 2, Taps: 1, MaxSpectra: 8, Real: true}, []bool{false},
		func(_ int, n int64) []float64 { return []float64{float64(n & 3)} })
	p.Kurtosis, b.Flags = evenLimits(8, 1.5, 3), make([]byte, 2)
	for _, blanked := range [][]bool{nil, {true, false}} {
		p.Lanes[0].Blanked[0] = blanked
		means(t, p, b)
		want := []byte{byte(len(blanked) / 2), 1}
		if flags, _ := kernels.ReferenceFlags(p, b); !slices.Equal(flags, want) || !slices.Equal(b.Flags, want) {
			t.Errorf("with blanking %v, the reference flags %v and the CPU %v", blanked, flags, b.Flags)
		}
	}
}
