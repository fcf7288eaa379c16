package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/cmplx"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/format/sigproc"
)

// Each input holds one tone of this amplitude in each subband, at the centre of one of toneChannels.
const (
	waveAmplitude = 8000
	waveChannel   = 11
	wavePackets   = 512
	waveBaseHz    = (waveChannel - toneChannels/2) * toneRateHz / toneChannels

	// waveTolerance allows for rounding the samples to integers, by up to 1e-4 of the amplitude, several times over.
	waveTolerance = 1e-3
)

func waveCentreHz(subband int) float64 { return float64(512+250+2*subband) * toneRateHz }

// wave is what a station makes of a tone that is 1 at the reference.
type wave func(subband, pol int, skyHz float64) complex128

func early(seconds, skyHz float64) complex128 { return cmplx.Rect(1, 2*math.Pi*skyHz*seconds) }

// waveFile records Y at half of X, and an eighth of a turn ahead of it.
func waveFile(t *testing.T, beamlets int, w wave) string {
	t.Helper()
	var data []byte
	for first := 0; first < wavePackets*lofar.PacketSamples; first += lofar.PacketSamples {
		data = lofar.NewHeader(noiseFirst+int64(first), 200, 16, beamlets).Append(data)
		for subband := range beamlets {
			for n := first; n < first+lofar.PacketSamples; n++ {
				for pol, source := range []complex128{1, cmplx.Rect(0.5, math.Pi/4)} {
					v := waveAmplitude * source * early(float64(n)/toneRateHz, waveBaseHz) *
						w(subband, pol, waveCentreHz(subband)+waveBaseHz)
					data = binary.LittleEndian.AppendUint16(data, uint16(int16(math.Round(real(v)))))
					data = binary.LittleEndian.AppendUint16(data, uint16(int16(math.Round(imag(v)))))
				}
			}
		}
	}
	return fileOf(t, "wave.raw", data)
}

func unchanged(int, int, float64) complex128 { return 1 }

// waveConfig has a station A at the site, which sees the tones as they are, and a station B with some more keys.
// With one tap, a tone's power in its channel is toneChannels times that in the samples.
func waveConfig(t *testing.T, b wave, keysOfB, rest string) string {
	t.Helper()
	return fileOf(t, "wave.yaml", fmt.Appendf(nil, `input: {nyquist_zone: 2, subbands: [250, 252]}
site: {longitude: 116.67, latitude: -26.7}
channels: %d
taps: 1
stations:
  - {name: A, enu_m: [0, 0, 0], sources: %q}
  - {name: B, enu_m: [4000, 3000, 0], sources: %q, %s}
%s
`, toneChannels, waveFile(t, 2, unchanged), waveFile(t, 2, b), keysOfB, rest))
}

const wavePower = toneChannels * waveAmplitude * waveAmplitude

// wantAligned checks that the baseline A-B sees the tones as A does alone.
func wantAligned(t *testing.T, out string) {
	t.Helper()
	rows, xy := visibilityRows(t, out), cmplx.Rect(0.5, math.Pi/4)
	if len(rows) != 2 {
		t.Fatalf("%d rows", len(rows))
	}
	for _, row := range rows {
		for product, want := range []complex128{1, xy, cmplx.Conj(xy), 0.25} {
			v := row.Vis[((toneChannels+waveChannel)*4+product)*2:]
			if got := complex(float64(v[0]), float64(v[1])) / wavePower; !(cmplx.Abs(got-want) < waveTolerance) {
				t.Errorf("subband %d, product %d: %.4f, want %.4f", row.Subband, product, got, want)
			}
		}
	}
}

func TestCalibrationUndoesWhatItDescribes(t *testing.T) {
	gains := fileOf(t, "gains.csv", []byte("B,1,Y,1.6,-1.2\n"))
	b := func(subband, pol int, skyHz float64) complex128 {
		v := early(-31.3e-6+[]float64{30e-9, -50e-9}[pol], skyHz) * cmplx.Rect(1, []float64{0.3, 1.1}[pol])
		if subband == 1 && pol == 1 {
			v /= 1.6 - 1.2i
		}
		return v
	}
	wantAligned(t, replayed(t, waveConfig(t, b, "clock_offset: -31.3us, delay: [30ns, -50ns], phase: [0.3rad, 1.1rad]",
		fmt.Sprintf("calibration: {gains: %q}", gains))))
}

// twoPointings are at an elevation of 60 degrees in the east and in the south.
const twoPointings = `pointings:
  - {name: east, azimuth: 90, elevation: 60, subbands: 0}
  - {name: south, azimuth: 180, elevation: 60, subbands: 1}
`

func fromTwoPointings(subband, _ int, skyHz float64) complex128 {
	return early([]float64{4000, -3000}[subband]*0.5/299792458, skyHz)
}

