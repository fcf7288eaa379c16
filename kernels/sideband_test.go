package kernels_test

import (
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/kernels/cpu"
)

const (
	receiverRateHz = 32e6
	middleHz       = 1408e6 // with it, every oscillator below makes whole turns in a second
)

// receiver models the electronics: it mixes the sky with an oscillator whose phase is zero at the absolute sample 0.
// Real samples have it on an edge of the band, and complex ones in the middle, with Q reversed if they are inverted.
func receiver(isReal, inverted bool, skyHz, earlySeconds float64, absolute int64) []float64 {
	oscillatorHz := middleHz
	if isReal {
		oscillatorHz -= receiverRateHz / 4
		if inverted {
			oscillatorHz += receiverRateHz / 2
		}
	}
	im, re := math.Sincos(2 * math.Pi * (skyHz*earlySeconds + (skyHz-oscillatorHz)*float64(absolute)/receiverRateHz))
	switch {
	case isReal:
		return []float64{re}
	case inverted:
		return []float64{re, -im}
	}
	return []float64{re, im}
}

// recorded is a plan and a block of float32 samples, all valid, with room for shifts of up to 500.
func recorded(
	bank kernels.FilterBank, inverted []bool, sample func(station int, n int64) []float64,
) (*kernels.Plan, *kernels.Block) {
	const margin = 500
	parts, frames := len(sample(0, 0)), bank.Window()+bank.MaxSpectra*bank.Stride()+2*margin
	p := &kernels.Plan{
		Stations: len(inverted), Correlator: bank, SampleRateHz: receiverRateHz, MaxFrames: frames, MaxCells: 1,
		Format: kernels.Format{Bits: 32, Pols: 1, FrameSamples: 1, Real: bank.Real, Packing: &kernels.Packing{Imag: 32}},
		Lanes:  []kernels.Lane{{FrameBytes: 4 * parts, CentresHz: []float64{middleHz}}},
	}
	b := &kernels.Block{Correlate: kernels.Spectra{Count: bank.MaxSpectra}, Visibilities: make([]float32, p.VisibilityFloats())}
	for station, lower := range inverted {
		in, valid := kernels.Input{First: bank.WindowStart(0) - margin}, kernels.NewMask(bank.MaxSpectra)
		for n := range int64(frames) {
			in.Frames[0] = append(in.Frames[0], floats(sample(station, in.First+n)...)...)
		}
		valid.Set(0, bank.MaxSpectra)
		p.Lanes[0].Starts, p.Lanes[0].Inverted = append(p.Lanes[0].Starts, []int{0}), append(p.Lanes[0].Inverted, []bool{lower})
		b.Inputs, b.Correlate.Valid = append(b.Inputs, in), append(b.Correlate.Valid, valid)
		b.Peak = max(b.Peak, kernels.FloatPeak(in.Frames[0]))
	}
	return p, b
}

// means returns a block's mean visibilities twice: from the reference, and from the CPU backend.
func means(t *testing.T, p *kernels.Plan, b *kernels.Block) map[string][]complex128 {
	t.Helper()
	mustFit(t, p, b)
	backend, err := cpu.Open(p, cpu.Options{Threads: 1})
	if err == nil {
		_, err = backend.Trace(b)
	}
	if err != nil {
		t.Fatal(err)
	}
	count, all := complex(float64(b.Correlate.Count), 0), map[string][]complex128{}
	for i, sum := range kernels.Reference(p, b) {
		all["reference"] = append(all["reference"], sum/count)
		all["cpu"] = append(all["cpu"], complex128(complex(b.Visibilities[2*i], b.Visibilities[2*i+1]))/count)
	}
	return all
}

// skyHz is the centre of one of 16 channels, from the lower edge of the band.
func skyHz(isReal bool, channel float64) float64 {
	widthHz := receiverRateHz
	if isReal {
		widthHz /= 2
	}
	return middleHz - widthHz/2 + channel*widthHz/16
}

func TestAToneLandsInItsChannelInEitherSideband(t *testing.T) {
	for i := range 8 {
		isReal, inverted, channel := i&1 != 0, i&2 != 0, []int{3, 14}[i/4]
		bank := kernels.FilterBank{Channels: 16, Taps: 16, MaxSpectra: 4, Real: isReal}
		p, b := recorded(bank, []bool{inverted}, func(_ int, n int64) []float64 {
			return receiver(isReal, inverted, skyHz(isReal, float64(channel)+0.1), 0, n)
		})
		if got := middleHz + bank.OffsetHz(channel, receiverRateHz); got != skyHz(isReal, float64(channel)) {
			t.Errorf("real %t: channel %d is said to lie at %g Hz", isReal, channel, got)
		}
		for name, powers := range means(t, p, b) {
			for c, power := range powers {
				if c == channel && real(power) < 1 || c != channel && real(power) > 1e-6 {
					t.Errorf("%s, real %t, inverted %t: a tone in channel %d gives channel %d the power %g",
						name, isReal, inverted, channel, c, real(power))
				}
			}
		}
	}
}

func TestADelayedSkyHasNoPhaseAfterTrackingWhateverTheSidebands(t *testing.T) {
	inverted, early := []bool{true, false, true, false}, []float64{101.3, -37.2, -250.4, 12.45} // in samples
	for i := range 4 {
		isReal, origin := i&1 != 0, int64(1000+i/2)
		t.Run(fmt.Sprintf("real=%t,origin=%d", isReal, origin), func(t *testing.T) {
			bank := kernels.FilterBank{Channels: 16, Taps: 16, MaxSpectra: 6, Real: isReal}
			p, b := recorded(bank, inverted, func(station int, n int64) (sum []float64) {
				for c := 1; c < 16; c++ {
					x := receiver(isReal, inverted[station], skyHz(isReal, float64(c)), early[station]/receiverRateHz, origin+n)
					for part, before := range sum {
						x[part] += before
					}
					sum = x
				}
				return sum
			})
			b.OddOrigin, b.Delays = origin%2 != 0, []kernels.DelayCell{{To: 1000}}
			for _, samples := range early {
				b.Delays[0].Stations = append(b.Delays[0].Stations,
					kernels.Delay{Shift: int64(math.Round(samples)), Seconds: [3]float64{samples / receiverRateHz}})
			}
			for name, all := range means(t, p, b) {
				for j, v := range all {
					if j%16 > 0 && (math.Abs(cmplx.Phase(v)) > 1e-3 || cmplx.Abs(v) < 1) {
						t.Fatalf("%s: baseline %d has %v in channel %d", name, j/16, v, j%16)
					}
				}
			}
		})
	}
}

func TestRealNoiseKeepsItsPowerInEveryChannel(t *testing.T) {
	for _, taps := range []int{1, 16} {
		random := rand.New(rand.NewPCG(1, 2))
		p, b := recorded(kernels.FilterBank{Channels: 4, Taps: taps, MaxSpectra: 5000, Real: true}, []bool{true},
			func(int, int64) []float64 { return []float64{3 * random.NormFloat64()} })
		for name, powers := range means(t, p, b) {
			// Four times the spread of channel 0, which has half the degrees of freedom.
			if slices.ContainsFunc(powers, func(v complex128) bool { return math.Abs(real(v)/9-1) > 0.08 }) {
				t.Errorf("%s, %d taps: a power of 9 gives %v", name, taps, powers)
			}
		}
	}
}
