package report

import (
	"cmp"
	"slices"

	"github.com/skyledger/skyledger/flagging"
)

// stall is the part of a block that nearly all stations lost. It is empty if there is none.
type stall struct {
	span         // from the block's start
	byCount bool // the ranges do not show it, so it is the whole block
}

// findStall wants three quarters of the stations that were sending, and two at least.
func (f *inputFinder) findStall(v *view, c census) stall {
	alive, lossy := len(f.sources)-c.dead, len(v.flags)-c.dead
	quorum := max(2, alive-alive/4)
	goesOn := len(f.common) > 0 && f.common[len(f.common)-1].to == v.from
	// Among stations that lose packets all the time, a short loss at once may be chance.
	quiet := lossy-c.fresh <= max(1, lossy/4)
	if lossy < quorum || c.notable < quorum && !goesOn && !quiet {
		return stall{}
	}
	var flags []*flagging.Flag
	var heads, longest, long []span
	halves := 0
	for _, flag := range v.flags {
		if f.sources[flag.Station].dead(v) {
			continue
		}
		if flags = append(flags, flag); flag.Samples/f.lane.width > v.length()/2 {
			halves++
		}
		ranges := f.rangesOf(v, flag)
		if len(ranges) == 0 {
			continue
		}
		if ranges[0].from == 0 {
			heads = append(heads, ranges[0])
		}
		r := slices.MaxFunc(ranges, byLength)
		if longest = append(longest, r); r.length() >= v.length()/notableShare {
			long = append(long, r)
		}
	}
	if !goesOn {
		heads = nil
	}
	if !quiet {
		longest = nil
	}
	for _, candidates := range [][]span{long, heads, longest} {
		if len(candidates) == 0 {
			continue
		}
		slices.SortFunc(candidates, byLength)
		window, votes := stall{span: candidates[(len(candidates)-1)/2]}, 0
		for _, flag := range flags {
			if _, n := f.part(v, flag, window); n > 0 {
				votes++
			}
		}
		if votes >= quorum {
			return window
		}
	}
	unranged := !slices.ContainsFunc(flags, func(f *flagging.Flag) bool { return len(f.Ranges) > 0 })
	if halves >= quorum || c.notable >= quorum && (!quiet || unranged) {
		return stall{span{0, v.length()}, true}
	}
	return stall{}
}

func byLength(a, b span) int { return cmp.Compare(a.length(), b.length()) }

func (f *inputFinder) rangesOf(v *view, flag *flagging.Flag) (ranges []span) {
	if flag.Samples == v.length()*f.lane.width {
		return []span{{0, v.length()}}
	}
	for _, r := range flag.Ranges {
		ranges = append(ranges, span{r.From, r.To})
	}
	return ranges
}

// part is where a flag's share of a stall lies, from the block's start, and its samples.
func (f *inputFinder) part(v *view, flag *flagging.Flag, window stall) (at span, samples int64) {
	width := f.lane.width
	if window.byCount {
		if !f.notable(v, flag) {
			return span{}, 0
		}
		usual := &f.sources[flag.Station].scatter.open
		return window.span, max(0, flag.Samples-usual.samples/max(1, usual.hits*width)*width)
	}
	var shared int64
	for _, r := range f.rangesOf(v, flag) {
		if n := r.shared(window.span); n > 0 {
			if samples == 0 {
				at = r
			}
			at, shared, samples = at.hull(r), shared+n, samples+r.length()*width
		}
	}
	if 2*shared >= window.length() && samples > 0 {
		return at, min(samples, flag.Samples)
	}
	// The ledger keeps only a flag's first ranges.
	if n := unlisted(flag, width); 2*n >= window.length() && window.length() >= v.length()/notableShare {
		return window.span, min(n, window.length()) * width
	}
	return span{}, 0
}

// shareStall takes a flag if it has a part in a stall.
func (f *inputFinder) shareStall(v *view, flag *flagging.Flag, window stall) bool {
	s := &f.sources[flag.Station]
	at, samples := f.part(v, flag, window)
	if samples == 0 {
		return false
	}
	if at = at.shift(v.from); !f.recent(v, s) { // it has no loss of its own to tell apart
		if samples = flag.Samples; len(flag.Ranges) > 0 && flag.Omitted == 0 {
			at = v.extent(flag)
		}
	}
	if s.run.samples > 0 && s.run.to == at.from { // it was struck a little earlier
		f.addCommon(v, flag.Station, s.run.span, s.run.samples)
		s.run = unbroken{}
	}
	f.settle(s, flag.Station)
	f.addCommon(v, flag.Station, at, samples)
	if at.to == v.to {
		s.shared = v.to
	}
	if rest := flag.Samples - samples; rest > 0 {
		s.scatter.add(&stretch{span: v.span, watched: f.watched(v, s), samples: rest, hits: 1})
	}
	return true
}

func (f *inputFinder) addCommon(v *view, station int, at span, samples int64) {
	p := piece{span: at, samples: f.lane.share(station, samples), stations: setOf(station)}
	f.common.add(p, v.length()/max(1, v.Block.Steps))
}
