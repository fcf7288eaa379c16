package kernels_test

import (
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/kernels"
)

const (
	rateHz    = 195312.5
	centreHz  = 150_012_345.0 // no multiple of the rate
	amplitude = 20000.0

	// rounding bounds the relative error that whole samples leave in a tone of that amplitude, with a margin of 3.
	rounding = 1e-4
)

// received is sample n of a tone at a frequency on the sky, at a station that receives it tau seconds early.
func received(skyHz, tau float64, n int64) complex128 {
	return cmplx.Rect(amplitude, 2*math.Pi*((skyHz-centreHz)*float64(n)/rateHz+math.Mod(skyHz*tau, 1)))
}

func channelHz(channel, channels int) float64 {
	return centreHz + float64(channel-channels/2)*rateHz/float64(channels)
}

// narrow keeps count of an observed block's spectra, from the middle, so that its frames leave room for shifts.
func narrow(p *kernels.Plan, b *kernels.Block, count int) {
	p.SampleRateHz, p.Lanes[0].CentresHz, p.MaxCells = rateHz, []float64{centreHz}, 8
	b.Correlate.First, b.Correlate.Count = int64(b.Correlate.Count-count)/2, count
	for i := range b.Correlate.Valid {
		b.Correlate.Valid[i] = kernels.NewMask(count)
		b.Correlate.Valid[i].Set(0, count)
	}
}

func TestTrueDelaysLeaveNoPhaseEvenWhereTheShiftChanges(t *testing.T) {
	// The fringe turns at 15 Hz, so τ at the edge of a 16-channel spectrum would be 4e-3 radians from τ at its centre.
	tau := func(station int, seconds float64) float64 {
		return []float64{0, 3.3e-3, -2.1e-3}[station] + []float64{0, 1, -0.7}[station]*seconds*(1e-7+1e-6*seconds)
	}
	for _, c := range []struct{ channels, taps, channel int }{{1, 1, 0}, {16, 8, 3}, {16, 8, 13}, {16, 1, 8}} {
		const spectra = 40
		skyHz := channelHz(c.channel, c.channels)
		bank := kernels.FilterBank{Channels: c.channels, Taps: c.taps, MaxSpectra: spectra + 1400/c.channels}
		p, b := observe(t, 3, 1, bank, func(station, _ int, n int64) complex128 {
			return received(skyHz, tau(station, (float64(n)+0.5)/rateHz), n)
		})
		narrow(p, b, spectra)
		length := int64(spectra*c.channels/3 + 1)
		for i := range int64(3) {
			cell := kernels.DelayCell{From: b.Correlate.First*int64(c.channels) + i*length}
			cell.To = cell.From + length
			for station := range 3 {
				// A wavefront is labelled by when it passes the reference, and this station recorded it τ before.
				const h = 1e-3
				at := func(s float64) float64 { s += float64(cell.From) / rateHz; return tau(station, s-tau(station, s)) }
				cell.Stations = append(cell.Stations, kernels.Delay{
					Shift:   int64(math.Floor(at(0)*rateHz)) + i%2*int64(min(station, 1)),
					Seconds: [3]float64{at(0), (at(h) - at(-h)) / (2 * h), (at(h) - 2*at(0) + at(-h)) / (2 * h * h)},
				})
			}
			b.Delays = append(b.Delays, cell)
		}
		sums := reference(t, p, b)
		for _, pair := range [][2]int{{0, 1}, {0, 2}, {1, 2}} {
			ratio := sums[kernels.Baseline(pair[0], pair[1])*c.channels+c.channel] / sums[c.channel]
			// A shift up to a sample from τW moves the fringe by up to 15 Hz / W: 5e-4 radians at each station.
			if cmplx.Abs(ratio-1) > 1e-3 {
				t.Errorf("%+v: baseline %v has %.5f of the autocorrelation", c, pair, ratio)
			}
		}
	}
}

