package sim

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format/lofar"
)

// place is where a station's packets carry a subband.
type place struct{ lane, slot int }

// laneSizes is how many subbands each source carries at a station without a table. They are as at the first
// station that has one, since a replay needs all to agree; or else they fill each source to
// input.beamlets, or without that are spread evenly.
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
		if n := cfg.Input.Beamlets; n > 0 {
			sizes[min(i/n, len(sizes)-1)]++
		} else {
			sizes[i%len(sizes)]++
		}
	}
	return sizes
}

// placesOf gives a station's place for each subband.
func placesOf(cfg *config.Config, station, bits int) (places []place, err error) {
	s, most := cfg.Stations[station], lofar.MaxBeamlets(bits)
	if cfg.Input.Beamlets > most {
		return nil, cfg.Errorf("input.beamlets", "a packet of %d-bit samples has at most %d beamlets", bits, most)
	}
	most = cmp.Or(cfg.Input.Beamlets, most)
	for i, lane := range s.Lanes {
		if s.Slots[i] >= most {
			return nil, cfg.Errorf(config.StationKey(station, fmt.Sprintf("slots[%d]", i)),
				"there is no slot %d: a packet of %d-bit samples has slots 0 to %d", s.Slots[i], bits, most-1)
		}
		places = append(places, place{lane, s.Slots[i]})
	}
	if places == nil {
		for lane, size := range laneSizes(cfg) {
			if size > most {
				return nil, cfg.Errorf(config.StationKey(station, "sources"), "a source carries at most %d subbands of "+
					"%d-bit samples, and there are %d; give each station %d sources", most, bits,
					len(cfg.Input.Subbands), (len(cfg.Input.Subbands)+most-1)/most)
			}
			for slot := range size {
				places = append(places, place{lane, slot})
			}
		}
	}
	return places, nil
}

// layout gives the places, [station][subband], and the beamlets in a packet, [station][source]. A replay needs
// the packets that carry a subband to be as large at every station as the highest slot at any.
func layout(cfg *config.Config, bits int) (places [][]place, beamlets [][]int, err error) {
	places, need := make([][]place, len(cfg.Stations)), make([]int, len(cfg.Input.Subbands))
	for station := range places {
		if places[station], err = placesOf(cfg, station, bits); err != nil {
			return nil, nil, err
		}
		for subband, p := range places[station] {
			need[subband] = max(need[subband], p.slot+1)
		}
	}
	for station, s := range cfg.Stations {
		sizes := slices.Repeat([]int{max(1, cfg.Input.Beamlets)}, len(s.Sources)) // no packet is empty
		for subband, p := range places[station] {
			sizes[p.lane] = max(sizes[p.lane], need[subband])
		}
		// Without a table, a replay fills each source before the next.
		for i, p := range places[station][:len(need)-1] {
			if len(s.Lanes) == 0 && places[station][i+1].lane != p.lane && sizes[p.lane] != p.slot+1 {
				return nil, nil, cfg.Errorf(config.StationKey(station, "slots"), "another station leaves slots unused, "+
					"so %s needs lanes and slots too", s.Name)
			}
		}
		beamlets = append(beamlets, sizes)
	}
	return places, beamlets, nil
}
