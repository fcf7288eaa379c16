package main

import (
	"bytes"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/demo"
)

func TestTheDemoSurvivesItsFaultAndFindsTheSkyAndThePulse(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out")
	stdout, _ := mustPipeline(t, "demo", "--backend", "cpu", "--out", out)
	if r := balancedReport(t, out); !r.Complete || len(r.Faults) != 1 || r.Blocks.Retried == 0 || r.Blocks.Lost != 0 ||
		!strings.Contains(stdout, r.Faults[0].Name) {
		t.Errorf("%+v\n%s", r, stdout)
	}
	if _, err := png.Decode(bytes.NewReader(contentOf(t, out, "demo.png"))); err != nil {
		t.Error(err)
	}
	cfg, err := config.Load(filepath.Join(out, "demo.yaml"), nil)
	if err != nil {
		t.Fatal(err)
	}
	found, err := demo.Analyse(cfg, out)
	if err != nil {
		t.Fatal(err)
	}

	// The brightest source is 40 s of right ascension west of the pointing, and 9' north. A pixel is 0.3' wide,
	// and the image's noise is 0.5% of the peak.
	at, power := found.Sky.Peak()
	east := -10 * math.Cos(48.15*math.Pi/180)
	if math.Hypot(at.East-east, at.North-9) > 0.3 || math.Abs(power/0.2-1) > 0.03 {
		t.Errorf("the image peaks at %+v with %g", at, power)
	}
	if mark := found.Sky.Sources[0]; math.Hypot(mark.East-east, mark.North-9) > 0.02 { // the sky's curvature
		t.Errorf("the source is marked at %+v", mark)
	}

	// Noise can move the top of an 18 ms pulse by a sample, and the peak is given to half of one.
	seconds, snr := found.Pulse.Peak()
	h := found.Pulse.Header
	late := math.Remainder(seconds-0.13-4148.808e12*42/(h.FirstHz*h.FirstHz), 0.357)
	if math.Abs(late) > 1.5*h.SampleSeconds || snr < 60 {
		t.Errorf("the pulse is %g s late, with a signal-to-noise of %g", late, snr)
	}

	var dead float64
	for _, s := range found.Flags.Lost {
		if s.Station == 3 {
			dead += max(0, min(s.To, 0.56)-max(s.From, 0.25))
		}
	}
	retried := found.Flags.Retried
	if math.Abs(dead-0.31) > 1e-4 || len(retried) == 0 || retried[0].From > demo.FaultBlock*0.131072+1e-9 { // a packet
		t.Errorf("S04 is drawn dead for %g s, and the fault at %v", dead, retried)
	}

	if _, log, code := pipeline(t, "demo", "--out", out); code != exitUsage || !strings.Contains(log, "--overwrite") {
		t.Errorf("a second run into the folder: exit code %d\n%s", code, log)
	}
}

func TestEachDemoTakesANewFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	if _, log, code := pipeline(t, "demo", "--backend", "abacus"); code != exitUsage {
		t.Errorf("exit code %d\n%s", code, log)
	}
	for _, want := range []string{"skyledger-demo", "skyledger-demo-2", "skyledger-demo-3"} {
		dir, err := makeDemoFolder("", false)
		if _, absent := os.Stat(want); dir != want || err != nil || absent != nil {
			t.Errorf("%q in place of %q: %v, %v", dir, want, err, absent)
		}
	}
	if dir, err := makeDemoFolder("", true); dir != "skyledger-demo" || err != nil {
		t.Errorf("with --overwrite: %q, %v", dir, err)
	}
}
