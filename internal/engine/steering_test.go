package engine_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/engine"
	"github.com/skyledger/skyledger/internal/sim"
)

// barePair describes two bare recordings, a and b, of 16 ms from 2023-11-14T22:13:20Z.
func barePair(t *testing.T, sets ...string) (engine.Options, *observer.ObservedLogs) {
	t.Helper()
	dir := t.TempDir()
	paths := []string{filepath.Join(dir, "a"), filepath.Join(dir, "b")}
	for i, path := range paths {
		noise := sim.Noise{Seed: uint64(i), ClockMHz: 200, Bits: 8, Beamlets: 2, First: 1700000000 * 390625 / 2}
		for packet := range 200 {
			noise.Order = append(noise.Order, packet)
		}
		if err := noise.Write(path); err != nil {
			t.Fatal(err)
		}
	}
	cfg, err := config.FromFiles(paths, append([]string{"backend=cpu", "standby=false", "channels=8",
		"input={nyquist_zone: 2, subbands: [100, 101]}"}, sets...))
	if err != nil {
		t.Fatal(err)
	}
	core, logs := observer.New(zap.WarnLevel)
	return engine.Options{Config: cfg, Out: filepath.Join(dir, "out"), Log: zap.New(core)}, logs
}

// delaysFrom sets polynomials for the pair that last 10 ms from a second of that minute.
func delaysFrom(t *testing.T, second int) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "delays")
	rows := fmt.Sprintf("a, 2023-11-14T22:13:%dZ, 0.01, 0, 0\nb, 2023-11-14T22:13:%[1]dZ, 0.01, 1e-4, 0\n", second)
	if err := os.WriteFile(path, []byte(rows), 0o600); err != nil {
		t.Fatal(err)
	}
	return "pointing.delays=" + path
}

func TestWhatCannotBeSteeredIsRefusedBeforeTheFolderIsMade(t *testing.T) {
	const unknown, beam = "input.nyquist_zone=0", "beamformer.beams=[{name: sum}]"
	for want, sets := range map[string][]string{
		"pointing: this needs frequencies":     {unknown, delaysFrom(t, 20)},
		"beamformer: this needs frequencies":   {unknown, beam},
		"clock_offset: this needs frequencies": {unknown, "stations.1.clock_offset=1us"},
		"use at most 131072":                   {beam, "beamformer.time_integration=131073"},
		"at the observation's start":           {delaysFrom(t, 21)},
	} {
		o, _ := barePair(t, sets...)
		_, err := engine.OpenReplay(t.Context(), o)
		if _, made := os.Stat(o.Out); !errors.As(err, new(*config.Error)) || !strings.Contains(err.Error(), want) ||
			made == nil {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestExtrapolatedDelaysAreInTheLogAndTheLedger(t *testing.T) {
	for _, sets := range [][]string{nil, {"correlator.enabled=false", "beamformer.beams=[{name: sum}]"}} {
		o, logs := barePair(t, append(sets, delaysFrom(t, 20))...)
		r, err := engine.OpenReplay(t.Context(), o)
		if err != nil {
			t.Fatal(err)
		}
		if err := r.Run(t.Context()); err != nil || r.Held() != 0 {
			t.Fatalf("error %v, and %d buffers held", err, r.Held())
		}
		var kinds []string
		for record, err := range flagging.Read(filepath.Join(o.Out, "ledger")) {
			if err != nil {
				t.Fatal(err)
			}
			if record.Event != nil {
				kinds = append(kinds, record.Event.Kind)
			}
		}
		if !slices.Contains(kinds, "delays_extrapolated") || logs.FilterMessageSnippet("extrapolated").Len() != 1 ||
			logs.FilterMessageSnippet("lanes of one").Len() != 1 {
			t.Errorf("events %v, and warnings %v", kinds, logs.All())
		}
	}
}
