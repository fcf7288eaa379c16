package main

import (
	"fmt"
	"math"
	"math/cmplx"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/format/sigproc"
	"github.com/skyledger/skyledger/internal/format/uvh5"
	"github.com/skyledger/skyledger/internal/testenv"
)

// The sky is a tone near the centre of each channel, one of them bright. The band's centre is on no grid.
const (
	skyCentreHz, skyRate   = 8400123456.0, 64000
	skyChannels, skyBright = 16, 5
)

// dish records the sky with a delay of c0 + c1 t, t being the time at the reference.
type dish struct {
	name, sideband string
	c0, c1         float64
}

func skyChannelHz(isComplex bool, c int) float64 {
	width := float64(skyRate) / skyChannels
	if !isComplex {
		width /= 2
	}
	return skyCentreHz + float64(c-skyChannels/2)*width
}

// record mixes the sky down as a receiver does: with an oscillator at the band's centre, or for real samples at its
// lower or its upper edge.
func (d dish) record(t *testing.T, isComplex bool) string {
	s := noiseStream()
	s.rate, s.bits, s.complex, s.station = skyRate, 16, isComplex, int(d.name[0])
	oscillator := skyCentreHz
	if !isComplex {
		oscillator += map[string]float64{"upper": -skyRate / 4, "lower": skyRate / 4}[d.sideband]
	}
	voltage := func(n int) (v complex128) {
		at := float64(n) / skyRate
		delay := (d.c0 + d.c1*at) / (1 - d.c1)
		for c := 2; c < skyChannels-1; c++ {
			hz, amplitude := skyChannelHz(isComplex, c)+float64(7*(c%5)), map[bool]float64{true: 4000, false: 1000}[c == skyBright]
			v += cmplx.Rect(amplitude, 2*math.Pi*((hz-oscillator)*at+hz*delay)+float64(c*c))
		}
		if d.sideband == "lower" {
			return cmplx.Conj(v)
		}
		return v
	}
	var frames [][]byte
	for n := range 16 {
		frames = append(frames, s.frame(0, n, func(i int) int {
			if !isComplex {
				return 32768 + int(math.Floor(real(voltage(i))))
			}
			v := voltage(i / 2)
			return 32768 + int(math.Floor([]float64{real(v), imag(v)}[i%2]))
		}))
	}
	return fileOf(t, d.name, frames...)
}

func fringesOfAllSidebands(t *testing.T, backend string) {
	// Shifts of 37, -90 and 4 samples, with fractions, and fringes of up to 25 turns a second.
	dishes := []dish{{"A", "upper", 37.3 / skyRate, 3e-9}, {"B", "lower", -90.45 / skyRate, -2e-9}, {"C", "lower", 4.8 / skyRate, 1e-9}}
	delays := "station, start, duration_s, c0, c1\n"
	for _, d := range dishes {
		delays += fmt.Sprintf("%s, %s, 10, %.17g, %g\n", d.name, vdifStart.Format(time.RFC3339), d.c0, d.c1)
	}
	for _, isComplex := range []bool{false, true} {
		files := map[string]string{}
		for _, d := range dishes {
			files[d.name] = d.record(t, isComplex)
		}
		for skipped, order := range [][]int{{0, 1, 2}, {1, 2, 0}, {2, 1, 0}} {
			config := fmt.Sprintf(`input: {sample_rate_hz: %d, frequencies_hz: [%f]}
start: %s
site: {longitude: 6deg, latitude: 50deg}
pointing: {ra: 1h, dec: 80deg, delays: %q}
channels: %d
block_duration: 70ms
beamformer: {time_integration: 16, beams: [{name: sum}]}
output: {visibilities: [arrow, uvh5]}
stations:
`, skyRate, skyCentreHz, vdifStart.Add(time.Duration(skipped)*time.Second/skyRate).Format(time.RFC3339Nano),
				fileOf(t, "delays.csv", []byte(delays)), skyChannels)
			for _, i := range order {
				d := dishes[i]
				config += fmt.Sprintf("  - {name: %s, enu_m: [%d, 0, 0], sidebands: [%s], sources: [%q]}\n", d.name, 10*i, d.sideband, files[d.name])
			}
			out := replayed(t, fileOf(t, "c.yaml", []byte(config)), "--backend", backend)
			if r := balancedReport(t, out); len(r.Faults) > 0 {
				t.Fatalf("faults: %+v", r.Faults)
			}
			t.Logf("complex %v, order %v: worst phase %.2f degrees", isComplex, order, wantFringes(t, out))
			wantTrueFrequencies(t, out, isComplex)
		}
	}
}

func wantFringes(t *testing.T, out string) (worst float64) {
	t.Helper()
	vis := visibilityRows(t, out)[0].Vis
	at := func(baseline, c int) complex128 {
		i := 2 * (baseline*skyChannels + c)
		return complex(float64(vis[i]), float64(vis[i+1]))
	}
	for c := 2; c < skyChannels-1; c++ {
		for baseline := range 6 {
			// The fringe that is left, of tones up to 28 Hz off their channel's centre, is 0.1 degrees.
			ratio := at(baseline, c) / at(0, skyBright) * map[bool]complex128{true: 1, false: 16}[c == skyBright]
			if worst = max(worst, math.Abs(cmplx.Phase(ratio))*180/math.Pi); cmplx.Abs(ratio-1) > 0.01 {
				t.Errorf("baseline %d, channel %d: %v of the expected visibility", baseline, c, ratio)
			}
		}
	}
	return worst
}

func wantTrueFrequencies(t *testing.T, out string, isComplex bool) {
	t.Helper()
	names, _ := filepath.Glob(filepath.Join(out, "*.uvh5"))
	visibilities, err := uvh5.Open(names[0])
	if err != nil {
		t.Fatal(err)
	}
	defer visibilities.Close()
	want := skyChannelHz(isComplex, skyBright)
	if got := visibilities.Header().FrequenciesHz[skyBright]; got != want {
		t.Errorf("UVH5 has the bright tone at %f Hz, not %f", got, want)
	}
	beam, err := sigproc.Open(filepath.Join(out, "beams", "sum.fil"))
	if err != nil {
		t.Fatal(err)
	}
	defer beam.Close()
	spectra := make([]float32, 10*skyChannels)
	if _, err := beam.Read(spectra); err != nil {
		t.Fatal(err)
	}
	last := spectra[9*skyChannels:]
	if got := beam.Header.FirstHz + float64(slices.Index(last, slices.Max(last)))*beam.Header.StepHz; math.Abs(got-want) > 0.01 {
		t.Errorf("the beam has the bright tone at %f Hz, not %f", got, want)
	}
}

func TestAllSidebandsGiveFringesAtTheirTrueFrequencies(t *testing.T) { fringesOfAllSidebands(t, "cpu") }

func TestCUDAGivesFringesOfAllSidebands(t *testing.T) {
	if _, err := cuda.Open(); err != nil {
		testenv.Lack(t, "gpu", "no GPU: "+err.Error())
	}
	fringesOfAllSidebands(t, "cuda")
}
