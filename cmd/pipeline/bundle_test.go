package main

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/bundle"
	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/internal/testenv"
	"github.com/skyledger/skyledger/kernels"
)

// failedTwice replays noise in which each integration is one block of 8 spectra, and block 3 meets two faults.
func failedTwice(t *testing.T, args ...string) (out, saved string) {
	t.Helper()
	out = replayed(t, append(args, fileOf(t, "a.raw", noisePackets(t, noiseFirst, 64)), "--channels=16", "--taps=2",
		"--integration=655us", "--inject=trap@3", "--inject=trap@3")...)
	return out, filepath.Join(out, "bundles", "block-3.bundle")
}

func TestABundleRunsAgainAndSaysHowThatWent(t *testing.T) {
	out, saved := failedTwice(t)
	if text, _ := mustPipeline(t, "report", out); !strings.Contains(text, "bundles/block-3.bundle") {
		t.Errorf("the report does not name the bundle:\n%s", text)
	}
	whole, sums := contentOf(t, saved), t.TempDir()
	renamed := fileOf(t, "block.yaml", whole)
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{saved}, 0, "CUDA_ERROR_LAUNCH_FAILED, injected"},
		{[]string{renamed, "--out", sums}, 0, "of float64 in 2 of 2 subbands"},
		{[]string{saved, "--out", sums}, exitUsage, "--overwrite"},
		{[]string{saved, "--inject=illegal-address@3"}, exitFailed, "CUDA_ERROR_ILLEGAL_ADDRESS"},
		{[]string{saved, "--inject=crash@3"}, exitFailed, "WORKER_DIED"},
		{[]string{saved, "--inject=trap@0"}, exitUsage, "holds block 3"},
		{[]string{saved, "--channels=8"}, exitUsage, "as it was saved"},
		{[]string{saved, renamed}, exitUsage, "on its own"},
		{[]string{fileOf(t, "cut", whole[:len(whole)-9])}, exitFailed, "cut short"},
	} {
		stdout, stderr, code := pipeline(t, append([]string{"replay", "--backend=cpu"}, c.args...)...)
		if code != c.code || !strings.Contains(stdout+stderr, c.want) {
			t.Errorf("%v: exit code %d, want %d and %q in\n%s%s", c.args, code, c.code, c.want, stdout, stderr)
		}
	}
}

func TestABundleOfPackedFramesWithFlaggingRunsAgain(t *testing.T) {
	plan, err := randomblock.Plan(randomblock.Shape{
		Stations: 3, Channels: 8, Spectra: 40, Bits: 32, FrameSamples: 25, Real: true, Inverted: true, Subbands: []int{2},
		Cells: 2, Kurtosis: 16, Blanked: true,
		Beamformer: randomblock.BeamShape{Channels: 2, Samples: 20, Beams: []kernels.Beams{{Coherent: 1}}},
	}, 1)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	block := randomblock.Block(plan, randomblock.Options{Signal: randomblock.Interference, OddOrigin: true}, randomblock.Heap)
	(&bundle.Store{Dir: dir, LimitBytes: 1e6, Plan: plan}).Save(block, kernels.Info{}, flagging.Fault{})
	text, _ := mustPipeline(t, "replay", filepath.Join(dir, "block-0.bundle"), "--backend=cpu", "--out", dir)
	got := contentOf(t, filepath.Join(dir, "block-0-flags.npy"))[128:]
	want, doubtful := kernels.ReferenceFlags(plan, block)
	if !strings.Contains(text, "of float64 in 2 of 2 subbands") || len(got) != len(want) {
		t.Fatalf("%d flags, want %d:\n%s", len(got), len(want), text)
	}
	for i := range want {
		if got[i] != want[i] && !doubtful[i] {
			t.Errorf("flag %d is %d", i, got[i])
		}
	}
}

func TestNumpyReadsTheSumsThatTheRunAveraged(t *testing.T) {
	out, saved := failedTwice(t)
	mustPipeline(t, "replay", saved, "--backend=cpu", "--out", out)
	text, err := testenv.Python(t, "-c", `import sys, numpy, pyarrow
sums = numpy.load(sys.argv[1] + "/block-3.npy")
assert sums.shape == (2, 1, 16, 4)
rows = pyarrow.ipc.open_stream(sys.argv[1] + "/visibilities.arrows").read_all()["vis"].to_pylist()
means = numpy.array(rows[6:8], "f4").view("c8").reshape(sums.shape)
print(abs(sums / 8 - means).max())`, out).CombinedOutput()
	difference := math.NaN()
	if err != nil || json.Unmarshal(text, &difference) != nil || difference != 0 { // dividing by 8 is exact
		t.Errorf("%v: %s", err, text)
	}
}

func TestPastTheLimitTheLedgerSaysThatNoBundleWasSaved(t *testing.T) {
	out, saved := failedTwice(t, "--set=bundle_limit_mb=0")
	text, _ := mustPipeline(t, "report", out)
	if _, err := os.Stat(filepath.Dir(saved)); err == nil || !strings.Contains(text, "bundle_not_saved") {
		t.Errorf("%v\n%s", err, text)
	}
}
