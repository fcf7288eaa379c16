package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/steering"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

const maxBeamSample = 1 << 20 // samples

// steer adds the array's pointings, beams, delays and calibration to an observation.
func steer(cfg *config.Config, o *stages.Observation, a *array.Array, log *zap.Logger) (err error) {
	if err := tune(cfg, o, a, log); err != nil {
		return err
	}
	if o.Plan.Beamformer, err = beamformer(cfg, a, o.Plan.Format); err != nil {
		return err
	}
	if err := correctBandpass(cfg, &o.Plan); err != nil {
		return err
	}
	if o.Calibration, err = array.Calibration(cfg, o); err != nil || !a.HasDelays() {
		return err
	}
	top := slices.MaxFunc(o.Subbands, func(a, b stages.Subband) int { return cmp.Compare(a.CentreHz, b.CentreHz) })
	model := a.NewModel(o.Rate, top.CentreHz+o.Rate.Hz()/2, cfg.Duration)
	for _, warning := range model.Warnings(&o.Plan) {
		log.Warn(warning)
	}
	o.Delays = model
	return nil
}

// tune gives each lane its subbands' pointings and frequencies.
func tune(cfg *config.Config, o *stages.Observation, a *array.Array, log *zap.Logger) error {
	known := !slices.ContainsFunc(o.Subbands, func(s stages.Subband) bool { return math.IsNaN(s.CentreHz) })
	if !known {
		remedy := frequencyRemedy(&o.Plan)
		if key := needsFrequencies(cfg); key != "" {
			return cfg.Errorf(key, "this needs frequencies, and packets do not say which they hold; %s", remedy)
		}
		log.Warn("packets do not say which frequencies they hold, so frequency_hz will be NaN: " + remedy)
	}
	pointings := make([]int, len(o.Subbands))
	for i, p := range a.Pointings {
		for _, subband := range p.Subbands {
			pointings[subband] = i
		}
	}
	o.Plan.SampleRateHz, o.Plan.Pointings = o.Rate.Hz(), len(a.Pointings)
	for i, subbands := range o.Lanes {
		lane := &o.Plan.Lanes[i]
		for _, subband := range subbands {
			lane.Pointings = append(lane.Pointings, pointings[subband])
			if known {
				lane.CentresHz = append(lane.CentresHz, o.Subbands[subband].CentreHz)
			} else if o.Plan.Format.Packing != nil { // which counts subbands by their frequencies
				lane.CentresHz = append(lane.CentresHz, 0)
			}
		}
	}
	return nil
}

// needsFrequencies is a key that cannot do without them, if there is one.
func needsFrequencies(cfg *config.Config) string {
	switch _, keys := cfg.AllPointings(); {
	case len(keys) > 0:
		return keys[0]
	case cfg.Beamformer != nil:
		return "beamformer"
	case slices.Contains(cfg.Output.Visibilities, "uvh5"):
		return fmt.Sprintf("output.visibilities[%d]", slices.Index(cfg.Output.Visibilities, "uvh5"))
	}
	for i, s := range cfg.Stations {
		if s.ClockOffset != 0 {
			return config.StationKey(i, "clock_offset")
		}
		if s.Delay != [2]config.Seconds{} {
			return config.StationKey(i, "delay")
		}
	}
	return ""
}

func beamformer(cfg *config.Config, a *array.Array, samples kernels.Format) (*kernels.Beamformer, error) {
	given := cfg.Beamformer
	if given == nil {
		return nil, nil
	}
	f := &kernels.Beamformer{Bank: filterBank(cmp.Or(given.Channels, cfg.Channels), cmp.Or(given.Taps, cfg.Taps),
		samples),
		Stokes: kernels.Stokes(given.Stokes), Average: given.TimeIntegration, Stations: a.BeamStations}
	if f.SampleLength() > maxBeamSample {
		return nil, cfg.Errorf("beamformer.time_integration", "%d spectra of %d channels are %d samples, and the limit "+
			"is %d; use at most %d", f.Average, f.Bank.Channels, f.SampleLength(), maxBeamSample,
			maxBeamSample/f.Bank.Stride())
	}
	for _, p := range a.Pointings {
		f.Beams = append(f.Beams, kernels.Beams{Coherent: p.Count(array.Coherent),
			Incoherent: p.Count(array.Incoherent) > 0, FlysEye: p.Count(array.FlysEye) > 0})
	}
	return f, nil
}

func correctBandpass(cfg *config.Config, plan *kernels.Plan) (err error) {
	if cfg.Calibration.Bandpass == "" {
		return nil
	}
	if plan.Format.Real {
		return cfg.Errorf("calibration.bandpass", "undoes the filter of a LOFAR station, whose samples are complex, and "+
			"these are real")
	}
	banks := []*kernels.FilterBank{&plan.Correlator}
	if plan.Beamformer != nil {
		banks = append(banks, &plan.Beamformer.Bank)
	}
	for _, bank := range banks {
		if bank.Bandpass, err = array.Bandpass(cfg.Calibration.Bandpass, bank.Channels); err != nil {
			return cfg.Errorf("calibration.bandpass", "%w", err)
		}
	}
	return nil
}

// planSteering loads the config's changes. A run that can change is sized for any pointing.
func (r *pipeline) planSteering() error {
	cfg, o := r.options.Config, r.observation
	model, _ := o.Delays.(*array.Model)
	if model != nil {
		// Ingest asks for no cell before it runs, and by then the ledger is open.
		model.Notify = func(n array.Notice) { r.note(zap.WarnLevel, n.Kind, n.Message) }
	}
	r.steering = steering.New(steering.Options{Config: cfg, Observation: o, Array: r.array, Model: model})
	if !r.live && cfg.Changes == "" {
		return nil
	}
	if r.input.Steering = r.steering; model != nil {
		o.Delays = model.Envelope()
	}
	if cfg.Changes != "" {
		if err := r.steering.Load(cfg.Changes); err != nil {
			return cfg.Errorf("changes", "%w", err)
		}
	}
	return nil
}

// review checks the array against the observation's start.
func (r *pipeline) review(start time.Time) error {
	warnings, err := r.array.Review(r.options.Config, start)
	for _, warning := range warnings {
		r.log.Warn(warning.Error())
	}
	return err
}
