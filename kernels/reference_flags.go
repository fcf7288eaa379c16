package kernels

import "math"

const (
	// doubtfulRatio is how near to a limit r may lie for float16 spectra to put it on the other side.
	doubtfulRatio = 0.005
	// doubtfulPower is the share of an input's mean power below which a channel holds mostly a backend's rounding.
	doubtfulPower = 1e-6
)

// ReferenceFlags computes a block's flags in float64, in the order of Block.Flags, which it leaves untouched.
// A doubtful cell is one that rounding may decide either way: its r is within 0.5% of a limit, or its channel is
// 60 dB below the mean of its input. The plan must pass Validate, and the block Check.
func ReferenceFlags(p *Plan, b *Block) (flags []byte, doubtful []bool) {
	correlator, beamformer := p.FlagLengths(b)
	flags, doubtful = make([]byte, correlator+beamformer), make([]bool, correlator+beamformer)
	if correlator > 0 {
		correlatorReference(p, b).judge(flags, doubtful)
	}
	if beamformer > 0 {
		beamReference(p, b).judge(flags, doubtful)
	}
	return flags, doubtful
}

// judge sets the pass's part of a block's flags.
func (r *reference) judge(flags []byte, doubtful []bool) {
	windows := r.plan.Windows(r.Count)
	for subband := range r.plan.Lanes[r.block.Lane].Subbands() {
		for place, station := range r.stations {
			for window := range windows {
				sums := r.moments(station, subband, window*r.Count/windows, (window+1)*r.Count/windows)
				for c := range r.Bank.Channels {
					sure := len(r.blanked) > 0 && r.blanked[subband*r.Bank.Channels+c]
					at, unsure := r.flagIndex(subband, c, window, place), false
					for _, m := range sums {
						if r.Bank.Real && c == 0 {
							break
						}
						outside, near := m.test(r.plan.Kurtosis, c)
						sure, unsure = sure || outside && !near, unsure || near
						if outside {
							flags[at] = 1
						}
					}
					if sure {
						flags[at] = 1
					}
					doubtful[at] = unsure && !sure
				}
			}
		}
	}
}

// moments is the sums over one window of one input.
type moments struct {
	n      int       // valid spectra
	s1, s2 []float64 // [channel]
	mean   float64   // of s1, over the channels
}

// moments returns those of each polarisation over the spectra [from, to), or none if the plan has no use for them.
func (r *reference) moments(station, subband, from, to int) []moments {
	if r.plan.Kurtosis == nil {
		return nil
	}
	sums := make([]moments, r.plan.Format.Pols)
	for pol := range sums {
		sums[pol].s1, sums[pol].s2 = make([]float64, r.Bank.Channels), make([]float64, r.Bank.Channels)
	}
	for i := from; i < to; i++ {
		for pol, spectrum := range r.voltages(station, subband, i) {
			m := &sums[pol]
			m.n++
			for c, x := range spectrum {
				power := real(x)*real(x) + imag(x)*imag(x)
				m.s1[c] += power
				m.s2[c] += power * power
				m.mean += power / float64(len(spectrum))
			}
		}
	}
	return sums
}

// test reports whether a channel's r is outside its limits, and whether rounding could change that.
func (m moments) test(k *Kurtosis, c int) (outside, doubtful bool) {
	doubtful = m.s1[c] < doubtfulPower*m.mean
	if m.s1[c] == 0 {
		return false, doubtful
	}
	ratio, lower, upper := float64(m.n)*m.s2[c]/(m.s1[c]*m.s1[c]), float64(k.Lower[m.n]), float64(k.Upper[m.n])
	return ratio < lower || ratio > upper,
		doubtful || min(math.Abs(ratio-lower), math.Abs(ratio-upper)) <= doubtfulRatio*ratio
}

func (r *reference) flagIndex(subband, channel, window, place int) int {
	return r.firstFlag + ((subband*r.Bank.Channels+channel)*r.plan.Windows(r.Count)+window)*len(r.stations) + place
}

// unflagged returns the pass's ith spectrum of the station at a place in it, less what the block's Flags flag.
func (r *reference) unflagged(place, subband, i int) spectrum {
	s := spectrum{voltages: r.voltages(r.stations[place], subband, i)}
	windows := r.plan.Windows(r.Count)
	if windows == 0 {
		return s
	}
	window := ((i+1)*windows - 1) / r.Count // the last that starts at or before i
	s.flagged = make([]bool, r.Bank.Channels)
	for c := range s.flagged {
		if s.flagged[c] = r.block.Flags[r.flagIndex(subband, c, window, place)] != 0; s.flagged[c] {
			for _, x := range s.voltages {
				x[c] = 0
			}
		}
	}
	return s
}

// spectrum is a station's voltages, with zeros in the channels that are flagged.
type spectrum struct {
	voltages
	flagged []bool // [channel], or empty
}

// counts reports whether the station is valid in a channel.
func (s spectrum) counts(c int) bool {
	return len(s.voltages) > 0 && (len(s.flagged) == 0 || !s.flagged[c])
}