func TestEachPointingHasItsOwnDelaysAndFiles(t *testing.T) {
	out := replayed(t, waveConfig(t, fromTwoPointings, "", twoPointings+`output: {visibilities: [arrow, uvh5]}
beamformer: {stokes: IQUV, time_integration: 8,
  beams: [{name: east, pointing: east}, {name: south, pointing: south}]}`))
	wantAligned(t, out)
	for subband, name := range []string{"east", "south"} {
		contentOf(t, out, "visibilities-"+name+".uvh5")
		r, err := sigproc.Open(filepath.Join(out, "beams", name+".fil"))
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		const channel, samples = toneChannels - 1 - waveChannel, 5 // the first has a station less
		values := make([]float32, samples*4*toneChannels)
		if n, err := r.Read(values); n != samples || r.Header.Channels != toneChannels ||
			math.Abs(r.Header.FirstHz+channel*r.Header.StepHz-waveCentreHz(subband)-waveBaseHz) > 1e-3 {
			t.Fatalf("%s: %d samples, %v, %+v", name, n, err, r.Header)
		}
		// Y leads X, so V = 2 Im XY* is negative. Two stations in phase double the power.
		for stokes, want := range []float64{1.25, 0.75, math.Sqrt(0.5), -math.Sqrt(0.5)} {
			got := float64(values[((samples-1)*4+stokes)*toneChannels+channel]) / (2 * wavePower)
			if !(math.Abs(got-want) < waveTolerance) {
				t.Errorf("%s, %c: %.4f, want %.4f", name, "IQUV"[stokes], got, want)
			}
		}
	}
}

func TestVoltagesReachDADAWithoutACorrelator(t *testing.T) {
	b := func(_, _ int, skyHz float64) complex128 { return fromTwoPointings(0, 0, skyHz) }
	out := replayed(t, waveConfig(t, b, "", `pointing: {azimuth: 90, elevation: 60}
correlator: {enabled: false}
beamformer: {stokes: XY, channels: 16, beams: [{name: v}]}`))
	balancedReport(t, out)
	if files, _ := filepath.Glob(filepath.Join(out, "visibilities*")); len(files) != 0 {
		t.Errorf("without a correlator there are %v", files)
	}
	const headerBytes, spectra = 4096, wavePackets * lofar.PacketSamples / toneChannels
	data := contentOf(t, out, "beams", "v.dada")
	values := make([][3][toneChannels][2]complex64, spectra) // the middle subband is a gap
	n, err := binary.Decode(data[headerBytes:], binary.LittleEndian, values)
	if err != nil || headerBytes+n != len(data) || !bytes.Contains(data[:headerBytes], []byte("2023-11-14-22:13:20")) {
		t.Fatalf("%d bytes, %v, and the header\n%s", len(data), err, bytes.TrimRight(data[:headerBytes], "\x00"))
	}
	// The tone turns a whole number of times in a spectrum. Either end has a station less.
	for m := 1; m < spectra-1; m++ {
		for slot, level := range []complex128{1, 0, 1} {
			for pol, want := range []complex128{level, level * cmplx.Rect(0.5, math.Pi/4)} {
				got := complex128(values[m][slot][waveChannel][pol]) / cmplx.Sqrt(2*wavePower)
				if !(cmplx.Abs(got-want) < waveTolerance) {
					t.Fatalf("spectrum %d, slot %d, polarisation %d: %.4f, want %.4f", m, slot, pol, got, want)
				}
			}
		}
	}
}

func TestABeamSampleLongerThanTheDataIsWarnedOf(t *testing.T) {
	config := waveConfig(t, unchanged, "", "beamformer: {beams: [{name: b}]}")
	for spectra, want := range map[int]bool{512: false, 513: true} {
		_, log := mustPipeline(t, "replay", config, "--backend=cpu", "--out", t.TempDir(),
			fmt.Sprint("--set=beamformer.time_integration=", spectra))
		if strings.Contains(log, "there are no beams") != want {
			t.Errorf("%d spectra in a sample: %s", spectra, log)
		}
	}
}

func TestAStationsPacketsNeedHoldOnlyItsOwnSlots(t *testing.T) {
	wide := waveFile(t, 5, func(subband, _ int, _ float64) complex128 { return complex(float64(subband/3), 0) })
	config := waveConfig(t, unchanged, "lanes: [0, 0], slots: [3, 4]", "")
	wantAligned(t, replayed(t, config, "--set", "stations.1.sources="+wide))
}

func TestDataWithoutAPolynomialHasNoWeight(t *testing.T) {
	// An integration is 2048 samples, 10.49 ms. With the 1 ms by which rows may fall short, B lacks just the second.
	delays := fileOf(t, "delays.csv", []byte(`A, 2023-11-14T22:13:20Z, 1, 0, 0
B, 2023-11-14T22:13:20Z, 0.00948576, 0, 0
B, 2023-11-14T22:13:20.02197152Z, 0.00848576, 0, 0
`))
	out := replayed(t, waveConfig(t, unchanged, "", fmt.Sprintf(`pointing: {delays: %q}
correlator: {integration: 10.48576ms}
beamformer: {beams: [{name: b}]}`, delays)))
	var weights []float32
	for _, row := range visibilityRows(t, out) {
		if row.Subband == 0 {
			weights = append(weights, row.Weight[waveChannel], row.Weight[toneChannels+waveChannel])
		}
	}
	if !slices.Equal(weights, []float32{1, 1, 1, 0, 1, 1, 1, 0}) { // B's rows also end with the third
		t.Errorf("the weights of A-A and A-B are %v", weights)
	}
	if s := balancedReport(t, out).Stations; s[0].Good != s[0].Expected || s[1].Flagged["invalid"] != 2*2*2048 {
		t.Errorf("%+v", s)
	}
	if mask := contentOf(t, out, "beams", "b.mask.csv"); !bytes.Contains(mask, []byte("\n128,0000000000128,")) {
		t.Errorf("the mask is\n%s", mask)
	}
}
