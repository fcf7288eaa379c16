package config

import (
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
	if c.Channels&(c.Channels-1) != 0 {
		below := 1
		for 2*below < c.Channels {
			below *= 2
		}
		return c.Errorf("channels", "%d is not a power of two; did you mean %d or %d?", c.Channels, below, 2*below)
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
	for i, format := range c.Output.Visibilities {
		if slices.Index(c.Output.Visibilities, format) < i {
			return c.Errorf(indexPath("output.visibilities", i), "%s is listed twice; remove one", format)
		}
	}
	if len(c.Stations) == 0 {
		return c.Errorf("stations", "at least one is needed, as in stations: [{name: NAME, sources: [FILE]}]")
	}
	for _, check := range []func() error{c.checkNames, c.checkSources, c.checkLayouts} {
		if err := check(); err != nil {
			return err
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

func stationKey(i int, key string) string { return childPath(indexPath("stations", i), key) }

func (c *Config) checkNames() error {
	users := map[string]string{}
	for i, s := range c.Stations {
		key := stationKey(i, "name")
		switch {
		case strings.TrimSpace(s.Name) == "":
			return c.Errorf(key, "every station needs a name")
		case strings.ContainsFunc(s.Name, isControl) || !utf8.ValidString(s.Name):
			return c.Errorf(key, "%s holds a control character; use printable text", quote(s.Name))
		case len(s.Name) > maxNameBytes:
			return c.Errorf(key, "is %d bytes long; the limit is %d", len(s.Name), maxNameBytes)
		case users[s.Name] != "":
			blamed, other := c.clash(users[s.Name], key)
			return c.Errorf(blamed, "%s is also %s; give each station its own name", quote(s.Name), other)
		}
		users[s.Name] = key
	}
	return nil
}

func (c *Config) checkSources() error {
	users := map[string]string{}
	for i, s := range c.Stations {
		key := stationKey(i, "sources")
		if len(s.Sources) == 0 {
			return c.Errorf(key, "every station needs a source: a file, or udp://HOST:PORT")
		}
		if first := c.Stations[0]; len(s.Sources) != len(first.Sources) {
			blamed, _ := c.clash(stationKey(0, "sources"), key)
			return c.Errorf(blamed, "%s has %d and %s has %d; every station needs the same number of sources",
				first.Name, len(first.Sources), s.Name, len(s.Sources))
		}
		for lane, source := range s.Sources {
			if strings.HasPrefix(source, udpScheme) {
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
	want, wantKey := len(c.Input.Subbands), "input.subbands"
	for i, s := range c.Stations {
		lanes, slots := stationKey(i, "lanes"), stationKey(i, "slots")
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
