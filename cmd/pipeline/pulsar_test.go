package main

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/format/sigproc"
	"github.com/skyledger/skyledger/internal/testenv"
)

func TestAPulsarComesBackAtItsDMPeriodAndTime(t *testing.T) { timePulsar(t, "cpu") }

func TestPulsarSignalToNoiseGrowsWithTheStations(t *testing.T) { growPulsar(t, "cpu") }

func TestCUDARecoversAPulsar(t *testing.T) {
	if _, err := cuda.Open(); err != nil {
		testenv.Lack(t, "gpu", "no GPU: "+err.Error())
	}
	t.Run("timing", func(t *testing.T) { timePulsar(t, "cuda") })
	t.Run("signal-to-noise", func(t *testing.T) { growPulsar(t, "cuda") })
}

// simulatedPulsar records a pulsar half a degree from the pointing, with stations on a spiral 30 km out, whose
// clocks and cables are wrong. It returns the config.
func simulatedPulsar(t *testing.T, stations int, pulsar, rest string) string {
	t.Helper()
	const direction = "ra: 08h02m, dec: -30d20m"
	text := "start: 2031-02-01T15:00:00.25Z\nsite: {longitude: 116.7deg, latitude: -26.7deg}\n" +
		"pointing: {ra: 08h, dec: -30deg}\ncorrelator: {enabled: false}\nchannels: 16\n" +
		"beamformer: {beams: [{name: coherent, " + direction + "}, {name: incoherent, incoherent: true}]}\n" +
		"simulate: {noise: 200, pulsars: [{" + direction + ", " + pulsar + "}]}\n" + rest + "\nstations:\n"
	for i := range stations {
		sin, cos := math.Sincos(2.4 * float64(i))
		r := 30e3 * float64(i+1) / float64(stations)
		text += fmt.Sprintf("  - {name: S%d, sources: [s%[1]d], enu_m: [%f, %f, 0], clock_offset: %dus, "+
			"delay: [%dns, 2ns], phase: [10deg, %ddeg]}\n", i, r*sin, r*cos, 37*i-90, 3*i, 20*i)
	}
	path := fileOf(t, "pulsar.yaml", []byte(text))
	mustPipeline(t, "simulate", path)
	return path
}

// eachChannel visits a beam's channels, with each sample's centre in seconds since a time. It leaves out the
// channels that hold a subband's two edges, those that no subband fills, and the run's first and last 2 ms.
func eachChannel(t *testing.T, path string, since time.Time, visit func(mhz float64, seconds, power []float64)) {
	t.Helper()
	r, err := sigproc.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	h := r.Header
	values := make([]float32, int(h.Samples)*h.Channels)
	_, err = r.Read(values)
	if err := errors.Join(err, r.Close()); err != nil {
		t.Fatal(err)
	}
	ends := int(2e-3/h.SampleSeconds) + 1
	for channel := range h.Channels {
		var seconds, power []float64
		for i := ends; i < int(h.Samples)-ends; i++ {
			seconds = append(seconds, h.Start.Sub(since).Seconds()+(float64(i)+0.5)*h.SampleSeconds)
			power = append(power, float64(values[i*h.Channels+channel]))
		}
		if channel%16 != 15 && stat.Variance(power, nil) > 0 {
			visit((h.FirstHz+float64(channel)*h.StepHz)/1e6, seconds, power)
		}
	}
}

