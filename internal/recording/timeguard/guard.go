// Package timeguard decides which of one source's time stamps to believe. Its verdicts depend only on the order
// of the packets. docs/input.md gives the rules.
package timeguard

import (
	"github.com/skyledger/skyledger/internal/format"
)

const (
	// Lookahead is the number of later packets that vote on a doubtful stamp. Half as many can be wild in a row.
	Lookahead = 32

	// jumpSupport is the number of later packets that it takes to confirm a jump of the clock.
	jumpSupport = 7
)

// Ruling says what to do with a packet.
type Ruling uint8

// The rulings.
const (
	InOrder   Ruling = iota // use it
	Reordered               // use it: it is behind the newest, within the window
	Late                    // drop it
	Wild                    // drop it: it has no stamp that can be believed
)

// Verdict is a packet and its ruling.
type Verdict struct {
	format.Packet
	Ruling Ruling

	// Jump is set on the first packet after a confirmed jump of the clock: the samples from where the packet was
	// due to where it is.
	Jump int64
}

// Limits are in samples.
type Limits struct {
	Packet int64 // the length of one
	Window int64 // how far behind the newest a packet may come
	MaxGap int64 // the longest gap that is not a jump of the clock
}

// Guard judges one source. Call Pop until it has nothing, then Push one packet or End, and so on.
type Guard struct {
	limits Limits

	queue       [Lookahead + 1]format.Packet
	copies      [Lookahead + 1][]byte
	head, count int
	borrowed    bool // the last in the queue still points into the caller's memory
	ended       bool

	started bool
	newest  int64 // of the packets in use
	setBack bool  // the clock has jumped backwards, and was last seen at behind
	behind  int64
}

// New returns a guard that has seen no packet.
func New(limits Limits) *Guard {
	limits.MaxGap = max(limits.MaxGap, limits.Window)
	return &Guard{limits: limits}
}

// Push adds a packet, whose payload must last until Pop next has nothing.
func (g *Guard) Push(p format.Packet) {
	g.queue[(g.head+g.count)%len(g.queue)] = p
	g.count++
	g.borrowed = true
}

// End says that no packet will follow, so that those in doubt are judged by what there is.
func (g *Guard) End() { g.ended = true }

// Pop returns the oldest packet, unless there is none or it waits for later ones. Only packets that wait are
// copied. The payload lasts until the next call.
func (g *Guard) Pop() (Verdict, bool) {
	if g.count == 0 {
		return Verdict{}, false
	}
	v := Verdict{Packet: g.queue[g.head]}
	switch {
	case v.Condition == format.Untimed:
		v.Ruling = Wild
	case !g.doubtful(v.Index):
		v.Ruling = g.follow(v.Index)
	case g.count <= Lookahead && !g.ended:
		g.keepLast()
		return Verdict{}, false
	case !g.believed(v.Index):
		v.Ruling = Wild
	default:
		if g.jumps(v.Index) {
			v.Jump = v.Index - g.newest - g.limits.Packet
			g.setBack = v.Jump < 0
		}
		v.Ruling = g.follow(v.Index)
	}
	g.head, g.count = (g.head+1)%len(g.queue), g.count-1
	return v, true
}

// Source is the part of a format.Reader that a guard needs.
type Source interface {
	Next() (format.Packet, error)
}

// Pull is Pop for a source that can be asked for packets. It returns the reader's error after the last verdict.
func (g *Guard) Pull(reader Source) (Verdict, error) {
	for {
		if g.count > 0 {
			if v, ok := g.Pop(); ok {
				return v, nil
			}
		}
		p, err := reader.Next()
		switch {
		case err == nil && g.count == 0 && p.Condition != format.Untimed && !g.doubtful(p.Index):
			return Verdict{Packet: p, Ruling: g.follow(p.Index)}, nil // as Pop would, without the queue
		case err == nil:
			g.Push(p)
		case g.count == 0:
			return Verdict{}, err
		default:
			g.End()
		}
	}
}

// Keep copies the payload of a packet that waits, so that the caller may reuse its memory.
func (g *Guard) Keep() {
	if g.count > 0 {
		g.keepLast()
	}
}

func (g *Guard) keepLast() {
	last := (g.head + g.count - 1) % len(g.queue)
	if p := &g.queue[last]; g.borrowed && p.Payload != nil {
		g.copies[last] = append(g.copies[last][:0], p.Payload...)
		p.Payload = g.copies[last]
	}
	g.borrowed = false
}

func (g *Guard) doubtful(index int64) bool {
	switch {
	case !g.started || index-g.newest-g.limits.Packet > g.limits.Window:
		return true
	case g.setBack && g.near(index, g.behind):
		return false
	}
	return g.jumps(index)
}

func (g *Guard) jumps(index int64) bool {
	return g.started && (index-g.newest-g.limits.Packet > g.limits.MaxGap || g.newest-index > g.limits.MaxGap)
}

// near reports whether two stamps within the look-ahead can be from one clock.
func (g *Guard) near(a, b int64) bool {
	return max(a-b, b-a) <= g.limits.MaxGap+Lookahead*g.limits.Packet
}

// follow rules on a stamp that is believed.
func (g *Guard) follow(index int64) Ruling {
	switch {
	case !g.started || index >= g.newest:
		g.started, g.newest, g.setBack = true, index, false
		return InOrder
	case g.newest-index <= g.limits.Window:
		return Reordered
	}
	g.behind = index
	return Late
}

// believed lets the packets that follow vote on the stamp at the head of the queue.
func (g *Guard) believed(index int64) bool {
	backwards := g.started && index < g.newest
	var support, against int
	var strands, passed, taken bool
	for i := 1; i < g.count; i++ {
		p := g.queue[(g.head+i)%len(g.queue)]
		usable := !g.started || p.Index >= g.newest-g.limits.Window // if the stamp is not believed
		switch {
		case p.Condition == format.Untimed:
		case backwards && usable:
			against++
		case !backwards && p.Index < index-g.limits.Window:
			if usable {
				against++
				strands = strands || g.near(p.Index, index)
			}
		case !g.near(p.Index, index):
			if !g.started {
				against++
			}
		case max(p.Index-index, index-p.Index) < g.limits.Packet:
			taken = taken || strands
		default:
			support++
			passed = passed || p.Index > index
		}
	}
	// A stamp a little ahead gets votes as the stream catches up. It must not make packets late unless the stream
	// goes past it, and leaves its place free.
	if strands && (!passed || taken) {
		return false
	}
	return support >= against && (support >= jumpSupport || !g.jumps(index))
}
