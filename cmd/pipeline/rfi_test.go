package main

import (
	"fmt"
	"math"
	"math/cmplx"
	"slices"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/format/arrowvis"
	"github.com/skyledger/skyledger/internal/testenv"
	"github.com/skyledger/skyledger/kernels"
)

// Simulated interference is in 64 channels of the subbands from 250 on, over noise of power 128.
const (
	rfiChannels   = 64
	rfiChannelHz  = toneRateHz / rfiChannels
	rfiNoise      = 128
	withKurtosis  = "--set=rfi.spectral_kurtosis=true"
	windowSeconds = 256 / rfiChannelHz
)

func rfiHz(subband, channel int) float64 {
	return float64(512+250+subband)*toneRateHz + float64(channel-rfiChannels/2)*rfiChannelHz
}

func flagInterference(t *testing.T, backend string) {
	for name, test := range map[string]func(*testing.T, string){
		"false alarms": keepFalseAlarms, "strengths": findStrengths, "image": recoverImage, "FM": flagIrishFM,
		"beams": cleanBeams, "ranges": blankRanges,
	} {
		t.Run(name, func(t *testing.T) { test(t, backend) })
	}
}

func TestInterferenceIsFlaggedOnTheCPU(t *testing.T) { flagInterference(t, "cpu") }

func TestCUDAFlagsInterference(t *testing.T) {
	if _, err := cuda.Open(); err != nil {
		testenv.Lack(t, "gpu", "no GPU: "+err.Error())
	}
	flagInterference(t, "cuda")
}

// rfiPlace is a station's metres east and north.
func rfiPlace(station int) (east, north float64) {
	east, north = math.Sincos(2.4 * float64(station))
	return 300 * east * float64(station), 300 * north * float64(station)
}

// simulatedRFI records so many windows of 256 spectra, each of which is an integration, and returns the config.
func simulatedRFI(t *testing.T, stations, subbands, windows int, rest string) string {
	t.Helper()
	text := fmt.Sprintf("start: 2021-02-01T15:00:00Z\nduration: %.8f\ncorrelator: {integration: %.8f}\n"+
		"input: {nyquist_zone: 2, subbands: [250..%d]}\nsite: {longitude: 6.87, latitude: 52.91}\n%s\nstations:\n",
		float64(windows)*windowSeconds, windowSeconds, 249+subbands, rest)
	for i := range stations {
		east, north := rfiPlace(i)
		text += fmt.Sprintf("  - {name: S%d, sources: [s%[1]d], enu_m: [%f, %f, 0]}\n", i, east, north)
	}
	path := fileOf(t, "rfi.yaml", []byte(text))
	mustPipeline(t, "simulate", path)
	return path
}

// replayedOn also returns the samples charged to rfi. A fault could hand the work to the CPU unseen, so it allows none.
func replayedOn(t *testing.T, backend string, args ...string) (out string, charged int64) {
	t.Helper()
	out = replayed(t, append(args, "--backend", backend)...)
	report := balancedReport(t, out)
	if len(report.Faults) > 0 {
		t.Fatalf("%s did not do the work: %+v", backend, report.Faults)
	}
	for _, station := range report.Stations {
		charged += station.Flagged["rfi"]
	}
	return out, charged
}

// ownSpectra adds up the spectra in every channel of the stations' autocorrelations.
func ownSpectra(rows []arrowvis.Row, stations int) (spectra int64) {
	for _, row := range rows {
		for station := range stations {
			for _, weight := range row.Weight[kernels.Baseline(station, station)*rfiChannels:][:rfiChannels] {
				spectra += int64(math.Round(256 * float64(weight)))
			}
		}
	}
	return spectra
}

// Each case expects at least 550 false alarms, so a fifth is over four deviations.
func keepFalseAlarms(t *testing.T, backend string) {
	config := simulatedRFI(t, 4, 8, 12, "simulate: {damage: [{stations: [S1, S2], loss: 0.004}]}")
	plain, unasked := replayedOn(t, backend, config)
	valid := ownSpectra(visibilityRows(t, plain), 4)
	if unasked != 0 {
		t.Errorf("%d samples were flagged by default", unasked)
	}
	for window, rate := range map[int]float64{8: 0.001, 16: 0.002, 64: 0.01, 256: 0.1} {
		out, charged := replayedOn(t, backend, config, withKurtosis, fmt.Sprint("--set=rfi.window=", window),
			fmt.Sprint("--set=rfi.false_alarm_rate=", rate))
		got := float64(charged) / float64(valid)
		t.Logf("windows of %d: %.3g for %g", window, got, rate)
		if math.Abs(got/rate-1) > 0.2 {
			t.Errorf("windows of %d flag %.3g of noise, not %g", window, got, rate)
		}
		if lost := valid - ownSpectra(visibilityRows(t, out), 4); lost != charged {
			t.Errorf("windows of %d: the ledger charges %d samples, and the weights lack %d", window, charged, lost)
		}
	}
}

