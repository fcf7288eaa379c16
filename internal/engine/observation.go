package engine

import (
	"fmt"
	"math"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/ingest"
)

// describe makes the observation and the array that a config and its sources amount to, and groups those sources
// in lanes. Its integrations are not yet cut into blocks.
func (r *pipeline) describe() (*stages.Observation, *array.Array, *grouping, error) {
	g, err := r.findLanes()
	if err != nil {
		return nil, nil, nil, err
	}
	cfg, log, info := r.options.Config, r.log, g.info
	o := &stages.Observation{Name: cfg.Name, Telescope: cfg.Telescope, Lanes: g.subbands, Rate: info.Rate,
		Subbands: subbands(cfg, info, g),
		Plan:     kernels.Plan{Stations: len(cfg.Stations), Format: info.Format, Lanes: g.lanes}}
	for _, station := range cfg.Stations {
		o.Stations = append(o.Stations, station.Name)
	}
	if cfg.Correlator.Enabled {
		o.Plan.Correlator = filterBank(cfg.Channels, cfg.Taps, info.Format)
	}
	a, err := array.Resolve(cfg, len(o.Subbands))
	if err == nil {
		err = steer(cfg, o, a, log)
	}
	if err != nil {
		return nil, nil, nil, err
	}
	if o.Plan.Beamformer != nil && len(cfg.Output.Beams) == 0 {
		log.Warn("output.beams: no format is listed, so the beams are formed and not kept")
	}
	o.Timeline = timeline(cfg, o, log)
	return o, a, g, nil
}

// timeline has one step in each integration. Without a correlator, it counts in the beams' samples, and an
// integration is merely a block.
func timeline(cfg *config.Config, o *stages.Observation, log *zap.Logger) stages.Timeline {
	if !o.Plan.Correlates() {
		return stages.NewTimeline(int64(o.Plan.Beamformer.SampleLength()), maxBlockSpectra, maxBlockSpectra)
	}
	stride := int64(o.Plan.Correlator.Stride())
	asked := cfg.Correlator.Integration
	spectra := max(1, int64(math.Round(asked.Seconds()*o.Rate.Hz()/float64(stride))))
	if got := o.Rate.Duration(spectra * stride); got != asked {
		level := zap.InfoLevel
		if math.Abs(got.Seconds()/asked.Seconds()-1) > 1e-3 {
			level = zap.WarnLevel
		}
		log.Log(level, fmt.Sprintf("correlator.integration: %v is rounded to %v, which is %d spectra", asked, got, spectra))
	}
	return stages.NewTimeline(stride, spectra, spectra)
}

func filterBank(channels, taps int, f kernels.Format) kernels.FilterBank {
	if channels == 1 && !f.Real {
		taps = 1
	}
	return kernels.FilterBank{Channels: channels, Taps: taps, Real: f.Real}
}

func subbands(cfg *config.Config, info format.Info, g *grouping) []stages.Subband {
	var list []stages.Subband
	for _, lane := range g.subbands {
		for range lane {
			list = append(list, stages.Subband{CentreHz: math.NaN()})
		}
	}
	centres := cfg.Input.FrequenciesHz
	if g.wiring != nil {
		centres = g.wiring.CentresHz
	}
	for i, hz := range centres {
		list[i].CentreHz = hz
	}
	if len(cfg.Input.FrequenciesHz) > 0 {
		return list
	}
	if len(cfg.Input.Subbands) == 0 || cfg.Input.NyquistZone == 0 {
		return list
	}
	for i, number := range cfg.Input.Subbands {
		list[i].CentreHz = lofar.CentreHz(info.ClockMHz, cfg.Input.NyquistZone, number)
	}
	return list
}

// cut cuts an observation's integrations into blocks of at most so many spectra.
func cut(o *stages.Observation, spectra int64) {
	if o.Plan.Correlates() {
		o.Timeline = stages.NewTimeline(o.Timeline.Stride, o.Timeline.IntegrationSpectra, spectra)
		o.Plan.Correlator.MaxSpectra = int(o.Timeline.MaxStepSamples() / o.Timeline.Stride)
		o.Scale = scale(o)
	} else {
		o.Timeline = stages.NewTimeline(o.Timeline.Stride, spectra, spectra)
	}
	if f := o.Plan.Beamformer; f != nil {
		f.Bank.MaxSpectra = ingest.MaxBeamSpectra(o)
	}
	o.Plan.MaxFrames, o.Plan.MaxCells = ingest.MaxFrames(o), ingest.MaxCells(o)
}
