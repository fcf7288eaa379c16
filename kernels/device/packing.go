package device

import (
	"cmp"
	"math/bits"

	"github.com/skyledger/skyledger/kernels"
)

// divisor and packingEntry are Divisor and Packing in samples.cuh.
type (
	divisor      struct{ value, factor, shift uint32 }
	packingEntry struct {
		frameSamples, run         divisor
		step, runStep, imag, real int32
	}
)

func newDivisor(value int) divisor {
	shift := 31 + bits.Len(uint(value-1))
	return divisor{uint32(value), uint32(ceilDiv(1<<shift, value)), uint32(shift)}
}

func packingEntries(f kernels.Format) []packingEntry {
	k := f.Packing
	return []packingEntry{{newDivisor(f.FrameSamples), newDivisor(cmp.Or(k.Run, f.FrameSamples)),
		int32(k.Step), int32(k.RunStep), int32(k.Imag) * count(!f.Real), count(f.Real)}}
}

// startTable is where each input of a lane starts in a frame, as filterbank.cu describes it. Subbands are its first
// axis, so that a batch is a run of it.
func startTable(p *kernels.Plan, lane kernels.Lane) (table []uint32) {
	f := p.Format
	for subband := range lane.Subbands() {
		for station := range p.Stations {
			for pol := range f.Pols {
				if f.Packing == nil {
					table = append(table, uint32(lane.Slots[station][subband]*f.SlotBytes()+pol*f.Bits/4))
				} else {
					inverted := uint32(count(lane.IsInverted(station, subband)))
					table = append(table, uint32(lane.Starts[station][subband*f.Pols+pol])|inverted<<31)
				}
			}
		}
	}
	return table
}
