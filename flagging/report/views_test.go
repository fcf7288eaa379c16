package report

import (
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

func TestTimesAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"2024-03-02T00:10:00Z": "03-02 00:10:00", "2024-03-02 00:10": "03-02 00:10:00", "2024-03-02": "03-02 00:00:00",
		"2024-03-02T02:10:00.5+02:00": "03-02 00:10:00.5", "2024-03-02 00:10:00.250 UTC": "03-02 00:10:00.25",
		"23:30": "03-01 23:30:00", "0:10": "03-02 00:10:00", "11:00:01.5": "03-02 11:00:01.5",
		"01:30+02:00": "03-01 23:30:00", "90s": "03-02 00:00:30", "+1h": "03-02 00:59:00", "0": "03-01 23:59:00",
	} {
		got, err := parseTime(text, dusk())
		must(t, err)
		equal(t, text, got.UTC().Format("01-02 15:04:05.999"), want)
	}
}

func FuzzParseTime(f *testing.F) {
	f.Add("2024-03-02 00:10:00.250 UTC")
	f.Add("01:30+02:00")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parseTime(text, dusk()); err != nil && !errors.Is(err, ErrNotInRun) {
			t.Fatal(err)
		}
	})
}

func TestFiltersNarrowIncidentsAndRefuseWhatIsNotThere(t *testing.T) {
	n := newNight(3)
	dir := n.write(t)
	stall := wanted{AllStations, 1, n.stall.span, n.stall.samples / 2, 0, 0}
	wantIncidents(t, load(t, dir, Filter{Stations: []string{"cs*0"}, Causes: []flagging.Cause{"missing"}}), stall)
	wantIncidents(t, load(t, dir, Filter{Stations: []string{"CS000,CS001"}, Subbands: []int{7}, From: "23:59:30", To: "50s"}),
		wanted{AllStations, 1, n.stall.span, n.stall.samples / 16, 0, 0},
		wanted{LaneDown, 1, seconds(30, 50), 20 * second, 0, 0})
	r := load(t, dir, Filter{From: "87s"})
	wantIncidents(t, r, wanted{OutputLoss, 0, seconds(87, 90), 0, 0, 0})
	equal(t, "the last 13 s", []any{r.Products[0].Output["arrow"], len(r.Faults), r.Blocks.Total, *r.Start},
		[]any{int64(24000), 0, int64(104), timeAt(87 * second)})
	for want, f := range map[string]Filter{
		"it has CS000, CS001, CS002": {Stations: []string{"RS106"}}, "which are 0..7": {Subbands: []int{8}},
		"the causes are missing": {Causes: []flagging.Cause{"rain"}}, `"soon" is not a time`: {To: "soon"},
		"earlier time first": {From: "9s", To: "8s"}, "lasts from 2024-03-01 23:59:00.000": {From: "2h"},
	} {
		_, err := LoadPart(dir, f)
		contains(t, fmt.Sprint(err), want)
		equal(t, want, errors.Is(err, ErrNotInRun), true)
	}
}

func TestAGapOfYearsIsCountedAndCutToTheChosenTime(t *testing.T) {
	const steps = 4 * 3600 * 24 * 365 * 50
	r := newRig(3, 1, 0.5)
	r.lose(-1, -1, seconds(0.25, 0.5), 1)
	r.alter = func(b *flagging.Block) bool {
		if b.Number == 1 {
			b.Steps, b.Samples, b.Outcome = steps, steps*blockSamples, flagging.Skipped
			for i := range b.Flags {
				b.Flags[i].Samples, b.Flags[i].Ranges[0].To = b.Samples*laneWidth, b.Samples
			}
		}
		return true
	}
	dir := r.write(t)
	whole := load(t, dir, Filter{})
	contains(t, textOf(t, whole)+string(pageOf(t, whole)), "Bad: >99.999999% of the samples", "All stations lost data")
	wantIncidents(t, load(t, dir, Filter{From: "10s", To: "20s"}),
		wanted{AllStations, 3, seconds(10, 20), 3 * laneWidth * 10 * second, 0, 0})
	story, err := LoadBlock(dir, 1000)
	must(t, err)
	equal(t, "outcome", story.Outcome, flagging.Skipped)
}

