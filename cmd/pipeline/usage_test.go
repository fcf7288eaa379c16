package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestMistakesOnTheCommandLineSayWhatToGive(t *testing.T) {
	recording := fileOf(t, "a.raw", noisePackets(t, 0, 4))
	config := fileOf(t, "a.yaml", []byte("stations: [{name: a, sources: [a.raw]}]\n"))
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"replay"}, exitUsage, "an argument is missing\nUsage: pipeline replay CONFIG|FILE... --out DIR"},
		{[]string{"inspect", "a", "b", "c"}, exitUsage, `"b" is one argument too many`},
		{[]string{"demo", "here"}, exitUsage, `"here" is one argument too many`},
		{[]string{"help", "repaly"}, exitUsage, `unknown command "repaly"`},
		{[]string{"completion", "csh"}, exitUsage, `unknown command "csh"`},
		{[]string{"help", "replay"}, 0, ""},
		{[]string{"completion"}, 0, ""},
		{[]string{"export", "night"}, exitUsage, "name the format with --format"},
		{[]string{"check", recording}, exitUsage, "pipeline inspect"},
		{[]string{"inspect", config}, exitFailed, "pipeline check"},
		{[]string{"check", config, "--device", "64"}, exitUsage, "device"},
		{[]string{"send", recording, "--duration", "soon"}, exitUsage, `"soon"`},
	} {
		if _, stderr, code := pipeline(t, c.args...); code != c.code || !strings.Contains(stderr, c.want) {
			t.Errorf("%q: exit code %d and %q; want %d and %q", c.args, code, stderr, c.code, c.want)
		}
	}
}

func TestDurationFlagsReadWhatAConfigDoes(t *testing.T) {
	var got durations
	if err := got.Set("10,0.5,5min,1h30m,2 s,1d"); err != nil {
		t.Fatal(err)
	}
	want := durations{10 * time.Second, time.Second / 2, 5 * time.Minute, 90 * time.Minute, 2 * time.Second, 24 * time.Hour}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTheVersionFlagPrintsTheVersionCommandsFirstLine(t *testing.T) {
	short, _ := mustPipeline(t, "--version")
	long, _ := mustPipeline(t, "version")
	if first, _, _ := strings.Cut(long, "\n"); short != first+"\n" {
		t.Errorf("got %q, want %q", short, first)
	}
}

func TestExportTakesItsFormatFromTheOutputsName(t *testing.T) {
	dir, out := replayed(t, noiseArray(t, 200)), filepath.Join(t.TempDir(), "field.UVFITS")
	mustPipeline(t, "export", dir, "-o", out, "--pointing", "field")
	if content, err := os.ReadFile(out); err != nil || !strings.HasPrefix(string(content), "SIMPLE  =") {
		t.Errorf("%s is not FITS: %v", out, err)
	}
}
