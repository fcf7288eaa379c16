package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/internal/testenv"
)

func TestTheExampleSimulatesAndReplays(t *testing.T) {
	path := fileOf(t, "simulated.yaml", contentOf(t, testenv.Root(t), "configs", "simulated.yaml"))
	if _, log := mustPipeline(t, "simulate", path); log != "" {
		t.Errorf("it warns:\n%s", log)
	}
	packed := contentOf(t, filepath.Dir(path), "recordings", "F.raw.zst")
	if !bytes.HasPrefix(packed, []byte("\x28\xb5\x2f\xfd")) {
		t.Error("F.raw.zst is not compressed")
	}
	r := balancedReport(t, replayed(t, path))
	if !r.Complete || len(r.Stations) != 6 {
		t.Fatalf("%+v", r)
	}
	for _, s := range r.Stations {
		// All lose about 6 packets in 12,207, and C is dead for 150 ms besides.
		lost, dead := 1-float64(s.Good)/float64(s.Expected), map[string]float64{"C": 0.15}[s.Name]
		if lost < dead || lost > dead+0.002 {
			t.Errorf("%+v", s)
		}
	}
}

func TestSimulatedLanesAndTablesReplayInOrder(t *testing.T) {
	path := fileOf(t, "lanes.yaml", []byte(`
start: 2025-01-15T00:00:00Z
input: {clock_mhz: 160, bits: 4, nyquist_zone: 3, subbands: [10..12]}
channels: 1
stations:
  - {name: A, sources: [a0, a1.zst]}
  - {name: B, sources: [b0, b1], lanes: [1, 0, 0], slots: [0, 243, 1]}
simulate: {noise: 2, tones: [{frequency_hz: 161730000, power: 9}]}
`))
	mustPipeline(t, "simulate", path, "--duration", "50ms")
	rows := visibilityRows(t, replayed(t, path))
	if len(rows) != 3 {
		t.Fatalf("%d rows", len(rows))
	}
	for i, want := range []float32{0, 9, 0} {
		if got := rows[i].Vis[8]; got < want-0.3 || got > want+0.3 { // the noise is 0.05
			t.Errorf("A x B in subband %d is %g, not %g", i, got, want)
		}
	}
}

func TestSimulateNamesWhatIsLackingAndOverwritesOnlyWhenAsked(t *testing.T) {
	path := fileOf(t, "c.yaml", []byte("stations: [{name: A, sources: [a]}, {name: B, sources: [b]}]"))
	refused := func(want string, args ...string) {
		t.Helper()
		if _, log, code := pipeline(t, args...); code != exitUsage || !strings.Contains(log, want) {
			t.Errorf("%v: exit code %d\n%s", args, code, log)
		}
	}
	refused("needs start, duration, input.subbands, input.nyquist_zone", "simulate", path)

	args := []string{"simulate", path, "--duration", "1ms", "--set", "start=2025-01-15T00:00:00Z",
		"--set", "input={nyquist_zone: 1, subbands: [300]}"}
	b := filepath.Join(filepath.Dir(path), "b")
	if err := os.WriteFile(b, []byte("precious"), 0o600); err != nil {
		t.Fatal(err)
	}
	refused("add --overwrite", args...)
	refused("is a live source", append(args, "--set", "stations.0.sources=udp://127.0.0.1:4346")...)
	refused("is not a plain file", append(args, "--overwrite", "--set", "stations.0.sources="+t.TempDir())...)
	if left, _ := os.ReadDir(filepath.Dir(path)); len(left) != 2 || string(contentOf(t, b)) != "precious" {
		t.Fatalf("a refused simulation left %v", left)
	}
	mustPipeline(t, append(args, "--overwrite")...)
	if size := len(contentOf(t, b)); size != 13*80 {
		t.Errorf("195 samples took %d bytes", size)
	}
}
