package ingest

import (
	"math"
	"slices"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/recording/timeguard"
)

// quorum is the number of packets that make a stream, rather than a few odd stamps.
const quorum = 8

// track is one source's packets by one clock.
type track struct {
	*feed
	seen    span   // from the earliest sample to the latest, whether stored or not
	overrun []span // that found no room
	base    int64  // no frame of the track has a lower number

	packets, wilds int64         // with a stamp that is believed, and without
	since, until   time.Duration // when its first packet arrived, and its newest
}

// tracks shares one source's ring between two. The main track has the packets that fit the observation's clock.
// The stray one keeps those that do not, in the frames that follow, until it is known whether all clocks have
// jumped: then it becomes the main one where it lies. Frame numbers only rise, whatever the stamps do.
type tracks struct {
	main, stray *track
	straying    bool // the latest packet went to the stray track
	wrong       bool // it has strayed while others kept time
	dissent     int  // packets in a row that fitted neither track

	window, reach int64
	hz            float64

	// The sealer sets these.
	begun    bool
	offset   int64 // the data clock's reading when the input was opened
	frontier int64 // samples before this index are final
	keep     int64 // no block to come needs samples before this index
	held     int64 // the first frame that a block holds

	top     int64 // the last frame of any main track
	overran int64 // packets
}

func newTracks(r *ring, station int, o LiveOptions) tracks {
	t := tracks{
		window: o.limits().Window, reach: o.reach(), hz: o.Observation.Rate.Hz(),
		frontier: math.MinInt64, keep: math.MinInt64, held: math.MaxInt64,
	}
	counted := span{math.MinInt64, math.MaxInt64}
	if !o.Start.IsZero() {
		counted.from = o.Observation.Rate.Index(o.Start)
	}
	twin := *r
	t.main = &track{feed: newFeed(r, station, counted), seen: nothing()}
	t.stray = &track{feed: newFeed(&twin, station, counted), seen: nothing()}
	return t
}

func samplesIn(d time.Duration, hz float64) int64 { return int64(d.Seconds() * hz) }

// offset is what the track's own clock read when the input was opened.
func (k *track) offset(hz float64) int64 { return k.seen.to - samplesIn(k.until, hz) }

// follows reports whether a stamp is at most a window behind the track's newest, and at most so far past its end.
func (k *track) follows(index, window, ahead int64) bool {
	return !k.seen.empty() && index >= k.seen.to-k.ring.packet-window && index <= k.seen.to+ahead
}

func (k *track) reset() {
	*k = track{feed: k.feed, seen: nothing(), overrun: k.overrun[:0]}
	k.stored, k.wild, k.ring.holes = nothing(), 0, k.ring.holes[:0]
	k.ring.runs = [2]runs{}
}

// take carries out a verdict. Only Wild is taken on trust, because the guard knows neither clocks nor deadlines.
func (t *tracks) take(v timeguard.Verdict, at time.Duration) {
	if v.Ruling == timeguard.Wild {
		if t.straying || !t.begun {
			t.stray.note(v)
			t.stray.wilds++
		} else {
			t.main.note(v)
		}
		return
	}
	main, length := t.main, t.main.ring.packet
	strays := t.stray.follows(v.Index, t.window, t.reach)
	switch {
	case t.fits(v.Index, at, strays):
		t.straying, t.wrong, t.dissent = false, false, 0
		t.putMain(v, at)
	case main.follows(v.Index, t.window, -length) && (!strays || !t.straying):
		// Its block was sealed early, or on its deadline.
		packet := span{v.Index, v.Index + length}
		if v.Condition == format.Sound && v.Index >= main.stored.from && main.ring.holds(packet) {
			main.count(&main.counts.Repeated, 1)
		} else {
			v.Ruling = timeguard.Late
			main.note(v)
		}
	case !strays && t.stray.packets >= quorum && t.dissent < quorum:
		t.dissent++
		t.refuse(1, v.Index < t.stray.seen.to)
	default:
		if !strays {
			if t.stray.packets > 0 {
				t.dropStray()
			}
			t.anchor(t.stray, v.Index, t.top+timeguard.Lookahead)
		}
		t.straying, t.dissent = true, 0
		t.put(t.stray, v, at, min(t.floor(), t.stray.base))
	}
}

// fits reports whether a stamp is for the main track.
func (t *tracks) fits(index int64, at time.Duration, strays bool) bool {
	main := t.main
	if !t.begun || index < t.frontier || !main.seen.empty() && !main.follows(index, t.window, unknownLength) {
		return false
	}
	if main.follows(index, t.window, t.window) {
		return true
	}
	now, ahead := t.offset+samplesIn(at, t.hz), t.reach
	if strays {
		ahead = t.window // a stream at the limit must not waver between the tracks
	}
	return index >= now-t.reach && index <= max(now, main.seen.to)+ahead
}

