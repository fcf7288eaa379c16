package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRefusalsNameTheCauseAndLeaveNoFolder(t *testing.T) {
	data := noisePackets(t, noiseFirst, 100)
	good, nextDay := fileOf(t, "good.raw", data), fileOf(t, "late.raw", noisePackets(t, noiseFirst+86400*195313, 100))
	typo := fileOf(t, "typo.yaml", fmt.Appendf(nil, "stations: [{name: a, sources: [%q]}]\nchanels: 16\n", good))
	// One set of visibilities of 1024 such stations takes 8 TB.
	crowd := []string{"--channels", "4096"}
	wide := bytes.Repeat(append([]byte{3, 0x80, 1, 0, 0, 0, 122, 16, 0, 0, 0, 0x60, 0, 0, 0, 0}, make([]byte, 7808)...), 2)
	for range 1024 {
		crowd = append(crowd, fileOf(t, "wide.raw", wide))
	}
	for name, c := range map[string]struct {
		args []string
		code int
		says []string
	}{
		"empty file":    {[]string{fileOf(t, "x.raw")}, 1, []string{"x.raw", "empty"}},
		"cut file":      {[]string{fileOf(t, "x.raw", data[:100])}, 1, []string{"x.raw", "cut short"}},
		"wrong format":  {[]string{fileOf(t, "x.raw", bytes.Repeat([]byte{0, 0xFE}, 9000))}, 1, []string{"x.raw", "LOFAR"}},
		"absent file":   {[]string{good, good + ".gone"}, 1, []string{"good.raw.gone", "no such file"}},
		"directory":     {[]string{filepath.Dir(good)}, 1, []string{filepath.Dir(good), "is a directory"}},
		"clocks differ": {[]string{good, nextDay}, 1, []string{"good.raw", "2023-11-14", "late.raw", "2023-11-15"}},
		"wrong key":     {[]string{typo}, 2, []string{"typo.yaml:2", "did you mean channels"}},
		"wrong value":   {[]string{good, "--channels", "48"}, 2, []string{"channels", "power of two"}},
		"wrong flag":    {[]string{good, "--chanels", "4"}, 2, []string{"--chanels", "--help"}},
		"wrong width":   {[]string{good, "--set", "input.bits=16"}, 2, []string{"input.bits", "8-bit"}},
		"no input":      {nil, 2, []string{"--help"}},
		"memory":        {crowd, 2, []string{"1024 stations", "GiB", "is available"}},
	} {
		out := filepath.Join(t.TempDir(), "out")
		stdout, stderr, code := pipeline(t, append([]string{"replay", "--backend", "cpu", "--out", out}, c.args...)...)
		if _, err := os.Stat(out); code != c.code || stdout != "" || err == nil {
			t.Errorf("%s: exit code %d, want %d; folder made: %t\n%s%s", name, code, c.code, err == nil, stdout, stderr)
		}
		for _, text := range c.says {
			if !strings.Contains(stderr, text) {
				t.Errorf("%s: no %q in: %s", name, text, stderr)
			}
		}
	}
}

func TestExitCodesTellFailureFromWrongUsage(t *testing.T) {
	short := fileOf(t, "short.raw", noisePackets(t, noiseFirst, 3)) // less than one window of the filter bank
	for _, c := range []struct {
		args []string
		code int
	}{
		{[]string{"--help"}, 0},
		{[]string{"inspect", short}, 0},
		{[]string{"inspect", short + ".gone"}, 1},
		{[]string{"report", t.TempDir()}, 1},
		{[]string{"replay", short, "--backend", "cpu", "--out", t.TempDir()}, 1},
		{[]string{"replay", short, "--backend", "cpu", "--out", filepath.Join(short, "out")}, 1},
		{[]string{"replay", short}, 2},
		{[]string{"report"}, 2},
		{[]string{"repaly"}, 2},
	} {
		if _, stderr, code := pipeline(t, c.args...); code != c.code || (code != 0) != (stderr != "") {
			t.Errorf("%v: exit code %d, want %d\n%s", c.args, code, c.code, stderr)
		}
	}
}

func TestBadStampsAndCutsCostOnlyTheirOwnSamples(t *testing.T) {
	const (
		century = 100 * 365 * 86400 * 195312
		old     = 195312 * 86400 // 1970, since the stamps end in 2106
		year    = century / 100
		packet  = noisePacketSamples
	)
	p := func(first int64, from, to int) []byte { return noisePackets(t, first+16*int64(from), to-from) }
	for name, c := range map[string]struct {
		parts                  [][]byte
		good, missing, invalid int64
		event                  string
	}{
		"wild stamp": {[][]byte{p(noiseFirst, 0, 99), p(noiseFirst+year, 99, 100), p(noiseFirst, 100, 200)},
			199 * packet, 0, packet, ""},
		"wild first": {[][]byte{p(old, 0, 1), p(noiseFirst, 1, 200)}, 199 * packet, 0, 0, ""},
		"wild last":  {[][]byte{p(noiseFirst, 0, 199), p(noiseFirst+year, 199, 200)}, 199 * packet, 0, 0, ""},
		"century":    {[][]byte{p(old, 0, 100), p(old+century, 100, 200)}, 200 * packet, 2 * century, 0, "clock_jump"},
		"cut end":    {[][]byte{p(noiseFirst, 0, 200)[:199*noisePacketBytes+50]}, 199 * packet, 0, 0, "cut_file"},
		"cut middle": {[][]byte{p(noiseFirst, 0, 100)[:99*noisePacketBytes+50], p(noiseFirst, 100, 200)},
			199 * packet, 0, packet, "junk"},
	} {
		out := replayed(t, fileOf(t, "a.raw", c.parts...))
		r := balancedReport(t, out)
		if s := r.Stations[0]; !r.Complete || s.Good != c.good || s.Flagged["missing"] != c.missing ||
			s.Flagged["invalid"] != c.invalid {
			t.Errorf("%s: %+v; want %d good, %d missing, %d invalid", name, r, c.good, c.missing, c.invalid)
		}
		if rows := len(visibilityRows(t, out)); rows > 3*2 {
			t.Errorf("%s: %d rows, for data that touches three integrations at most", name, rows)
		}
		if stdout, _ := mustPipeline(t, "report", out, "--json"); !strings.Contains(stdout, c.event) {
			t.Errorf("%s: no event %s in\n%s", name, c.event, stdout)
		}
	}
}
