package config

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestADigestFollowsWhatShapesTheProducts(t *testing.T) {
	digest := func(gains string, sets ...string) map[string]string {
		dir := t.TempDir()
		for name, text := range map[string]string{"gains.csv": gains,
			"night.yaml": "stations: [{name: A, sources: [udp://239.1.1.1:4346]}]\ncalibration: {gains: gains.csv}\n"} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		c, err := Load(filepath.Join(dir, "night.yaml"), sets)
		if err != nil {
			t.Fatal(err)
		}
		d, err := c.Digest()
		if err != nil {
			t.Fatal(err)
		}
		return d
	}
	base := digest("A,,,1,0")
	for want, other := range map[string]map[string]string{
		"":                  digest("A,,,1,0", "backend=cpu", "devices=[0,1]", "input.interface=eth1", "http.listen=off"),
		"calibration.gains": digest("A,,,2,0"),
		"stations":          digest("A,,,1,0", "stations[0].name=B"),
		"input.latency":     digest("A,,,1,0", "input.latency=1s"),
	} {
		maps.DeleteFunc(other, func(key, hash string) bool { return base[key] == hash })
		if got := append(slices.Sorted(maps.Keys(other)), ""); got[0] != want || len(got) > 2 {
			t.Errorf("the keys %q differ, want %q", got, want)
		}
	}
}
