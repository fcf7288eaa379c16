package ingest

import (
	"cmp"
	"math"
	"slices"
)

// span is the samples [from, to).
type span struct{ from, to int64 }

// nothing is an empty span that starts after every sample and ends before it.
func nothing() span { return span{math.MaxInt64, math.MinInt64} }

func (s span) length() int64          { return s.to - s.from }
func (s span) empty() bool            { return s.to <= s.from }
func (s span) shift(by int64) span    { return span{s.from + by, s.to + by} }
func (s span) within(other span) span { return span{max(s.from, other.from), min(s.to, other.to)} }

// hull is the least span that holds both. An empty one adds nothing.
func (s span) hull(other span) span {
	if s.empty() {
		return other
	}
	if other.empty() {
		return s
	}
	return span{min(s.from, other.from), max(s.to, other.to)}
}

// extend appends a span that starts no earlier than the last of the list, and joins the two if they touch.
func extend(list []span, s span) []span {
	if s.empty() {
		return list
	}
	if last := len(list) - 1; last >= 0 && s.from <= list[last].to {
		list[last].to = max(list[last].to, s.to)
		return list
	}
	return append(list, s)
}

// shifted returns a moved copy of a list.
func shifted(list []span, by int64) []span {
	moved := make([]span, len(list))
	for i, s := range list {
		moved[i] = s.shift(by)
	}
	return moved
}

// union sorts and joins spans, in place.
func union(list []span) []span {
	slices.SortFunc(list, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	joined := list[:0]
	for _, s := range list {
		joined = extend(joined, s)
	}
	return joined
}

// subtract returns what is in list and not in other. Both are in order, and free of overlaps.
func subtract(list, other []span) []span {
	var rest []span
	for _, s := range list {
		for ; len(other) > 0 && other[0].from < s.to; other = other[1:] {
			rest = extend(rest, span{s.from, other[0].from})
			s.from = max(s.from, other[0].to)
			if other[0].to > s.to {
				break
			}
		}
		rest = extend(rest, s)
	}
	return rest
}

func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}

func ceilDiv(a, b int64) int64 { return floorDiv(a+b-1, b) }
