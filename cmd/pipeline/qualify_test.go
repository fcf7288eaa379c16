package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestQualifyPassesAndLeavesOnlyItsReport(t *testing.T) {
	out, scratch := t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", scratch)
	stdout, _ := mustPipeline(t, "qualify", "--out", out)
	read := func(ending string) string {
		content, err := os.ReadFile(filepath.Join(out, "qualification"+ending))
		if err != nil {
			t.Fatal(err)
		}
		return string(content)
	}
	var r struct {
		Passed bool
		Checks []struct {
			Requirements []struct {
				Name, Text      string
				Limit, Measured *float64
			}
		}
	}
	if err := json.Unmarshal([]byte(read(".json")), &r); err != nil || !r.Passed || read(".txt") != stdout {
		t.Fatalf("%v, passed %v:\n%s", err, r.Passed, stdout)
	}
	manual, err := os.ReadFile("../../docs/qualification.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range r.Checks {
		for _, q := range c.Requirements {
			name, _, _ := strings.Cut(q.Name, "fault_")
			if q.Measured == nil || *q.Measured > *q.Limit || !strings.Contains(stdout, q.Text) ||
				name != "" && !strings.Contains(string(manual), "`"+name+"`") {
				t.Errorf("%s is not met, printed and in the manual:\n%s", q.Name, stdout)
			}
		}
	}
	if page := read(".html"); strings.Count(page, "<svg") < len(r.Checks) || len(r.Checks) == 0 ||
		regexp.MustCompile(`src=|url\(|href="[^#]|ZgotmplZ`).MatchString(page) {
		t.Errorf("the page lacks a plot, or needs another file")
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("left %v behind", left)
	}
	if _, stderr, code := pipeline(t, "qualify", "--out", out); code != exitUsage || !strings.Contains(stderr, "--overwrite") {
		t.Errorf("over a report: exit code %d, %s", code, stderr)
	}
}

func TestQualifyFailsAFilterOfFourTaps(t *testing.T) {
	stdout, _, code := pipeline(t, "qualify", "--backend", "cpu", "--channels", "16", "--taps", "4", "--json", "-o", t.TempDir())
	var r struct {
		Checks []struct {
			Name   string
			Passed bool
		}
	}
	if err := json.Unmarshal([]byte(stdout), &r); err != nil || code != exitFailed || len(r.Checks) == 0 {
		t.Fatalf("exit code %d, %v in\n%s", code, err, stdout)
	}
	for _, c := range r.Checks {
		if c.Passed == (c.Name == "response") {
			t.Errorf("%+v: only the response depends on the taps", c)
		}
	}
}

func TestQualifyRefusesShapesThatItCannotMeasure(t *testing.T) {
	for _, channels := range []string{"8", "48"} {
		if _, stderr, code := pipeline(t, "qualify", "--channels", channels); code != exitUsage || !strings.Contains(stderr, "channels") {
			t.Errorf("%s channels: exit code %d, %s", channels, code, stderr)
		}
	}
}
