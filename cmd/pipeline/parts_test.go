package main

import (
	"bytes"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/engine"
)

func replayPart(t *testing.T, dir, name string, lanes []int, path string, sets ...string) {
	t.Helper()
	cfg, err := config.Load(path, sets)
	if err != nil {
		t.Fatal(err)
	}
	r, err := engine.OpenReplay(t.Context(), engine.Options{Config: cfg, Out: engine.PartFolder(dir, name), Lanes: lanes})
	if err == nil {
		err = r.Run(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestOverlappingPartsAreReportedAndExportedAsOneRun(t *testing.T) {
	night, dir := troubledNight(t), t.TempDir()
	sets := []string{"start=2025-01-15T00:00:00Z", "beamformer.bits=32", "duration=250ms"}
	replayPart(t, dir, "high", []int{1}, night, append(sets, "output.visibilities=arrow")...)
	replayPart(t, dir, "dead", []int{0}, night, append(sets, "duration=105ms")...)
	replayPart(t, dir, "spare", []int{0}, night, sets...)
	whole := replayed(t, night, "--set", sets[0], "--set", sets[1], "--set", sets[2])

	if got, want := balancedReport(t, dir), balancedReport(t, whole); !reflect.DeepEqual(got, want) {
		t.Errorf("the parts' report is\n%+v, want\n%+v", got, want)
	}
	for _, format := range []string{"uvfits", "psrfits"} {
		got, want := exported(t, dir, format), exported(t, whole, format)
		if len(got) != 1 || filepath.Base(got[0]) != filepath.Base(want[0]) {
			t.Fatalf("exported %q, want as %q", got, want)
		}
		if !bytes.Equal(contentOf(t, got[0]), contentOf(t, want[0])) {
			t.Errorf("the parts' %s differs from that of one run", format)
		}
	}
}
