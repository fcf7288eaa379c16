package conformance

import (
	"slices"

	"github.com/skyledger/skyledger/kernels"
)

// counted returns, for each of a pass's stations, the spectra that are valid and not flagged in one channel.
// flags starts at the pass's part of the block's.
func (r *rig) counted(b *kernels.Block, pass kernels.Pass, flags []byte, stations []int, subband, channel int) []kernels.Mask {
	masks, windows := make([]kernels.Mask, len(stations)), r.plan.Windows(pass.Count)
	for place, station := range stations {
		masks[place] = slices.Clone(pass.Valid[r.plan.Lanes[b.Lane].Pointing(subband)*r.plan.Stations+station])
		for window := range windows {
			if flags[((subband*pass.Bank.Channels+channel)*windows+window)*len(stations)+place] != 0 {
				masks[place].Clear(kernels.WindowSpectra(window, windows, pass.Count))
			}
		}
	}
	return masks
}

// verifyZeroBaselines checks that two stations with no spectrum in common in a channel give exact zeros.
func (r *rig) verifyZeroBaselines(b *kernels.Block) {
	r.t.Helper()
	p, stations := r.plan, make([]int, r.plan.Stations)
	for i := range stations {
		stations[i] = i
	}
	channels, size := p.Correlator.Channels, 2*p.Format.Pols*p.Format.Pols
	for i := range p.Lanes[b.Lane].Subbands() * channels {
		subband, channel := i/channels, i%channels
		valid := r.counted(b, kernels.Pass{Bank: p.Correlator, Spectra: b.Correlate}, b.Flags, stations, subband, channel)
		for second := range valid {
			for first := 0; first <= second; first++ {
				at := (subband*p.Baselines()+kernels.Baseline(first, second))*channels + channel
				if valid[first].CountBoth(valid[second]) == 0 && slices.ContainsFunc(b.Visibilities[at*size:][:size], nonzero) {
					r.t.Fatalf("block %d, subband %d, channel %d: baseline %d-%d has no valid spectrum, but is not zero",
						b.Number, subband, channel, first, second)
				}
			}
		}
	}
}

// verifyZeroSamples checks that a beam's sample is exactly zero if none of the beam's stations counts in it.
func (r *rig) verifyZeroSamples(b *kernels.Block) {
	r.t.Helper()
	p, f, lane := r.plan, r.plan.Beamformer, r.plan.Lanes[b.Lane]
	channels, samples, components := f.Bank.Channels, b.Beamform.Count/f.Average, p.BeamComponents()
	correlatorFlags, _ := p.FlagLengths(b)
	for i := range lane.Subbands() * channels {
		subband, channel := i/channels, i%channels
		pointing, beams := lane.Pointing(subband), b.Beams[p.BeamFloats(b.Lane, subband, b.Beamform.Count):]
		all := r.counted(b, kernels.Pass{Bank: f.Bank, Spectra: b.Beamform}, b.Flags[correlatorFlags:], f.Stations, subband, channel)
		for beam := range f.Count(pointing) {
			valid := all
			if eye := beam - (f.Count(pointing) - len(all)); f.Beams[pointing].FlysEye && eye >= 0 {
				valid = all[eye : eye+1]
			}
			for sample := range samples {
				values := beams[((beam*channels+channel)*samples+sample)*components:][:components]
				if !anyIn(valid, sample*f.Average, (sample+1)*f.Average) && slices.ContainsFunc(values, nonzero) {
					r.t.Fatalf("block %d, subband %d, beam %d, channel %d: sample %d has no valid station, but holds %v",
						b.Number, subband, beam, channel, sample, values)
				}
			}
		}
	}
}

// anyIn reports whether any of the masks has a member in [from, to).
func anyIn(masks []kernels.Mask, from, to int) bool {
	for _, mask := range masks {
		for i := from; i < to; i++ {
			if mask.Has(i) {
				return true
			}
		}
	}
	return false
}
