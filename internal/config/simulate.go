package config

import (
	"time"
)

// Simulate describes the sky and the damage that pipeline simulate records. Other commands ignore it.
type Simulate struct {
	Seed    uint64   `key:"seed"`
	Noise   *float64 `key:"noise" min:"0" max:"1e12"` // power of each input; nil: the simulator's default
	Sources []Source `key:"sources" most:"256"`
	Pulsars []Pulsar `key:"pulsars" most:"64"`
	Tones   []Tone   `key:"tones" most:"256"`
	Damage  []Damage `key:"damage" most:"256"`

	Interference []Interference `key:"interference" most:"256"`
}

// Source is a steady point source.
type Source struct {
	Direction
	Power float64 `key:"power" min:"0" max:"1e12"`
}

// Pulsar is a point source of dispersed pulses.
type Pulsar struct {
	Direction
	Power  float64       `key:"power" min:"0" max:"1e12"`
	Period time.Duration `key:"period" min:"1us" max:"24h"`
	Width  time.Duration `key:"width" min:"1us" max:"24h"`
	DM     float64       `key:"dm" min:"0" max:"10000"` // pc/cm³
	Epoch  time.Time     `key:"epoch"`                  // of one pulse; zero: unset
}

// Tone is a sine wave, with or without a direction.
type Tone struct {
	FrequencyHz float64 `key:"frequency_hz" min:"1" max:"1e12"`
	Power       float64 `key:"power" min:"0" max:"1e12"`
	Direction
}

// Damage gives the fractions of packets that are lost, repeated and reordered.
type Damage struct {
	Stations []string      `key:"stations" most:"1024"` // empty: all
	Loss     float64       `key:"loss" min:"0" max:"1"`
	Repeat   float64       `key:"repeat" min:"0" max:"1"`
	Reorder  float64       `key:"reorder" min:"0" max:"1"`
	From     time.Duration `key:"from" min:"0s" max:"8784h"` // since the start
	To       time.Duration `key:"to" min:"0s" max:"8784h"`   // 0: the end
}

func (c *Config) checkSimulate() error {
	for i, s := range c.Simulate.Sources {
		if err := c.checkSource(indexPath("simulate.sources", i), s.Direction); err != nil {
			return err
		}
	}
	for i, p := range c.Simulate.Pulsars {
		key := indexPath("simulate.pulsars", i)
		if p.Width == 0 || p.Width > p.Period {
			return c.Errorf(key, "needs a period, and a width no longer than that")
		}
		if err := c.checkSource(key, p.Direction); err != nil {
			return err
		}
	}
	for i, t := range c.Simulate.Tones {
		key := indexPath("simulate.tones", i)
		if t.FrequencyHz == 0 {
			return c.Errorf(key, "needs a frequency_hz")
		}
		if err := c.checkDirection(key, t.Direction); err != nil {
			return err
		}
	}
	for i, d := range c.Simulate.Damage {
		key := indexPath("simulate.damage", i)
		if d.To != 0 && d.To <= d.From {
			return c.Errorf(key+".to", "must be later than from")
		}
		if err := c.checkStationsExist(key+".stations", d.Stations); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) checkSource(key string, d Direction) error {
	if d == (Direction{}) {
		return c.Errorf(key, "needs ra and dec, or azimuth and elevation")
	}
	return c.checkDirection(key, d)
}
