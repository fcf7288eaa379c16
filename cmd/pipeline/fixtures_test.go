package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/skyledger/skyledger/internal/format/arrowvis"
	"github.com/skyledger/skyledger/internal/sim"
)

// Recordings from noisePackets have two 8-bit beamlets at 200 MHz.
const (
	noiseFirst         = 332031250000000 // 2023-11-14T22:13:20Z
	noisePacketBytes   = 16 + 2*16*4
	noisePacketSamples = 2 * 16 // as the ledger counts them
)

// noisePackets is a recording that starts at a sample index.
func noisePackets(t testing.TB, first int64, packets int) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "noise")
	if err := (sim.Noise{ClockMHz: 200, Bits: 8, Beamlets: 2, First: first, Packets: packets}).Write(path); err != nil {
		t.Fatal(err)
	}
	return contentOf(t, path)
}

func contentOf(t testing.TB, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// fileOf writes a file in a new folder, and returns its path.
func fileOf(t testing.TB, name string, parts ...[]byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, slices.Concat(parts...), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// replayed runs a replay that must succeed, on the CPU unless args say otherwise, and returns its folder.
func replayed(t testing.TB, args ...string) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), "out")
	mustPipeline(t, append([]string{"replay", "--backend", "cpu", "--out", out}, args...)...)
	return out
}

func visibilityRows(t testing.TB, out string) (rows []arrowvis.Row) {
	t.Helper()
	for row, err := range arrowvis.Read(filepath.Join(out, "visibilities.arrows")) {
		if err != nil {
			t.Fatal(err)
		}
		rows = append(rows, row)
	}
	return rows
}
