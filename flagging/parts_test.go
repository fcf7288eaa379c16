package flagging_test

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

func sharedRun() flagging.Run {
	return flagging.Run{Name: "shared", Stations: []string{"A"}, Lanes: [][]int{{0, 1}, {2}}, RateSamples: 100, RateSeconds: 1}
}

// stretchOf is the blocks [from, to) of a lane, of 100 samples each, with so many of those missing.
func stretchOf(lane int, from, to, missing int64) (blocks []flagging.Block) {
	for step := from; step < to; step++ {
		b := flagging.Block{Number: 2*step + int64(lane), Steps: 1, Lane: lane, First: 100 * step, Samples: 100,
			Start: time.Unix(1e9+step, 0), Outcome: flagging.Done}
		if missing > 0 {
			b.Flags = []flagging.Flag{{Cause: flagging.Missing, Samples: missing * int64(2-lane)}}
		}
		blocks = append(blocks, b)
	}
	return blocks
}

func writePart(t *testing.T, dir, name string, run flagging.Run, ending error, blocks ...flagging.Block) {
	t.Helper()
	w, err := flagging.Create(filepath.Join(dir, "parts", name, "ledger"), run)
	for i := 0; i < len(blocks) && err == nil; i++ {
		err = w.Block(blocks[i])
	}
	if err = errors.Join(err, w.Close(ending)); err != nil {
		t.Fatal(err)
	}
}

func TestPartsReadAsOneLedgerThatCountsNothingTwice(t *testing.T) {
	gap := flagging.Block{Number: 0, Steps: 7, Samples: 700, Start: time.Unix(1e9, 0), Outcome: flagging.Skipped,
		Flags: []flagging.Flag{{Cause: flagging.Missing, Samples: 1400}}}
	for name, c := range map[string]struct {
		spare    []flagging.Block
		flagged  map[flagging.Cause]int64
		complete bool
	}{
		"overlapping": {stretchOf(0, 3, 10, 0), map[flagging.Cause]int64{flagging.Missing: 3 * 20}, true},
		"apart": {stretchOf(0, 7, 10, 0),
			map[flagging.Cause]int64{flagging.Missing: 5 * 20, flagging.Unknown: 2 * 200}, false},
		"with the gap recorded": {append([]flagging.Block{gap}, stretchOf(0, 7, 10, 0)...),
			map[flagging.Cause]int64{flagging.Missing: 5*20 + 2*200}, true},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			writePart(t, dir, "a", sharedRun(), errors.New("it failed"), stretchOf(0, 0, 5, 10)...)
			writePart(t, dir, "b", sharedRun(), nil, stretchOf(1, 0, 10, 0)...)
			writePart(t, dir, "spare", sharedRun(), nil, c.spare...)
			if err := os.Mkdir(filepath.Join(dir, "parts", "idle"), 0o777); err != nil {
				t.Fatal(err)
			}
			s, err := flagging.Summarize(dir)
			if err != nil {
				t.Fatal(err)
			}
			if got := s.Stations[0]; got.Expected != 3000 || !reflect.DeepEqual(got.Flagged, c.flagged) ||
				s.Blocks.Total != 20 || s.Complete() != c.complete || !s.Closing.Finished {
				t.Errorf("%+v in %+v, closed by %+v; want %v", got, s.Blocks, s.Closing, c.flagged)
			}
		})
	}
}

func TestAPartOfAnotherObservationIsNamedAndLeftOut(t *testing.T) {
	dir, other := t.TempDir(), sharedRun()
	other.Name = "other"
	writePart(t, dir, "a", sharedRun(), nil, stretchOf(0, 0, 2, 0)...)
	writePart(t, dir, "b", other, nil, stretchOf(1, 0, 9, 0)...)
	s, err := flagging.Summarize(dir)
	if err != nil || len(s.Damage) != 1 || s.Damage[0].Segment != "parts/b/ledger" || s.Blocks.Total != 4 {
		t.Errorf("%+v, %v", s, err)
	}
}