func (t *tracks) putMain(v timeguard.Verdict, at time.Duration) {
	main := t.main
	// Once nothing stored is needed, the packet can set the phase and take the next free frame.
	if main.stored.empty() || main.stored.to <= t.keep && v.Index > main.stored.to+t.window {
		t.dropStray()
		t.anchor(main, v.Index, t.top)
	}
	last := main.ring.frameAt(v.Index + main.ring.packet - 1)
	if t.stray.packets > 0 && last >= t.stray.base {
		t.dropStray()
	}
	if t.put(main, v, at, t.floor()) {
		t.top = max(t.top, last)
	}
}

// anchor starts a track's frames afresh after a frame, with room for packets that the first has overtaken.
func (t *tracks) anchor(k *track, index, after int64) {
	k.stored, k.base, k.ring.runs = nothing(), after+1, [2]runs{}
	k.ring.phase, k.ring.phased = index-(k.base+ceilDiv(t.window, k.ring.length))*k.ring.length, true
}

// floor is the first frame that a block holds or will need.
func (t *tracks) floor() int64 {
	if t.main.stored.empty() {
		return t.held
	}
	return min(t.held, t.main.ring.frameAt(max(t.keep, t.main.stored.from-t.window)))
}

// put stores a packet if the ring has room above a frame, and otherwise notes it.
func (t *tracks) put(k *track, v timeguard.Verdict, at time.Duration, floor int64) (stored bool) {
	packet := span{v.Index, v.Index + k.ring.packet}
	if k.packets++; k.packets == 1 {
		k.since = at
	}
	v.Ruling = timeguard.Reordered
	if packet.to >= k.seen.to {
		v.Ruling, k.until = timeguard.InOrder, at
	}
	k.seen = k.seen.hull(packet)
	k.note(v)
	if k.ring.frameAt(packet.to-1)-int64(len(k.ring.tags)) < floor {
		k.store(v)
		return true
	}
	k.lastEnd = packet.to
	if v.Condition == format.Damaged {
		k.count(&k.counts.Invalid, 1)
		k.ring.addHole(packet)
		return false
	}
	if k == t.main && packet.from < k.counted.to {
		t.overran++
	}
	// The cap binds only if sealing stops while packets are also being lost; what it leaves out counts as missing.
	if last := len(k.overrun) - 1; last >= 0 && k.overrun[last].to == packet.from {
		k.overrun[last].to = packet.to
	} else if len(k.overrun) < 2*len(k.ring.tags) {
		k.overrun = append(k.overrun, packet)
	}
	return false
}

// refuse counts packets that fit no clock.
func (t *tracks) refuse(packets int64, behind bool) {
	if behind {
		t.main.count(&t.main.counts.Late, packets)
	} else {
		t.main.count(&t.main.counts.Invalid, packets)
	}
}

// dropStray gives up the stray track. Its frames are voided, because the main track will reuse their numbers.
func (t *tracks) dropStray() {
	k := t.stray
	if !k.stored.empty() {
		for frame := k.ring.frameAt(k.stored.from); k.ring.start(frame) < k.stored.to; frame++ {
			if tagged := &k.ring.tags[k.ring.place(frame)]; tagged.frame == frame {
				*tagged = tag{}
			}
		}
	}
	k.takeCounts()
	t.refuse(k.wilds, false)
	t.refuse(k.packets, t.begun && k.seen.from < max(t.frontier, t.main.seen.to, t.offset+samplesIn(k.since, t.hz)))
	k.reset()
	t.straying, t.dissent = false, 0
}

// switchTracks ends the main track, and puts the stray one in its place if that is of the new clock.
func (t *tracks) switchTracks(adopt bool) {
	if !adopt {
		t.dropStray()
	}
	counts := t.main.takeCounts()
	t.main.reset()
	t.main, t.stray = t.stray, t.main
	addCounts(&t.main.counts, counts)
	t.straying, t.wrong, t.dissent = false, t.wrong && !adopt, 0
	if k := t.main; !k.stored.empty() {
		t.top = max(t.top, k.ring.frameAt(k.stored.to-1))
		k.stored.from = max(k.stored.from, t.frontier) // what was charged as missing stays so
	}
}

// seal makes the samples that a step needs final, and returns them. The step ends at an index.
func (t *tracks) seal(over span, end int64) holding {
	k := t.main
	if k.wild > 0 && !k.seen.empty() && k.seen.to < over.to {
		k.ring.addHole(span{k.lastEnd, k.lastEnd + k.wild*k.ring.packet}) // no packet has come to close it
	}
	h := k.take(over, end)
	k.overrun = union(k.overrun)
	h.overrun = subtract(k.overrun, h.present)
	h.invalid = subtract(h.invalid, h.overrun)
	k.overrun = slices.DeleteFunc(k.overrun, func(s span) bool { return s.to <= end })
	if len(h.present) > 0 {
		t.held = min(t.held, h.ring.frameAt(h.present[0].from))
	}
	return h
}

func addCounts(sum *flagging.Packets, more flagging.Packets) {
	sum.Late += more.Late
	sum.Repeated += more.Repeated
	sum.Reordered += more.Reordered
	sum.Invalid += more.Invalid
}
