package rfi

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/skyledger/skyledger/kernels"
)

// The classes of a value: the ends of the range are outer, and the two levels within each are near.
const (
	inner = iota
	near
	outer
)

// census counts values by class.
type census [3]int

func (c census) share() float64 {
	return float64(c[outer]) / float64(max(c[inner]+c[near]+c[outer], 1))
}

// decoder reads the fields of any format. LOFAR's is described as a packing too.
type decoder struct {
	format       kernels.Format
	packing      kernels.Packing
	classes      []byte // [code]; nil where nothing can clip
	outerPerNear float64
	steps        int // in a look

	places []place // scratch
}

// place is where a time step's real or imaginary part lies, from an input's start.
type place struct {
	frame []byte
	bit   int
}

func newDecoder(f kernels.Format) decoder {
	d := decoder{format: f, steps: lookValues / f.Pols}
	if !f.Real {
		d.steps /= 2
	}
	if f.Packing != nil {
		d.packing = *f.Packing
	} else {
		d.packing = kernels.Packing{Step: 2 * f.Pols * f.Bits, Imag: f.Bits, Levels: make([]float32, 1<<f.Bits)}
		for code := range d.packing.Levels {
			d.packing.Levels[code] = float32(int32(code) << (32 - f.Bits) >> (32 - f.Bits))
		}
	}
	if f.Bits == 1 || f.Floats() {
		return d
	}
	// Two's complement has one more level below zero, which some senders never use.
	levels := slices.Sorted(slices.Values(d.packing.Levels))
	last := len(levels) - 1
	top, within := levels[last], levels[max(last-2, 0)]
	d.classes = make([]byte, len(levels))
	var codes census
	for code, level := range d.packing.Levels {
		if level >= top || level <= max(-top, levels[0]) {
			d.classes[code] = outer
		} else if level >= within || level <= -within {
			d.classes[code] = near
		}
		codes[d.classes[code]]++
	}
	d.outerPerNear = float64(codes[outer]) / float64(max(codes[near], 1))
	return d
}

func (d *decoder) value(code uint32) float32 {
	if d.format.Floats() {
		return math.Float32frombits(code)
	}
	return d.packing.Levels[code]
}

// stretch is a look's samples of one station, all of which are present. It is good until the next is found.
type stretch struct {
	*decoder
	plan    *kernels.Plan
	block   *kernels.Block
	station int
	first   int // counted from the station's first frame
}

// find looks for a run of valid spectra that is long enough: only their windows are sure to hold samples.
func (d *decoder) find(p *kernels.Plan, b *kernels.Block, cells []kernels.DelayCell, station int) (stretch, bool) {
	mask := p.Lanes[b.Lane].Pointing(0)*p.Stations + station
	for _, pass := range p.Passes(b) {
		valid, stride := pass.Valid[mask], pass.Bank.Stride()
		spectra := 1 + max(d.steps-pass.Bank.Window()+stride-1, 0)/stride
		for _, cell := range cells {
			from, to := cell.Within(pass.First, pass.Count, stride)
			for i, run := from, 0; i < to; i++ {
				if word := valid[i/64] >> (i % 64); word&1 == 0 {
					i, run = i+min(bits.TrailingZeros64(word), 64-i%64)-1, 0
				} else if run++; run == spectra {
					first := pass.Bank.WindowStart(pass.First+int64(i+1-run)) - cell.Stations[mask].Shift
					d.places = d.places[:0]
					return stretch{d, p, b, station, int(first - b.Inputs[station].First)}, true
				}
			}
		}
	}
	return stretch{}, false
}

// locate lists the places of the first so many time steps, or more.
func (s *stretch) locate(steps int) []place {
	size, parts := s.plan.FrameBytes(s.block.Lane), 2
	if s.format.Real {
		parts = 1
	}
	for t := s.first + len(s.places)/parts; t < s.first+steps; t++ {
		runs, at := s.block.Inputs[s.station].Frames, t/s.format.FrameSamples*size
		if at >= len(runs[0]) {
			runs[0], at = runs[1], at-len(runs[0])
		}
		for part := range parts {
			s.places = append(s.places, place{runs[0][at:][:size], s.packing.Offset(t%s.format.FrameSamples) + part*s.packing.Imag})
		}
	}
	return s.places
}

// start is the bit of a frame at which an input begins.
func (s *stretch) start(subband, pol int) int {
	lane, f := &s.plan.Lanes[s.block.Lane], s.format
	if f.Packing != nil {
		return lane.Starts[s.station][subband*f.Pols+pol]
	}
	return 8*lane.Slots[s.station][subband]*f.SlotBytes() + 2*pol*f.Bits
}

func (p place) code(start, width int) uint32 {
	bit := start + p.bit
	return binary.LittleEndian.Uint32(p.frame[bit>>5<<2:]) >> (bit & 31) & (math.MaxUint32 >> (32 - width))
}

// constant reports whether a polarisation holds one code in all subbands. A live one shows that in a few values.
func (s *stretch) constant(pol int) (code uint32, is bool) {
	code = s.locate(1)[0].code(s.start(0, pol), s.format.Bits)
	for _, steps := range []int{8, s.steps} {
		for subband := range s.plan.Lanes[s.block.Lane].Subbands() {
			start := s.start(subband, pol)
			for _, p := range s.locate(steps) {
				if p.code(start, s.format.Bits) != code {
					return code, false
				}
			}
		}
	}
	return code, true
}

func (s *stretch) census(subband int) (c census) {
	for pol := range s.format.Pols {
		start := s.start(subband, pol)
		for _, p := range s.locate(s.steps) {
			c[s.classes[p.code(start, s.format.Bits)]]++
		}
	}
	return c
}
