// Package release says which build of the program this is.
package release

import (
	"cmp"
	"fmt"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
)

// Build is what the Go toolchain recorded in the binary.
type Build struct {
	Release  string `json:"release"`  // a tag, or Go's pseudo-version of an untagged commit; empty if unknown
	Commit   string `json:"commit"`   // empty if unknown
	Modified bool   `json:"modified"` // the checkout had changes that were not committed
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// This describes the running program.
func This() Build {
	info, _ := debug.ReadBuildInfo()
	return describe(cmp.Or(info, &debug.BuildInfo{}))
}

func describe(info *debug.BuildInfo) Build {
	b := Build{Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info.Main.Version != "(devel)" {
		b.Release = strings.TrimSuffix(info.Main.Version, "+dirty")
	}
	// After go install MODULE@COMMIT there was no checkout, and only the version names the commit.
	if m := regexp.MustCompile(`\d{14}-([0-9a-f]{12})$`).FindStringSubmatch(b.Release); m != nil {
		b.Commit = m[1]
	}
	for _, s := range info.Settings {
		switch s.Key {
		case "vcs.revision":
			b.Commit = s.Value
		case "vcs.modified":
			b.Modified = s.Value == "true"
		}
	}
	return b
}

// String is one line.
func (b Build) String() string {
	text := "Skyledger " + cmp.Or(b.Release, "of an unknown version")
	if short := fmt.Sprintf("%.12s", b.Commit); !strings.Contains(text, short) {
		text += ", commit " + short
	}
	if b.Modified {
		text += ", modified"
	}
	return text
}
