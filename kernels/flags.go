package kernels

import (
	"fmt"
	"math"
	"slices"
)

// MinKurtosisWindow is the fewest spectra that a window of spectral kurtosis may be asked to have.
const MinKurtosisWindow = 8

// Kurtosis flags interference. Over the n valid spectra of one input, channel and window, S1 = Σ|x|², S2 = Σ|x|⁴
// and r = n S2 / S1². A cell, which is a station, channel and window, is flagged if for either polarisation S1 > 0
// and r < Lower[n] or r > Upper[n]. Channel 0 of real samples is never tested: it is real, so noise gives it another r.
//
// A flagged cell counts as zeros in visibilities, and as an invalid station in that channel of the beams.
type Kurtosis struct {
	Window       int       // spectra; see Plan.Windows
	Lower, Upper []float32 // [n], from 0 to 2 × Window - 1; finite
}

// Flagging reports whether the plan flags cells, by kurtosis or by blanking. Then every block has Flags.
func (p *Plan) Flagging() bool {
	return p.Kurtosis != nil ||
		slices.ContainsFunc(p.Lanes, func(l Lane) bool { return len(l.Blanked[0])+len(l.Blanked[1]) > 0 })
}

// Windows is the number of windows that a pass of so many spectra is cut into. A plan that flags nothing has none.
func (p *Plan) Windows(spectra int) int {
	switch {
	case spectra <= 0 || !p.Flagging():
		return 0
	case p.Kurtosis == nil:
		return 1
	default:
		return max(spectra/p.Kurtosis.Window, 1)
	}
}

// WindowSpectra is the spectra [from, to) of a window, counted from the first of its pass.
func WindowSpectra(window, windows, spectra int) (from, to int) {
	return window * spectra / windows, (window + 1) * spectra / windows
}

// FlagLengths is how long the two parts of a block's Flags must be.
func (p *Plan) FlagLengths(b *Block) (correlator, beamformer int) {
	return p.flagLengths(p.Lanes[b.Lane].Subbands(), b.Correlate.Count, b.Beamform.Count)
}

// FlagBytes is the most flags that one block makes.
func (p *Plan) FlagBytes() int {
	beamSpectra := 0
	if p.Beamformer != nil {
		beamSpectra = p.Beamformer.Bank.MaxSpectra
	}
	correlator, beamformer := p.flagLengths(p.MaxSubbands(), p.Correlator.MaxSpectra, beamSpectra)
	return correlator + beamformer
}

func (p *Plan) flagLengths(subbands, spectra, beamSpectra int) (correlator, beamformer int) {
	if f := p.Beamformer; f != nil {
		beamformer = subbands * f.Bank.Channels * p.Windows(beamSpectra) * len(f.Stations)
	}
	return subbands * p.Correlator.Channels * p.Windows(spectra) * p.Stations, beamformer
}

func (k *Kurtosis) validate() error {
	if k.Window < MinKurtosisWindow {
		return fmt.Errorf("windows of %d spectra: they need at least %d", k.Window, MinKurtosisWindow)
	}
	for _, limits := range [][]float32{k.Lower, k.Upper} {
		if len(limits) != 2*k.Window {
			return fmt.Errorf("%d limits for windows of %d spectra, which need twice as many", len(limits), k.Window)
		}
		if n := slices.IndexFunc(limits, func(r float32) bool { return !(math.Abs(float64(r)) <= math.MaxFloat32) }); n >= 0 {
			return fmt.Errorf("a limit for %d spectra is %g", n, limits[n])
		}
	}
	return nil
}

func (p *Plan) validateBlanked(lane Lane) error {
	channels := [2]int{p.Correlator.Channels}
	if p.Beamformer != nil {
		channels[1] = p.Beamformer.Bank.Channels
	}
	for i, blanked := range lane.Blanked {
		if len(blanked) > 0 && len(blanked) != lane.Subbands()*channels[i] {
			return fmt.Errorf("blanking for %d channels, in %d subbands of %d", len(blanked), lane.Subbands(), channels[i])
		}
	}
	return nil
}