// With -v this prints the table of docs/interference.md.
func findStrengths(t *testing.T, backend string) {
	const stations, windows = 4, 25
	cases := []struct {
		decibels, duty float64 // over the channel's noise, while it is on
		least, most    float64 // of its windows that are flagged
	}{
		{-3, 1, 0, 0.1}, {0, 1, 0.1, 0.6}, {3, 1, 0.95, 1}, {10, 1, 1, 1},
		{10, 0.75, 0.95, 1}, {10, 0.5, 0, 0.1}, {10, 0.25, 0.95, 1},
		{3, 0.1, 0, 0.3}, {8, 0.1, 0.95, 1}, {10, 0.02, 0.95, 1},
	}
	var list []string
	for i, c := range cases {
		period := 1e3 * windowSeconds
		list = append(list, fmt.Sprintf("{frequency_hz: %f, power: %f, period: %fms, width: %fms, from: %fms}",
			rfiHz(0, 4+6*i), math.Pow(10, c.decibels/10)*rfiNoise/rfiChannels, period, c.duty*period, (1-c.duty)*period/2))
	}
	config := simulatedRFI(t, stations, 1, windows, "simulate: {interference: ["+strings.Join(list, ", ")+"]}")
	out, _ := replayedOn(t, backend, config, withKurtosis)
	var flagged [rfiChannels]float64
	for _, row := range visibilityRows(t, out) {
		for at := range stations * rfiChannels {
			if station := at / rfiChannels; row.Weight[kernels.Baseline(station, station)*rfiChannels+at%rfiChannels] == 0 {
				flagged[at%rfiChannels]++
			}
		}
	}
	for i, c := range cases {
		got := flagged[4+6*i] / (stations * windows)
		t.Logf("%3g dB, on for %3g%%: %3.0f%% flagged", c.decibels, 100*c.duty, 100*got)
		if flagged[4+6*i] = 0; got < c.least || got > c.most {
			t.Errorf("%+v: %g flagged", c, got)
		}
	}
	if slices.Max(flagged[:]) > 3 {
		t.Errorf("clean channels were flagged so often: %v", flagged)
	}
}

// imageOf gives the flux at the zenith, and the deviation of a dirty image from which a source there is taken out.
func imageOf(rows []arrowvis.Row, stations int, power float64) (flux, noise float64) {
	const side, pixelRadians = 48, 5e-4
	var pixels [side * side]float64
	sums, total := map[[3]int]complex128{}, 0.0
	for _, row := range rows {
		for b := range stations {
			for at := range b * rfiChannels {
				cell := kernels.Baseline(0, b)*rfiChannels + at
				vis, weight := row.Vis[8*cell:], float64(row.Weight[cell])
				sums[[3]int{at / rfiChannels, b, row.Subband}] +=
					complex(weight*(float64(vis[0]+vis[6])/2-power), weight*float64(vis[1]+vis[7])/2)
				total += weight
			}
		}
	}
	for key, sum := range sums {
		eastA, northA := rfiPlace(key[0])
		eastB, northB := rfiPlace(key[1])
		for i := range pixels {
			metres := pixelRadians * ((eastB-eastA)*float64(i%side-side/2) + (northB-northA)*float64(i/side-side/2))
			pixels[i] += real(sum*cmplx.Rect(1, -2*math.Pi*metres*rfiHz(key[2], rfiChannels/2)/299792458)) / total
		}
	}
	for _, pixel := range pixels {
		noise += pixel * pixel / side / side
	}
	return power + pixels[side*side/2+side/2], math.Sqrt(noise)
}

func recoverImage(t *testing.T, backend string) {
	const stations, power, sky = 10, 1.0, "pointing: {azimuth: 0, elevation: 90}\n" +
		"simulate: {sources: [{azimuth: 0, elevation: 90, power: 1}], interference: [%s]}"
	// A steady carrier of 17 dB in its channel, a pulsed one of 10 dB, and a burst of pulses of 9 dB in all channels.
	transmitters := fmt.Sprintf("{frequency_hz: %f, power: 100, stations: [S0, S3, S4, S8]}, "+
		"{frequency_hz: %f, power: 20, period: 10ms, width: 2ms}, "+
		"{power: 1000, period: 30ms, width: 3ms, from: 260ms, to: 330ms}", rfiHz(0, 20), rfiHz(1, 41))
	image := func(args ...string) (flux, noise float64) {
		out, _ := replayedOn(t, backend, args...)
		return imageOf(visibilityRows(t, out), stations, power)
	}
	config := simulatedRFI(t, stations, 2, 12, fmt.Sprintf(sky, transmitters))
	_, quiet := image(simulatedRFI(t, stations, 2, 12, fmt.Sprintf(sky, "")))
	_, spoilt := image(config)
	flux, mended := image(config, withKurtosis)
	t.Logf("noise %.4f without interference, %.4f with it and %.4f once flagged; flux %.3f", quiet, spoilt, mended, flux)
	// One window in twelve is flagged, and a few channels, which alone raises the noise by 6%.
	if spoilt < 10*quiet || math.Abs(mended/quiet-1) > 0.15 || math.Abs(flux-power) > 4*quiet {
		t.Error("flagging did not bring back the quiet image")
	}
}

func flagIrishFM(t *testing.T, backend string) {
	out, _ := replayedOn(t, backend, irishLane(t, 0), "--channels=16", withKurtosis, "--set=rfi.false_alarm_rate=0.001")
	rows := visibilityRows(t, out)
	flagged := func(beamlet int) int {
		return len(slices.DeleteFunc(rows[beamlet].Weight, func(weight float32) bool { return weight > 0 }))
	}
	fm, quiet := flagged(28), flagged(100)
	if t.Logf("%d channels of beamlet 28 are flagged, and %d of beamlet 100", fm, quiet); fm < 12 || quiet > 1 {
		t.Fail()
	}
}
