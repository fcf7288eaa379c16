package lofar

import "testing"

func TestWhatAConfigLeavesOutIsTheUsualMode(t *testing.T) {
	for given, want := range map[[3]int]Header{
		{}:          {ClockMHz: 200, Bits: 8, Beamlets: 122},
		{160, 4, 0}: {ClockMHz: 160, Bits: 4, Beamlets: 244},
		{0, 16, 61}: {ClockMHz: 200, Bits: 16, Beamlets: 61},
		{0, 16, 62}: {},
	} {
		if got, err := Expected(given[0], given[1], given[2]); got != want || (err != nil) != (want == Header{}) {
			t.Errorf("%v gives %+v and %v", given, got, err)
		}
	}
}
