package kernels

import (
	"errors"
	"fmt"
	"slices"
)

// Stokes says what a beam's samples are.
type Stokes string

// The kinds of sample.
const (
	StokesI    Stokes = "I"    // |X|² + |Y|²
	StokesIQUV Stokes = "IQUV" // and |X|² - |Y|², 2 Re XY*, 2 Im XY*
	Voltages   Stokes = "XY"   // re and im of each polarisation
)

// Beamformer describes the beams of a plan. It has a filter bank of its own.
//
// In each spectrum, a coherent beam is the sum over the valid stations of X exp(-2πi f_sky Δτ), divided by the
// root of their number. An incoherent beam is the mean of their Stokes values, and a fly's-eye beam is one
// station alone. A sample is the mean over those of its spectra in which any station of that beam is valid, or
// else zero.
type Beamformer struct {
	Bank     FilterBank // its MaxSpectra is a multiple of Average
	Stokes   Stokes
	Average  int     // spectra in a sample
	Stations []int   // that take part, rising
	Beams    []Beams // [pointing]
}

// Beams lists what is formed from each subband of one pointing, in this order.
type Beams struct {
	Coherent   int
	Incoherent bool
	FlysEye    bool // one for each of the beamformer's stations
}

// Count is the number of beams of a pointing.
func (f *Beamformer) Count(pointing int) int {
	beams := f.Beams[pointing]
	count := beams.Coherent
	if beams.Incoherent {
		count++
	}
	if beams.FlysEye {
		count += len(f.Stations)
	}
	return count
}

// SampleLength is the number of a subband's samples that one sample of a beam stands for.
func (f *Beamformer) SampleLength() int { return f.Average * f.Bank.Stride() }

// ValidStations counts, for each of some spectra, the beamformer's stations that are valid at a pointing.
func (p *Plan) ValidStations(s Spectra, pointing int) []int32 {
	counts := make([]int32, s.Count)
	for _, station := range p.Beamformer.Stations {
		valid := s.Valid[pointing*p.Stations+station]
		for i := range counts {
			counts[i] += int32(valid[i/64] >> (i % 64) & 1)
		}
	}
	return counts
}

// BeamComponents is the number of values in one sample of one channel of a beam.
func (p *Plan) BeamComponents() int {
	switch p.Beamformer.Stokes {
	case StokesI:
		return 1
	case StokesIQUV:
		return 4
	default:
		return 2 * p.Format.Pols
	}
}

// BeamFloats is the length of the beams that a lane's first few subbands make from so many spectra. So it is also
// where the next subband starts in Block.Beams.
func (p *Plan) BeamFloats(lane, subbands, spectra int) int {
	f := p.Beamformer
	if f == nil {
		return 0
	}
	beams := 0
	for subband := range subbands {
		beams += f.Count(p.Lanes[lane].Pointing(subband))
	}
	return beams * f.Bank.Channels * (spectra / f.Average) * p.BeamComponents()
}

func (f *Beamformer) validate(p *Plan) error {
	switch {
	case f.Stokes != StokesI && f.Stokes != StokesIQUV && f.Stokes != Voltages:
		return fmt.Errorf("samples of kind %q: the choices are I, IQUV and XY", f.Stokes)
	case f.Stokes == StokesIQUV && p.Format.Pols != 2:
		return errors.New("IQUV needs two polarisations")
	case f.Average < 1 || f.Bank.MaxSpectra%f.Average != 0:
		return fmt.Errorf("blocks of %d spectra are no whole number of samples of %d", f.Bank.MaxSpectra, f.Average)
	case f.Stokes == Voltages && (f.Average != 1 || slices.ContainsFunc(f.Beams, func(b Beams) bool { return b.Incoherent })):
		return errors.New("voltages can be neither averaged in time nor summed incoherently")
	case len(f.Beams) != p.PointingCount():
		return fmt.Errorf("beams for %d pointings, in a plan of %d", len(f.Beams), p.PointingCount())
	case len(f.Stations) == 0:
		return errors.New("it has no stations")
	}
	for i, station := range f.Stations {
		if station < 0 || station >= p.Stations || i > 0 && station <= f.Stations[i-1] {
			return fmt.Errorf("station %d is not in the plan, or out of order", station)
		}
	}
	for _, beams := range f.Beams {
		if beams.Coherent < 0 || beams.Coherent > MaxBeams {
			return fmt.Errorf("%d coherent beams: the limit is %d", beams.Coherent, MaxBeams)
		}
	}
	return f.Bank.validate()
}
