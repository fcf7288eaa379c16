package report

import (
	"cmp"
	"slices"

	"github.com/skyledger/skyledger/flagging"
)

// finding is an incident in numbers. Finders give them for one lane, and this file joins those that belong together.
type finding struct {
	kind  Kind
	cause flagging.Cause
	piece
	lanes set

	// Of a scattered loss, whatever the filter: its share of the samples, the time steps lost in a block that has any,
	// and the number of such blocks in the lane that has most.
	rate, hit float64
	hits      int64

	folded int // if it stands for several smaller findings, how many
}

func (f *finding) absorb(o finding) {
	f.join(o.piece)
	f.lanes, f.hits = f.lanes.with(o.lanes), max(f.hits, o.hits)
}

const (
	maxOfAKind  = 30  // incidents of one kind and cause; the smaller ones beyond are told as one
	maxCompared = 512 // groups that a finding is compared with, which bounds the time taken
	manyOf      = 4   // more stations or gaps than this are a pattern
	chanceHits  = 10  // so few losses on a lane do not single it out, where others have some too
)

func (s *survey) findings() (all []finding) {
	for i, cause := range s.causes {
		if !s.filter.wants(cause) {
			continue
		}
		byKind := map[Kind][]finding{}
		for _, l := range s.lanes {
			if i < len(l.accounts) && l.accounts[i] != nil {
				for _, f := range l.accounts[i].finder.findings() {
					byKind[f.kind] = append(byKind[f.kind], f)
				}
			}
		}
		for _, list := range s.group(byKind) {
			all = append(all, capped(slices.DeleteFunc(list, func(f finding) bool { return f.samples == 0 }))...)
		}
	}
	return all
}

// group returns a list for each kind.
func (s *survey) group(found map[Kind][]finding) [][]finding {
	touching := func(a, b *finding) bool { return a.shared(b.span) >= 0 }
	sameTime := func(a, b *finding) bool {
		return a.shared(b.span) > 0 && max(a.from-b.from, b.from-a.from, a.to-b.to, b.to-a.to) <= s.step
	}
	// What lasts at a few stations has another source than what lasts at many, or at others.
	oneSource := func(a, b *finding) bool {
		if touching(a, b) && a.hull(b.span).length() <= 2*burstReach*s.step {
			return true
		}
		return (sameTime(a, b) || a.shared(b.span) > max(a.length(), b.length())/2) &&
			2*min(a.stations.size(), b.stations.size()) > a.stations.with(b.stations).size()
	}
	byStation := func(list []finding) []finding {
		list = gather(list, func(a, b *finding) bool { return slices.Equal(a.stations, b.stations) && sameTime(a, b) })
		return gather(list, func(a, b *finding) bool { return slices.Equal(a.lanes, b.lanes) && sameTime(a, b) })
	}
	// A stall does not strike all stations in the same instant, so some may have been filed on their own.
	common := gather(found[AllStations], touching)
	outages := absorbed(common, found[LaneDown], sameTime)
	gaps := absorbed(common, found[Gap], func(a, b *finding) bool {
		return sameTime(a, b) && float64(a.shared(b.span)) > b.hit/2 && b.hit > float64(b.length())/2
	})
	steady, gaps := s.groupSteady(found[SteadyLoss], gaps)
	steady, gaps = foldSlight(steady, byStation(gaps))
	outages = byStation(outages)
	for i := range outages {
		if outages[i].lanes.size() == s.chosenLanes() && s.chosenLanes() == len(s.lanes) {
			outages[i].kind = StationDown
		}
	}
	return [][]finding{
		common, outages, steady, gaps, gather(found[Overrun], touching),
		gather(found[NoBackend], touching), gather(found[NoRecord], touching), byStation(found[Flagged]),
		gather(found[Interference], oneSource),
	}
}

func (s *survey) chosenLanes() (n int) {
	for _, l := range s.lanes {
		if l.chosenCount > 0 {
			n++
		}
	}
	return n
}

// gather joins each finding, in order of time, to the latest group that it belongs with.
func gather(list []finding, together func(group, f *finding) bool) (groups []finding) {
	slices.SortStableFunc(list, func(a, b finding) int { return cmp.Compare(a.from, b.from) })
next:
	for k := range list {
		for i := len(groups) - 1; i >= max(0, len(groups)-maxCompared); i-- {
			if together(&groups[i], &list[k]) {
				groups[i].absorb(list[k])
				continue next
			}
		}
		groups = append(groups, list[k])
	}
	return groups
}

