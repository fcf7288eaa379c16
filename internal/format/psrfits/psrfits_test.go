package psrfits

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/internal/format/beam/beamtest"
	"github.com/skyledger/skyledger/internal/format/sigproc"
	"github.com/skyledger/skyledger/internal/testenv"
)

func TestAstropyRestoresTheFilterbankWithItsExactStartAndWeights(t *testing.T) {
	for _, kind := range []string{beam.I, beam.IQUV} {
		h, in, out := beamtest.Header(kind, 32), filepath.Join(t.TempDir(), "a.fil"), filepath.Join(t.TempDir(), "a.sf")
		h.Name = "é" + strings.Repeat("'", 70)
		beamtest.Write(t, sigproc.Create, in, h, func(subband int, sample int64) float32 {
			if subband == 1 && sample > 1000 && sample < 2100 {
				return 0
			}
			return beamtest.Damage(subband, sample)
		}, 2500, 300)
		if err := Export(out, in); err != nil {
			t.Fatal(err)
		}
		said, err := testenv.Python(t, "testdata/judge.py", out, in, fmt.Sprint(h.Components())).CombinedOutput()
		if err != nil {
			t.Errorf("%s: %v: %s", kind, err, said)
		}
	}
}

func TestAnEmptyBeamIsRefused(t *testing.T) {
	in := filepath.Join(t.TempDir(), "a.fil")
	beamtest.Write(t, sigproc.Create, in, beamtest.Header(beam.I, 8), beamtest.Damage, 0, 1)
	if err := Export(in+".sf", in); err == nil || !strings.Contains(err.Error(), "no samples") {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(in + ".sf"); err == nil {
		t.Error("it left a file")
	}
}
