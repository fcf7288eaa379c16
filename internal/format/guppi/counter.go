package guppi

import (
	"math/bits"

	"github.com/skyledger/skyledger/internal/format"
)

// counter turns PKTIDX into a count of samples.
type counter struct {
	samples, packets int64 // their ratio; no packets means that PKTIDX says nothing, and blocks follow each other
}

// count reports whether PKTIDX falls on a sample within the limits.
func (c counter) count(packet int64) (int64, bool) {
	high, low := bits.Mul64(uint64(packet), uint64(c.samples))
	if high >= uint64(c.packets) {
		return 0, false
	}
	count, rest := bits.Div64(high, low, uint64(c.packets))
	return int64(count), rest == 0 && count <= maxIndex
}

// counter works out what PKTIDX counts. The headers say, so that a lost second block misleads nothing; but some
// writers copy a PKTSIZE that is not theirs. The window is at the second block.
func (h *header) counter(l layout, w *format.Window) counter {
	const fewest = 8 // samples in a packet, below which a step of samples may as well be lost blocks
	advance := l.advance()
	if step := h.Int("PIPERBLK", 0, 0, maxIndex); step > 0 {
		return counter{advance, int64(step)}
	}
	size := int64(h.Int("PKTSIZE", 0, 0, maxBlockBytes))
	stated := counter{8 * size, int64(l.antennas * l.band.Channels * l.sampleBits())}
	seen := h.step(l, w, 1)
	// Blocks that were cut down to 2 bits keep the PKTSIZE and NPKT of their 8-bit packets.
	if l.bits == 2 && h.Word("PKTFMT") == "1SFA" && size > 0 {
		narrow := counter{stated.samples, 4 * stated.packets}
		apart, _ := narrow.count(seen)
		if apart > 0 && apart%advance == 0 || seen == 0 && h.Float("NPKT")*float64(size) > 2*float64(l.blockBytes) {
			return narrow
		}
	}
	apart, exact := stated.count(seen)
	switch {
	case size > 0 && seen == advance && apart >= fewest*advance:
		h.Warn("PKTIDX counts samples, not packets of PKTSIZE")
		return counter{1, 1}
	case size > 0 && exact && apart%advance == 0 && (seen != 0 || peekHeader(w, 0) == nil):
		return stated
	}
	switch seen = h.step(l, w, 3); {
	case seen == 0:
		if peekHeader(w, 0) != nil || h.packet() != 0 {
			h.Warn("PKTIDX says nothing of time, so blocks are taken to follow each other from the observation's start")
		}
		return counter{}
	case size > 0:
		// Where blocks are a packet or more apart, a step that is not one block's is a loss, not another unit.
		if apart, exact = stated.count(seen); exact && apart%advance == 0 {
			return stated
		}
		h.Warn("PKTIDX steps by %d, which PKTSIZE does not explain; that is taken as one block", seen)
	}
	return counter{advance, seen}
}

// step is the greatest common divisor of the changes of PKTIDX over the next few blocks, or 0.
func (h *header) step(l layout, w *format.Window, blocks int) (step int64) {
	const maxAhead = 256 << 20
	for at := 0; blocks > 0 && at <= maxAhead; blocks-- {
		next := peekHeader(w, at)
		if next == nil || next.size == 0 {
			break
		}
		for change := max(next.packet()-h.packet(), h.packet()-next.packet()); change != 0; {
			step, change = change, step%change
		}
		at += next.size + l.blockBytes + next.padding(l)
	}
	return step
}

// padding is what may follow a block's samples.
func (h *header) padding(l layout) int {
	if h.directIO() {
		return -l.blockBytes & (directIOBytes - 1)
	}
	return 0
}
