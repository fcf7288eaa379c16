package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/skyledger/skyledger/internal/format/uvh5"
	"github.com/skyledger/skyledger/internal/sim"
)

// noiseArray is the config of stations S0 to S2, which record noise, with a pointing and the beams on and all.
func noiseArray(t *testing.T, packets int) string {
	t.Helper()
	text := `input: {nyquist_zone: 2, subbands: [250, 251]}
site: {longitude: 6.87, latitude: 52.9}
pointing: {name: field, ra: 02h, dec: 60}
channels: 16
correlator: {integration: 10ms}
beamformer: {time_integration: 4, beams: [{name: "on", ra: 02h01m, dec: 60.1}, {name: all, incoherent: true}]}
stations:
`
	for i := range 3 {
		path := filepath.Join(t.TempDir(), "noise")
		noise := sim.Noise{Seed: uint64(i), ClockMHz: 200, Bits: 8, Beamlets: 2, First: noiseFirst, Packets: packets}
		if err := noise.Write(path); err != nil {
			t.Fatal(err)
		}
		text += fmt.Sprintf("  - {name: S%d, enu_m: [%d, %d, 0], sources: [%q]}\n", i, 900*i, 300*i*i, path)
	}
	return fileOf(t, "array.yaml", []byte(text))
}

// exported runs an export that must succeed, and returns the paths that it printed.
func exported(t *testing.T, dir, format string, args ...string) []string {
	t.Helper()
	stdout, _ := mustPipeline(t, append([]string{"export", dir, "--format", format}, args...)...)
	return strings.Split(strings.TrimSpace(stdout), "\n")
}

func exportRefused(t *testing.T, wantCode int, want string, args ...string) {
	t.Helper()
	stdout, stderr, code := pipeline(t, append([]string{"export"}, args...)...)
	if code != wantCode || stdout != "" || !strings.Contains(stderr, want) {
		t.Errorf("export %q: exit code %d and %q, want %d and %q", args, code, stdout+stderr, wantCode, want)
	}
}

func integrationsIn(t *testing.T, path string) int {
	t.Helper()
	r, err := uvh5.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	return r.Len()
}

func TestEachPointingExportsTheSameFromRotatedUVH5AsFromArrow(t *testing.T) {
	args := []string{noiseArray(t, 600), "--set=pointing=null", "--set=beamformer=null",
		"--set=pointings=[{name: a, ra: 02h, dec: 60, subbands: [1]}, {name: b, ra: 03h, dec: 50, subbands: [0]}]"}
	arrow := replayed(t, args...)
	rotated := replayed(t, append(args, "--set=output={visibilities: uvh5, rotate_time: 20ms}")...)
	for _, format := range []string{"uvfits", "uvh5"} {
		first, second := exported(t, arrow, format), exported(t, rotated, format)
		stem := filepath.Join(arrow, "export", "visibilities-")
		if !slices.Equal(first, []string{stem + "a." + format, stem + "b." + format}) || len(second) != 2 {
			t.Fatalf("wrote %q and %q", first, second)
		}
		for i := range first {
			if !bytes.Equal(contentOf(t, first[i]), contentOf(t, second[i])) {
				t.Errorf("%s and %s differ", first[i], second[i])
			}
		}
		one := filepath.Join(t.TempDir(), "new", "one")
		exportRefused(t, exitUsage, "--pointing", arrow, "--format", format, "--out", one)
		exported(t, rotated, format, "--out", one, "--pointing", "b")
		if !bytes.Equal(contentOf(t, one), contentOf(t, first[1])) {
			t.Error("--pointing b wrote something else")
		}
	}
}

func TestUVFITSOfARunWithADriftScanNamesAPointingThatItCanTake(t *testing.T) {
	dir := replayed(t, noiseArray(t, 100), "--set=pointing=null", "--set=beamformer=null",
		"--set=pointings=[{name: a, azimuth: 0, elevation: 80, subbands: [1]}, {name: b, ra: 03h, dec: 50, subbands: [0]}]")
	exportRefused(t, exitFailed, `--pointing "b"`, dir, "--format=uvfits")
	exported(t, dir, "uvfits", "--pointing=b")
}

