package rfi

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

const watchFrames = 100

// signal gives each value of a station's input.
type signal func(subband, pol int) float64

// watchRig is one lane, at 1000 samples a second. A frame has 16 time steps.
type watchRig struct {
	*stages.Observation
	bit func(subband, step, pol, part int) int
}

func newWatchRig(f kernels.Format, stations, subbands int) *watchRig {
	f.FrameSamples, f.Pols = 16, 2
	lane := kernels.Lane{FrameSlots: subbands, CentresHz: make([]float64, subbands)}
	r := &watchRig{&stages.Observation{Stations: slices.Repeat([]string{"A"}, stations), Lanes: [][]int{nil},
		Rate: stages.Rate{Samples: 1000, Seconds: 1}}, func(subband, step, pol, part int) int {
		return (((subbands-1-subband)*16+step)*4 + 2*pol + part) * f.Bits
	}}
	if f.Packing != nil { // real, with the inputs interleaved
		f.Real, f.Packing.Step, lane.FrameBytes = true, 2*subbands*f.Bits, 4*subbands*f.Bits
		r.bit = func(subband, step, pol, _ int) int { return ((step*2+pol)*subbands + subband) * f.Bits }
	}
	var slots, starts []int
	for i := range subbands {
		slots, starts = append(slots, subbands-1-i), append(starts, r.bit(i, 0, 0, 0), r.bit(i, 0, 1, 0))
		r.Lanes[0] = append(r.Lanes[0], 10+i)
	}
	if lane.Slots = slices.Repeat([][]int{slots}, stations); f.Packing != nil {
		lane.Slots, lane.Starts = nil, slices.Repeat([][]int{starts}, stations)
	}
	r.Plan = kernels.Plan{Stations: stations, Format: f, Lanes: []kernels.Lane{lane},
		Correlator: kernels.FilterBank{Channels: 4, Taps: 2, Real: f.Real}}
	return r
}

func (r *watchRig) code(value float64) uint32 {
	f := r.Plan.Format
	if f.Floats() {
		return math.Float32bits(float32(value))
	}
	half := float64(int(1) << (f.Bits - 1))
	if f.Packing != nil {
		return uint32(min(max(math.Floor(value/2), -half), half-1) + half)
	}
	return uint32(int32(min(max(math.Round(value), -half), half-1))) & (1<<f.Bits - 1)
}

// block has no valid spectrum in its first half, which holds zeros, and wraps around its ring in the second.
func (r *watchRig) block(first int64, s signal) *stages.Block {
	size, f := r.Plan.FrameBytes(0), r.Plan.Format
	frames, parts := make([]byte, watchFrames*size), 2
	if f.Real {
		parts = 1
	}
	for t := watchFrames * 8; t < watchFrames*16; t++ {
		for input := range 2 * len(r.Lanes[0]) * parts {
			subband, pol := input/parts/2, input/parts%2
			at, code := t/16*size*8+r.bit(subband, t%16, pol, input%parts), r.code(s(subband, pol))
			for i := range f.Bits {
				frames[(at+i)/8] |= byte(code>>i&1) << ((at + i) % 8)
			}
		}
	}
	count, wrap := watchFrames*16/r.Plan.Correlator.Stride(), (watchFrames/2+3)*size
	valid := kernels.NewMask(count)
	valid.Set(count/2+1, count-1)
	in := kernels.Input{First: first, Frames: [2][]byte{frames[:wrap], frames[wrap:]}}
	return &stages.Block{Record: flagging.Block{First: first, Samples: watchFrames * 16}, Work: kernels.Block{
		Inputs: slices.Repeat([]kernels.Input{in}, r.Plan.Stations),
		Correlate: kernels.Spectra{First: first / int64(r.Plan.Correlator.Stride()), Count: count,
			Valid: slices.Repeat([]kernels.Mask{valid}, r.Plan.Stations)}}}
}

// offsetBinary has the odd numbers as its levels.
func offsetBinary(bits int) kernels.Format {
	f := kernels.Format{Bits: bits, Packing: &kernels.Packing{}}
	for code := range 1 << bits {
		f.Packing.Levels = append(f.Packing.Levels, float32(2*code+1-1<<bits))
	}
	return f
}

func noise(sigmas ...float64) signal {
	random := rand.New(rand.NewPCG(1, 1))
	return func(subband, _ int) float64 { return sigmas[min(subband, len(sigmas)-1)] * random.NormFloat64() }
}

