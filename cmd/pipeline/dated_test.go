package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestAServiceThatRestartsWithinASecondGetsANewFolderAndLatestFollows(t *testing.T) {
	parent, now := t.TempDir(), time.Date(2026, 3, 1, 19, 0, 0, 0, time.FixedZone("", 3600))
	for _, want := range []string{"20260301T180000Z", "20260301T180000Z-2", "20260301T180000Z-3"} {
		dir := datedFolder(parent, now)
		if err := os.Mkdir(dir, 0o700); err != nil {
			t.Fatal(err)
		}
		err := linkLatest(dir)
		if got, _ := os.Readlink(filepath.Join(parent, "latest")); err != nil || got != want {
			t.Errorf("latest is %q, not %q: %v", got, want, err)
		}
	}
}
