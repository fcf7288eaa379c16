package gpu

import (
	"cmp"
	"slices"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
)

// chargeRest flags all of a lost block that no earlier cause has claimed.
func chargeRest(record *flagging.Block, plan *kernels.Plan, cause flagging.Cause) {
	taken := make([][]flagging.Range, plan.Stations)
	for _, flag := range record.Flags {
		taken[flag.Station] = append(taken[flag.Station], flag.Ranges...)
	}
	subbands := int64(plan.Lanes[record.Lane].Subbands())
	for station, ranges := range taken {
		slices.SortFunc(ranges, func(a, b flagging.Range) int { return cmp.Compare(a.From, b.From) })
		flag, from := flagging.Flag{Station: station, Cause: cause}, int64(0)
		for _, r := range append(ranges, flagging.Range{From: record.Samples}) {
			if r.From > from {
				flag.Ranges = append(flag.Ranges, flagging.Range{From: from, To: r.From})
				flag.Samples += (r.From - from) * subbands
			}
			from = r.To
		}
		if flag.Samples > 0 {
			record.Flags = append(record.Flags, flag)
		}
	}
}
