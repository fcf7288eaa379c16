package config

import (
	"cmp"
	"slices"
)

// The values of input.threads, other than the default.
const (
	ThreadsArePolarisations = "polarisations"
	ThreadsAreStations      = "stations"
)

// Streams says where one polarisation of each subband is recorded. A list of one number stands for all subbands.
type Streams struct {
	Sources  IntList `key:"sources"`  // empty: whichever has the thread
	Threads  IntList `key:"threads"`  // by id; empty: the first
	Channels IntList `key:"channels"` // empty: 0
}

// Subbands is the number that the streams are for.
func (s *Streams) Subbands() int { return max(len(s.Sources), len(s.Threads), len(s.Channels), 1) }

// ThreadIDs lists the threads that a station's table names.
func (s Station) ThreadIDs() (ids []int) {
	for _, streams := range []*Streams{s.X, s.Y} {
		if streams != nil {
			ids = append(ids, streams.Threads...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// Shares reports whether a station may take only a part of its sources.
func (c *Config) Shares(s Station) bool {
	return c.Input.Threads == ThreadsAreStations || s.ID != "" || s.X != nil
}

// joinsFiles reports whether a station's sources may be sets of files, and not just lanes.
func (c *Config) joinsFiles() bool { return c.Input.Format != "auto" && c.Input.Format != "lofar" }

func (c *Config) checkStreams() error {
	if c.Input.FrequencyStepHz != 0 && len(c.Input.FrequenciesHz) != 1 {
		return c.Errorf("input.frequency_step_hz", "needs the first subband's centre, alone, in input.frequencies_hz")
	}
	if in := c.Input; (in.Bits == 1 || in.Bits == 2) && in.Channels == 0 && !c.bare && !c.joinsFiles() {
		return c.Errorf("input.bits", "LOFAR packets have one of 4, 8, 16; for Mark5B, set input.channels too")
	}
	for i, s := range c.Stations {
		switch {
		case s.X == nil && s.Y != nil:
			return c.Errorf(StationKey(i, "y"), "needs x beside it")
		case s.X == nil:
			continue
		case len(s.Lanes) > 0:
			return c.Errorf(StationKey(i, "x"), "give either this, or lanes and slots")
		}
		y := cmp.Or(s.Y, s.X)
		subbands := max(s.X.Subbands(), y.Subbands())
		for j, list := range []IntList{s.X.Sources, s.X.Threads, s.X.Channels, y.Sources, y.Threads, y.Channels} {
			key := StationKey(i, []string{"x.", "y."}[j/3]+[]string{"sources", "threads", "channels"}[j%3])
			if len(list) > 1 && len(list) != subbands {
				return c.Errorf(key, "has %d numbers, for %d subbands; give one for each, or one for all", len(list), subbands)
			}
			if j%3 == 0 && len(list) > 0 && slices.Max(list) >= len(s.Sources) {
				return c.Errorf(key, "there is no source %d; this station's are 0 to %d", slices.Max(list), len(s.Sources)-1)
			}
		}
	}
	return nil
}
