package engine

import (
	"fmt"
	"math"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/ingest"
)

// describe makes the observation that a config and its recordings amount to, and lists its files by station and
// lane. Its integrations are not yet cut into blocks.
func describe(cfg *config.Config, log *zap.Logger) (*stages.Observation, [][]string, error) {
	infos, err := probe(cfg)
	if err != nil {
		return nil, nil, err
	}
	g, err := group(cfg, infos)
	if err != nil {
		return nil, nil, err
	}
	info := infos[0][0]
	o := &stages.Observation{Name: cfg.Name, Telescope: cfg.Telescope, Lanes: g.subbands, Rate: info.Rate,
		Plan: kernels.Plan{Stations: len(cfg.Stations), Format: info.Format, Lanes: g.lanes,
			Correlator: filterBank(cfg.Channels, cfg.Taps)}}
	for _, station := range cfg.Stations {
		o.Stations = append(o.Stations, station.Name)
	}
	o.Subbands = subbands(cfg, info, g, log)

	stride := int64(o.Plan.Correlator.Stride())
	asked := cfg.Correlator.Integration
	spectra := max(1, int64(math.Round(asked.Seconds()*o.Rate.Hz()/float64(stride))))
	o.Timeline = stages.NewTimeline(stride, spectra, spectra)
	if got := o.Rate.Duration(spectra * stride); got != asked {
		level := zap.InfoLevel
		if math.Abs(got.Seconds()/asked.Seconds()-1) > 1e-3 {
			level = zap.WarnLevel
		}
		log.Log(level, fmt.Sprintf("correlator.integration: %v is rounded to %v, which is %d spectra", asked, got, spectra))
	}
	return o, g.sources, nil
}

func filterBank(channels, taps int) kernels.FilterBank {
	if channels == 1 {
		taps = 1
	}
	return kernels.FilterBank{Channels: channels, Taps: taps}
}

func subbands(cfg *config.Config, info format.Info, g *grouping, log *zap.Logger) []stages.Subband {
	var list []stages.Subband
	for _, lane := range g.subbands {
		for range lane {
			list = append(list, stages.Subband{CentreHz: math.NaN()})
		}
	}
	if len(cfg.Input.Subbands) == 0 || cfg.Input.NyquistZone == 0 {
		log.Warn("packets do not say which frequencies they hold, so frequency_hz will be NaN: " +
			"set input.subbands and input.nyquist_zone")
		return list
	}
	for i, number := range cfg.Input.Subbands {
		list[i].CentreHz = lofar.CentreHz(info.ClockMHz, cfg.Input.NyquistZone, number)
	}
	return list
}

// cut cuts an observation's integrations into blocks of at most so many spectra.
func cut(o *stages.Observation, spectra int64) {
	o.Timeline = stages.NewTimeline(o.Timeline.Stride, o.Timeline.IntegrationSpectra, spectra)
	o.Plan.Correlator.MaxSpectra = int(o.Timeline.MaxStepSamples() / o.Timeline.Stride)
	o.Plan.MaxFrames = ingest.MaxFrames(o)
}
