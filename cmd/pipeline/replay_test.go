package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/testenv"
)

func irishLane(t *testing.T, lane int) string {
	t.Helper()
	path, err := filepath.Abs(testenv.Shared(t, fmt.Sprintf("data/lofar/IE613_udp_1613%d.2022-06-29T013000.raw", lane)))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func matchNumpy(t *testing.T, backend string, tolerance float64) {
	t.Helper()
	var want struct {
		Spectra  float64                 `json:"valid_spectra"`
		Beamlets map[int][][4][2]float64 `json:"beamlets"`
	}
	answers := contentOf(t, testenv.Shared(t, "data/lofar/IE613_udp_16130.expected.json"))
	if err := json.Unmarshal(answers, &want); err != nil || len(want.Beamlets) == 0 {
		t.Fatal("no beamlets: ", err)
	}
	out := t.TempDir()
	stdout, _ := mustPipeline(t, "replay", irishLane(t, 0), "--backend", backend, "--channels", "64", "--out", out)
	// A fault could hand the work to the CPU unseen.
	if r := balancedReport(t, out); len(r.Faults) > 0 || !strings.Contains(stdout, "the "+backend+" backend") {
		t.Fatalf("%s did not do the work:\n%s", backend, stdout)
	}
	rows := visibilityRows(t, out)
	if len(rows) != 122 {
		t.Fatalf("%d rows for 122 beamlets", len(rows))
	}
	for beamlet, channels := range want.Beamlets {
		var difference, norm float64
		for i, got := range rows[beamlet].Vis {
			value := channels[i/8][i/2%4][i%2]
			difference, norm = math.Hypot(difference, float64(got)-value), math.Hypot(norm, value)
		}
		t.Logf("beamlet %d: relative error %.2g", beamlet, difference/norm)
		if !(difference/norm <= tolerance) {
			t.Errorf("beamlet %d is off by more than %g", beamlet, tolerance)
		}
		const spectraInASecond = 3052
		if got := math.Round(float64(rows[beamlet].Weight[0]) * spectraInASecond); got != want.Spectra {
			t.Errorf("beamlet %d has the weight of %v spectra, not %v", beamlet, got, want.Spectra)
		}
	}
}

// The answers have seven digits, as float32 does.
func TestRealRecordingMatchesNumpyOnTheCPU(t *testing.T) { matchNumpy(t, "cpu", 1e-5) }

// Spectra are rounded to fp16, which is good to 5e-4.
func TestCUDAMatchesNumpyOnARealRecording(t *testing.T) {
	if _, err := cuda.Open(); err != nil {
		testenv.Lack(t, "gpu", "no GPU: "+err.Error())
	}
	matchNumpy(t, "cuda", 1e-3)
}

func TestFourRealLanesReplayAsOneStation(t *testing.T) {
	text := fmt.Sprintf("input: {nyquist_zone: 2, subbands: [12..499]}\nstations:\n  - name: IE613\n"+
		"    sources: [%q, %q, %q, %q]\n", irishLane(t, 0), irishLane(t, 1), irishLane(t, 2), irishLane(t, 3))
	out := replayed(t, fileOf(t, "irish.yaml", []byte(text)))
	// Lane 2 starts and ends one packet before the others.
	if s := balancedReport(t, out).Stations; len(s) != 1 || s[0].Good != 488*4096 || s[0].Flagged["missing"] != 488*16 {
		t.Errorf("%+v", s)
	}
	rows := visibilityRows(t, out)
	if len(rows) != 488 {
		t.Fatalf("%d rows for 488 subbands", len(rows))
	}
	for lane := range 4 {
		for slot, alone := range visibilityRows(t, replayed(t, irishLane(t, lane),
			"--set", "start=2022-06-29T01:30:00.0000512Z")) {
			subband := 122*lane + slot
			row := rows[subband]
			if row.Subband != subband || row.FrequencyHz != 100e6+195312.5*float64(12+subband) {
				t.Fatalf("row %d is subband %d at %v Hz", subband, row.Subband, row.FrequencyHz)
			}
			if !row.Time.Equal(alone.Time) || !slices.Equal(row.Vis, alone.Vis) || !slices.Equal(row.Weight, alone.Weight) {
				t.Fatalf("subband %d differs from slot %d of lane %d alone", subband, slot, lane)
			}
		}
	}
}

func TestReportGivesExactlyTheSkysMissingSamples(t *testing.T) {
	var truth struct {
		Stations []string         `json:"stations"`
		Samples  int64            `json:"samples_per_station"`
		Missing  map[string]int64 `json:"missing_samples"`
	}
	if err := json.Unmarshal(contentOf(t, testenv.Shared(t, "data/sky/truth.json")), &truth); err != nil {
		t.Fatal(err)
	}
	args := []string{"--channels", "16", "--integration", "50ms"}
	for _, name := range truth.Stations {
		args = append(args, testenv.Shared(t, "data/sky/"+name+".raw"))
	}
	r := balancedReport(t, replayed(t, args...))
	if !r.Complete || len(r.Stations) != len(truth.Stations) {
		t.Fatalf("%+v", r)
	}
	for i, s := range r.Stations {
		missing := truth.Missing[s.Name]
		if s.Name != truth.Stations[i] || s.Expected != truth.Samples || s.Flagged["missing"] != missing ||
			s.Good != truth.Samples-missing {
			t.Errorf("%+v; want %d missing of %d", s, missing, truth.Samples)
		}
	}
}

func TestCompressionJunkAndTheResolvedConfigChangeNoResult(t *testing.T) {
	data, junk := noisePackets(t, noiseFirst, 400), bytes.Repeat([]byte("\x03junk\x00"), 500)
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		t.Fatal(err)
	}
	flags := []string{"--channels", "8", "--taps", "4", "--integration", "10ms"}
	plain, middle := replayed(t, append(flags, fileOf(t, "a.raw", data))...), 150*noisePacketBytes
	littered := replayed(t, append(flags, fileOf(t, "a.raw", junk, data[:middle], junk, data[middle:]))...)
	for name, out := range map[string]string{
		"zstd":     replayed(t, append(flags, fileOf(t, "a.raw.zst", encoder.EncodeAll(data, nil)))...),
		"junk":     littered,
		"resolved": replayed(t, filepath.Join(plain, "config.resolved.yaml")),
	} {
		if !bytes.Equal(contentOf(t, out, "visibilities.arrows"), contentOf(t, plain, "visibilities.arrows")) {
			t.Errorf("%s: the visibilities differ", name)
		}
		if r := balancedReport(t, out); !r.Complete || r.Stations[0].Good != 400*noisePacketSamples {
			t.Errorf("%s: %+v", name, r)
		}
	}
	counted := fmt.Sprintf(`"junk_bytes": %d`, 2*len(junk))
	if stdout, _ := mustPipeline(t, "report", littered, "--json"); !strings.Contains(stdout, counted) {
		t.Errorf("no %s in\n%s", counted, stdout)
	}
}

func TestARunIsNeverOverwrittenUnasked(t *testing.T) {
	out := replayed(t, fileOf(t, "old.raw", noisePackets(t, noiseFirst, 100)))
	notes, recording := filepath.Join(out, "notes.txt"), fileOf(t, "new.raw", noisePackets(t, noiseFirst, 200))
	if err := os.WriteFile(notes, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		args          []string
		code          int
		says, station string
	}{
		{[]string{recording}, 2, "--overwrite", "old"},
		{[]string{recording + ".absent", "--overwrite"}, 1, "absent", "old"},
		{[]string{recording, "--overwrite"}, 0, "", "new"},
	} {
		_, stderr, code := pipeline(t, append([]string{"replay", "--backend", "cpu", "--out", out}, c.args...)...)
		r := balancedReport(t, out)
		if code != c.code || !strings.Contains(stderr, c.says) || !r.Complete || r.Stations[0].Name != c.station {
			t.Errorf("%v: exit code %d, %+v\n%s", c.args, code, r, stderr)
		}
	}
	if string(contentOf(t, notes)) != "mine" {
		t.Error("a file of the user's was changed")
	}
}
