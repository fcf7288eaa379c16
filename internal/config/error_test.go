package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if _, ok := errors.AsType[*Error](err); !ok {
		t.Errorf("got %v, want an *Error with %q", err, parts)
		return
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}

func TestMistakesNameTheirLineKeyAndFix(t *testing.T) {
	bomb := "a0: &a0 [x, x]"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("\na%d: &a%d [*a%d, *a%d]", i, i, i-1, i-1)
	}
	const s, two = oneStation, "stations:\n- {name: a, sources: a}\n- "
	for _, test := range [][3]string{
		{s + "chanels: 4", ":2: ", "did you mean channels?"},
		{s + "Channels: 4", ":2: ", "did you mean channels?"},
		{s + "integration: 4", ":2: ", "did you mean correlator.integration?"},
		{s + "input:\n  clock: 200", ":3: input", "did you mean clock_mhz?"},
		{s + "xyzzy: 1", ":2: ", "the keys here are name,"},
		{s + "backend: cdua", ":2: backend", "did you mean cuda?"},
		{s + "taps: 1.5", ":2: taps", "whole number"},
		{s + "taps: 010", ":2: taps", "leading zero"},
		{s + "taps: 65", ":2: taps", "limit is 64"},
		{s + "taps: 99999999999999999999", ":2: taps", "out of range"},
		{s + "taps:", ":2: taps", "no value"},
		{s + "taps: 1\ntaps: 2", ":3: taps", "twice"},
		{s + "\n# note\nchannels: 48", ":4: channels", "32 or 64"},
		{s + "input:\n\tbits: 8", ":3: ", "tab"},
		{s + "input: {bits: 2}", ":2: input.bits", "4, 8, 16"},
		{s + "input: {subbands: 0..999999999}", ":2: input.subbands", "limit of 4096"},
		{s + "input:\n  subbands:\n  - 1\n  - 512", ":5: input.subbands[1]", "0 to 511"},
		{s + "duration: .inf", ":2: duration", "not a duration"},
		{s + "duration: -1s", ":2: duration", "negative"},
		{s + "duration: 1e300", ":2: duration", "out of range"},
		{s + "duration: 1:30", ":2: duration", "not a duration"},
		{s + "start: 01/02/2014", ":2: start", "not a time"},
		{s + "start: 2014-04-18 15:02:00 CEST", ":2: start", "not a time"},
		{s + "start: 2263-01-01", ":2: start", "2262"},
		{s + "start: 2262-04-11\nduration: 2d", ":3: duration", "2262"},
		{s + "name: Nan\xe7ay", ":2: name", "UTF-8"},
		{s + "name: &a [*a]", ":2: name", "no anchor"},
		{s + "name: \"a", ":2: ", "not valid YAML"},
		{s + "output: {visibilities: [arrow, Arrow]}", ":2: output.visibilities[1]", "twice"},
		{s + "---\ntaps: 1", ":3: ", "second YAML document"},
		{s + "---\n---\ntaps: 1", ":4: ", "second YAML document"},
		{s + "name:\u00a0a\ntaps: 1", ":2: ", "no-break"},
		{s + "name: |\n  a\n\n  b\ntelescope: \"a\n\n  b\"\ntaps: 0", ":9: taps", "least is 1"},
		{s + "taps: 1\t6", ":2: taps", "whole number"},
		{strings.Repeat("-\n", 20000), ":16385: ", "16384 keys"},
		{"{" + strings.Repeat("a,", 20000) + "}", ":1: ", "16384 keys"},
		{strings.Repeat("[", maxFileBytes), ": ", "524288 items"},
		{"future: 1\nversion: 2", ":2: version", "newer Skyledger"},
		{two + "{name: a, sources: b}", ":3: stations[1].name", "its own name"},
		{two + "{sources: b}", ":3: stations[1].name", "needs a name"},
		{two + `{name: "\e[2J", sources: b}`, ":3: stations[1].name", "control character"},
		{two + "{name: b, sources: ./a}", ":3: stations[1].sources[0]", "each file once"},
		{two + "{name: b, sources: [b, c]}", ":3: stations[1].sources", "same number"},
		{two + "{name: b, sources: 'udp://4346'}", ":3: stations[1].sources[0]", "HOST:PORT"},
		{two + "{itrf_m: [1, 2, .nan]}", ":3: stations[1].itrf_m[2]", "finite"},
		{two + "{itrf_m: [1, 2]}", ":3: stations[1].itrf_m", "exactly 3"},
		{two + "{name: b, sources: b, lanes: 0}", ":3: stations[1].slots", "one of each"},
		{two + "{name: b, sources: b, lanes: 1, slots: 0}", ":3: stations[1].lanes[0]", "no lane 1"},
		{two + "{name: b, sources: b, lanes: 2*0, slots: 2*5}", ":3: stations[1].slots[1]", "twice"},
		{two + "{name: b, sources: b, lanes: 0, slots: 0}\ninput: {subbands: 1..2}", ":3: ", "input.subbands has 2"},
		{"stations: [" + strings.Repeat("{},", 1024) + "{}]", ":1: stations", "limit is 1024"},
		{"taps: 1", ": stations", "at least one"},
		{"", ": ", "is empty"},
		{"# note\n", ": ", "is empty"},
		{"\x03\x80\x01", ":1: ", "YAML text"},
		{bomb, ":17: ", "aliases expand"},
		{strings.Repeat("[", 1000), ":1: ", "nested too deeply"},
		{strings.Repeat("- ", 1000), ":1: ", "nested too deeply"},
		{strings.Repeat("#", maxFileBytes+1), ": ", "4 MiB"},
	} {
		_, err := Load(write(t, t.TempDir(), "c.yaml", test[0]), nil)
		wantError(t, err, "c.yaml"+test[1], test[2])
	}
	_, err := Load(t.TempDir()+"/absent.yaml", nil)
	wantError(t, err, "absent.yaml: cannot read")
}

func TestMistakesInSetsNameTheSet(t *testing.T) {
	path := write(t, t.TempDir(), "c.yaml", sample)
	for set, want := range map[string]string{
		"taps": "key.path=value", "=1": "key.path=value", "input.bit=8": "did you mean bits?", "taps.x=1": "no part",
		"channels=3": "power of two", "stations.5.name=x": "list of 2", "stations.name=x": "list of 2",
		"stations.0.name=b": "its own name", "name=[": "not valid YAML", "name=#1": "quote", "name=a: b": "quote",
		"stations.0.slots=[0, 0, 1]": "twice", "stations.2.sources=x": "needs a name",
		"stations.0.lanes.0=-1": "least is 0",
	} {
		_, err := Load(path, []string{set})
		wantError(t, err, "--set "+set+": ", want)
	}
}

func TestLaterChecksNameTheLineOrTheSet(t *testing.T) {
	c := mustLoad(t, sample, "stations.0.sources=[/x, /y]")
	for key, want := range map[string]string{
		"stations.1.sources.1":   "c.yaml:18: stations[1].sources[1]",
		"stations[0].sources[1]": "--set stations.0.sources=[/x, /y]: stations[0].sources[1]",
		"input.bits":             "c.yaml:4: input.bits",
		"taps":                   "c.yaml: taps",
	} {
		wantError(t, c.Errorf(key, "bad %s", "\x1b\n"), want+`: bad \x1b\n`)
	}
}
