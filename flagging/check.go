package flagging

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// Limits that bound a record, and with it the ledger's size and a reader's memory.
const (
	maxStations     = 4096
	maxSubbands     = 1 << 16
	maxProducts     = 1 << 14
	maxNameBytes    = 256
	maxMessageBytes = 16 << 10
	maxDetailBytes  = 4 << 20
	rangesPerFlag   = 16
	rangesPerBlock  = 128 // shared equally among its flags, each of which keeps at least one
)

// Causes lists the causes in the order in which they are charged.
func Causes() []Cause {
	return []Cause{Missing, Invalid, Overrun, GPU, RFI, Operator, Unknown}
}

func (r *Run) check() error {
	subbands := 0
	for i, lane := range r.Lanes {
		if len(lane) == 0 {
			return fmt.Errorf("lane %d has no subband", i)
		}
		subbands += len(lane)
	}
	switch {
	case len(r.Stations) < 1 || len(r.Stations) > maxStations:
		return fmt.Errorf("a ledger takes 1 to %d stations, not %d", maxStations, len(r.Stations))
	case subbands < 1 || subbands > maxSubbands:
		return fmt.Errorf("a ledger takes 1 to %d subbands, not %d", maxSubbands, subbands)
	case r.RateSamples < 1 || r.RateSeconds < 1:
		return fmt.Errorf("%d samples in %d s is not a sample rate", r.RateSamples, r.RateSeconds)
	}
	return nil
}

// checkSpan keeps every count of samples and blocks within int64.
func (r *Run) checkSpan(steps, samples int64) error {
	subbands := int64(0)
	for _, lane := range r.Lanes {
		subbands += int64(len(lane))
	}
	if limit := math.MaxInt64 / subbands; steps < 0 || steps > limit || samples < 0 || samples > limit {
		return fmt.Errorf("a span of %d time steps and %d samples cannot be counted", steps, samples)
	}
	return nil
}

// checkBlock holds what writers and readers both demand: that the block's counts can balance.
func (r *Run) checkBlock(b *Block) error {
	lanes := int64(len(r.Lanes))
	switch {
	case b.Number < 0 || b.Number%lanes != int64(b.Lane):
		return fmt.Errorf("its number does not belong to lane %d of %d", b.Lane, lanes)
	case b.Steps < 1 || b.First < 0 || b.Samples < 0:
		return fmt.Errorf("it covers %d time steps, and %d samples from %d", b.Steps, b.Samples, b.First)
	}
	if err := r.checkSpan(b.Number/lanes+b.Steps, b.First+b.Samples); err != nil {
		return err
	}
	expected := b.Samples * int64(len(r.Lanes[b.Lane]))
	flagged := make([]int64, len(r.Stations))
	for i := range b.Flags {
		f := &b.Flags[i]
		if f.Station < 0 || f.Station >= len(r.Stations) {
			return fmt.Errorf("it flags station %d of %d", f.Station, len(r.Stations))
		}
		if left := expected - flagged[f.Station]; f.Samples < 0 || f.Samples > left {
			return fmt.Errorf("it flags %d samples of station %q as %q, with %d of %d left to flag",
				f.Samples, r.Stations[f.Station], f.Cause, left, expected)
		}
		flagged[f.Station] += f.Samples
		if f.Subbands != nil {
			if err := r.checkSubbands(b, f); err != nil {
				return err
			}
		}
	}
	for _, p := range b.Packets {
		if p.Station < 0 || p.Station >= len(r.Stations) ||
			min(p.Late, p.Repeated, p.Reordered, p.Invalid, p.JunkBytes) < 0 {
			return fmt.Errorf("it has the packet counters %+v, for %d stations", p, len(r.Stations))
		}
	}
	for _, w := range b.Weights {
		if w.Lost < 0 || w.Lost > w.Expected {
			return fmt.Errorf("it loses a weight of %d out of %d in %q", w.Lost, w.Expected, w.Product)
		}
	}
	return nil
}

// checkNew holds what only a writer demands. Readers must accept the causes and outcomes of later writers.
func (r *Run) checkNew(b *Block) error {
	if err := r.checkBlock(b); err != nil {
		return err
	}
	switch {
	case !slices.Contains([]Outcome{Done, Empty, Lost, Skipped}, b.Outcome):
		return fmt.Errorf("%q is not an outcome", b.Outcome)
	case len(b.Weights) > maxProducts || len(b.Packets) > maxStations:
		return fmt.Errorf("it has over %d products or %d sets of packet counters", maxProducts, maxStations)
	case len(b.Backend) > maxNameBytes || len(b.Card) > maxNameBytes ||
		slices.ContainsFunc(b.Weights, func(w Weight) bool { return len(w.Product) > maxNameBytes }):
		return fmt.Errorf("the name of its backend, its card or a product is over %d bytes", maxNameBytes)
	case !b.Start.IsZero() && !time.Unix(0, b.Start.UnixNano()).Equal(b.Start):
		return errors.New("its time is outside the years 1678 to 2262")
	}
	causes := Causes()
	seen := make([]uint16, len(r.Stations)) // [station]: a bit for each cause
	for _, f := range b.Flags {
		i := slices.Index(causes, f.Cause)
		if i < 0 {
			return fmt.Errorf("%q is not a cause", f.Cause)
		}
		if seen[f.Station]&(1<<i) != 0 {
			return fmt.Errorf("it flags station %q as %s twice", r.Stations[f.Station], f.Cause)
		}
		seen[f.Station] |= 1 << i
	}
	return nil
}

// stored returns the block as the ledger keeps it: with its ranges capped, and sharing no memory with the caller.
func stored(b Block) Block {
	b.Flags, b.Packets, b.Weights = slices.Clone(b.Flags), slices.Clone(b.Packets), slices.Clone(b.Weights)
	limit := min(rangesPerFlag, max(1, rangesPerBlock/max(1, len(b.Flags))))
	for i := range b.Flags {
		f := &b.Flags[i]
		keep := min(limit, len(f.Ranges))
		f.Omitted += int64(len(f.Ranges) - keep)
		f.Ranges = slices.Clone(f.Ranges[:keep])
	}
	return b
}

func clip(message string) string {
	if len(message) > maxMessageBytes {
		return message[:maxMessageBytes] + "..."
	}
	return message
}
