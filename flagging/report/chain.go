package report

import (
	"math/bits"
	"slices"

	"github.com/skyledger/skyledger/flagging"
)

// set holds small numbers, a bit each.
type set []uint64

func setOf(i int) (s set) {
	s.add(i)
	return s
}

func (s *set) add(i int) {
	for len(*s) <= i/64 {
		*s = append(*s, 0)
	}
	(*s)[i/64] |= 1 << (i % 64)
}

func (s set) has(i int) bool { return i/64 < len(s) && s[i/64]&(1<<(i%64)) != 0 }

// with changes neither set.
func (s set) with(o set) set {
	if len(s) < len(o) {
		s, o = o, s
	}
	union := slices.Clone(s)
	for i, word := range o {
		union[i] |= word
	}
	return union
}

func (s set) size() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

func (s set) list() []int {
	list := []int{}
	for i, word := range s {
		for ; word != 0; word &= word - 1 {
			list = append(list, 64*i+bits.TrailingZeros64(word))
		}
	}
	return list
}

// piece is a loss that has a beginning and an end.
type piece struct {
	span
	samples            int64 // of the chosen stations and subbands
	times              int64 // separate occasions within the span
	stations, subbands set
}

// join takes in a piece of the same occasion.
func (p *piece) join(o piece) {
	p.span, p.samples, p.times = p.hull(o.span), plus(p.samples, o.samples), max(p.times, o.times)
	if !slices.Equal(p.stations, o.stations) {
		p.stations = p.stations.with(o.stations)
	}
	if !slices.Equal(p.subbands, o.subbands) {
		p.subbands = p.subbands.with(o.subbands)
	}
}

// repeat takes in a piece of another occasion.
func (p *piece) repeat(o piece) {
	o.times += p.times
	p.join(o)
}

const (
	maxPieces   = 64 // of one chain, which bounds a survey's memory whatever the loss
	maxSeparate = 8  // occasions of one kind that are told one by one
)

// chain is the pieces of one station, subband or lane, in order.
type chain []piece

// add joins a piece to the last one if at most reach samples lie between them.
func (c *chain) add(p piece, reach int64) {
	p.times = 1
	if n := len(*c); n > 0 && p.from <= (*c)[n-1].to+reach {
		(*c)[n-1].join(p)
		return
	}
	if len(*c) == maxPieces {
		for *c = c.folded(); len(*c) > maxPieces/2; {
			i := smallestPair(len(*c), func(i int) int64 { return (*c)[i].length() })
			(*c)[i].repeat((*c)[i+1])
			*c = slices.Delete(*c, i+1, i+2)
		}
	}
	*c = append(*c, p)
}

func smallestPair(n int, size func(int) int64) (first int) {
	for i := range n - 1 {
		if plus(size(i), size(i+1)) < plus(size(first), size(first+1)) {
			first = i
		}
	}
	return first
}

// folded tells what keeps happening as one piece. One that is far longer than the rest, or far from them, stays apart.
func (c chain) folded() (out chain) {
	const farLonger, farApart = 20, 10 // times the median
	var times int64
	var lengths, pauses []int64
	for i, p := range c {
		times, lengths = times+p.times, append(lengths, p.length()/p.times)
		if i > 0 {
			pauses = append(pauses, p.from-c[i-1].to)
		}
	}
	if times <= maxSeparate || len(c) < 2 {
		return slices.Clone(c)
	}
	length, pause := median(lengths), median(pauses)
	usual := func(p piece) bool { return p.times > 1 || p.length()/farLonger <= length }
	for _, p := range c {
		if n := len(out); n > 0 && usual(p) && usual(out[n-1]) && (p.from-out[n-1].to)/farApart <= pause {
			out[n-1].repeat(p)
		} else {
			out = append(out, p)
		}
	}
	return out
}

// median sorts its argument.
func median(values []int64) int64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// plainFinder joins adjacent flags. Causes on this host strike a lane as a whole, and the others a station.
type plainFinder struct {
	lane   *lane
	cause  flagging.Cause
	kind   Kind
	chains []chain // [station], or one for all
}

func newPlainFinder(l *lane, cause flagging.Cause) *plainFinder {
	f := &plainFinder{lane: l, cause: cause, chains: make([]chain, 1)}
	switch cause {
	case flagging.Overrun:
		f.kind = Overrun
	case flagging.GPU:
		f.kind = NoBackend
	case flagging.Unknown:
		f.kind = NoRecord
	default:
		f.kind, f.chains = Flagged, make([]chain, len(l.survey.run.Stations))
	}
	return f
}

func (f *plainFinder) add(v *view) {
	var subbands set
	for slot, n := range v.sums {
		if n > 0 && v.even == 0 {
			subbands.add(f.lane.subbands[slot])
		}
	}
	if f.kind == Overrun {
		v.AddRanges()
	}
	for _, flag := range v.flags {
		if n := f.lane.chosenOf(flag, nil); n > 0 {
			p := piece{span: v.extent(flag), samples: n, stations: setOf(flag.Station), subbands: subbands}
			if f.kind != Overrun {
				p.span = v.span
			}
			f.chains[flag.Station%len(f.chains)].add(p, v.length()/max(1, v.Block.Steps)-1)
		}
	}
}

// extent is where a flag's ranges lie, as far as the ledger says.
func (v *view) extent(f *flagging.Flag) span {
	s := v.span
	if len(f.Ranges) > 0 {
		if s.from += f.Ranges[0].From; f.Omitted == 0 {
			s.to = v.from + f.Ranges[len(f.Ranges)-1].To
		}
	}
	return s
}

func (f *plainFinder) findings() (found []finding) {
	for _, c := range f.chains {
		for _, p := range c.folded() {
			found = append(found, f.lane.finding(f.kind, f.cause, p))
		}
	}
	return found
}
