package kernels

import (
	"math"
	"math/cmplx"
)

// ReferenceBeams computes a block's beams in float64, as plainly as it can, in the order of Block.Beams, which it
// leaves untouched. It takes Block.Flags as given. The plan must pass Validate, and the block Check.
func ReferenceBeams(p *Plan, b *Block) []float64 {
	if b.Beamform.Count == 0 {
		return nil
	}
	r := beamReference(p, b)
	var beams []float64
	for subband := range p.Lanes[b.Lane].Subbands() {
		beams = append(beams, r.beams(subband)...)
	}
	return beams
}

// beams returns one subband's beams: [beam][channel][sample][component].
func (r *reference) beams(subband int) []float64 {
	f, pointing := r.plan.Beamformer, r.plan.Lanes[r.block.Lane].Pointing(subband)
	channels, samples, components := r.Bank.Channels, r.Count/f.Average, r.plan.BeamComponents()
	out := make([]float64, f.Count(pointing)*channels*samples*components)
	var held *DelayCell
	var weights []complex128
	for sample := range samples {
		if cell := r.cell(r.First/int64(f.Average)+int64(sample), f.SampleLength()); cell != held {
			held, weights = cell, r.weights(subband, cell.Beams[pointing])
		}
		spectra := make([][]spectrum, f.Average) // [spectrum][station of the beamformer]
		for i := range spectra {
			for place := range f.Stations {
				spectra[i] = append(spectra[i], r.unflagged(place, subband, sample*f.Average+i))
			}
		}
		for beam := range f.Count(pointing) {
			for c := range channels {
				mean := r.beamSample(spectra, f.Beams[pointing], beam, c, weights)
				copy(out[((beam*channels+c)*samples+sample)*components:], mean[:components])
			}
		}
	}
	return out
}

// weights is [channel][coherent beam][station of the beamformer].
func (r *reference) weights(subband int, delaysSeconds []float64) []complex128 {
	weights := make([]complex128, 0, r.Bank.Channels*len(delaysSeconds))
	for c := range r.Bank.Channels {
		_, _, sky := r.frequenciesHz(subband, c)
		for _, delay := range delaysSeconds {
			weights = append(weights, turn(-sky*delay))
		}
	}
	return weights
}

// beamSample is one channel of one beam: the mean over the spectra in which the beam has a valid station.
func (r *reference) beamSample(spectra [][]spectrum, kinds Beams, beam, c int, weights []complex128) [4]float64 {
	var sample mean
	for _, stations := range spectra {
		var spectrum mean
		switch eye := beam - kinds.Coherent; {
		case beam < kinds.Coherent:
			r.coherent(&spectrum, stations, c, weights[(c*kinds.Coherent+beam)*len(stations):])
		case kinds.Incoherent && eye == 0:
			r.incoherent(&spectrum, stations, c)
		case kinds.Incoherent:
			r.incoherent(&spectrum, stations[eye-1:eye], c)
		default:
			r.incoherent(&spectrum, stations[eye:eye+1], c)
		}
		if spectrum.count > 0 {
			sample.add(spectrum.value())
		}
	}
	return sample.value()
}

func (r *reference) coherent(out *mean, stations []spectrum, c int, weights []complex128) {
	var sum [2]complex128
	valid := 0
	for station, s := range stations {
		if !s.counts(c) {
			continue
		}
		for pol, x := range s.voltages {
			sum[pol] += x[c] * weights[station]
		}
		valid++
	}
	if valid > 0 {
		scale := complex(1/math.Sqrt(float64(valid)), 0)
		out.add(r.components(sum[0]*scale, sum[1]*scale))
	}
}

func (r *reference) incoherent(out *mean, stations []spectrum, c int) {
	for _, s := range stations {
		switch x := s.voltages; {
		case !s.counts(c):
		case len(x) == 1:
			out.add(r.components(x[0][c], 0))
		default:
			out.add(r.components(x[0][c], x[1][c]))
		}
	}
}

// components is a pair of voltages as the plan's kind of sample, of which the first BeamComponents are kept.
func (r *reference) components(x, y complex128) [4]float64 {
	if r.plan.Beamformer.Stokes == Voltages {
		return [4]float64{real(x), imag(x), real(y), imag(y)}
	}
	xx, yy, xy := real(x*cmplx.Conj(x)), real(y*cmplx.Conj(y)), x*cmplx.Conj(y)
	return [4]float64{xx + yy, xx - yy, 2 * real(xy), 2 * imag(xy)}
}

// mean averages samples. The mean of none is zero.
type mean struct {
	sum   [4]float64
	count int
}

func (m *mean) add(value [4]float64) {
	for i, v := range value {
		m.sum[i] += v
	}
	m.count++
}

func (m *mean) value() (value [4]float64) {
	for i, sum := range m.sum {
		value[i] = sum / float64(max(m.count, 1))
	}
	return value
}
