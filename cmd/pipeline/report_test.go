package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/internal/testenv"
)

// damagedRun replays 0.4 s of two stations and two subbands, of which B lacks a quarter.
func damagedRun(t *testing.T) string {
	t.Helper()
	path := fileOf(t, "c.yaml", []byte(`
start: 2025-01-15T00:00:00Z
duration: 400ms
block_duration: 50ms
input: {nyquist_zone: 2, subbands: [250, 251]}
stations: [{name: A, sources: [a]}, {name: B, sources: [b]}]
rfi: {spectral_kurtosis: true, window: 64}
simulate: {damage: [{stations: [B], loss: 1, from: 100ms, to: 200ms}]}
`))
	mustPipeline(t, "simulate", path)
	return replayed(t, path)
}

func TestReportFlags(t *testing.T) {
	out := damagedRun(t)
	page, ledger := filepath.Join(t.TempDir(), "page.html"), filepath.Join(out, "ledger", "000000.arrows")
	for _, c := range []struct {
		args string
		code int
		want string
	}{
		{"", 0, "There was 1 incident"},
		{"--fail-above 13%", 0, "Station B went dead"},
		{"--fail-above 12 --json", 1, "over the limit of 12%"},
		{"--fail-above 0 --station A --cause missing,gpu", 0, "Clean: no sample was lost"},
		{"--fail-above 0 --cause missing --from 00:00:00.26", 0, "Clean"},
		{"--station B --subband 0-1 --subband 1 --to 150ms --csv --table incidents", 0, "station_down,missing,2025-01-15T00:00:00.1"},
		{"--csv --table subbands", 0, ",1,0,149023437.5,156250,"},
		{"--block 0", 0, "Block 0: done, by the cpu backend"},
		{"--block 3 --json", 0, `"kind": "station_down"`},
		{"--follow", 0, "Station B went dead"},
		{"--html " + page, 0, "Wrote"},
		{"--html " + page + " --json " + out, 0, `"runs": [`},
		{out, 0, "2 runs side by side"},
		{"--html " + ledger, 2, "is not replaced"},
		{"--html " + filepath.Join(out, "absent", "page.html"), 1, "cannot write the page"},
		{"--fail-above NaN", 2, "from 0 to 100"},
		{"--station C", 2, "it has A, B"},
		{"--subband x", 2, "--subband"},
		{"--block 99", 2, "has no block 99"},
		{"--block 1 --station A", 2, "none of the others"},
		{"--csv --json", 2, "none of the others"},
		{"--table products", 2, "add --csv"},
		{"--follow " + out, 2, "one folder"},
	} {
		var printed strings.Builder
		code := run(t.Context(), append([]string{"report", out}, strings.Fields(c.args)...), &printed, &printed)
		if code != c.code || !strings.Contains(printed.String(), c.want) {
			t.Errorf("%s: want exit code %d and %q, got %d and\n%s", c.args, c.code, c.want, code, &printed)
		}
	}
	shared := t.TempDir()
	if err := os.CopyFS(filepath.Join(shared, "parts", "one", "ledger"), os.DirFS(filepath.Dir(ledger))); err != nil {
		t.Fatal(err)
	}
	if text, _ := mustPipeline(t, "report", shared, "--follow"); !strings.Contains(text, "Station B went dead") {
		t.Errorf("following the parts of a shared run gives\n%s", text)
	}
	if text := string(contentOf(t, page)); !strings.Contains(text, "Side by side") {
		t.Errorf("the page is\n%s", text)
	}
}

func TestFollowEndsWhenTheRunWasKilled(t *testing.T) {
	t.Parallel()
	out := damagedRun(t)
	path := filepath.Join(out, "ledger", "000000.arrows")
	if err := os.Truncate(path, int64(len(contentOf(t, path))/2)); err != nil {
		t.Fatal(err)
	}
	if text, _ := mustPipeline(t, "report", out, "--follow"); !strings.Contains(text, "no run on this host holds") ||
		!strings.Contains(text, "incomplete") {
		t.Error(text)
	}
}

// A real ledger's times have nanoseconds, which pyarrow does not give to Python by itself.
func TestTheDocumentedPyarrowReadsARealLedgerAsTheReportDoes(t *testing.T) {
	var script string
	for _, part := range strings.Split(string(contentOf(t, testenv.Root(t), "docs", "ledger.md")), "```python\n")[1:] {
		snippet, _, _ := strings.Cut(part, "```")
		script += snippet
	}
	python, out := testenv.Python(t, "-c", script), damagedRun(t)
	python.Args = append(python.Args, filepath.Join(out, "ledger"))
	printed, err := python.CombinedOutput()
	one, _ := mustPipeline(t, "report", out, "--station", "A", "--subband", "1", "--csv")
	const rfiColumn = 9
	want := []string{"A 1 " + strings.Split(strings.Split(one, "\n")[1], ",")[rfiColumn] + "\n"}
	for _, s := range balancedReport(t, out).Stations {
		for cause, samples := range s.Flagged {
			want = append(want, fmt.Sprintln(s.Name, cause, samples))
		}
	}
	for _, line := range want {
		if err != nil || len(want) != 4 || !strings.Contains(string(printed), line) {
			t.Fatalf("%v: want %q in\n%s", err, want, printed)
		}
	}
}
