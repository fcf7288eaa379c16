package sim

import (
	"fmt"
	"slices"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format/lofar"
)

// place is where a station's packets carry a subband.
type place struct{ lane, slot int }

func stationKey(station int, key string) string { return fmt.Sprintf("stations[%d].%s", station, key) }

// laneSizes is how many subbands each source carries at a station without a table. They are as at the first
// station that has one, since a replay needs all to agree; or else they are spread evenly.
func laneSizes(cfg *config.Config) []int {
	sizes := make([]int, len(cfg.Stations[0].Sources))
	for _, s := range cfg.Stations {
		var seen []int
		for _, lane := range s.Lanes {
			if !slices.Contains(seen, lane) {
				seen = append(seen, lane)
			}
			sizes[slices.Index(seen, lane)]++
		}
		if seen != nil {
			return sizes
		}
	}
	for i := range cfg.Input.Subbands {
		sizes[i%len(sizes)]++
	}
	return sizes
}

// layout gives a station's place for each subband, and the beamlets in the packets of each of its sources.
func layout(cfg *config.Config, station, bits int) (places []place, beamlets []int, err error) {
	s, most := cfg.Stations[station], lofar.MaxBeamlets(bits)
	for i, lane := range s.Lanes {
		if s.Slots[i] >= most {
			return nil, nil, cfg.Errorf(stationKey(station, fmt.Sprintf("slots[%d]", i)),
				"there is no slot %d: a packet of %d-bit samples has slots 0 to %d", s.Slots[i], bits, most-1)
		}
		places = append(places, place{lane, s.Slots[i]})
	}
	if places == nil {
		for lane, size := range laneSizes(cfg) {
			if size > most {
				return nil, nil, cfg.Errorf(stationKey(station, "sources"), "a source carries at most %d subbands of "+
					"%d-bit samples, and there are %d; give each station %d sources", most, bits,
					len(cfg.Input.Subbands), (len(cfg.Input.Subbands)+most-1)/most)
			}
			for slot := range size {
				places = append(places, place{lane, slot})
			}
		}
	}
	beamlets = slices.Repeat([]int{1}, len(s.Sources)) // no packet is empty
	for _, p := range places {
		beamlets[p.lane] = max(beamlets[p.lane], p.slot+1)
	}
	return places, beamlets, nil
}
