package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/rfi"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/output"
)

// banks is the correlator's filter bank and the beamformer's, as in kernels.Lane.Blanked. One that is absent has no
// channels.
func banks(p *kernels.Plan) [2]kernels.FilterBank {
	if p.Beamformer == nil {
		return [2]kernels.FilterBank{p.Correlator}
	}
	return [2]kernels.FilterBank{p.Correlator, p.Beamformer.Bank}
}

// chargedBank is the one whose flags the ledger charges.
func chargedBank(p *kernels.Plan) kernels.FilterBank {
	if p.Correlates() {
		return p.Correlator
	}
	return p.Beamformer.Bank
}

// planFlagging puts the config's rfi keys into the plan, before that is sized.
func (r *pipeline) planFlagging() error {
	cfg, o := r.options.Config, r.observation
	if asked := cfg.RFI; asked.SpectralKurtosis {
		if o.Timeline.IntegrationSpectra > math.MaxUint32 {
			return cfg.Errorf("correlator.integration", "is %d spectra, and with rfi.spectral_kurtosis the limit is %d",
				o.Timeline.IntegrationSpectra, uint32(math.MaxUint32))
		}
		o.Plan.Kurtosis = rfi.Kurtosis(asked.Window, asked.FalseAlarmRate, o.Plan.Format.Pols, chargedBank(&o.Plan))
	}
	if len(cfg.RFI.Ranges) == 0 {
		return nil
	}
	if !output.KnowsFrequencies(o) {
		return cfg.Errorf("rfi.ranges", "the subbands' frequencies are unknown; give input.subbands and "+
			"input.nyquist_zone, or input.frequencies_hz")
	}
	for i, band := range cfg.RFI.Ranges {
		if !blank(o, band.LowHz, band.HighHz) {
			r.log.Warn(fmt.Sprintf("rfi.ranges[%d]: %.9g to %.9g MHz is in none of the subbands; the first is centred on "+
				"%.9g MHz", i, band.LowHz/1e6, band.HighHz/1e6, o.Subbands[0].CentreHz/1e6))
		}
	}
	if blanked, all := blankedChannels(o); blanked == all {
		return cfg.Errorf("rfi.ranges", "cover every channel, so there is nothing to produce")
	}
	return nil
}

// blank flags every channel that overlaps a band, and reports whether there was one. With complex samples, a subband's
// lowest channel also holds its upper edge.
func blank(o *stages.Observation, lowHz, highHz float64) (found bool) {
	rateHz := o.Rate.Hz()
	for pass, bank := range banks(&o.Plan) {
		half := rateHz / float64(bank.Stride()) / 2
		for l, subbands := range o.Lanes {
			blanked := &o.Plan.Lanes[l].Blanked[pass]
			for i, subband := range subbands {
				centre := o.Subbands[subband].CentreHz
				edge := half * float64(bank.Channels)
				low, high := max(lowHz-centre, -edge), min(highHz-centre, edge)
				for channel := 0; low < high && channel < bank.Channels; channel++ {
					offset := bank.OffsetHz(channel, rateHz)
					wraps := channel == 0 && !bank.Real && bank.Channels > 1 && high > edge-half
					if !wraps && (high <= offset-half || low >= offset+half) {
						continue
					}
					if *blanked == nil {
						*blanked = make([]bool, len(subbands)*bank.Channels)
					}
					(*blanked)[i*bank.Channels+channel], found = true, true
				}
			}
		}
	}
	return found
}

// blankedChannels counts those of the bank that is charged.
func blankedChannels(o *stages.Observation) (blanked, all int) {
	pass := 1
	if o.Plan.Correlates() {
		pass = 0
	}
	for _, lane := range o.Plan.Lanes {
		blanked += rfi.CountBlanked(lane.Blanked[pass])
	}
	return blanked, len(o.Subbands) * chargedBank(&o.Plan).Channels
}

// windowSpectra is the length of the windows in a bank's longest block.
func windowSpectra(p *kernels.Plan, bank kernels.FilterBank) int {
	return bank.MaxSpectra / p.Windows(bank.MaxSpectra)
}

