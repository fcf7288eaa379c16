package randomblock

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/skyledger/skyledger/kernels"
)

// Options choose a block. The zero value is a full block of noise at the observation's start, all valid.
type Options struct {
	Seed    uint64
	Number  int64
	Lane    int
	First   int64 // the first spectrum
	Spectra int   // default the plan's MaxSpectra
	Signal  Signal
	Flagged bool  // whether about half of the stations have invalid spans
	Dead    []int // stations with no valid spectrum: the first brings no frames, the next garbage, and so on

	// Garbage seeds the bytes that no valid spectrum uses, and nothing else.
	Garbage uint64
}

// Alloc returns memory of exactly this size, aligned to at least 8 bytes. It need not be zeroed.
type Alloc func(bytes int) []byte

// Heap is the Alloc of a caller that does not mind where the memory is.
func Heap(bytes int) []byte {
	words := make([]uint64, ceilDiv(bytes, 8))
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), bytes)
}

// Bytes is the most memory that Block takes for any lane, from an Alloc that wastes up to padding bytes a call.
func Bytes(p *kernels.Plan, padding int) int {
	frame := 0
	for lane := range p.Lanes {
		frame = max(frame, p.FrameBytes(lane))
	}
	station := p.MaxFrames*frame + 8*kernels.MaskWords(p.Correlator.MaxSpectra) + 3*padding
	return p.Stations*station + 4*p.MaxSubbands()*p.VisibilityFloats() + padding
}

// Block makes a block for a plan from Plan. Its frames, masks and visibilities lie in memory from alloc, and the
// visibilities are poisoned.
func Block(p *kernels.Plan, o Options, alloc Alloc) *kernels.Block {
	count := cmp.Or(o.Spectra, p.Correlator.MaxSpectra)
	b := &kernels.Block{
		Number:       o.Number,
		Lane:         o.Lane,
		Inputs:       make([]kernels.Input, p.Stations),
		Correlate:    kernels.Spectra{First: o.First, Count: count, Valid: make([]kernels.Mask, p.Stations)},
		Visibilities: allocate[float32](alloc, p.Lanes[o.Lane].Subbands()*p.VisibilityFloats()),
	}
	Poison(b)

	random := rand.New(rand.NewPCG(o.Seed, 1))
	garbage := stream(o.Garbage).branch(0)
	used := make([][]span, p.Stations)
	for station := range p.Stations {
		valid := kernels.Mask(allocate[uint64](alloc, kernels.MaskWords(count)))
		clear(valid)
		dead := slices.Index(o.Dead, station)
		if dead < 0 {
			valid.Set(0, count)
		}
		for o.Flagged && random.IntN(2) == 0 {
			from := random.IntN(count+count/4) - count/4 // so that some spans touch each end
			valid.Clear(max(from, 0), min(from+1+random.IntN(count/3+1), count))
		}
		b.Correlate.Valid[station] = valid
		used[station] = windows(p.Correlator, b.Correlate, valid)

		covered := span{p.Correlator.WindowStart(o.First), p.Correlator.WindowStart(o.First) + 1}
		if n := len(used[station]); n > 0 {
			covered = span{used[station][0].from, used[station][n-1].to}
		} else if dead%2 == 0 {
			continue
		}
		b.Inputs[station] = layOut(p, o.Lane, covered, random, alloc)
		for _, run := range b.Inputs[station].Frames {
			garbage.fill(run)
		}
	}
	writeSignal(p, b, o, used)
	return b
}

// Poison fills a block's visibilities with NaN, so that a value which a backend reads or fails to write shows.
func Poison(b *kernels.Block) {
	nan := float32(math.NaN())
	for i := range b.Visibilities {
		b.Visibilities[i] = nan
	}
}

func allocate[T float32 | uint64](alloc Alloc, n int) []T {
	memory := alloc(n * int(unsafe.Sizeof(T(0))))
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), n)
}

// span is the samples [from, to), counted from the observation's start.
type span struct{ from, to int64 }

// windows returns the samples that valid spectra use, in order.
func windows(bank kernels.FilterBank, s kernels.Spectra, valid kernels.Mask) []span {
	var spans []span
	for i := range s.Count {
		if !valid.Has(i) {
			continue
		}
		from := bank.WindowStart(s.First + int64(i))
		if n := len(spans); n == 0 || spans[n-1].to < from {
			spans = append(spans, span{from: from})
		}
		spans[len(spans)-1].to = from + int64(bank.Window())
	}
	return spans
}

// layOut covers a span with frames that start at a random sample before it, in one run or two.
func layOut(p *kernels.Plan, lane int, covered span, random *rand.Rand, alloc Alloc) kernels.Input {
	in := kernels.Input{First: covered.from - random.Int64N(int64(marginFrames*p.Format.FrameSamples))}
	frames := ceilDiv(int(covered.to-in.First), p.Format.FrameSamples) + random.IntN(marginFrames+1)
	wrapped := 0
	if random.IntN(4) > 0 {
		wrapped = random.IntN(frames)
	}
	// As in a ring, the second run lies before the first.
	if wrapped > 0 {
		in.Frames[1] = alloc(wrapped * p.FrameBytes(lane))
	}
	in.Frames[0] = alloc((frames - wrapped) * p.FrameBytes(lane))
	return in
}
