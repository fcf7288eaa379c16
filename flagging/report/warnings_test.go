package report

import (
	"errors"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

func TestWarningsHaveTheTimesOfTheData(t *testing.T) {
	const zeros, clipping, ended = flagging.EventZeros, flagging.EventClipping, flagging.EventEnded
	r := newRig(3, 2, 30)
	r.notes = func(w *flagging.Writer) error {
		event := func(kind string, station, lane int, at span) error {
			return w.Event(flagging.Event{
				Time: dusk().Add(99 * time.Hour), Kind: kind, Station: station, Lane: lane, First: at.from, Samples: at.length(),
			})
		}
		return errors.Join(event(zeros, 1, 0, seconds(2, 2.25)), event(zeros, 1, 1, seconds(2.5, 2.75)),
			event(zeros+ended, 1, 0, seconds(2, 8)), event(zeros+ended, 1, 1, seconds(2.5, 9)),
			event(clipping, 2, 1, seconds(20, 20.25)),
			event(zeros, 1, 0, seconds(25, 25.25)), event(zeros+ended, 1, 0, seconds(25, 26)))
	}
	dir := r.write(t)
	got := load(t, dir, Filter{})
	wantIncidents(t, got, wanted{kind: zeros, stations: 1, span: seconds(2, 9)},
		wanted{kind: zeros, stations: 1, span: seconds(25, 26)}, wanted{kind: clipping, stations: 1, span: seconds(20, 30)})
	contains(t, textOf(t, got), "CS001 sent only zeros. ", "CS001 sent only zeros on lane 0.",
		"CS002 clipped on lane 1, and no end of that is recorded.")

	wantIncidents(t, load(t, dir, Filter{From: "5s", To: "15s"}), wanted{kind: zeros, stations: 1, span: seconds(5, 9)})
	wantIncidents(t, load(t, dir, Filter{From: "27s"}), wanted{kind: clipping, stations: 1, span: seconds(27, 30)})
	wantIncidents(t, load(t, dir, Filter{Subbands: []int{0}, To: "24s"}), wanted{kind: zeros, stations: 1, span: seconds(2, 8)})
	equal(t, "events in a calm span", len(load(t, dir, Filter{From: "10s", To: "19s"}).Events), 0)
	for block, want := range map[int64]int{2 * 4 * 5: 1, 2 * 4 * 15: 0} {
		story, err := LoadBlock(dir, block)
		must(t, err)
		equal(t, "a block's incidents", len(story.Incidents), want)
	}
}

func TestAVerdictOnSomeCausesSaysSo(t *testing.T) {
	r := newRig(2, 1, 1)
	r.lose(0, 0, seconds(0, 1), 1)
	equal(t, "the verdict", load(t, r.write(t), Filter{Causes: []flagging.Cause{flagging.RFI}}).Verdict.Text,
		"Clean: no sample was lost to the chosen causes. There was no incident.")
}