// reviewFlagging looks at the windows, which depend on the length of a block.
func (r *pipeline) reviewFlagging() error {
	cfg, p := r.options.Config, &r.observation.Plan
	if p.Kurtosis == nil {
		return nil
	}
	var warnings []string
	for _, bank := range banks(p) {
		if bank.Channels == 0 {
			continue
		}
		const remedy = "lengthen block_duration and correlator.integration, or use fewer channels"
		spectra := windowSpectra(p, bank)
		if spectra < kernels.MinKurtosisWindow {
			return cfg.Errorf("rfi.spectral_kurtosis", "needs %d spectra, and a block has %d of %d channels; %s",
				kernels.MinKurtosisWindow, spectra, bank.Channels, remedy)
		}
		if 2*spectra < cfg.RFI.Window {
			warnings = append(warnings, fmt.Sprintf("rfi.window: a block has only %d spectra of %d channels, so that is "+
				"the window, and weak interference is missed; %s", spectra, bank.Channels, remedy))
		}
		if least := rfi.LeastChannels(p.Format, bank, spectra, cfg.RFI.FalseAlarmRate); least > bank.Channels {
			warnings = append(warnings, fmt.Sprintf("rfi.false_alarm_rate: %d-bit samples are too coarse to be Gaussian in "+
				"%d channels, so more noise will be flagged than was asked for; use %d channels, or a shorter rfi.window",
				p.Format.Bits, bank.Channels, least))
		}
	}
	for _, warning := range slices.Compact(warnings) {
		r.log.Warn(warning)
	}
	r.log.Info("flagging: " + r.flaggingNeeds().String())
	return nil
}

// knownCentresHz lets a report name the frequencies of interference. It is nil unless every subband has one.
func knownCentresHz(o *stages.Observation) (centres []float64) {
	if !output.KnowsFrequencies(o) {
		return nil
	}
	for _, subband := range o.Subbands {
		centres = append(centres, subband.CentreHz)
	}
	return centres
}

// falseAlarmRate is 0 if nothing is tested.
func (r *pipeline) falseAlarmRate() float64 {
	if r.observation.Plan.Kurtosis == nil {
		return 0
	}
	return r.options.Config.RFI.FalseAlarmRate
}

// cellSamples is what the ledger charges for one whole cell, or 0 if nothing is tested.
func (r *pipeline) cellSamples() int64 {
	p := &r.observation.Plan
	if p.Kurtosis == nil {
		return 0
	}
	bank := chargedBank(p)
	return int64(windowSpectra(p, bank) * bank.Stride() / bank.Channels)
}

// FlaggingNeeds is what the rfi keys amount to, in the filter bank whose flags the ledger charges.
type FlaggingNeeds struct {
	FalseAlarmRate float64 `json:"false_alarm_rate,omitempty"`
	WindowSpectra  int     `json:"window_spectra,omitempty"`
	WindowSeconds  float64 `json:"window_s,omitempty"`
	Blanked        int     `json:"blanked_channels"`
	Channels       int     `json:"channels"`
}

// flaggingNeeds is nil if nothing is flagged.
func (r *pipeline) flaggingNeeds() *FlaggingNeeds {
	o, n := r.observation, &FlaggingNeeds{FalseAlarmRate: r.falseAlarmRate()}
	if !o.Plan.Flagging() {
		return nil
	}
	if n.Blanked, n.Channels = blankedChannels(o); o.Plan.Kurtosis != nil {
		bank := chargedBank(&o.Plan)
		n.WindowSpectra = windowSpectra(&o.Plan, bank)
		n.WindowSeconds = float64(n.WindowSpectra*bank.Stride()) / o.Rate.Hz()
	}
	return n
}

func (n *FlaggingNeeds) String() string {
	var kurtosis, ranges string
	if n.WindowSpectra > 0 {
		kurtosis = fmt.Sprintf("spectral kurtosis over %d spectra (%v), with %.3g%% false alarms", n.WindowSpectra,
			time.Duration(n.WindowSeconds*1e9).Round(time.Microsecond), 100*n.FalseAlarmRate)
	}
	if n.Blanked > 0 || kurtosis == "" {
		ranges = fmt.Sprintf("%d of %d channels always flagged", n.Blanked, n.Channels)
	}
	if kurtosis != "" && ranges != "" {
		return kurtosis + "; " + ranges
	}
	return cmp.Or(kurtosis, ranges)
}

// watchLevels passes blocks on, once it has looked at their samples. It closes out after in.
func (r *pipeline) watchLevels(in <-chan *stages.Block, out chan<- *stages.Block) {
	defer close(out)
	watch := rfi.NewWatch(r.observation)
	tell := func(events []flagging.Event) {
		for _, event := range events {
			r.log.Warn(event.Message)
			r.event(event)
		}
	}
	defer func() { tell(watch.End()) }()
	for block := range in {
		tell(watch.Look(block))
		out <- block
	}
}