func TestCalibrationUndoesAnInstrumentsGainDelayAndBandpass(t *testing.T) {
	const channels, channel, cable = 8, 1, 2e-6
	skyHz, gain := channelHz(channel, channels), cmplx.Rect(0.5, 1)
	p, b := observe(t, 2, 2, kernels.FilterBank{Channels: channels, Taps: 1, MaxSpectra: 1},
		func(station, pol int, n int64) complex128 {
			if station == 1 && pol == 0 {
				return gain * received(skyHz, cable, n)
			}
			return received(skyHz, 0, n)
		})
	inverse := 1 / (gain * cmplx.Rect(1, 2*math.Pi*centreHz*cable))
	p.SampleRateHz, p.Correlator.Bandpass = rateHz, []float32{1, 3, 1, 1, 1, 1, 1, 1}
	b.Calibration = &kernels.Calibration{
		Gains:         [][2]float32{{1, 0}, {1, 0}, {float32(real(inverse)), float32(imag(inverse))}, {1, 0}},
		DelaysSeconds: []float64{0, 0, cable, 0},
	}
	sums := reference(t, p, b)
	for baseline := range 3 {
		for product, sum := range sums[(baseline*channels+channel)*4:][:4] {
			if ratio := sum / (9 * channels * amplitude * amplitude); cmplx.Abs(ratio-1) > 2*rounding {
				t.Errorf("baseline %d, product %d has %.5f of the tone's power", baseline, product, ratio)
			}
		}
	}
}

func TestWithinCountsTheCentresInACell(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		first, count, length := random.Int64N(10), random.IntN(12), 1+random.IntN(9)
		cell := kernels.DelayCell{From: random.Int64N(120) - 20}
		cell.To = cell.From + 1 + random.Int64N(60)
		from, to := cell.Within(first, count, length)
		for i := -1; i <= count; i++ {
			centre := (float64(first) + float64(i) + 0.5) * float64(length)
			inside := 0 <= i && i < count && float64(cell.From) <= centre && centre < float64(cell.To)
			if inside != (from <= i && i < to) {
				t.Fatalf("%+v holds [%d, %d) of %d items of %d from %d", cell, from, to, count, length, first)
			}
		}
	}
}

// steered is a plan and a block with both passes, delays and calibration. Its frames allow shifts of ±4.
func steered(t *testing.T) (*kernels.Plan, *kernels.Block) {
	t.Helper()
	p, b := observe(t, 2, 2, kernels.FilterBank{Channels: 2, Taps: 2, MaxSpectra: 12}, noise)
	narrow(p, b, 8)
	beamform(p, b, kernels.StokesI, 2, kernels.Beams{Coherent: 1, Incoherent: true})
	b.Calibration = &kernels.Calibration{Gains: make([][2]float32, 4), DelaysSeconds: []float64{0, 0, 0, 1e-9}}
	for i := range int64(2) {
		b.Delays = append(b.Delays, kernels.DelayCell{
			From: 4 + 8*i, To: 12 + 8*i, Stations: []kernels.Delay{{}, {Shift: 4 - 8*i}}, Beams: [][]float64{{0, 0}},
		})
	}
	return p, b
}

