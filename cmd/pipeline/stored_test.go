package main

import (
	"encoding/json"
	"errors"
	"io"
	"math"
	"math/cmplx"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format/arrowbeam"
	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/internal/format/sigproc"
	"github.com/skyledger/skyledger/internal/format/uvh5"
)

// These follow from testdata/stored/observation.yaml. The filter's gain for a tone is (Σh)² / Σh².
const (
	storedChannels, storedToneChannel = 16, 12
	storedTonePower                   = 400 * 17.7167
	storedIntegration                 = 10485760 * time.Nanosecond
	storedLostBlock                   = 5
)

func storedStart() time.Time { return time.Date(2025, 1, 15, 0, 0, 0, 0, time.UTC) }

func TestWhatEachReleaseStoredOpensWhole(t *testing.T) {
	archives, _ := filepath.Glob("testdata/stored/*.tar.gz")
	if len(archives) == 0 {
		t.Fatal("no stored runs")
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			dir := t.TempDir()
			if out, err := exec.CommandContext(t.Context(), "tar", "-xzf", archive, "-C", dir).CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			powers := filepath.Join(dir, "powers")
			wantStoredReport(t, powers, contentOf(t, dir, "report.json"))
			wantStoredVisibilities(t, powers)
			wantStoredBeam(t, powers)
			wantStoredVoltages(t, filepath.Join(dir, "voltages"))
			if !strings.Contains(archive, "5e732ba") {
				wantStoredFlags(t, filepath.Join(dir, "flagged"))
			}
			cfg, err := config.Load(filepath.Join(powers, "config.resolved.yaml"), nil)
			if err != nil || len(cfg.Stations) != 3 || cfg.Correlator.Integration != storedIntegration || cfg.Retries != 1 {
				t.Errorf("the config: %v, %+v", err, cfg)
			}
			// It exits with 1 unless the block's sums are those of the float64 reference.
			mustPipeline(t, "replay", filepath.Join(powers, "bundles", "block-5.bundle"), "--backend", "cpu")
		})
	}
}

// includes reports whether JSON has all that an earlier one had.
func includes(now, then any) bool {
	switch then := then.(type) {
	case map[string]any:
		now, ok := now.(map[string]any)
		for key := range then {
			ok = ok && includes(now[key], then[key])
		}
		return ok
	case []any:
		now, ok := now.([]any)
		return ok && slices.EqualFunc(now, then, includes)
	}
	return now == then
}

func wantStoredReport(t *testing.T, dir string, printedThen []byte) {
	r := balancedReport(t, dir)
	if c := r.Stations[2]; !r.Complete || len(r.Faults) != 2 || c.Expected != 2*16384 ||
		!reflect.DeepEqual(c.Flagged, map[string]int64{"missing": 2 * 1024, "gpu": 2 * 2048}) {
		t.Errorf("the report: %+v", r)
	}
	stdout, _ := mustPipeline(t, "report", dir, "--json")
	stdout = strings.ReplaceAll(stdout, dir, filepath.Base(dir)) // as make.sh named it
	var now, then any
	if err := errors.Join(json.Unmarshal([]byte(stdout), &now), json.Unmarshal(printedThen, &then)); err != nil || !includes(now, then) {
		t.Errorf("%v: the report was\n%s\nand is\n%s", err, printedThen, stdout)
	}
	for _, view := range [][]string{{}, {"--html", "-"}, {"--block", "5"}, {"--csv"}} {
		if stdout, _ := mustPipeline(t, append([]string{"report", dir}, view...)...); !strings.Contains(stdout, "gpu") {
			t.Errorf("report %v does not tell of the lost block:\n%s", view, stdout)
		}
	}
}

func wantStoredVisibilities(t *testing.T, dir string) {
	rows := visibilityRows(t, dir)
	if len(rows) != 8*2 {
		t.Fatalf("%d rows", len(rows))
	}
	// Of 128 spectra, either end of the run loses 8, and C's gap its own 64 and 8 on each side.
	spectraOfAC := []float32{120, 120, 56, 128, 128, 0, 128, 120}
	for i, want := range spectraOfAC {
		row, at := rows[2*i], 3*storedChannels+storedToneChannel
		power := complex128(complex(row.Vis[8*at], row.Vis[8*at+1])) / storedTonePower
		// The noise is 0.5% in the shortest integration.
		if row.Weight[at]*128 != want || want > 0 && !(cmplx.Abs(power-1) < 0.03) || row.FrequencyHz != 150e6 ||
			!row.Time.Equal(storedStart().Add(storedIntegration*time.Duration(2*i+1)/2)) {
			t.Errorf("integration %d, at %v: weight %v and %.3f of the tone", i, row.Time, row.Weight[at], power)
		}
	}
	stored := filepath.Join(dir, "visibilities.uvh5")
	same := func(path string) {
		r, err := uvh5.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		left := rows
		for integration, err := range r.Integrations() {
			for subband := 0; subband < 2 && err == nil; subband, left = subband+1, left[1:] {
				means, weights := integration.Subband(subband)
				if !slices.Equal(means, left[0].Vis) || !slices.Equal(weights, left[0].Weight) || !integration.Centre.Equal(left[0].Time) {
					t.Errorf("%s differs from the Arrow file at %v", path, integration.Centre)
				}
			}
		}
		if err := r.Close(); err != nil || len(left) > 0 {
			t.Errorf("%s lacks %d rows: %v", path, len(left), err)
		}
	}
	same(stored)
	same(exported(t, dir, "uvh5")[0])
	fromUVH5 := contentOf(t, exported(t, dir, "uvfits")[0])
	if err := os.Remove(stored); err != nil { // which leaves the Arrow file and geometry.json
		t.Fatal(err)
	}
	same(exported(t, dir, "uvh5", "--overwrite")[0])
	if !slices.Equal(contentOf(t, exported(t, dir, "uvfits", "--overwrite")[0]), fromUVH5) {
		t.Error("UVFITS differs between its two sources")
	}
}