func TestWatchNamesClippingAndZerosInEveryPackingAndSparesNoise(t *testing.T) {
	random, some := rand.New(rand.NewPCG(1, 1)), noise(10)
	uniform := func(half int) signal { return func(int, int) float64 { return float64(random.IntN(2*half) - half) } }
	floats := kernels.Format{Bits: 32, Packing: &kernels.Packing{}}
	for i, c := range []struct {
		format     kernels.Format
		signal     signal
		kind, text string
	}{
		{kernels.Format{Bits: 4}, noise(2.5), "", ""},
		{kernels.Format{Bits: 4}, uniform(8), "", ""},
		{kernels.Format{Bits: 4}, noise(6), flagging.EventClipping, "of its values at the limit of 4 bits"},
		{kernels.Format{Bits: 8}, noise(35), "", ""},
		{kernels.Format{Bits: 8}, noise(0.3), "", ""},
		{kernels.Format{Bits: 8}, uniform(128), "", ""},
		{kernels.Format{Bits: 8}, noise(60), flagging.EventClipping, "of its values at the limit of 8 bits"},
		{kernels.Format{Bits: 8}, noise(8, 8, 80, 8), flagging.EventClipping, "of subband 12 at"},
		{kernels.Format{Bits: 8}, noise(0), flagging.EventZeros, "only zeros, which"},
		{kernels.Format{Bits: 8}, noise(0, 0, 0, 8, 0), "", ""},
		{kernels.Format{Bits: 16}, noise(1000), "", ""},
		{kernels.Format{Bits: 16}, noise(20000), flagging.EventClipping, "16 bits"},
		{kernels.Format{Bits: 16}, func(s, pol int) float64 { return some(s, pol) * float64(1-pol) },
			flagging.EventZeros, "zeros in polarisation Y"},
		{offsetBinary(1), noise(1), "", ""},
		{offsetBinary(1), func(int, int) float64 { return -1 }, flagging.EventZeros, "only the value -1"},
		{offsetBinary(2), noise(2), "", ""},
		{offsetBinary(2), noise(10), flagging.EventClipping, "2 bits"},
		{offsetBinary(8), noise(60), "", ""},
		{offsetBinary(8), noise(200), flagging.EventClipping, "8 bits"},
		{floats, noise(1e6), "", ""},
		{floats, func(int, int) float64 { return 0 }, flagging.EventZeros, "only zeros"},
	} {
		r := newWatchRig(c.format, 1, 16)
		got := NewWatch(r.Observation).Look(r.block(3200, c.signal))
		if len(got) != min(len(c.kind), 1) || len(got) > 0 && (got[0].Kind != c.kind || !strings.Contains(got[0].Message, c.text)) {
			t.Errorf("case %d gave %+v, not %s: %s", i, got, c.kind, c.text)
		}
	}
}

func TestWatchWarnsAgainOnlyAfterACalmMinute(t *testing.T) {
	r := newWatchRig(kernels.Format{Bits: 8}, 1, 1)
	watch := NewWatch(r.Observation)
	var events []flagging.Event
	for block := range int64(200) { // of 1.6 s
		sigma := 8.0
		if block >= 5 && block < 60 || block == 80 || block == 150 {
			sigma = 0
		}
		events = append(events, watch.Look(r.block(block*watchFrames*16, noise(sigma)))...)
	}
	events = append(events, watch.End()...)
	// A coordinator that gets them from two tasks, of which the second begins in mid-spell, tells the same.
	spells, again := NewSpells(r.Observation), events[0]
	again.First += 40 * watchFrames * 16
	half := events[1]
	half.Samples = again.First - half.First
	var joined []flagging.Event
	for _, e := range slices.Insert(slices.Clone(events), 1, half, again) {
		joined = append(joined, spells.Add(e)...)
	}
	for _, list := range [][]flagging.Event{events, append(joined, spells.End()...)} {
		var got []string
		for _, e := range list {
			got = append(got, fmt.Sprint(e.Kind, " ", e.First/watchFrames/16, (e.First+e.Samples)/watchFrames/16))
		}
		want := []string{"station_zeros 5 6", "station_zeros_ended 5 81", "station_zeros 150 151", "station_zeros_ended 150 151"}
		if !slices.Equal(got, want) {
			t.Errorf("the events and their blocks are %q", got)
		}
	}
}

// BenchmarkWatch is the work on four seconds of one lane of all of LOFAR.
func BenchmarkWatch(b *testing.B) {
	r := newWatchRig(kernels.Format{Bits: 8}, 76, 122)
	watch, block := NewWatch(r.Observation), r.block(0, noise(8))
	for b.Loop() {
		for range 16 {
			block.Record.First += 250
			watch.Look(block)
		}
	}
}