func TestValidateNamesWhatIsWrongWithDelaysAndBeams(t *testing.T) {
	for want, spoil := range map[string]func(*kernels.Plan, *kernels.Beamformer){
		"<nil>":               func(p *kernels.Plan, _ *kernels.Beamformer) { p.Correlator = kernels.FilterBank{} },
		"65 pointings":        func(p *kernels.Plan, _ *kernels.Beamformer) { p.Pointings = 65 },
		"a sample rate":       func(p *kernels.Plan, _ *kernels.Beamformer) { p.SampleRateHz = math.NaN() },
		"frequencies for 0":   func(p *kernels.Plan, _ *kernels.Beamformer) { p.Lanes[0].CentresHz = nil },
		"one of 1 pointings":  func(p *kernels.Plan, _ *kernels.Beamformer) { p.Lanes[0].Pointings = []int{1} },
		"a bandpass of 1":     func(p *kernels.Plan, _ *kernels.Beamformer) { p.Correlator.Bandpass = []float32{1} },
		"beams for 1":         func(p *kernels.Plan, _ *kernels.Beamformer) { p.Pointings = 2 },
		"two polarisations":   func(p *kernels.Plan, f *kernels.Beamformer) { p.Format.Pols, f.Stokes = 1, "IQUV" },
		`kind "Q"`:            func(_ *kernels.Plan, f *kernels.Beamformer) { f.Stokes = "Q" },
		"samples of 5":        func(_ *kernels.Plan, f *kernels.Beamformer) { f.Average = 5 },
		"samples of 0":        func(_ *kernels.Plan, f *kernels.Beamformer) { f.Average = 0 },
		"averaged in time":    func(_ *kernels.Plan, f *kernels.Beamformer) { f.Stokes, f.Beams[0].Incoherent = "XY", false },
		"summed incoherently": func(_ *kernels.Plan, f *kernels.Beamformer) { f.Stokes, f.Average = "XY", 1 },
		"no stations":         func(_ *kernels.Plan, f *kernels.Beamformer) { f.Stations = nil },
		"station 2 is not":    func(_ *kernels.Plan, f *kernels.Beamformer) { f.Stations[1] = 2 },
		"out of order":        func(_ *kernels.Plan, f *kernels.Beamformer) { slices.Reverse(f.Stations) },
		"1025 coherent":       func(_ *kernels.Plan, f *kernels.Beamformer) { f.Beams[0].Coherent = 1025 },
		"beamformer: 3 chan":  func(_ *kernels.Plan, f *kernels.Beamformer) { f.Bank.Channels = 3 },
	} {
		p, _ := steered(t)
		spoil(p, p.Beamformer)
		if err := p.Validate(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCheckNamesWhatIsWrongWithDelaysAndBeams(t *testing.T) {
	for want, spoil := range map[string]func(*kernels.Plan, *kernels.Block){
		"<nil>":               func(*kernels.Plan, *kernels.Block) {},
		"3 gains":             func(_ *kernels.Plan, b *kernels.Block) { b.Calibration.Gains = b.Calibration.Gains[1:] },
		"0 delays for 4":      func(_ *kernels.Plan, b *kernels.Block) { b.Calibration.DelaysSeconds = nil },
		"need a sample rate":  func(p *kernels.Plan, _ *kernels.Block) { p.SampleRateHz = 0 },
		"2 cells":             func(p *kernels.Plan, _ *kernels.Block) { p.MaxCells = 1 },
		"does not follow":     func(_ *kernels.Plan, b *kernels.Block) { b.Delays[1].From++ },
		"cell 1 has 0":        func(_ *kernels.Plan, b *kernels.Block) { b.Delays[1].Stations = nil },
		"cell 0 lacks":        func(_ *kernels.Plan, b *kernels.Block) { b.Delays[0].Beams = nil },
		"delays do not cover": func(_ *kernels.Plan, b *kernels.Block) { b.Delays[0].From++ },
		"cover its spectra":   func(_ *kernels.Plan, b *kernels.Block) { b.Delays[1].To-- },
		"station 1 has valid": func(_ *kernels.Plan, b *kernels.Block) { b.Delays[0].Stations[1].Shift++ },
		"station 0 has valid": func(_ *kernels.Plan, b *kernels.Block) { b.Delays[1].Stations[0].Shift = -100 },
		"8 spectra from 3":    func(_ *kernels.Plan, b *kernels.Block) { b.Beamform.First++ },
		"7 spectra from 2":    func(_ *kernels.Plan, b *kernels.Block) { b.Beamform.Count-- },
		"not whole samples":   func(p *kernels.Plan, _ *kernels.Block) { p.Beamformer = nil },
		"1 masks":             func(_ *kernels.Plan, b *kernels.Block) { b.Beamform.Valid = b.Beamform.Valid[1:] },
		"room for 15 beam":    func(_ *kernels.Plan, b *kernels.Block) { b.Beams = b.Beams[1:] },
	} {
		p, b := steered(t)
		spoil(p, b)
		if err := p.Check(b); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