func TestAFlippedBitIsAnIncidentAndBothSidesAreReported(t *testing.T) {
	r := newRig(76, 2, 100) // several batches
	before, after := r.lose(3, -1, seconds(1, 3), 1), r.lose(4, -1, seconds(97, 99), 1)
	r.lose(-1, -1, seconds(10, 90), 0.003)
	dir := r.write(t)
	path := filepath.Join(dir, "ledger", "000000.arrows")
	data, err := os.ReadFile(path)
	must(t, err)
	data[len(data)/2] ^= 4
	must(t, os.WriteFile(path, data, 0o600))

	got := load(t, dir, Filter{})
	sum, err := flagging.Summarize(filepath.Join(dir, "ledger"))
	must(t, err)
	equal(t, "blocks", got.Blocks, sum.Blocks)
	equal(t, "flagged", got.Stations[0].Flagged, sum.Stations[0].Flagged)
	i := slices.IndexFunc(got.Incidents, func(in Incident) bool { return in.Kind == NoRecord })
	if got.Complete || len(got.Damage) != 1 || i < 0 || len(got.Incidents) > 5 {
		t.Fatal(textOf(t, got))
	}
	equal(t, "unknown", got.Incidents[i].Samples, got.Blocks.Unknown*blockSamples*laneWidth*76)
	contains(t, got.Incidents[i].Summary, fmt.Sprintf("000000.arrows at offset %d.", got.Damage[0].Offset))
	for _, m := range []*mishap{before, after} {
		equal(t, "a dead station is named", slices.ContainsFunc(got.Incidents, wanted{StationDown, 1, m.span, m.samples, 0, 0}.fits), true)
	}
	story, err := LoadBlock(dir, (got.Incidents[i].at.from/blockSamples+2)*2)
	must(t, err)
	contains(t, story.fate(), "no readable record")
}

func TestABlocksStoryHasAllThatTouchedIt(t *testing.T) {
	dir := newNight(3).write(t)
	for number, want := range map[int64][]string{
		0:   {"Block 0: done, by the cuda backend in 1 attempt", "Lane     0, with subbands 0..3"},
		81:  {"CS001: 38,400 samples missing (60.00%), at 6400..15999", "23:59:10.000 to 23:59:10.250", "went dead"},
		482: {"samples rfi", "subband 3: 5", "Interference took"},
		640: {"lost after 2 attempts", "CS002: 64,000 samples gpu (100%)", "WORKER_HUNG: replace_worker"},
		700: {"visibilities as arrow: write", "The disk was full"},
	} {
		story, err := LoadBlock(dir, number)
		must(t, err)
		var text strings.Builder
		must(t, story.WriteText(&text))
		contains(t, text.String(), want...)
		equal(t, "incidents", len(story.Incidents), min(1, int(number)))
	}
	for _, number := range []int64{-1, 800} {
		_, err := LoadBlock(dir, number)
		contains(t, fmt.Sprint(err), "it has 800, numbered from 0")
	}
}

func TestCSVHasTheDocumentedColumnsAndNoFormula(t *testing.T) {
	r := load(t, hostileNight(6).write(t), Filter{})
	r.Name, r.Folder = "+night", " =dir"
	doc, err := os.ReadFile("../../docs/reports.md")
	must(t, err)
	for _, table := range []Table{StationTable, SubbandTable, ProductTable, IncidentTable} {
		var out strings.Builder
		must(t, Runs{r, r}.WriteCSV(&out, table))
		rows, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
		must(t, err)
		for _, column := range rows[0] {
			contains(t, string(doc), "`"+column+"`")
		}
		for _, cell := range strings.Split(strings.Join(slices.Concat(rows...), ";"), ";") {
			if strings.IndexAny(strings.TrimSpace(cell), "=+-@") == 0 {
				t.Errorf("%s has the cell %q", table, cell)
			}
		}
		if table == StationTable {
			equal(t, "header", strings.Join(rows[0], ","), "folder,run,station,expected,good,missing,invalid,overrun,gpu,rfi,"+
				"operator,unknown,other,flagged_percent,late,repeated,reordered,invalid_packets,junk_bytes")
			equal(t, "rows", len(rows), 13)
			equal(t, "first", rows[1][:6], []string{"' =dir", "'+night", `'=1+1;'@SUM(A1) "x", y`, "51200000",
				fmt.Sprint(r.Stations[0].Good), "563200"})
		}
	}
}

func TestAFollowerTellsEachIncidentAsItBeginsAndEnds(t *testing.T) {
	n := newNight(3)
	n.write(t)
	f, err := Follow(t.TempDir(), Filter{})
	must(t, err)
	if p, err := f.Update(nil); err != nil || p != (Progress{}) {
		t.Fatalf("an empty folder gives %+v, %v", p, err)
	}
	run := n.run()
	f.survey.add(flagging.Skimmed{Record: flagging.Record{Run: &run}})
	var p page
	for i := range n.blocks {
		if f.survey.add(flagging.Skimmed{Record: flagging.Record{Block: &n.blocks[i]}}); i%7 == 6 {
			f.tell(&p, f.survey.report())
		}
	}
	text := p.String()
	t.Log("\n" + text)
	for _, what := range []string{"Station CS001 went dead", "All stations that", "Station CS002 steadily", "Interference"} {
		equal(t, what, []int{strings.Count(text, "ongoing: "+what), strings.Count(text, "over: "+what)}, []int{1, 1})
	}
	equal(t, "lines of status", strings.Count(text, "so far"), int(100*time.Second/statusEvery)+1)
	balance(t, f.survey.report())
}
