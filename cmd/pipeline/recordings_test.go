package main

import (
	"encoding/json"
	"fmt"
	"math"
	"math/cmplx"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/format/arrowvis"
	"github.com/skyledger/skyledger/internal/format/sigproc"
	"github.com/skyledger/skyledger/internal/testenv"
)

func sharedRecording(t *testing.T, name string, expected any) string {
	t.Helper()
	path := must(filepath.Abs(testenv.Shared(t, "data/recordings/"+name)))
	if err := json.Unmarshal(contentOf(t, path+".expected.json"), expected); err != nil {
		t.Fatal(err)
	}
	return path
}

func setsOf(keys string) (args []string) {
	for key := range strings.FieldsSeq(keys) {
		args = append(args, "--set", "input."+key)
	}
	return args
}

func TestRealRecordingsReplayWithTheirTimesSamplesAndPowers(t *testing.T) {
	for name, keys := range map[string]string{
		"sample.vdif": "", "sample_edv1.vdif": "", "sample_legacy.vdif": "sample_rate_hz=32e6",
		"sample_mwa.vdif": "sample_rate_hz=1280000", "sample_arochime.vdif": "sample_rate_hz=390625",
		"sample.m5b":  "sample_rate_hz=32e6 channels=8 bits=2 date=2014-06-01",
		"sample.dada": "", "sample_meerkat.dada": "", "sample_mkbf.dada": "", "sample_puppi.raw": "",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var want struct {
				Start   time.Time `json:"start_time"`
				Exact   time.Time `json:"start_time_exact_from_utc_start"`
				Complex bool      `json:"complex"`
				Streams int64     `json:"streams"`
				Samples int64     `json:"samples_per_stream"`
				Power   float64   `json:"mean_power_all_streams"`
			}
			args := append(setsOf(keys), sharedRecording(t, name, &want))
			if !want.Exact.IsZero() {
				want.Start = want.Exact
			}
			replayed(t, args...)

			// A plain FFT of real samples keeps all their power but that of the upper edge, so that is compared loosely.
			channels, tolerance := "1", 1e-5
			if !want.Complex {
				channels, tolerance = "64", 0.03
			}
			out := replayed(t, append(args, "--channels", channels, "--taps", "1", "--integration", "100s")...)
			h, err := arrowvis.ReadHeader(filepath.Join(out, "visibilities.arrows"))
			if err != nil {
				t.Fatal(err)
			}
			rows, pols := visibilityRows(t, out), h.Polarisations
			var power float64
			for _, row := range rows {
				for i := range h.Channels * pols {
					share := 1.0
					if !want.Complex && i < pols { // on the lower edge, so half as wide
						share = 0.5
					}
					power += share * float64(row.Vis[2*(i/pols*pols*pols+i%pols*3)]) / float64(len(rows)*h.Channels*pols)
				}
			}
			start := rows[0].Time.Add(-time.Duration(math.Round(h.IntegrationSeconds / 2 * 1e9)))
			if math.Abs(power/want.Power-1) > tolerance || start.Sub(want.Start).Abs() > time.Nanosecond {
				t.Errorf("power %g from %v, not %g from %v", power, start, want.Power, want.Start)
			}
			wantAccounts(t, out, [3]int64{want.Streams / int64(pols) * want.Samples, 0, 0})
		})
	}
}

func TestRealRecordingsThatCannotBeReplayedSayWhy(t *testing.T) {
	for name, want := range map[string]string{
		"sample_vlbi.vdif": "the threads' clocks disagree by", "sample_drao_corrupted.vdif": "8 channels of 5 bits",
		"sample.m4": "Mark4", "stokes_ef.dada": "detected power", "sample_legacy.vdif": "input.sample_rate_hz",
		"sample_blc.raw": "no usable samples: it has no complete block", "sample_vegas.raw": "no usable samples",
	} {
		_, stderr, code := pipeline(t, "replay", testenv.Shared(t, "data/recordings/"+name), "--out", t.TempDir())
		if code == 0 || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit code %d and %s", name, code, stderr)
		}
	}
}

