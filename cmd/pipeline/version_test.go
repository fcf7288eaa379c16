package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestVersionGivesEachFormat(t *testing.T) {
	text, _ := mustPipeline(t, "version")
	stdout, _ := mustPipeline(t, "version", "--json")
	var v struct {
		Commit  *string
		Formats map[string]int
	}
	if err := json.Unmarshal([]byte(stdout), &v); err != nil || v.Commit == nil {
		t.Fatalf("%v in\n%s", err, stdout)
	}
	for _, name := range []string{"ledger", "config", "visibilities_arrow", "visibilities_uvh5", "bundle", "beam_mask"} {
		if v.Formats[name] < 1 || !strings.Contains(text, name) {
			t.Errorf("no version of %s in\n%s%s", name, text, stdout)
		}
	}
}

func TestABuildForAnotherSystemSaysWhatIsSupported(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("skipped: no Go")
	}
	for _, target := range []string{"darwin/arm64", "windows/amd64", "linux/386"} {
		system, arch, _ := strings.Cut(target, "/")
		build := exec.CommandContext(t.Context(), "go", "build", "-o", os.DevNull, ".")
		build.Env = append(os.Environ(), "GOOS="+system, "GOARCH="+arch)
		if out, err := build.CombinedOutput(); err == nil || !strings.Contains(string(out), "only for Linux") {
			t.Errorf("%s: %v\n%s", target, err, out)
		}
	}
}
