package main

import (
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/skyledger/skyledger/internal/format/sigproc"
)

func TestProductsWithDelaysDoNotDependOnTheBlockLength(t *testing.T) {
	// Two of these change their nearest whole sample during the run.
	leads := leadsFile(t, []lead{{}, {20.49 / toneRateHz, 2.4e-7}, {-600.45 / toneRateHz, -1e-6, 3e-11}})
	config := noiseArray(t, 6000)
	products := func(block string) map[string][]float32 {
		out := replayed(t, config, "--integration=100ms", "--set=block_duration="+block, "--set=pointing.delays="+leads)
		got := map[string][]float32{}
		for _, row := range visibilityRows(t, out) {
			got["vis"], got["weight"] = append(got["vis"], row.Vis...), append(got["weight"], row.Weight...)
		}
		for _, name := range []string{"on", "all"} {
			in, err := sigproc.Open(filepath.Join(out, "beams", name+".fil"))
			if err != nil {
				t.Fatal(err)
			}
			defer in.Close()
			got[name] = make([]float32, int(in.Header.Samples)*in.Header.Channels)
			if _, err := in.Read(got[name]); err != nil {
				t.Fatal(err)
			}
		}
		return got
	}
	want := products("250ms")
	for _, block := range []string{"31ms", "3ms"} {
		for name, got := range products(block) {
			if len(got) != len(want[name]) {
				t.Fatalf("blocks of %s give %d values of %s, not %d", block, len(got), name, len(want[name]))
			}
			worst := 0.0
			for i, value := range got {
				worst = max(worst, math.Abs(float64(value-want[name][i])))
			}
			// Float32 sums of a thousand terms, in another order, differ by a few parts in a million.
			if share := worst / float64(slices.Max(want[name])); !(share <= 1e-5) {
				t.Errorf("blocks of %s change %s by %.2g of its greatest value", block, name, share)
			}
		}
	}
}
