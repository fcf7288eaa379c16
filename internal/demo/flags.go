package demo

import (
	"slices"

	"github.com/skyledger/skyledger/flagging"
)

// Flags is a ledger of one lane, laid out by station and time.
type Flags struct {
	Summary *flagging.Summary
	Lost    []Stretch
	Retried []Stretch // the blocks that ran again; of no station
}

// Stretch is a time, in seconds from the start.
type Stretch struct {
	Station  int
	From, To float64
}

func readFlags(dir string) (*Flags, error) {
	summary, err := flagging.Summarize(dir)
	if err != nil {
		return nil, err
	}
	f, step := &Flags{Summary: summary}, float64(summary.Run.RateSeconds)/float64(summary.Run.RateSamples)
	for record, err := range flagging.Read(dir) {
		if err != nil {
			return nil, err
		}
		b := record.Block
		if b == nil {
			continue
		}
		stretch := func(station int, from, to int64) Stretch {
			return Stretch{station, float64(b.First+from) * step, float64(b.First+to) * step}
		}
		for _, flag := range b.Flags {
			for _, r := range flag.Ranges {
				f.Lost = append(f.Lost, stretch(flag.Station, r.From, r.To))
			}
		}
		struck := func(fault flagging.Fault) bool { return slices.Contains(fault.Blocks, b.Number) }
		if b.Attempts > 1 && slices.ContainsFunc(summary.Faults, struck) {
			f.Retried = append(f.Retried, stretch(-1, 0, b.Samples))
		}
	}
	return f, nil
}
