package backends

import (
	"slices"

	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/kernels"
)

const (
	inputsInSeveralTiles   = 260
	spectraInSeveralStages = 100
	beamsInSeveralTiles    = 17

	// referenceBudget bounds the reference's work on the shape that is most like the plan, in steps of about 2 ns.
	referenceBudget = 5e7
)

// selfTestShapes all have the plan's format and kinds of flagging. They are small, since every worker waits for
// their reference before it starts: one has its filter banks, one each the stations of its correlator and its
// beamformer, and the last as much of all that at once as is cheap, since kernels may be chosen by any of it.
func selfTestShapes(plan *kernels.Plan) []randomblock.Shape {
	const (
		longestAverage = 32
		longestWindow  = 24   // of kurtosis, so that a block has several
		stationSpectra = 1024 // of the beamformer, over all its stations
	)
	base := randomblock.Shape{
		Bits: plan.Format.Bits, Pols: plan.Format.Pols, FrameSamples: plan.Format.FrameSamples, Real: plan.Format.Real,
		Taps: plan.Correlator.Taps, SpareSlots: 1, Cells: min(plan.MaxCells, 2), Bandpass: len(plan.Correlator.Bandpass) > 0,
	}
	for _, lane := range plan.Lanes {
		base.Inverted = base.Inverted || len(lane.Inverted) > 0
		base.Blanked = base.Blanked || len(lane.Blanked[0])+len(lane.Blanked[1]) > 0
	}
	if plan.Kurtosis != nil {
		base.Kurtosis = min(plan.Kurtosis.Window, longestWindow)
	}
	banks, others := base, []randomblock.Shape(nil)
	banks.Stations, banks.Channels, banks.Spectra = min(plan.Stations, 2), plan.Correlator.Channels, enough(9, plan.Correlator)
	if plan.Correlates() {
		s := base
		s.Stations = min(plan.Stations, inputsInSeveralTiles/plan.Format.Pols)
		s.Channels, s.Taps, s.Spectra = min(plan.Correlator.Channels, 2), min(s.Taps, 2), spectraInSeveralStages
		others = append(others, s)
	}
	if f := plan.Beamformer; f != nil {
		s, average := base, min(f.Average, longestAverage+f.Average%16) // which Hopper's kernel takes if it takes the plan's
		s.Stations, s.Beamformer = len(f.Stations), randomblock.BeamShape{
			Channels: 1, Taps: 1, Samples: 1 + stationSpectra/(len(f.Stations)*average), Average: average,
			Stokes: f.Stokes, Beams: beamKinds(f, beamsInSeveralTiles),
		}
		others = append(others, s)
		banks.Bandpass = base.Bandpass || len(f.Bank.Bandpass) > 0
		banks.Beamformer = randomblock.BeamShape{
			Channels: f.Bank.Channels, Taps: f.Bank.Taps, Samples: enough(3, f.Bank), Average: min(f.Average, 2),
			Stokes: f.Stokes, Beams: beamKinds(f, 1),
		}
	}
	return slices.Concat([]randomblock.Shape{banks}, others, likeness(plan, banks))
}

// enough is some spectra, or more if they have few channels. A handful of coarse samples can cancel, which leaves
// only rounding to compare.
func enough(spectra int, bank kernels.FilterBank) int { return max(spectra, 128/max(bank.Channels, 1)) }

// beamKinds is one pointing with every kind of beam that any has, and up to so many coherent ones.
func beamKinds(f *kernels.Beamformer, coherent int) []kernels.Beams {
	var kinds kernels.Beams
	for _, beams := range f.Beams {
		kinds.Coherent = max(kinds.Coherent, min(beams.Coherent, coherent))
		kinds.Incoherent, kinds.FlysEye = kinds.Incoherent || beams.Incoherent, kinds.FlysEye || beams.FlysEye
	}
	return []kernels.Beams{kinds}
}

// likeness gives a shape that has the plan's filter banks its averaging, window, stations and beams too. It halves
// the last two until the reference is cheap, and returns nothing if that is not enough.
func likeness(plan *kernels.Plan, s randomblock.Shape) []randomblock.Shape {
	s.Stations = plan.Stations
	if plan.Kurtosis != nil {
		s.Kurtosis = plan.Kurtosis.Window
	}
	if f := plan.Beamformer; f != nil {
		s.Beamformer.Stations, s.Beamformer.Beams = len(f.Stations), beamKinds(f, kernels.MaxBeams)
		s.Beamformer.Average, s.Beamformer.Samples = f.Average, enough(16, f.Bank)/f.Average+1
	}
	for {
		switch work, ofBeams := referenceWork(s); {
		case work <= referenceBudget:
			return []randomblock.Shape{s}
		case ofBeams > work/2 && s.Beamformer.Beams[0].Coherent > 1:
			s.Beamformer.Beams[0].Coherent /= 2
		case s.Stations > 1:
			s.Stations /= 2
			s.Beamformer.Stations = min(s.Beamformer.Stations, s.Stations)
		default:
			return nil
		}
	}
}

// referenceWork estimates the steps that verifying a shape takes, and how many of them its coherent beams do.
func referenceWork(s randomblock.Shape) (work, ofBeams float64) {
	filter := func(stations, channels, taps, spectra, passes int) float64 {
		if s.Real {
			channels *= 2
		}
		if s.Kurtosis > 0 {
			passes++
		}
		return float64(stations*s.Pols*channels*(4*taps+40)*passes) * float64(spectra)
	}
	inputs := float64(s.Stations * s.Pols)
	work = filter(s.Stations, s.Channels, s.Taps, s.Spectra, 1) + inputs*inputs/2*float64(s.Channels*(s.Spectra+8))
	if f := s.Beamformer; f.Channels > 0 {
		spectra := f.Samples * f.Average
		ofBeams = float64(f.Beams[0].Coherent*f.Channels*(f.Stations+8)) * (2*float64(spectra) + 20)
		work += filter(f.Stations, f.Channels, f.Taps, spectra, 2) + ofBeams
	}
	return work, ofBeams
}

// smallPlan makes a plan of a shape, with the packing of a real one. It shortens frames that would take much memory.
func smallPlan(like *kernels.Plan, s randomblock.Shape) (*kernels.Plan, error) {
	const longestFrame, mostBytes = 1 << 16, 16 << 20
	if like.Format.Packing == nil {
		return randomblock.Plan(s, 1)
	}
	for s.FrameSamples = min(s.FrameSamples, longestFrame); ; s.FrameSamples /= 2 {
		s.Layout = randomblock.LayoutOf(like, s.FrameSamples)
		p, err := randomblock.Plan(s, 1)
		if s.FrameSamples == 1 || err == nil && p.Stations*p.MaxFrames*p.FrameBytes(0) <= mostBytes {
			return p, err
		}
	}
}
