package report

import (
	"fmt"
	"testing"
)

// 300 stations have 19 false alarms in each subband and block, and are looked at in one block of three.
func TestFaintInterferenceAtOneStationIsAnIncidentOfItsOwn(t *testing.T) {
	for _, c := range []struct {
		stations int
		cells    int64
	}{{76, 1}, {76, 10}, {300, 2}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			r := newRig(c.stations, 1, 90)
			r.falseAlarms, r.rfi = 0.001, func(station, subband int, at span) int64 {
				switch {
				case station == 7 && subband == 2 && at.shared(seconds(10, 80)) > 0:
					return c.cells
				case subband == 0: // a fixed range
					return 8
				}
				return 0
			}
			got := load(t, r.write(t), Filter{})
			wantIncidents(t, got,
				wanted{Interference, c.stations, seconds(0, 90), int64(c.stations) * 360 * 8 * cellSamples, 0, 0.01},
				wanted{Interference, 1, seconds(10, 80), 280 * c.cells * cellSamples, 2, 0.1})
			contains(t, textOf(t, got), "of subband 2 (100.400 MHz) at station CS007.")
		})
	}
}

func TestABurstWithinLastingInterferenceNamesItsStation(t *testing.T) {
	r := newRig(4, 1, 10)
	r.falseAlarms, r.rfi = 0.001, func(station, subband int, at span) int64 {
		switch {
		case subband == 1 && station == 0:
			return 40
		case subband == 1 && station == 2 && at.from == 5*second:
			return 60
		}
		return 0
	}
	contains(t, textOf(t, load(t, r.write(t), Filter{})), "at stations CS000, CS002.")
}
