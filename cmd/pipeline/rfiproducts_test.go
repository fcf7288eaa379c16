package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/skyledger/skyledger/internal/format/arrowbeam"
	"github.com/skyledger/skyledger/internal/testenv"
)

const rfiBeams = "pointing: {ra: 08h, dec: 80deg}\noutput: {beams: [filterbank, arrow], visibilities: [arrow, uvh5]}\n" +
	"beamformer: {time_integration: 4, beams: [{name: tied}, {name: sum, incoherent: true}, {name: eye, flys_eye: true}]}\n"

// beamWeights is the mean weight of each channel of an Arrow beam.
func beamWeights(t *testing.T, out, name string) (means []float64) {
	t.Helper()
	samples := 0
	for row, err := range arrowbeam.Read(filepath.Join(out, "beams", name+".arrows")) {
		if err != nil {
			t.Fatal(err)
		}
		channels := len(row.Data) / row.Samples
		if means = append(means, make([]float64, max(channels*(row.Subband+1)-len(means), 0))...); row.Subband == 0 {
			samples += row.Samples
		}
		for channel := range channels {
			weights := row.Weight
			if i := slices.Index(row.Flagged, int32(channel)); i >= 0 {
				weights = row.FlaggedWeight[i*row.Samples:][:row.Samples]
			}
			for _, weight := range weights {
				means[row.Subband*channels+channel] += float64(weight)
			}
		}
	}
	for i := range means {
		means[i] /= float64(samples)
	}
	return means
}

// One station hears a carrier in channel 20, and from the fifth window on all hear one in channel 40.
func cleanBeams(t *testing.T, backend string) {
	config := simulatedRFI(t, 4, 1, 8, rfiBeams+fmt.Sprintf("simulate: {interference: [{frequency_hz: %f, power: 100, "+
		"stations: [S1]}, {frequency_hz: %f, power: 100, from: %fms}]}", rfiHz(0, 20), rfiHz(0, 40), 4e3*windowSeconds+4))
	for _, correlator := range []string{"true", "false"} {
		out, charged := replayedOn(t, backend, config, withKurtosis, "--set=correlator.enabled="+correlator,
			"--set=block_duration=83.89ms")
		// Of 8 windows of one station and 4 of four, less the edges of the run, and a few false alarms.
		if want := int64(24 * 256); charged < want-6*8 || charged > want+8*256 {
			t.Errorf("%d samples are charged, not about %d", charged, want)
		}
		for name, want := range map[string][2]float64{
			"tied": {0.75, 0.5}, "sum": {0.75, 0.5}, "eye-S0": {1, 0.5}, "eye-S1": {0, 0.5},
		} {
			weights := beamWeights(t, out, name)
			if math.Abs(weights[20]-want[0]) > 0.01 || math.Abs(weights[40]-want[1]) > 0.01 || stat.Mean(weights, nil) < 0.96 {
				t.Errorf("%s has the weights %.3f", name, weights)
			}
			// The mean of 1000 spectra of two polarisations is good to 2.2%. The carriers are 50 times the noise.
			eachChannel(t, filepath.Join(out, "beams", name+".fil"), time.Time{}, func(mhz float64, _, power []float64) {
				if level := stat.Mean(power, nil) / (2 * rfiNoise); math.Abs(level-1) > 0.1 {
					t.Errorf("%s at %.4f MHz has %.2f of the noise's power", name, mhz, level)
				}
			})
		}
	}
}

// The first range covers channels 10 to 12 of the correlator. The second touches only subband 1's upper edge.
func blankRanges(t *testing.T, backend string) {
	config := simulatedRFI(t, 2, 2, 2, rfiBeams+fmt.Sprintf("rfi: {ranges: [{low_hz: %f, high_hz: %f}, "+
		"{low_hz: %f, high_hz: 2e8}]}", rfiHz(0, 10)-100, rfiHz(0, 12), rfiHz(2, 0)-100))
	out, charged := replayedOn(t, backend, config, "--set=beamformer.channels=16")
	rows := visibilityRows(t, out)
	for _, row := range rows {
		for at, weight := range row.Weight {
			blanked := slices.Contains([]int{10, 11, 12, rfiChannels}, row.Subband*rfiChannels+at%rfiChannels)
			if blanked != (weight == 0) || blanked != (row.Vis[8*at] == 0) {
				t.Fatalf("cell %d of subband %d is %g, of weight %g", at, row.Subband, row.Vis[8*at], weight)
			}
		}
	}
	if want := ownSpectra(rows, 2) / (2*rfiChannels - 4) * 4; charged != want {
		t.Errorf("%d samples are charged, not %d", charged, want)
	}
	for channel, weight := range beamWeights(t, out, "tied") {
		if slices.Contains([]int{2, 3, 16}, channel) != (weight == 0) {
			t.Errorf("channel %d of the beam has the weight %g", channel, weight)
		}
	}
	if backend != "cpu" {
		return // no backend has a say in the exports
	}
	mustSatisfy(t, testenv.Python(t, "-c", `
import sys, numpy as np
from astropy.io import fits
from astropy.utils import iers
from pyuvdata import UVData
iers.conf.auto_download, iers.conf.auto_max_age = False, None
for path in sys.argv[1:3]:
    uv = UVData.from_file(path, run_check=False)
    assert list(np.flatnonzero(uv.flag_array.any(axis=(0, 2)))) == [0, 10, 11, 12, 64], path
    assert list(np.flatnonzero(uv.nsample_array.max(axis=(0, 2)) == 0)) == [10, 11, 12, 64], path
assert list(np.flatnonzero(fits.getdata(sys.argv[3], "SUBINT")["DAT_WTS"][0][::-1] == 0)) == [2, 3, 16]
`, filepath.Join(out, "visibilities.uvh5"), exported(t, out, "uvfits")[0], exported(t, out, "psrfits", "--beam", "tied")[0]))
}

