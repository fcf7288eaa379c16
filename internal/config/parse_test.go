package config

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestAddressesNeedNoQuotesInsideBraces(t *testing.T) {
	path := filepath.Join(t.TempDir(), "live.yaml")
	text := "stations:\n  - {sources: [udp://127.0.0.1:4346, udp://localhost:4347 ], name: A}\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := Load(path, nil)
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"udp://127.0.0.1:4346", "udp://localhost:4347"}
	if s := c.Stations[0]; s.Name != "A" || !slices.Equal(s.Sources, want) {
		t.Errorf("got %+v", s)
	}
}
