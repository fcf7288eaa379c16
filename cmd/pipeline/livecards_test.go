package main

import (
	"strings"
	"testing"

	"github.com/skyledger/skyledger/internal/monitor"
)

func TestALiveRunShowsEachOfSeveralCards(t *testing.T) {
	r := newLiveRun(t, 2).start("--set", "backend=cpu", "--set", "devices=[3, 3]", "--set", "input.buffer=30s",
		"--inject", "crash@2").feed(steady)
	r.await("both have worked, and one has failed", func(s monitor.Status) bool {
		return len(s.Cards) == 2 && s.Cards[0].Blocks > 0 && s.Cards[1].Blocks > 0 && s.Standby &&
			s.Cards[0].Faults+s.Cards[1].Faults == 1
	})
	_, metrics := r.get("/metrics")
	for _, want := range []string{`card_aside{card="3"} 0`, `card_standby_ready{card="3#2"} 1`} {
		if !strings.Contains(string(metrics), want) {
			t.Errorf("the metrics lack %s:\n%s", want, metrics)
		}
	}
	all := r.stop()
	if wantNoLoss(t, all); countEvents(all, "card_work") != 2 {
		t.Errorf("events %v", all.Events)
	}
}
