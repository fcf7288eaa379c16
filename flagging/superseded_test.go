package flagging_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

func TestAPartThatLacksAChangeGivesWayToOneThatHasIt(t *testing.T) {
	dir := t.TempDir()
	writePart(t, dir, "absent", sharedRun(), nil, stretchOf(0, 0, 10, 0)...)
	writePart(t, dir, "other", sharedRun(), nil, stretchOf(1, 0, 10, 0)...)
	writePart(t, dir, "spare", sharedRun(), nil, stretchOf(0, 4, 10, 50)...)
	for part, step := range map[string]int64{"absent": 8, "other": 2, "spare": 2} {
		text := fmt.Sprintf("{\"at\":%q}\n{\"at\":", time.Unix(1e9+step, 0).Format(time.RFC3339))
		if err := os.WriteFile(filepath.Join(dir, "parts", part, "changes.jsonl"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s, err := flagging.Summarize(dir)
	if err != nil {
		t.Fatal(err)
	}
	if got := s.Stations[0].Flagged[flagging.Missing]; got != 4*100 || !s.Complete() {
		t.Errorf("%d samples are missing, want those of the spare's steps 4 to 7", got)
	}
	all := flagging.Superseded(dir)
	if got := all[filepath.Join(dir, "parts", "absent")]; len(all) != 1 || len(got) != 1 || got[0].From.Unix() != 1e9+4 ||
		got[0].To.Unix() != 1e9+8 {
		t.Errorf("got %v, want steps 4 to 7 of one part", all)
	}
}
