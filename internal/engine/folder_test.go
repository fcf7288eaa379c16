package engine

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/flagging"
)

func touch(t *testing.T, dir string, names ...string) {
	t.Helper()
	for _, name := range names {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
}

func filesIn(dir string) (names []string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	})
	return names
}

func TestOverwriteDeletesOnlyARunsOwnKindsOfFile(t *testing.T) {
	dir := t.TempDir()
	ledger, err := flagging.Create(filepath.Join(dir, ledgerFolder),
		flagging.Run{Stations: []string{"A"}, Lanes: [][]int{{0}}, RateSamples: 1, RateSeconds: 1})
	if err != nil || ledger.Close(nil) != nil {
		t.Fatal(err)
	}
	theirs := []string{"beams/a.pfd", "beams/old/a.fil", "bundles/notes", "ledger/notes", "visibilities.uvfits"}
	touch(t, dir, theirs...)
	touch(t, dir, "pipeline.log", "config.resolved.yaml", "geometry.json", "visibilities.arrows", "visibilities.uvh5",
		"visibilities.0001.uvh5", "visibilities-3C196.12345.uvh5.partial", "bundles/block-7.bundle", "beams/a.fil",
		"beams/a.0001.dada", "beams/a.arrows", "beams/a.mask.csv", "beams/a.scale.csv", "beams/a.scale.csv.tmp")
	before := filesIn(dir)
	if _, err := claim(dir, false); !errors.Is(err, ErrHoldsRun) || !slices.Equal(filesIn(dir), before) {
		t.Fatalf("unasked: %v, leaving %v", err, filesIn(dir))
	}
	lock, err := claim(dir, true)
	if err != nil || lock.Close() != nil || !slices.Equal(filesIn(dir), theirs) {
		t.Errorf("%v, leaving %v", err, filesIn(dir))
	}
}

func TestWithoutALedgerOfOursNothingIsDeleted(t *testing.T) {
	for _, names := range [][]string{{"beams/mine.fil"}, {"visibilities.uvh5", "ledger/000000.arrows"}} {
		dir := t.TempDir()
		touch(t, dir, names...)
		_, err := claim(dir, true)
		if !errors.Is(err, ErrHoldsRun) || !strings.Contains(err.Error(), names[0]) || len(filesIn(dir)) != len(names) {
			t.Errorf("%v, leaving %v", err, filesIn(dir))
		}
	}
}
