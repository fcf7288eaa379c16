package main

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// stalled starts a replay that hangs at a block, and waits for a new checkpoint.
func stalled(t *testing.T, out, block string, args ...string) *daemon {
	t.Helper()
	before := checkpointOf(out)
	d := background(t, slices.Concat([]string{"replay", "--out", out, "--resume", "--set", "block_deadline=1h",
		"--inject", "hang@" + block}, args)...)
	d.until("a checkpoint", func() bool { return !bytes.Equal(checkpointOf(out), before) })
	return d
}

func TestAReplayThatIsKilledAgainAndAgainResumesToTheSameBytes(t *testing.T) {
	night := troubledNight(t)
	changes := fileOf(t, "changes.jsonl", []byte(changesOfTheNight))
	for name, args := range map[string][]string{
		"filterbank": {night, "--set", "changes=" + changes},
		"voltages": {night, "--set", "beamformer={stokes: XY, bits: 32, time_integration: 1, beams: [{name: b, ra: 8h, dec: 48}]}",
			"--set", "output.beams=dada", "--set", "correlator.enabled=false"},
	} {
		t.Run(name, func(t *testing.T) {
			want, out := replayed(t, args...), filepath.Join(t.TempDir(), "out")
			for _, block := range []string{"240", "600"} {
				stalled(t, out, block, args...).kill()
			}
			_, log := mustPipeline(t, slices.Concat([]string{"replay", "--out", out, "--resume", "--inject", "crash@0"}, args)...)
			if !regexp.MustCompile(`resumed at block [1-9]`).MatchString(log) || !strings.Contains(log, "did not fire") {
				t.Errorf("finished work was done again:\n%s", log)
			}
			sameRun(t, out, want)
			mustPipeline(t, slices.Concat([]string{"replay", "--out", out, "--resume"}, args)...)
			sameRun(t, out, want)
		})
	}
}

func TestResumingRefusesAnotherConfigOrOtherInputsAndHarmsNothing(t *testing.T) {
	night, out := troubledNight(t), filepath.Join(t.TempDir(), "out")
	refused := func(want string, args ...string) {
		t.Helper()
		_, log, code := pipeline(t, slices.Concat([]string{"replay", night, "--out", out}, args)...)
		if code != exitUsage || !strings.Contains(log, want) {
			t.Errorf("%q: exit code %d and %q, want %q", args, code, log, want)
		}
	}
	d := stalled(t, out, "240", night)
	refused("still going", "--resume")
	d.kill()
	refused("add --resume or --overwrite")
	refused("not both", "--resume", "--overwrite")
	refused("taps is 4, and was 16", "--resume", "--taps", "4")
	refused("stations[2].clock_offset", "--resume", "--set", "stations[2].clock_offset=0")

	path := filepath.Join(filepath.Dir(night), "C0.raw")
	data := contentOf(t, path)
	info, err := os.Stat(path)
	put := func(data []byte) {
		if err != nil || os.WriteFile(path, data, 0o600) != nil || os.Chtimes(path, info.ModTime(), info.ModTime()) != nil {
			t.Fatal("cannot rewrite", path)
		}
	}
	put(slices.Concat(data[:20], []byte{^data[20]}, data[21:]))
	refused(`C0.raw" has changed`, "--resume")
	put(data)

	// A signal leaves closed files, whose ends must be cut off just the same.
	d = background(t, "replay", night, "--out", out, "--resume", "--set", "threads=2")
	d.says(1, "resumed at")
	_ = d.Process.Signal(syscall.SIGTERM)
	<-d.ended
	mustPipeline(t, "replay", night, "--out", out, "--resume")
	sameRun(t, out, replayed(t, night))
	refused("taps is 4", "--resume", "--taps", "4")
}

func TestResumingStartsAfreshOnlyWhereThereIsNothingToLose(t *testing.T) {
	args := []string{"replay", fileOf(t, "A.raw", noisePackets(t, noiseFirst, 200)), "--backend", "cpu", "--resume", "--out"}
	segment := fileOf(t, "000000.arrows", nil)
	out := t.TempDir()
	if err := os.Rename(filepath.Dir(segment), filepath.Join(out, "ledger")); err != nil {
		t.Fatal(err)
	}
	mustPipeline(t, append(args, out)...) // it was killed as it made its ledger

	// However little is left of a finished run's ledger, its products stay.
	segment = filepath.Join(out, "ledger", "000000.arrows")
	ledger, products := contentOf(t, segment), contentOf(t, out, "visibilities.arrows")
	for keep := 0; keep < len(ledger); keep += len(ledger)/12 + 1 {
		if err := os.WriteFile(segment, ledger[:keep], 0o600); err != nil {
			t.Fatal(err)
		}
		_, log, code := pipeline(t, append(args, out, "--taps", "4")...)
		if code != exitUsage || !bytes.Equal(contentOf(t, out, "visibilities.arrows"), products) {
			t.Fatalf("with %d bytes of the ledger: exit code %d and %q", keep, code, log)
		}
	}
}
