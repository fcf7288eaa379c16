package config

import "time"

// RFI says what is flagged as interference. docs/interference.md describes it.
type RFI struct {
	SpectralKurtosis bool    `key:"spectral_kurtosis"`
	FalseAlarmRate   float64 `key:"false_alarm_rate" default:"0.001" min:"1e-7" max:"0.2"`
	Window           int     `key:"window" default:"256" min:"8" max:"65536"` // spectra
	Ranges           []Range `key:"ranges" most:"1024"`
}

// Range is a band of sky frequencies.
type Range struct {
	LowHz  float64 `key:"low_hz" min:"0" max:"1e13"`
	HighHz float64 `key:"high_hz" min:"0" max:"1e13"`
}

// Interference is a simulated transmitter: a carrier, or else noise over the whole band.
type Interference struct {
	FrequencyHz float64       `key:"frequency_hz" min:"0" max:"1e12"`
	Power       float64       `key:"power" min:"0" max:"1e12"`  // while it is on
	Period      time.Duration `key:"period" min:"0s" max:"24h"` // 0: steady
	Width       time.Duration `key:"width" min:"0s" max:"24h"`
	Stations    []string      `key:"stations" most:"1024"`      // empty: all
	From        time.Duration `key:"from" min:"0s" max:"8784h"` // since the start
	To          time.Duration `key:"to" min:"0s" max:"8784h"`   // 0: the end
}

func (c *Config) checkRFI() error {
	for i, r := range c.RFI.Ranges {
		if r.HighHz <= r.LowHz {
			return c.Errorf(indexPath("rfi.ranges", i), "needs a low_hz and a greater high_hz, as in "+
				"{low_hz: 87.5e6, high_hz: 108e6}")
		}
	}
	for i, t := range c.Simulate.Interference {
		switch key := indexPath("simulate.interference", i); {
		case t.Power == 0:
			return c.Errorf(key, "needs a power")
		case (t.Width == 0) != (t.Period == 0) || t.Width > t.Period:
			return c.Errorf(key, "pulses need a period, and a width no longer than that; give neither for a steady signal")
		case t.To != 0 && t.To <= t.From:
			return c.Errorf(key+".to", "must be later than from")
		default:
			if err := c.checkStationsExist(key+".stations", t.Stations); err != nil {
				return err
			}
		}
	}
	return nil
}
