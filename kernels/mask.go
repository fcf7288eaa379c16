package kernels

import "math/bits"

// Mask is a set of small integers: bit i%64 of word i/64. Bits past its length are clear.
type Mask []uint64

// MaskWords is the number of words in a mask of n bits.
func MaskWords(n int) int { return (n + 63) / 64 }

// NewMask returns an empty mask of n bits.
func NewMask(n int) Mask { return make(Mask, MaskWords(n)) }

// Has reports whether i is in the mask.
func (m Mask) Has(i int) bool { return m[i/64]>>(i%64)&1 != 0 }

// Set adds [from, to) to the mask.
func (m Mask) Set(from, to int) { m.fill(from, to, ^uint64(0)) }

// Clear removes [from, to) from the mask.
func (m Mask) Clear(from, to int) { m.fill(from, to, 0) }

func (m Mask) fill(from, to int, value uint64) {
	for from < to {
		n := min(64-from%64, to-from)
		span := ^uint64(0) >> (64 - n) << (from % 64)
		m[from/64] = m[from/64]&^span | value&span
		from += n
	}
}

// Count is the number of members.
func (m Mask) Count() int { return m.CountBoth(m) }

// CountBoth is the number of members that the mask shares with another of its length.
func (m Mask) CountBoth(other Mask) int {
	n := 0
	for i, word := range m {
		n += bits.OnesCount64(word & other[i])
	}
	return n
}

// bounds returns the least and the greatest member in [from, to). If there is none, first is above last.
func (m Mask) bounds(from, to int) (first, last int) {
	for first = from; first < to && !m.Has(first); {
		first++
	}
	for last = to - 1; last >= first && !m.Has(last); {
		last--
	}
	return first, last
}
