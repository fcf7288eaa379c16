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
		slices.SortFunc(ranges, byStart)
		flag, from := flagging.Flag{Station: station, Cause: cause}, int64(0)
		for _, r := range append(ranges, flagging.Range{From: record.Samples}) {
			if r.From > from {
				flag.Ranges = append(flag.Ranges, flagging.Range{From: from, To: r.From})
				flag.Samples += (r.From - from) * subbands
			}
			from = r.To
		}
		if flag.Samples > 0 {
			addFlag(record, flag)
		}
	}
}

// addFlag keeps a record to one flag for each station and cause: ingest may have charged part of it to overrun.
func addFlag(record *flagging.Block, flag flagging.Flag) {
	i := slices.IndexFunc(record.Flags, func(f flagging.Flag) bool {
		return f.Station == flag.Station && f.Cause == flag.Cause
	})
	if i < 0 {
		record.Flags = append(record.Flags, flag)
		return
	}
	all := slices.Concat(record.Flags[i].Ranges, flag.Ranges)
	slices.SortFunc(all, byStart)
	flag.Samples, flag.Ranges = flag.Samples+record.Flags[i].Samples, nil
	for _, r := range all {
		if last := len(flag.Ranges) - 1; last >= 0 && flag.Ranges[last].To == r.From {
			flag.Ranges[last].To = r.To
		} else {
			flag.Ranges = append(flag.Ranges, r)
		}
	}
	record.Flags[i] = flag
}

func byStart(a, b flagging.Range) int { return cmp.Compare(a.From, b.From) }
