package main

import (
	"encoding/json"
	"math"
	"os"
	"strings"
	"testing"
)

func TestBenchRatesFollowFromItsTimes(t *testing.T) {
	const samples = 3 * 8 * 100
	checkBenchWork(t, "", map[string]float64{"filter_bank": 10 * samples / 1e9})
	checkBenchWork(t, "--delays", map[string]float64{"filter_bank": 10 * samples / 1e9})
	checkBenchWork(t, "--beams 7 --average 4", map[string]float64{
		"filter_bank": 2 * 10 * samples / 1e9, "beamform": 8 * 10 * 7 * samples / 1e12,
		"beams of the pipeline": 8 * 10 * 7 * 3 * 16000 / 1e12,
	})
}

func checkBenchWork(t *testing.T, flags string, wanted map[string]float64) {
	t.Helper()
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	stdout, _ := mustPipeline(t, strings.Fields("bench --backend cpu --stations 5 --channels 8 --subbands 3 "+
		"--spectra 100 --repeats 2 --duration 81.92ms --json "+flags)...)
	var got struct {
		Kernels []struct {
			Error   float64
			Timings []struct {
				Kernel        string
				Seconds, Rate float64
			}
		}
		Pipeline []struct {
			Seconds  float64
			GBps     float64 `json:"input_gb_per_s"`
			BeamTOPS float64 `json:"beam_tops"`
			RealTime float64 `json:"times_real_time"`
		}
	}
	if err := json.Unmarshal([]byte(stdout), &got); err != nil || len(got.Kernels) != 1 || len(got.Pipeline) != 1 {
		t.Fatalf("%v in %s", err, stdout)
	}
	whole := got.Pipeline[0]
	work := map[string]float64{"bytes": whole.GBps * whole.Seconds * 1e9, "data time": whole.RealTime * whole.Seconds}
	for _, timing := range got.Kernels[0].Timings {
		work[timing.Kernel] = timing.Rate * timing.Seconds
	}
	work["beams of the pipeline"] = whole.BeamTOPS * whole.Seconds
	wanted["correlate"], wanted["bytes"], wanted["data time"] = 8*55*3*8*100/1e12, 5*1000*(16+3*64), 0.08192
	for name, want := range wanted {
		if !(math.Abs(work[name]/want-1) < 1e-12) { // float64 rounding
			t.Errorf("%q, %s: counted %g, want %g", flags, name, work[name], want)
		}
	}
	if got.Kernels[0].Error == 0 {
		t.Error("float32 results cannot equal the reference: nothing was compared")
	}
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("left %v behind", left)
	}
}

func TestBenchRefusesWrongFlagsByName(t *testing.T) {
	for _, flag := range []string{"--only=fft", "--backend=fpga", "--stations=4,0", "--stations=1025", "--channels=48",
		"--channels=8192", "--bits=2", "--repeats=0", "--spectra=0", "--subbands=-1", "--duration=1h",
		"--beams=-1", "--beams=1025", "--average=0", "--average=5 --beams=1"} {
		name, _, _ := strings.Cut(flag, "=")
		_, stderr, code := pipeline(t, strings.Fields("bench "+flag)...)
		if code != exitUsage || !strings.Contains(stderr, name) {
			t.Errorf("%s: exit code %d, %s", flag, code, stderr)
		}
	}
}
