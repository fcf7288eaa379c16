package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/skyledger/skyledger/flagging"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// observe records one block with a fault, an event and a loss, and returns the output folder.
func observe(t *testing.T, name string, reason error) string {
	t.Helper()
	dir, start := t.TempDir(), time.Date(2024, 3, 1, 22, 0, 0, 0, time.UTC)
	w, err := flagging.Create(filepath.Join(dir, "ledger"), flagging.Run{
		Name: name, Stations: []string{name, "B"}, Lanes: [][]int{{0, 1}}, RateSamples: 390625, RateSeconds: 2,
	})
	must(t, err)
	must(t, errors.Join(
		w.Block(flagging.Block{
			Steps: 1, Start: start, Samples: 390625, Outcome: flagging.Done, Attempts: 2,
			Flags:   []flagging.Flag{{Station: 1, Cause: flagging.Missing, Samples: 32}},
			Packets: []flagging.Packets{{Station: 1, Late: 1, Repeated: 2, Reordered: 3, Invalid: 4, JunkBytes: 5}},
			Weights: []flagging.Weight{{Product: name, Expected: 1000, Lost: 16}},
		}),
		w.Fault(flagging.Fault{
			Time: start, Code: 700, Name: "ILLEGAL", Call: "c", Kernel: "k", Device: "d", Generation: 1,
			Action: "replaced", Outage: time.Second / 4, Injected: true, Message: name,
		}),
		w.Event(flagging.Event{Time: start, Kind: "clock_jump", Lane: -1, Message: name}),
		w.Loss(flagging.Loss{Product: name, Output: "uvh5", Weight: 9}),
		w.Close(reason),
	))
	return dir
}

func render(t *testing.T, dir string) (text, object string) {
	t.Helper()
	r, err := Load(dir)
	must(t, err)
	var a, b strings.Builder
	must(t, errors.Join(r.WriteText(&a), r.WriteJSON(&b)))
	return a.String(), b.String()
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in\n%s", part, text)
		}
	}
}

func TestJSONHasTheDocumentedFields(t *testing.T) {
	const want = `{"version": 1, "name": "A", "complete": true, "state": "finished", "reason": "",
	"start": "2024-03-01T22:00:00Z", "end": "2024-03-01T22:00:02Z",
	"blocks": {"total": 1, "retried": 1, "lost": 0, "empty": 0, "skipped": 0, "unknown": 0},
	"stations": [
		{"name": "A", "expected": 781250, "good": 781250, "flagged": {},
			"packets": {"late": 0, "repeated": 0, "reordered": 0, "invalid": 0, "junk_bytes": 0}},
		{"name": "B", "expected": 781250, "good": 781218, "flagged": {"missing": 32},
			"packets": {"late": 1, "repeated": 2, "reordered": 3, "invalid": 4, "junk_bytes": 5}}],
	"products": [{"name": "A", "expected": 1000, "lost": 16, "output": {"uvh5": 9}}],
	"faults": [{"time": "2024-03-01T22:00:00Z", "code": 700, "name": "ILLEGAL", "call": "c", "kernel": "k",
		"device": "d", "generation": 1, "blocks": [], "action": "replaced", "outage_s": 0.25, "injected": true,
		"message": "A"}],
	"events": [{"time": "2024-03-01T22:00:00Z", "kind": "clock_jump", "station": 0, "lane": -1, "message": "A"}],
	"damage": [], "false_alarms": 0, "false_alarm_rate": 0,
	"subbands": [
		{"subband": 0, "lane": 0, "expected": 781250, "good": 781234, "flagged": {"missing": 16}},
		{"subband": 1, "lane": 0, "expected": 781250, "good": 781234, "flagged": {"missing": 16}}],
	"verdict": {"grade": "good", "flagged_percent": 0.002048, "lost_percent": 0.8999999999999999,
		"text": "Good: 0.0020% of the samples were lost, and 0.90% of A was not stored as uvh5. There were 3 incidents."}}`
	dir := observe(t, "A", nil)
	for _, folder := range []string{dir, filepath.Join(dir, "ledger")} {
		_, got := render(t, folder)
		var a, b map[string]any
		must(t, errors.Join(json.Unmarshal([]byte(got), &a), json.Unmarshal([]byte(want), &b)))
		b["folder"], b["incidents"] = folder, a["incidents"] // see TestAnIncidentHasTheDocumentedFields
		if !reflect.DeepEqual(a, b) {
			t.Errorf("got %s", got)
		}
	}
}

func TestTextTellsWhatWasLostAndHowTheRunEnded(t *testing.T) {
	text, _ := render(t, observe(t, "A", nil))
	t.Log("\n" + text)
	contains(t, text, "Run A: complete", "781,218  0.0041%       32", "1.60%", "ILLEGAL (700) [injected]",
		"clock_jump, station A", "output uvh5")
	text, object := render(t, observe(t, "A", errors.New("interrupt")))
	contains(t, text, "incomplete. It was ended early: interrupt")
	contains(t, object, `"complete": false`, `"state": "stopped"`)
}

func TestARunKilledAsItBeganIsIncomplete(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "ledger"), 0o700))
	for _, content := range [][]byte{nil, {}, {0xff, 0xff}} {
		if content != nil {
			must(t, os.WriteFile(filepath.Join(dir, "ledger", "000000.arrows"), content, 0o600))
		}
		text, object := render(t, dir)
		contains(t, text, "incomplete", "killed")
		contains(t, object, `"complete": false`, `"stations": []`, `"products": []`, `"faults": []`, `"events": []`)
		if len(content) > 0 {
			contains(t, text, "000000.arrows, offset 0, 2 bytes")
		}
	}
}

func TestAFolderWithoutARunIsNamed(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "notes.txt")
	must(t, os.WriteFile(file, nil, 0o600))
	for _, path := range []string{dir, file, filepath.Join(dir, "absent")} {
		_, err := Load(path)
		contains(t, fmt.Sprint(err), path, "holds no run")
	}
}

func TestControlCharactersDoNotReachTheTerminal(t *testing.T) {
	const name = "Ø\x1b[2J\r\n\u009b\u202e"
	text, _ := render(t, observe(t, name, errors.New(name)))
	contains(t, text, `Ø\x1b[2J\r\n\u009b\u202e`)
	if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
		t.Errorf("got %q", text)
	}
}

func TestOnlyNothingIsZeroAndOnlyAllIsAHundredPercent(t *testing.T) {
	for want, c := range map[string][2]int64{
		"-": {0, 0}, "0%": {0, 5}, "100%": {5, 5}, "33.33%": {1, 3}, "0.00010%": {1, 1e6}, "99.99990%": {1e6 - 1, 1e6},
		"<0.000001%": {1, 1e18}, ">99.999999%": {1e18 - 1, 1e18},
	} {
		if got := share(c[0], c[1]); got != want {
			t.Errorf("%d of %d: got %s, want %s", c[0], c[1], got, want)
		}
	}
}

func TestManyStationsAndFaultsStayShort(t *testing.T) {
	r := Report{Stations: make([]Station, 300), Faults: make([]Fault, 1000)}
	r.Stations[250] = Station{Name: "dead", Expected: 9, Flagged: map[flagging.Cause]int64{flagging.Missing: 9}}
	r.Faults[999].Name = "RARE"
	var b strings.Builder
	must(t, r.WriteText(&b))
	contains(t, b.String(), "dead", "299 of 300 stations lost nothing", "RARE", "980 more")
	if lines := strings.Count(b.String(), "\n"); lines > 70 {
		t.Errorf("%d lines", lines)
	}
}
