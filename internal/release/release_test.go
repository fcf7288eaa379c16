package release

import (
	"runtime/debug"
	"testing"
)

func TestEachWayOfBuildingIsDescribed(t *testing.T) {
	const commit, pseudo = "0123456789abcdef0123456789abcdef01234567", "v0.0.0-20260102030405-0123456789ab"
	checkout := func(modified string) []debug.BuildSetting {
		return []debug.BuildSetting{{Key: "vcs.revision", Value: commit}, {Key: "vcs.modified", Value: modified}}
	}
	for _, c := range []struct {
		version      string
		settings     []debug.BuildSetting
		commit, text string
	}{
		{pseudo, checkout("false"), commit, "Skyledger " + pseudo},
		{"v1.2.0+dirty", checkout("true"), commit, "Skyledger v1.2.0, commit 0123456789ab, modified"},
		{pseudo, nil, commit[:12], "Skyledger " + pseudo},
		{"v1.2.0", nil, "", "Skyledger v1.2.0"},
		{"(devel)", nil, "", "Skyledger of an unknown version"},
	} {
		b := describe(&debug.BuildInfo{Main: debug.Module{Version: c.version}, Settings: c.settings})
		if b.Commit != c.commit || b.String() != c.text {
			t.Errorf("%s: commit %q and %q, want %q and %q", c.version, b.Commit, b, c.commit, c.text)
		}
	}
}
