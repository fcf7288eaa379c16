package config

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// unfound is what a config of bare recordings keeps until they have been opened. One file may hold many stations, and
// many files one, so only then is it known which station a setting means.
type unfound struct {
	stations  []Station // one for each file, before any setting
	sets      []string  // those that describe a station
	positions string
}

// FromRecordings is FromFiles, but an index in a setting counts the stations that the files turn out to hold, unless
// a setting says itself what the stations are. Whoever opens the files calls Unfound and then Found.
func FromRecordings(paths, sets []string) (*Config, error) {
	c, err := FromFiles(paths, nil)
	if err != nil {
		return nil, err
	}
	u := &unfound{stations: slices.Clone(c.Stations)}
	var now []string
	for _, arg := range sets {
		index, ofStations := describedStation(arg)
		if ofStations && index < 0 {
			return FromFiles(paths, sets)
		}
		if ofStations {
			u.sets = append(u.sets, arg)
		}
		if index < len(paths) {
			now = append(now, arg)
		}
	}
	c.unfound = u
	return c.finish(now)
}

// describedStation reports whether a setting is of stations. The index is negative unless it only describes one.
func describedStation(arg string) (index int, ofStations bool) {
	key, _, _ := strings.Cut(arg, "=")
	steps := splitPath(strings.TrimSpace(key))
	if len(steps) == 0 || !strings.EqualFold(steps[0], "stations") {
		return -1, false
	}
	describing := []string{"name", "itrf_m", "enu_m", "clock_offset", "delay", "phase", "sidebands"}
	if len(steps) > 2 && slices.Contains(describing, steps[2]) {
		if index, err := strconv.Atoi(steps[1]); err == nil {
			return index, true
		}
	}
	return -1, true
}

// Unfound is the stations to look for in the sources, without the settings that Found applies.
func (c *Config) Unfound() []Station {
	if c.unfound == nil {
		return c.Stations
	}
	return slices.Clone(c.unfound.stations)
}

// Found returns the config with the stations that its sources hold.
func (c *Config) Found(stations []Station) (*Config, error) {
	own := *c
	if own.Stations = stations; c.unfound == nil {
		return &own, nil
	}
	own.unfound, own.origins, own.Positions = nil, maps.Clone(c.origins), c.unfound.positions
	for _, arg := range c.unfound.sets {
		if index, _ := describedStation(arg); index >= len(stations) {
			return nil, origin{set: arg}.errorf("stations", "the recordings hold %d, indexed from 0; there is no item %d",
				len(stations), index)
		}
	}
	return own.finish(c.unfound.sets)
}
