package randomblock

import (
	"cmp"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/skyledger/skyledger/kernels"
)

// Order is a way to pack frames, after one that telescopes use.
type Order string

// The orders. Except in Words, a field takes the next power of two of bits.
const (
	Plain     Order = "plain"     // [time][polarisation][re, im], as in GUPPI and DADA
	TimeMajor Order = "timemajor" // [time][three subbands][polarisation][re, im], as in VDIF, Mark5B and DADA
	Words     Order = "words"     // each input apart, with as many whole samples in a word as fit, as in VDIF
	Heaps     Order = "heaps"     // polarisations take turns in runs of five samples, as in DADA's MKBF and CASPSR
	Reversed  Order = "reversed"  // Plain, from the most significant end of each word, as in GUPPI's bytes
	Planar    Order = "planar"    // all imaginary parts of an input, and then all real ones
)

// Orders lists them all.
func Orders() []Order { return []Order{Plain, TimeMajor, Words, Heaps, Reversed, Planar} }

// Layout is how a group of subbands is packed. A frame holds as many groups as it needs, one after another.
type Layout struct {
	Packing kernels.Packing
	Starts  []int // [subband of the group][polarisation], flat
}

func (o Order) layout(f kernels.Format, random *rand.Rand) *Layout {
	parts, field := 2, 1<<bits.Len(uint(f.Bits-1))
	if f.Real {
		parts = 1
	}
	sample, inputs := parts*field, f.Pols
	k, first, apart := kernels.Packing{Step: f.Pols * sample, Imag: field, Levels: levels(f.Bits, random)}, 0, sample
	switch o {
	case TimeMajor:
		k.Step, inputs = 3*k.Step, 3*inputs
	case Words:
		k.Step, k.Imag, k.Run, k.RunStep = parts*f.Bits, f.Bits, 32/(parts*f.Bits), 32
		apart = ceilDiv(k.Offset(f.FrameSamples-1)+k.Step, 32) * 32
	case Heaps:
		k.Step, k.Run, k.RunStep, apart = sample, 5, 5*f.Pols*sample, 5*sample
	case Reversed:
		word := max(k.Step, 32)
		k.Step, k.Imag, k.Run, k.RunStep, first, apart = -k.Step, -field, word/k.Step, word, word-field, -sample
	case Planar:
		k.Step, k.Imag, apart = field, -f.FrameSamples*field, f.FrameSamples*sample
	}
	l := &Layout{Packing: k}
	for input := range inputs {
		l.Starts = append(l.Starts, first+input*apart)
	}
	return l
}

// levels is two's complement, offset binary, or uneven steps in any order, which only a table can decode.
func levels(width int, random *rand.Rand) []float32 {
	if width < 1 || width > 16 {
		return nil
	}
	all, kind := make([]float32, 1<<width), random.IntN(3)
	for code := range all {
		centred := float32(code) - float32(len(all)-1)/2
		switch {
		case kind == 0 && width > 1:
			all[code] = float32(int32(code) << (32 - width) >> (32 - width))
		case kind == 1:
			all[code] = centred / 35.5
		default:
			all[code] = centred * (1 + max(centred, -centred)/float32(len(all)))
		}
	}
	if kind == 2 {
		random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	}
	return all
}

// Extent is the bits [from, to) that hold a group, in whole words.
func (l *Layout) Extent(f kernels.Format) (from, to int) {
	for t := range f.FrameSamples {
		from, to = min(from, l.Packing.Offset(t)), max(to, l.Packing.Offset(t))
	}
	if !f.Real {
		from, to = from+min(l.Packing.Imag, 0), to+max(l.Packing.Imag, 0)
	}
	return (from + slices.Min(l.Starts)) &^ 31, (to + slices.Max(l.Starts) + f.Bits + 31) &^ 31
}

// pack moves a lane's subbands from their slots into groups.
func (l *Layout) pack(lane *kernels.Lane, f kernels.Format) {
	from, to := l.Extent(f)
	subbands := len(l.Starts) / f.Pols
	for _, slots := range lane.Slots {
		var starts []int
		for _, slot := range slots {
			for _, start := range l.Starts[slot%subbands*f.Pols:][:f.Pols] {
				starts = append(starts, slot/subbands*(to-from)+start-from)
			}
		}
		lane.Starts = append(lane.Starts, starts)
	}
	lane.FrameBytes, lane.FrameSlots, lane.Slots = ceilDiv(lane.FrameSlots, subbands)*(to-from)/8, 0, nil
}

// LayoutOf is how a plan packs its first subband, in frames of no more samples than its own. Parts and polarisations
// that lie far apart are brought together, with their alignment kept.
func LayoutOf(p *kernels.Plan, frameSamples int) *Layout {
	const alignment = 128
	f, starts := p.Format, p.Lanes[0].Starts[0]
	l := &Layout{Packing: *f.Packing, Starts: []int{starts[0]}}
	near := func(distance int) int {
		from, to := l.Extent(f)
		far := max(max(distance, -distance)-(to-from), 0) / alignment * alignment
		return distance - cmp.Compare(distance, 0)*far
	}
	f.FrameSamples, l.Packing.Imag = frameSamples, 0
	l.Packing.Imag = near(f.Packing.Imag)
	if f.Pols == 2 {
		l.Starts = append(l.Starts, starts[0]+near(starts[1]-starts[0]))
	}
	return l
}
