package drilltest

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
)

func TestWorkersSharingOneCardChangeNoBit(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		stations, kinds := 3, quickDrills
		if backend == "cuda" {
			stations, kinds = 12, slices.Concat(quickDrills, quickDrills, []kernels.Drill{kernels.DrillHang})
		}
		const blocks, blockPackets = 120, 100
		path := night(t, stations, 4, blocks*blockPackets)
		sets := []string{"backend=" + backend, "block_duration=8.192ms", "correlator.integration=24.576ms"}
		clean, _ := replay(t, path, nil, sets...)
		before := holdings(t, backend)

		drills := map[int64][]kernels.Drill{}
		var want, got []string
		for i, kind := range kinds { // in pairs, so that two workers fail together
			drills[int64(10+i/2*18+i%2)], want = []kernels.Drill{kind}, append(want, faultNames[kind])
		}
		out, r := replay(t, path, drills, append(sets, "devices=[0, 0, 0]")...)

		sameProducts(t, clean, out)
		for _, fault := range r.Faults {
			if got = append(got, fault.Name); !fault.Injected {
				t.Errorf("a fault spread to another worker: %+v", fault)
			}
			t.Logf("%s on %s: %.3f s", fault.Name, fault.Device, fault.OutageSeconds)
		}
		slices.Sort(want)
		if slices.Sort(got); !slices.Equal(got, want) || !r.Complete || r.Blocks.Lost != 0 {
			t.Errorf("faults %v, complete %v, blocks %+v", got, r.Complete, r.Blocks)
		}
		shares := map[string]int{}
		for record, err := range flagging.Read(filepath.Join(out, "ledger")) {
			if must(t, err); record.Block != nil {
				shares[record.Block.Card]++
			}
		}
		if t.Log("blocks of each:", shares); len(shares) != 3 || shares["0"]+shares["0#2"]+shares["0#3"] != blocks {
			t.Errorf("events %v", r.Events)
		}
		if after := holdings(t, backend); after != before {
			t.Errorf("held before: %s; after: %s", before, after)
		}
	})
}
