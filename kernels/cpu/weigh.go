package cpu

import (
	"bytes"
	"math"

	"github.com/skyledger/skyledger/kernels"
)

// beamRun is some spectra of one subband, as a beam of some of the beamformer's stations sees them.
type beamRun struct {
	subband    int
	from, to   int            // spectra of the block
	first, end int            // places among the beamformer's stations
	valid      []kernels.Mask // [station of the plan]
	filled     kernels.Mask   // the spectra in which any of those stations is valid

	ready bool // the detector is weighed for a channel with no flagged cell, and so for any other such channel
}

// weigh readies the scratch's detector for one channel of a run.
func (f *beamformer) weigh(s *beamScratch, r *beamRun, p *pass, channel int) {
	d, c := &s.detector[0], p.flags
	// The samples that end in the run are divided by their number of spectra, even those before it.
	first, last := r.from/f.Average*f.Average, r.to/f.Average*f.Average
	if last <= r.from {
		first, last = r.from, r.from
	}
	var flags []byte
	if c != nil {
		flags = c.of(r.subband, channel)
	}
	if c == nil || bytes.IndexByte(flags[c.window(first)*c.stations:(c.window(r.to-1)+1)*c.stations], 1) < 0 {
		if !r.ready {
			f.scale(d.scales[:r.to-r.from], f.Stations[r.first:r.end], r.valid, r.from)
			d.cut(r.filled, r.from, r.to-r.from, f.Average)
		}
		r.ready = true
		return
	}
	r.ready = false
	s.filled.Clear(first, last)
	c.pieces(first, r.to, func(window, from, to int) {
		stations := s.stations[:0]
		for place := r.first; place < r.end; place++ {
			if flags[window*c.stations+place] == 0 {
				stations = append(stations, f.Stations[place])
			}
		}
		addMembers(s.filled, r.valid, stations, from, min(to, last))
		if from = max(from, r.from); from < to {
			f.scale(d.scales[from-r.from:to-r.from], stations, r.valid, from)
		}
	})
	d.cut(s.filled, r.from, r.to-r.from, f.Average)
}

// addMembers adds to a mask the spectra in [from, to) in which any of some stations is valid.
func addMembers(mask kernels.Mask, valid []kernels.Mask, stations []int, from, to int) {
	for from < to {
		n, word := min(64-from%64, to-from), uint64(0)
		for _, station := range stations {
			word |= valid[station][from/64]
		}
		mask[from/64] |= word & (^uint64(0) >> (64 - n) << (from % 64))
		from += n
	}
}

// scale sets what divides each spectrum, from one of the block's on, by its number of valid stations.
func (f *beamformer) scale(scales []float64, stations []int, valid []kernels.Mask, from int) {
	clear(scales)
	whole := 0.0 // the stations that are valid throughout
	for _, station := range stations {
		if members(valid[station], from, from+len(scales)) == len(scales) {
			whole++
			continue
		}
		for i, mask := 0, valid[station]; i < len(scales); i++ {
			at := uint(from + i)
			scales[i] += float64(mask[at/64] >> (at % 64) & 1)
		}
	}
	for i, stations := range scales {
		scales[i] = 1 / max(whole+stations, 1)
		if f.Stokes == kernels.Voltages {
			scales[i] = math.Sqrt(scales[i])
		}
	}
}