// absorbed gives findings to the groups that they belong with, and returns the others.
func absorbed(groups, list []finding, together func(group, f *finding) bool) (rest []finding) {
next:
	for k := range list {
		for i := range groups[:min(len(groups), maxCompared)] {
			if together(&groups[i], &list[k]) {
				groups[i].absorb(list[k])
				continue next
			}
		}
		rest = append(rest, list[k])
	}
	return rest
}

// groupSteady joins steady losses of a like rate: across stations if many have them, and else within a station.
// Gaps that are no more than such a loss would give go with it; the others are returned.
func (s *survey) groupSteady(steady, gaps []finding) (groups, rest []finding) {
	slices.SortStableFunc(steady, func(a, b finding) int { return cmp.Compare(b.length(), a.length()) })
	alike := func(group, f *finding) bool {
		return group.shared(f.span) >= -s.step && f.rate < rateStep*group.rate && group.rate < rateStep*f.rate
	}
	var single []finding
	for _, members := range cluster(steady, alike) {
		group := joined(members)
		stations, all := group.stations.size(), len(s.run.Stations)
		if stations > manyOf || stations >= max(2, all-all/4) && 4*len(members) >= 3*stations*group.lanes.size() {
			groups = append(groups, group)
		} else {
			single = append(single, members...)
		}
	}
	explains := func(group, f *finding) bool {
		stations, lanes := group.stations.size(), group.lanes.size()
		covers := group.stations.with(f.stations).size() == stations && group.lanes.with(f.lanes).size() == lanes
		// A rare loss goes on for a while beyond its first and last packet.
		reach := max(s.step, 4*(group.length()/max(1, group.hits)))
		return (covers || stations > manyOf) && group.shared(f.span) >= -reach && f.hit <= rateStep*group.hit &&
			f.hits <= chanceHits
	}
	for _, members := range cluster(absorbed(groups, single, explains), func(group, f *finding) bool {
		return slices.Equal(group.stations, f.stations) && alike(group, f)
	}) {
		groups = append(groups, joined(members))
	}
	return groups, absorbed(groups, gaps, explains)
}

// cluster compares each finding with the first of a cluster, stretched over the time of all its members.
func cluster(list []finding, together func(first, f *finding) bool) (clusters [][]finding) {
	var firsts []finding
next:
	for k, f := range list {
		for i := range firsts[:min(len(firsts), maxCompared)] {
			if together(&firsts[i], &list[k]) {
				firsts[i].span, clusters[i] = firsts[i].hull(f.span), append(clusters[i], f)
				continue next
			}
		}
		firsts, clusters = append(firsts, f), append(clusters, []finding{f})
	}
	return clusters
}

func joined(list []finding) finding {
	sum := list[0]
	for _, f := range list[1:] {
		sum.absorb(f)
	}
	return sum
}

// foldSlight tells many losses of a packet or two as one, so that no station is blamed for what chance gave it.
func foldSlight(steady, gaps []finding) (steadyLeft, gapsLeft []finding) {
	if len(gaps) == 0 {
		return steady, nil
	}
	all := slices.Concat(steady, gaps)
	smallest := slices.MinFunc(all, func(a, b finding) int { return cmp.Compare(a.hit, b.hit) }).hit
	slight := func(f finding) bool { return f.hit <= rateStep*smallest && f.hits <= chanceHits }
	all = slices.DeleteFunc(all, func(f finding) bool { return !slight(f) })
	var hits int64
	for _, f := range all {
		hits += f.hits
	}
	if len(all) < 3 || hits <= manyOf+1 {
		return steady, gaps
	}
	sum := joined(all)
	sum.kind, sum.times = SteadyLoss, 1
	return append(slices.DeleteFunc(steady, slight), sum), slices.DeleteFunc(gaps, slight)
}

func capped(list []finding) []finding {
	if len(list) <= maxOfAKind {
		return list
	}
	slices.SortStableFunc(list, func(a, b finding) int { return cmp.Compare(b.samples, a.samples) })
	rest := joined(list[maxOfAKind-1:])
	rest.folded, rest.times = len(list)-maxOfAKind+1, 0
	for _, f := range list[maxOfAKind-1:] {
		rest.times += f.times
	}
	return append(list[:maxOfAKind-1], rest)
}