func TestExportOverwritesOnlyWhenAskedAndLeavesNoPartialFile(t *testing.T) {
	config := noiseArray(t, 600)
	dir := replayed(t, config, "--set=output={visibilities: uvh5, rotate_time: 20ms}")
	own, path := filepath.Join(dir, "visibilities.uvh5"), exported(t, dir, "uvfits")[0]
	want := contentOf(t, path)
	exportRefused(t, exitUsage, "--overwrite", dir, "--format=uvfits")
	exportRefused(t, exitUsage, "what the export reads", dir, "--format=uvh5", "--overwrite", "--out", own)
	exportRefused(t, exitFailed, "pip install", dir, "--format=ms", "--python", filepath.Join(dir, "absent"))
	exported(t, dir, "uvfits", "--overwrite")

	if err := os.Link(own, filepath.Join(dir, "visibilities copy.uvh5")); err != nil {
		t.Fatal(err)
	}
	exportRefused(t, exitFailed, "repeats a time", dir, "--format=uvfits", "--overwrite")
	mustPipeline(t, "replay", config, "--backend=cpu", "--out", dir, "--overwrite")
	if left, _ := os.ReadDir(filepath.Dir(path)); len(left) != 1 || !bytes.Equal(contentOf(t, path), want) {
		t.Errorf("failed exports, or a new run, changed the folder of exports: %v", left)
	}
}

func TestExportSaysWhatARunLacks(t *testing.T) {
	config := noiseArray(t, 100)
	whole, bare := replayed(t, config), replayed(t, fileOf(t, "a.raw", noisePackets(t, noiseFirst, 100)))
	exportRefused(t, exitFailed, "itrf_m", bare, "--format=uvh5")
	exportRefused(t, exitFailed, "output.beams", bare, "--format=psrfits")
	exportRefused(t, exitFailed, "pointing.ra",
		replayed(t, config, "--set=pointing=null", "--set=beamformer=null"), "--format=uvfits")
	exportRefused(t, exitFailed, "output.visibilities", t.TempDir(), "--format=ms")
	exportRefused(t, exitUsage, "name the folder", filepath.Join(whole, "absent"), "--format=ms")
	exportRefused(t, exitUsage, "uvfits, uvh5", whole)
	exportRefused(t, exitUsage, `["all" "on"]`, whole, "--format=psrfits", "--beam=off")
	exportRefused(t, exitUsage, `["field"]`, whole, "--format=uvh5", "--pointing=off")
	exportRefused(t, exitUsage, "--beam is for", whole, "--format=uvh5", "--beam=on")
}

func TestACutArrowStreamExportsItsWholeIntegrations(t *testing.T) {
	dir := replayed(t, noiseArray(t, 600))
	all, data := len(visibilityRows(t, dir))/2, contentOf(t, dir, "visibilities.arrows")
	if err := os.Truncate(filepath.Join(dir, "visibilities.arrows"), int64(len(data)-100)); err != nil {
		t.Fatal(err)
	}
	stdout, stderr := mustPipeline(t, "export", dir, "--format=uvh5")
	if got := integrationsIn(t, strings.TrimSpace(stdout)); got != all-1 || !strings.Contains(stderr, "left out") {
		t.Errorf("%d of %d integrations, and %q", got, all, stderr)
	}
}

func TestAKilledRunExports(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "night [1]")
	c := pipelineCommand(t, "replay", noiseArray(t, 60000), "--backend=cpu", "--out", dir,
		"--set=output={visibilities: uvh5, rotate_time: 20ms}")
	if err := c.Start(); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if _, err := os.Stat(filepath.Join(dir, "visibilities.0020.uvh5")); err == nil {
			break
		}
	}
	if err := c.Process.Signal(syscall.SIGKILL); err != nil || c.Wait() == nil {
		t.Fatalf("the run was not killed: %v", err)
	}
	if got := integrationsIn(t, exported(t, dir, "uvh5")[0]); got < 41 {
		t.Errorf("%d integrations from 20 whole files of two, and one more", got)
	}
	if paths := exported(t, dir, "psrfits"); len(paths) != 2 {
		t.Errorf("wrote %q", paths)
	}
}
