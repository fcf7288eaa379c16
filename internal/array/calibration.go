package array

import (
	"fmt"
	"math"
	"math/cmplx"
	"slices"
	"strings"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// maxDelaySamples bounds a delay that is applied as a phase slope alone.
const maxDelaySamples = 100

// Calibration gives each lane's gains and delays, or nil where the config has none. A station's delay needs the
// subbands' frequencies.
func Calibration(cfg *config.Config, o *stages.Observation) ([]*kernels.Calibration, error) {
	if cfg.Calibration.Gains == "" && !slices.ContainsFunc(cfg.Stations, func(s config.Station) bool {
		return s.Delay[0] != 0 || s.Delay[1] != 0 || s.Phase[0] != 0 || s.Phase[1] != 0
	}) {
		return nil, nil
	}
	table := newGains(o.Stations, len(o.Subbands), o.Plan.Format.Pols)
	if path := cfg.Calibration.Gains; path != "" {
		if err := parseFile(path, table.parse); err != nil {
			return nil, cfg.Errorf("calibration.gains", "%w", err)
		}
	}
	return calibrate(cfg, o, table)
}

// Recalibration is Calibration with the text of a gains file in place of the config's.
func Recalibration(cfg *config.Config, o *stages.Observation, text string) ([]*kernels.Calibration, error) {
	table, err := gainsOf(o, text)
	if err != nil {
		return nil, err
	}
	return calibrate(cfg, o, table)
}

func gainsOf(o *stages.Observation, text string) (*gains, error) {
	if len(text) > maxTableBytes {
		return nil, fmt.Errorf("it is over the limit of %d MiB; is it the right file?", maxTableBytes>>20)
	}
	table := newGains(o.Stations, len(o.Subbands), o.Plan.Format.Pols)
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimLeft(text, "\ufeff"))
	return table, table.parse(splitLines(text))
}

func calibrate(cfg *config.Config, o *stages.Observation, table *gains) ([]*kernels.Calibration, error) {
	pols := o.Plan.Format.Pols
	var delays []float64
	for i, s := range cfg.Stations {
		for _, delay := range s.Delay[:pols] {
			if samples := math.Abs(float64(delay)) * o.Rate.Hz(); samples > maxDelaySamples {
				return nil, cfg.Errorf(config.StationKey(i, "delay"), "%s: %g s is %.0f samples, and the limit is %d; check its "+
					"unit, or give it as clock_offset", s.Name, delay, samples, maxDelaySamples)
			}
			delays = append(delays, float64(delay))
		}
	}
	var lanes []*kernels.Calibration
	for _, subbands := range o.Lanes {
		c := &kernels.Calibration{DelaysSeconds: delays}
		for _, subband := range subbands {
			for i, s := range cfg.Stations {
				for pol, delay := range s.Delay[:pols] {
					phase := float64(s.Phase[pol])
					if delay != 0 {
						phase += 2 * math.Pi * o.Subbands[subband].CentreHz * float64(delay)
					}
					gain := table.values[table.index(subband, i, pol)] * cmplx.Rect(1, -phase)
					c.Gains = append(c.Gains, [2]float32{float32(real(gain)), float32(imag(gain))})
				}
			}
		}
		lanes = append(lanes, c)
	}
	return lanes, nil
}
