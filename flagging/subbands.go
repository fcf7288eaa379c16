package flagging

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// spread is the samples that all stations lost to one cause in each subband of a block, from the flags that have
// Subbands. It repeats what they say, so that a report need not unpack a count for each station and subband.
type spread struct {
	cause  Cause
	packed []byte
}

// blockRow makes the row of a block. It shares no memory with the caller.
func blockRow(b Block) row {
	r := row{kind: kindBlock, block: stored(b)}
	sums := map[Cause][]int64{}
	for i := range r.block.Flags {
		f := &r.block.Flags[i]
		if f.Subbands == nil {
			continue
		}
		if r.packed == nil {
			r.packed = make([][]byte, len(b.Flags))
		}
		sum := sums[f.Cause]
		if sum == nil {
			sum = make([]int64, len(f.Subbands))
			sums[f.Cause] = sum
		}
		for slot, n := range f.Subbands {
			sum[slot] += n
		}
		r.packed[i], f.Subbands = pack(f.Subbands), nil
	}
	for _, cause := range Causes() {
		if sum := sums[cause]; sum != nil {
			r.spreads = append(r.spreads, spread{cause, pack(sum)})
		}
	}
	return r
}

// pack gives two varints for each count that is not zero: the zeros before it, and the count.
func pack(counts []int64) (packed []byte) {
	next := 0
	for slot, n := range counts {
		if n != 0 {
			packed = binary.AppendUvarint(binary.AppendUvarint(packed, uint64(slot-next)), uint64(n))
			next = slot + 1
		}
	}
	return packed
}

// unpack overwrites counts.
func unpack(counts []int64, packed []byte) error {
	clear(counts)
	for len(packed) > 0 {
		zeros, i := binary.Uvarint(packed)
		n, j := binary.Uvarint(packed[max(i, 0):])
		if i <= 0 || j <= 0 || zeros >= uint64(len(counts)) {
			return errors.New("its counts by subband do not fit its lane")
		}
		counts[zeros] = int64(n)
		counts, packed = counts[zeros+1:], packed[i+j:]
	}
	return nil
}

func (r *Run) checkSubbands(b *Block, f *Flag) error {
	var sum int64
	for _, n := range f.Subbands {
		sum += n
	}
	if len(f.Subbands) != len(r.Lanes[b.Lane]) || sum != f.Samples ||
		slices.Min(f.Subbands) < 0 || slices.Max(f.Subbands) > b.Samples {
		return fmt.Errorf("it flags %d samples of station %q as %q, which is not the sum of one count, from 0 to %d, "+
			"for each of its %d subbands", f.Samples, r.Stations[f.Station], f.Cause, b.Samples, len(r.Lanes[b.Lane]))
	}
	return nil
}