// timePulsar measures when each pulse reaches each channel, and fits the DM, the period and the epoch to that.
func timePulsar(t *testing.T, backend string) {
	const dm, period, reach = 3.0, 0.0731, 0.004
	epoch := time.Date(2031, 2, 1, 15, 0, 0, 100e6, time.UTC)
	path := simulatedPulsar(t, 3,
		"power: 1500, period: 73.1ms, width: 2ms, dm: 3, epoch: "+epoch.Format(time.RFC3339Nano),
		"duration: 600ms\ninput: {bits: 16, nyquist_zone: 2, subbands: [60, 61, 200, 450]}")
	out := replayed(t, path, "--backend", backend, "--set", "beamformer.time_integration=2")

	var turns, sweeps, arrivals []float64
	eachChannel(t, filepath.Join(out, "beams", "coherent.fil"), epoch, func(mhz float64, seconds, power []float64) {
		sweep := 4148.808 / (mhz * mhz)
		for turn := -20.0; turn < 20; turn++ {
			// The truth only places a window. A pulse outside it, or off its middle, spoils the fit.
			near := turn*period + dm*sweep
			if near-reach < seconds[0] || near+reach > seconds[len(seconds)-1] {
				continue
			}
			var sum, moment float64
			for i, at := range seconds {
				if excess := power[i] - 2*200; math.Abs(at-near) < reach {
					sum, moment = sum+excess, moment+excess*at
				}
			}
			// Three stations in phase, two polarisations, and a Gaussian's area. Self-noise is 12% of it.
			if want := 3 * 2 * 1500 * 1.0645 * 2e-3 / (seconds[1] - seconds[0]); sum < 0.4*want {
				t.Fatalf("pulse %g at %g MHz has %g of its energy", turn, mhz, sum/want)
			}
			turns, sweeps, arrivals = append(turns, turn), append(sweeps, sweep), append(arrivals, moment/sum)
		}
	})
	if len(arrivals) < 4*15*8 {
		t.Fatalf("only %d arrivals", len(arrivals))
	}
	cov := func(a, b []float64) float64 { return stat.Covariance(a, b, nil) }
	tt, ts, ss := cov(turns, turns), cov(turns, sweeps), cov(sweeps, sweeps)
	ta, sa := cov(turns, arrivals), cov(sweeps, arrivals)
	gotPeriod, gotDM := (ta*ss-sa*ts)/(tt*ss-ts*ts), (sa*tt-ta*ts)/(tt*ss-ts*ts)
	late := stat.Mean(arrivals, nil) - gotPeriod*stat.Mean(turns, nil) - gotDM*stat.Mean(sweeps, nil)
	var scatter float64
	for i, at := range arrivals {
		residual := at - late - gotPeriod*turns[i] - gotDM*sweeps[i]
		scatter += residual * residual / float64(len(arrivals))
	}
	// An arrival is good to 0.09 ms. So 490 of them give the period to 2 µs, the DM to 0.00015 and the epoch to
	// 0.016 ms, and the limits are four times those. Half a sample is 0.082 ms. A pulse that was not dispersed
	// within its subband would scatter by 0.8 ms.
	report := fmt.Sprintf("DM %.5f, period %.7f s, %.1f µs late, scatter %.1f µs", gotDM, gotPeriod, 1e6*late,
		1e6*math.Sqrt(scatter))
	t.Log(report)
	if math.Abs(gotDM-dm) > 6e-4 || math.Abs(gotPeriod-period) > 8e-6 || math.Abs(late) > 64e-6 ||
		math.Sqrt(scatter) > 150e-6 {
		t.Error("the pulsar is not as it was simulated")
	}
}

// growPulsar holds the signal-to-noise of beams of 1, 4 and 9 stations to the radiometer equation.
func growPulsar(t *testing.T, backend string) {
	const period, width, spectra = 0.05, 0.008, 8
	start := time.Date(2031, 2, 1, 15, 0, 0, 250e6, time.UTC)
	path := simulatedPulsar(t, 9, "power: 100, period: 50ms, width: 8ms, dm: 5",
		"duration: 1s\ninput: {nyquist_zone: 2, subbands: [250]}")
	names, single := strings.Fields("S0 S1 S2 S3 S4 S5 S6 S7 S8"), 0.0
	for _, n := range []float64{1, 4, 9} {
		out := replayed(t, path, "--backend", backend, "--set", fmt.Sprint("beamformer.time_integration=", spectra),
			"--set", "beamformer.stations=["+strings.Join(names[:int(n)], ", ")+"]")
		for _, beam := range []struct {
			name   string
			growth float64
		}{{"coherent", n}, {"incoherent", math.Sqrt(n)}} {
			var on, off []float64
			eachChannel(t, filepath.Join(out, "beams", beam.name+".fil"), start, func(mhz float64, seconds, power []float64) {
				for i, at := range seconds {
					switch from := math.Abs(math.Remainder(at-4148.808*5/(mhz*mhz), period)); {
					case from < width/2:
						on = append(on, power[i])
					case from > 2*width:
						off = append(off, power[i])
					}
				}
			})
			level, noise := stat.MeanStdDev(off, nil)
			snr := (stat.Mean(on, nil) - level) / noise
			if single == 0 {
				single = snr
			}
			t.Logf("%s beam of %g: signal-to-noise %.3f, %.3f times a station's", beam.name, n, snr, snr/single)
			// Within its width a Gaussian's mean is 0.81 of its peak. One station's figure is good to 1.8%.
			want := 0.81 * 100 / 200 * math.Sqrt(2*spectra) * beam.growth
			if math.Abs(snr/want-1) > 0.06 || math.Abs(snr/single/beam.growth-1) > 0.06 {
				t.Errorf("the %s beam of %g stations should give %.3f", beam.name, n, want)
			}
		}
	}
}
