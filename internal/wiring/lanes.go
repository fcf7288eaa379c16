package wiring

import (
	"slices"

	"github.com/skyledger/skyledger/kernels"
)

// makeLanes makes a lane of the subbands that share threads at every station, so that a lost frame costs no other.
func (w *Wiring) makeLanes(inputs [][]input) {
	type name struct {
		before int // the number of the name at the stations so far
		x, y   thread
	}
	numbers, lanes := map[name]int{}, map[int]int{}
	for subband := range inputs[0] {
		n := 0
		for _, own := range inputs {
			in := own[subband]
			key := name{n, in.pols[0].thread, in.pols[len(in.pols)-1].thread}
			if key.x.set.Files[0].Masked { // each channel can be lost alone
				key.before = -1 - subband
			}
			if numbers[key] == 0 {
				numbers[key] = len(numbers) + 1
			}
			n = numbers[key]
		}
		if _, known := lanes[n]; !known {
			lanes[n], w.Subbands = len(w.Subbands), append(w.Subbands, nil)
		}
		w.Subbands[lanes[n]] = append(w.Subbands[lanes[n]], subband)
	}
	w.Lanes, w.Strands = make([]kernels.Lane, len(w.Subbands)), make([][][]Strand, len(inputs))
	for lane, subbands := range w.Subbands {
		for station, own := range inputs {
			w.Strands[station] = append(w.Strands[station], w.addStation(&w.Lanes[lane], own, subbands))
		}
		if !slices.Contains(slices.Concat(w.Lanes[lane].Inverted...), true) {
			w.Lanes[lane].Inverted = nil
		}
	}
}

// addStation lays one station's threads side by side in a lane's frames.
func (w *Wiring) addStation(lane *kernels.Lane, own []input, subbands []int) (strands []Strand) {
	var starts []int
	var inverted []bool
	size := 0
	for _, subband := range subbands {
		inverted = append(inverted, own[subband].inverted)
		for _, pol := range own[subband].pols {
			i := slices.IndexFunc(strands, func(p Strand) bool { return thread{p.Set, p.Thread} == pol.thread })
			if i < 0 {
				file := pol.set.Files[0]
				strand := Strand{Set: pol.set, Thread: pol.number, Offset: size, Bytes: file.PayloadBytes}
				for _, e := range pol.set.Files {
					strand.Samples = max(strand.Samples, e.Format.FrameSamples)
				}
				if file.Format.FrameSamples != w.Format.FrameSamples {
					strand.Bytes = w.Format.Packing.Offset(w.Format.FrameSamples) / 8
				}
				i, strands, size = len(strands), append(strands, strand), size+strand.Bytes
			}
			p := &strands[i]
			p.Starts, p.Channels = append(p.Starts, pol.Start), p.Channels|1<<(pol.Channel%64)
			starts = append(starts, 8*p.Offset+pol.Start)
		}
	}
	lane.Starts, lane.Inverted = append(lane.Starts, starts), append(lane.Inverted, inverted)
	lane.FrameBytes = max(lane.FrameBytes, size)
	return strands
}