const (
	tartFile, tartAntennas = "tart_24thread_1bit.vdif", 24
	tartKeys               = "threads=stations sample_rate_hz=16368000"
)

// tartVisibilities sums the channels that hold the GPS signals, and normalises.
func tartVisibilities(t *testing.T, out string) func(a, b int) complex128 {
	t.Helper()
	if r := balancedReport(t, out); len(r.Faults) > 0 || len(r.Stations) != tartAntennas {
		t.Fatalf("the run was %+v", r)
	}
	vis := visibilityRows(t, out)[0].Vis
	sum := func(a, b int) (v complex128) {
		for c := 12; c <= 20; c++ {
			i := 2 * ((b*(b+1)/2+a)*32 + c)
			v += complex(float64(vis[i]), float64(vis[i+1]))
		}
		return v
	}
	return func(a, b int) complex128 { return sum(a, b) / cmplx.Sqrt(sum(a, a)*sum(b, b)) }
}

func matchTART(t *testing.T, backend string) {
	var want struct {
		Visibilities struct{ Values map[string][2]float64 }
	}
	args := append(setsOf(tartKeys), sharedRecording(t, tartFile, &want), "--backend", backend, "--channels", "32")
	got, worst := tartVisibilities(t, replayed(t, append(args, "--taps", "1")...)), 0.0
	for b := range tartAntennas {
		for a := range b {
			v := want.Visibilities.Values[fmt.Sprintf("%d-%d", a, b)]
			worst = max(worst, cmplx.Abs(got(a, b)-complex(v[0], -v[1]))) // theirs is the conjugate
		}
	}
	if t.Logf("worst of 276 visibilities: %.2g", worst); !(worst < 0.002) {
		t.Error("the visibilities are not those expected")
	}

	// Power iteration finds the phases of the brightest satellite.
	got = tartVisibilities(t, replayed(t, args...))
	var gains [tartAntennas]complex128
	gains[0] = 1
	for range 200 {
		var next [tartAntennas]complex128
		for a := range gains {
			for b, g := range gains {
				if v := got(min(a, b), max(a, b)); a <= b {
					next[a] += v * g / 4
				} else {
					next[a] += cmplx.Conj(v) * g / 4
				}
			}
		}
		gains = next
	}
	config := "input: {frequencies_hz: [1575.42e6]}\nbeamformer: {time_integration: 1000, beams: [{name: sum}, " +
		"{name: one, incoherent: true}]}\nstations:\n"
	for a, g := range gains {
		config += fmt.Sprintf("  - {name: a%d, sources: [%q], phase: %frad}\n", a, args[4], -cmplx.Phase(g))
	}
	args[4] = fileOf(t, "tart.yaml", []byte(config))
	out := replayed(t, args...)
	gain := tartPower(t, out, "sum") / tartPower(t, out, "one")
	// Noise keeps its level in a beam, and scatters by 0.3% here.
	if t.Logf("the beam has %.2f times an antenna's power", gain); !(gain > 2) {
		t.Error("the beam gains too little")
	}
}

func tartPower(t *testing.T, out, name string) (power float64) {
	t.Helper()
	beam, err := sigproc.Open(filepath.Join(out, "beams", name+".fil"))
	if err != nil {
		t.Fatal(err)
	}
	defer beam.Close()
	spectra := make([]float32, 16*32)
	if _, err := beam.Read(spectra); err != nil {
		t.Fatal(err)
	}
	for i, p := range spectra {
		if c := 31 - i%32; c >= 12 && c <= 20 {
			power += float64(p)
		}
	}
	return power
}

func TestTARTGivesItsFringesAndABeamOnTheCPU(t *testing.T) { matchTART(t, "cpu") }

func TestCUDAGivesTheFringesAndABeamOfTART(t *testing.T) {
	if _, err := cuda.Open(); err != nil {
		testenv.Lack(t, "gpu", "no GPU: "+err.Error())
	}
	matchTART(t, "cuda")
}
