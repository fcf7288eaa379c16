package config

import (
	"cmp"
	"math/bits"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxLOFARSubband = 511
	maxNameBytes    = 255
)

// validate makes the checks that tags cannot express.
func (c *Config) validate() error {
	if err := c.checkChannels("channels", c.Channels); err != nil {
		return err
	}
	if c.Start.Add(c.Duration).After(latestTime()) {
		return c.Errorf("duration", "the observation would end after 2262-04-11; check start and duration")
	}
	for i, subband := range c.Input.Subbands {
		if subband > maxLOFARSubband {
			return c.Errorf(indexPath("input.subbands", i), "%d is not a LOFAR subband; they run from 0 to %d",
				subband, maxLOFARSubband)
		}
	}
	if in := c.Input; len(in.FrequenciesHz) > 0 && (len(in.Subbands) > 0 || in.NyquistZone != 0) {
		return c.Errorf("input.frequencies_hz", "give either this, or input.subbands and input.nyquist_zone")
	}
	if len(c.Stations) == 0 {
		return c.Errorf("stations", "at least one is needed, as in stations: [{name: NAME, sources: [FILE]}]")
	}
	for _, check := range []func() error{
		c.checkNames, c.checkSources, c.checkLayouts, c.checkStreams, c.checkPlaces, c.checkPointings,
		c.checkBeamformer, c.checkOutput, c.checkControl, c.checkHTTP, c.checkSimulate, c.checkRFI, c.checkDevices,
	} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) checkChannels(key string, channels int) error {
	if channels&(channels-1) == 0 {
		return nil
	}
	below := 1 << (bits.Len(uint(channels)) - 1)
	return c.Errorf(key, "%d is not a power of two; did you mean %d or %d?", channels, below, 2*below)
}

// checkOutput also settles the default format of beams.
func (c *Config) checkOutput() error {
	for i, format := range c.Output.Beams {
		if c.Beamformer == nil {
			break
		}
		switch key, voltages := indexPath("output.beams", i), c.Beamformer.Stokes == Voltages; {
		case format == "auto" && voltages:
			c.Output.Beams[i] = "dada"
		case format == "auto":
			c.Output.Beams[i] = "filterbank"
		case format == "filterbank" && voltages:
			return c.Errorf(key, "a filterbank holds powers, and beamformer.stokes asks for voltages; use dada or arrow")
		case format == "dada" && !voltages:
			return c.Errorf(key, "dada holds voltages, and beamformer.stokes is %s; use filterbank or arrow, or stokes XY",
				c.Beamformer.Stokes)
		}
	}
	return cmp.Or(c.checkOnce("output.visibilities", c.Output.Visibilities), c.checkOnce("output.beams", c.Output.Beams))
}

func (c *Config) checkOnce(key string, list []string) error {
	for i, item := range list {
		if slices.Index(list, item) < i {
			return c.Errorf(indexPath(key, i), "%s is listed twice; remove one", shorten(item))
		}
	}
	return nil
}

// clash picks which of two conflicting keys to blame: the later, unless only the earlier came from --set.
func (c *Config) clash(earlier, later string) (blamed, other string) {
	if c.origins[earlier].set != "" && c.origins[later].set == "" {
		return earlier, later
	}
	return later, earlier
}

// StationKey is the path of one of a station's keys, as errors name it.
func StationKey(i int, key string) string { return childPath(indexPath("stations", i), key) }

func (c *Config) checkNames() error {
	users := map[string]string{}
	for i, s := range c.Stations {
		key := StationKey(i, "name")
		switch {
		case strings.TrimSpace(s.Name) == "":
			return c.Errorf(key, "every station needs a name")
		case users[s.Name] != "":
			blamed, other := c.clash(users[s.Name], key)
			return c.Errorf(blamed, "%s is also %s; give each station its own name", quote(s.Name), other)
		}
		if err := c.checkText(key, s.Name); err != nil {
			return err
		}
		users[s.Name] = key
	}
	return nil
}

func (c *Config) checkSources() error {
	users := map[string]string{}
	for i, s := range c.Stations {
		key := StationKey(i, "sources")
		if len(s.Sources) == 0 {
			return c.Errorf(key, "every station needs a source: a file, or udp://HOST:PORT")
		}
		if first := c.Stations[0]; len(s.Sources) != len(first.Sources) && !c.joinsFiles() {
			blamed, _ := c.clash(StationKey(0, "sources"), key)
			return c.Errorf(blamed, "%s has %d and %s has %d; every station needs the same number of sources, "+
				"unless input.format names a format whose files form sets",
				first.Name, len(first.Sources), s.Name, len(s.Sources))
		}
		for lane, source := range s.Sources {
			if strings.HasPrefix(source, udpScheme) || c.Shares(s) && !slices.Contains(s.Sources[:lane], source) {
				continue
			}
			if target, err := filepath.EvalSymlinks(source); err == nil {
				source = target
			}
			if users[source] != "" {
				blamed, other := c.clash(users[source], indexPath(key, lane))
				return c.Errorf(blamed, "the file %q is also %s; name each file once", source, other)
			}
			users[source] = indexPath(key, lane)
		}
	}
	return nil
}

func (c *Config) checkLayouts() error {
	want, wantKey := c.Input.Listed()
	if c.Input.FrequencyStepHz != 0 {
		want = 0
	}
	for i, s := range c.Stations {
		lanes, slots := StationKey(i, "lanes"), StationKey(i, "slots")
		if len(s.Lanes) != len(s.Slots) {
			blamed, _ := c.clash(lanes, slots)
			return c.Errorf(blamed, "lanes has %d numbers and slots has %d; give one of each for every subband",
				len(s.Lanes), len(s.Slots))
		}
		if want == 0 {
			want, wantKey = len(s.Lanes), lanes
		}
		if len(s.Lanes) != 0 && len(s.Lanes) != want {
			blamed, _ := c.clash(wantKey, lanes)
			return c.Errorf(blamed, "%s has %d numbers and %s has %d; both need one for every subband",
				lanes, len(s.Lanes), wantKey, want)
		}
		used := make(map[[2]int]bool, len(s.Lanes))
		for j, lane := range s.Lanes {
			if lane >= len(s.Sources) {
				return c.Errorf(indexPath(lanes, j), "there is no lane %d; this station's sources are 0 to %d",
					lane, len(s.Sources)-1)
			}
			place := [2]int{lane, s.Slots[j]}
			if used[place] {
				return c.Errorf(indexPath(slots, j), "slot %d of lane %d is used twice; give each subband its own",
					s.Slots[j], lane)
			}
			used[place] = true
		}
	}
	return nil
}

// StationIndex is the position in Stations of the one with a name, or -1.
func (c *Config) StationIndex(name string) int {
	return slices.IndexFunc(c.Stations, func(s Station) bool { return s.Name == name })
}

func (c *Config) checkStationsExist(key string, names []string) error {
	for i, name := range names {
		if c.StationIndex(name) < 0 && c.unfound == nil {
			return c.Errorf(indexPath(key, i), "no station is named %s; use a name from stations", quote(name))
		}
	}
	return c.checkOnce(key, names)
}

func (c *Config) checkText(key, name string) error {
	switch {
	case strings.ContainsFunc(name, isControl) || !utf8.ValidString(name):
		return c.Errorf(key, "%s holds a control character; use printable text", quote(name))
	case len(name) > maxNameBytes:
		return c.Errorf(key, "is %d bytes long; the limit is %d", len(name), maxNameBytes)
	}
	return nil
}