func TestARetriedBlockIsFlaggedAlikeAndItsBundleRuns(t *testing.T) {
	config := simulatedRFI(t, 3, 2, 3, rfiBeams+"rfi: {spectral_kurtosis: true, false_alarm_rate: 0.1, window: 50}")
	calm, charged := replayedOn(t, "cpu", config)
	faulty := replayed(t, config, "--inject=illegal-address@1", "--inject=illegal-address@1")
	for _, name := range []string{"visibilities.arrows", "beams/tied.arrows", "beams/eye-S2.fil", "beams/sum.mask.csv"} {
		if !bytes.Equal(contentOf(t, calm, name), contentOf(t, faulty, name)) {
			t.Errorf("%s differs after a retry", name)
		}
	}
	report := balancedReport(t, faulty)
	for _, station := range report.Stations {
		charged -= station.Flagged["rfi"]
	}
	bundles, _ := filepath.Glob(filepath.Join(faulty, "*", "*.bundle"))
	if charged != 0 || report.Blocks.Retried == 0 || len(bundles) != 1 {
		t.Fatalf("%d samples fewer are charged, with %+v and the bundles %q", charged, report.Blocks, bundles)
	}
	if stdout, _ := mustPipeline(t, "replay", bundles[0], "--backend=cpu"); !strings.Contains(stdout, "visibilities within") {
		t.Error(stdout)
	}
}

func TestCheckDescribesFlaggingAndRefusesWhatCannotWork(t *testing.T) {
	config := simulatedRFI(t, 1, 1, 1, "rfi: {spectral_kurtosis: true}")
	for _, c := range []struct {
		sets []string
		code int
		text string
	}{
		{nil, 0, "spectral kurtosis over 256 spectra (83.886ms), with 0.1% false alarms"},
		{[]string{"rfi.ranges=[{low_hz: 87.5e6, high_hz: 108e6}]"}, 0, "87.5 to 108 MHz is in none of the subbands"},
		{[]string{"rfi={spectral_kurtosis: false, ranges: [{low_hz: 148.82e6, high_hz: 148.83e6}]}"}, 0, "5 of 64 channels"},
		{[]string{"rfi.window=4096"}, 0, "a block has only 256 spectra"},
		{[]string{"correlator.integration=1ms"}, exitUsage, "needs 8 spectra, and a block has 3"},
		{[]string{"rfi.ranges=[{low_hz: 0, high_hz: 1e9}]"}, exitUsage, "cover every channel"},
		{[]string{"rfi.ranges=[{low_hz: 2e8, high_hz: 1e8}]"}, exitUsage, "a greater high_hz"},
		{[]string{"rfi.ranges=[{high_hz: 1e8}]", "input.nyquist_zone=0"}, exitUsage, "frequencies are unknown"},
		{[]string{"rfi.false_alarm_rate=0"}, exitUsage, "rfi.false_alarm_rate"},
		{[]string{"simulate.interference=[{power: 1, period: 1s}]"}, exitUsage, "pulses need a period, and a width"},
	} {
		args := []string{"check", config}
		for _, set := range c.sets {
			args = append(args, "--set", set)
		}
		if stdout, stderr, code := pipeline(t, args...); code != c.code || !strings.Contains(stdout+stderr, c.text) {
			t.Errorf("%q: exit code %d, and no %q in\n%s%s", c.sets, code, c.text, stdout, stderr)
		}
	}
}

func TestStationsThatClipOrSendZerosAreInTheLogAndTheLedger(t *testing.T) {
	config := simulatedRFI(t, 3, 2, 4, "simulate: {noise: 0, interference: [{power: 128, stations: [S0]}, "+
		"{power: 20000, stations: [S1]}, {power: 128, stations: [S2], to: 100ms}]}")
	out := t.TempDir()
	_, log := mustPipeline(t, "replay", config, "--backend=cpu", "--out", out)
	text, _ := mustPipeline(t, "report", out, "--json")
	var report struct {
		Events []struct {
			Kind, Message string
			Station       int
		}
	}
	if err := json.Unmarshal([]byte(text), &report); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, e := range report.Events {
		if e.Station >= 0 && strings.Contains(log, e.Message) {
			got = append(got, fmt.Sprint(e.Kind, e.Station, strings.Contains(e.Message, "at 2021-02-01T15:00:00.167Z")))
		}
	}
	if !slices.Equal(got, []string{"station_clipping1 false", "station_zeros2 true", "station_clipping_ended1 false",
		"station_zeros_ended2 false"}) {
		t.Errorf("the events are %+v, and the log is\n%s", report.Events, log)
	}
}
