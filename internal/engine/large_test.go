package engine

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/sim"
)

func TestLargeReplaysTakeLongBlocksUnlessTheConfigSaysOtherwise(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lane.raw")
	if err := (sim.Noise{ClockMHz: 200, Bits: 8, Beamlets: 122, First: 1 << 40, Packets: 4}).Write(path); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		stations, lanes int
		gib             int64
		set             string
		steps           int64
		depth           int
	}{
		{76, 4, 120, "channels=64", 1, 2},
		{76, 4, 120, "queue_depth=1", 1, 1},
		{76, 4, 60, "channels=64", 1, 1},
		{76, 4, 32, "channels=64", 2, 1},
		{76, 4, 120, "block_duration=250ms", 5, 4},
		{76, 4, 120, "correlator.integration=10s", 9, 2},
		{76, 1, 120, "channels=64", 1, 4},
		{130, 1, 120, "channels=64", 2, 4},
		{12, 4, 120, "channels=64", 5, 4},
	} {
		var names []string
		for i := range c.stations {
			names = append(names, fmt.Sprint(i))
		}
		cfg, err := config.FromFiles(names, []string{c.set, "threads=2"})
		if err != nil {
			t.Fatal(err)
		}
		for i := range cfg.Stations {
			cfg.Stations[i].Sources = slices.Repeat([]string{path}, c.lanes)
		}
		// The second turn replays the config that the first would store.
		for turn := range 2 {
			r := newPipeline(Options{Config: cfg, Memory: c.gib << 30}, false)
			if err := r.plan(); err != nil {
				t.Fatal(err)
			}
			if steps := r.observation.Timeline.IntegrationSteps; steps != c.steps || r.input.Depth != c.depth ||
				r.budget.total() > 100<<30 {
				t.Errorf("%+v, turn %d: %d steps, %d deep, in %v", c, turn, steps, r.input.Depth, r.budget)
			}
			cfg = r.options.Config
		}
	}
}