func storedBeamRows(t *testing.T, dir string) (rows []arrowbeam.Row) {
	for row, err := range arrowbeam.Read(filepath.Join(dir, "beams", "centre.arrows")) {
		if err != nil {
			t.Fatal(err)
		}
		rows = append(rows, row)
	}
	return rows
}

func storedFilterbank(t *testing.T, dir string) (r *sigproc.Reader, values []float32, mask []beam.Stretch) {
	r, err := sigproc.Open(filepath.Join(dir, "beams", "centre.fil"))
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	values = make([]float32, 65*2*storedChannels)
	if n, err := r.Read(values); n != 64 || err != nil || !r.Header.Start.Equal(storedStart()) {
		t.Fatalf("%d samples from %v: %v", n, r.Header.Start, err)
	}
	for {
		stretch, err := r.NextStretch()
		if errors.Is(err, io.EOF) {
			return r, values, mask
		} else if err != nil {
			t.Fatal(err)
		}
		mask = append(mask, stretch)
	}
}

func wantStoredBeam(t *testing.T, dir string) {
	r, values, mask := storedFilterbank(t, dir)
	if len(mask) != 4 || mask[2].First != 8*storedLostBlock || mask[2].Samples != 8 || mask[2].State != beam.Filled {
		t.Errorf("the mask: %+v", mask)
	}
	whole, channel := 0, 2*storedChannels-1-storedToneChannel
	for _, row := range storedBeamRows(t, dir) {
		for i, weight := range row.Weight {
			if row.Subband != 0 || weight != 1 {
				continue
			}
			whole++
			exact, coded := float64(row.Data[storedToneChannel*row.Samples+i]), values[(int(row.First)+i)*r.Header.Channels+channel]
			if !(math.Abs(exact/(3*2*storedTonePower)-1) < 0.03 && math.Abs(float64(coded)-exact) <= r.Scales[channel].Step) {
				t.Errorf("sample %d of the beam is %v in Arrow, and %v in 8 bits", int(row.First)+i, exact, coded)
			}
		}
	}
	if whole != 64-1-6-8-1 {
		t.Errorf("%d samples of the beam have full weight", whole)
	}
	if fits := contentOf(t, exported(t, dir, "psrfits")[0]); len(fits) < len(values) {
		t.Errorf("PSRFITS of %d bytes", len(fits))
	}
}

// wantStoredVoltages finds the same power in both files: 32 spectra, of which the first 8 are invalid.
func wantStoredVoltages(t *testing.T, dir string) {
	balancedReport(t, dir)
	var sum float64
	for _, row := range storedBeamRows(t, dir) {
		for _, part := range row.Data {
			sum += float64(part) * float64(part)
		}
	}
	stdout, _ := mustPipeline(t, "inspect", filepath.Join(dir, "beams", "centre.dada"), "--json")
	var dada struct {
		Samples int       `json:"samples_per_stream"`
		Powers  []float64 `json:"mean_power"`
	}
	if err := json.Unmarshal([]byte(stdout), &dada); err != nil || dada.Samples != 32 || len(dada.Powers) != 4*storedChannels {
		t.Fatalf("%v in\n%s", err, stdout)
	}
	inDADA := 0.0
	for _, power := range dada.Powers {
		inDADA += 32 * power
	}
	if want := 24 * (3*2*storedTonePower + 4*storedChannels*8); !(math.Abs(sum/want-1) < 0.03 && math.Abs(inDADA/sum-1) < 1e-5) {
		t.Errorf("the voltages' power is %g in Arrow and %g in DADA, want %g", sum, inDADA, want)
	}
}

// wantStoredFlags has the tone flagged for being steady, and the middle of the second subband by its range.
func wantStoredFlags(t *testing.T, dir string) {
	flagged := []int{storedToneChannel, storedChannels / 2}
	if a := balancedReport(t, dir).Stations[0]; !reflect.DeepEqual(a.Flagged, map[string]int64{"rfi": 2 * (1024 - 16)}) {
		t.Errorf("the report: %+v", a)
	}
	for _, row := range visibilityRows(t, dir) {
		for i, weight := range row.Weight {
			if (weight == 0) != (i%storedChannels == flagged[row.Subband]) {
				t.Fatalf("weight %d of subband %d is %v at %v", i, row.Subband, weight, row.Time)
			}
		}
	}
	for _, row := range storedBeamRows(t, dir) {
		if !slices.Equal(row.Flagged, []int32{int32(flagged[row.Subband])}) || slices.Max(row.FlaggedWeight) != 0 {
			t.Errorf("the beam's subband %d has %v flagged, with %v", row.Subband, row.Flagged, row.FlaggedWeight)
		}
	}
	_, _, mask := storedFilterbank(t, dir)
	if !slices.ContainsFunc(mask, func(s beam.Stretch) bool {
		return s.HighHz-s.LowHz < 13e3 && math.Abs(s.LowHz+s.HighHz-2*150048828.125) < 1
	}) {
		t.Errorf("the mask lacks the tone's channel: %+v", mask)
	}
	exported(t, dir, "uvfits")
	exported(t, dir, "psrfits")
}
