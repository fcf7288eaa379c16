package ingest

import (
	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
)

// unknownDelays is the part of a span in which a station has no delay towards one of some pointings. The ledger
// accounts for whole lanes, so the station is then lost to all of them.
func (s *sealer) unknownDelays(over span, pointings []int, station int) (unknown []span) {
	if s.setting.Delays == nil {
		return nil
	}
	for _, pointing := range pointings {
		for _, run := range s.setting.Delays.Unknown(s.origin, flagging.Range{From: over.from, To: over.to},
			pointing, station) {
			unknown = append(unknown, span{run.From, run.To})
		}
	}
	return union(unknown)
}

// without cuts spans out of cells, so that markValid passes over the spectra whose centres lie there.
func without(cells []kernels.DelayCell, cuts []span) (rest []kernels.DelayCell) {
	if len(cuts) == 0 {
		return cells
	}
	for _, cell := range cells {
		for _, part := range subtract([]span{{cell.From, cell.To}}, cuts) {
			cell.From, cell.To = part.from, part.to
			rest = append(rest, cell)
		}
	}
	return rest
}
