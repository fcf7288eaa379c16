package randomblock

import (
	"strings"
	"testing"

	"github.com/skyledger/skyledger/kernels"
)

// Backends would pass by luck if few cells were flagged, or nearly all, or if many were doubtful.
func TestInterferenceFlagsSomeCellsAndAWrongFlagIsCaught(t *testing.T) {
	p, err := Plan(Shape{Stations: 6, Channels: 16, Taps: 2, Spectra: 200, Kurtosis: 32}, 1)
	if err != nil {
		t.Fatal(err)
	}
	b := Block(p, Options{Signal: Interference}, Heap)
	if compareFlags(p, b) == nil {
		t.Error("flags that were never written passed")
	}
	flags, doubtful := kernels.ReferenceFlags(p, b)
	flagged, unsure, sure := 0, 0, 0
	for i := range flags {
		b.Flags[i], flagged = flags[i], flagged+int(flags[i])
		if doubtful[i] {
			b.Flags[i], unsure = 1-flags[i], unsure+1
		} else {
			sure = i
		}
	}
	if flagged < len(flags)/10 || flagged > len(flags)/2 || unsure == 0 || unsure > len(flags)/20 {
		t.Errorf("of %d cells, %d are flagged and %d doubtful", len(flags), flagged, unsure)
	}
	if err := compareFlags(p, b); err != nil {
		t.Errorf("with only doubtful flags changed: %v", err)
	}
	b.Flags[sure] ^= 1
	if _, err := Verify(p, b, 1); err == nil || !strings.Contains(err.Error(), "channel 15, window 5") {
		t.Errorf("a wrong flag gave %v", err)
	}
}
