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
	First   int64 // the correlator's first spectrum or, with no correlator, the beams' first sample
	Spectra int   // default the plan's MaxSpectra
	Samples int   // of a beam; default the most that the plan allows
	Signal  Signal
	Flagged bool  // whether about half of the stations have invalid spans
	Dead    []int // stations with no valid spectrum: the first brings no frames, the next garbage, and so on
	Outage  bool  // whether all stations lose one spectrum, and a run that covers a whole sample of a beam

	SkipCorrelator, SkipBeamformer bool // leave that pass without spectra

	Calibrated bool    // whether it has gains, from 0.25 to 4 times a common factor, and delays for each input
	Gain       float64 // that factor; default anywhere from 1e-3 to 1e3

	OddOrigin bool
	Peak      float32 // the full scale of float32 samples; default 100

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
	words := kernels.MaskWords(p.Correlator.MaxSpectra)
	if p.Beamformer != nil {
		words += kernels.MaskWords(p.Beamformer.Bank.MaxSpectra)
	}
	station := p.MaxFrames*frame + 2*padding + p.PointingCount()*(8*words+2*padding)
	return p.Stations*station + 4*p.ResultFloats() + p.FlagBytes() + 3*padding
}

// Block makes a block for a plan from Plan. Its frames, masks and results lie in memory from alloc, and the
// results are poisoned.
func Block(p *kernels.Plan, o Options, alloc Alloc) *kernels.Block {
	b := &kernels.Block{Number: o.Number, Lane: o.Lane, Inputs: make([]kernels.Input, p.Stations), OddOrigin: o.OddOrigin}
	if p.Format.Floats() {
		b.Peak = cmp.Or(o.Peak, 100)
	}
	random := rand.New(rand.NewPCG(o.Seed, 1))
	if p.Correlates() && !o.SkipCorrelator {
		b.Correlate = kernels.Spectra{First: o.First, Count: cmp.Or(o.Spectra, p.Correlator.MaxSpectra)}
		b.Correlate.Valid = masks(p, o, b.Correlate.Count, 1, random, alloc)
	}
	if f := p.Beamformer; f != nil && !o.SkipBeamformer {
		first, length := o.First, int64(f.SampleLength())
		if p.Correlates() {
			first = (o.First*int64(p.Correlator.Stride()) + length - 1) / length
		}
		b.Beamform.First, b.Beamform.Count = first*int64(f.Average), cmp.Or(o.Samples*f.Average, f.Bank.MaxSpectra)
		b.Beamform.Valid = masks(p, o, b.Beamform.Count, f.Average, random, alloc)
	}
	visibilities, beams := p.ResultLengths(b)
	b.Visibilities, b.Beams = allocate[float32](alloc, visibilities), allocate[float32](alloc, beams)
	correlator, beamformer := p.FlagLengths(b)
	b.Flags = allocate[byte](alloc, correlator+beamformer)
	Poison(b)

	whole := p.Cells(b)[0]
	b.Delays = delays(p, span{whole.From, whole.To}, random)
	if o.Calibrated {
		b.Calibration = calibration(p, o, random)
	}

	garbage := stream(o.Garbage).branch(0)
	used := windows(p, b)
	for station, spans := range used {
		covered := span{whole.From, whole.From + 1}
		if n := len(spans); n > 0 {
			covered = span{spans[0].from, spans[n-1].to}
		} else if slices.Index(o.Dead, station)%2 == 0 {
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

// masks draws the validity of count spectra, [pointing][station], of which average make one sample.
func masks(p *kernels.Plan, o Options, count, average int, random *rand.Rand, alloc Alloc) []kernels.Mask {
	all := make([]kernels.Mask, p.PointingCount()*p.Stations)
	for i := range all {
		valid := kernels.Mask(allocate[uint64](alloc, kernels.MaskWords(count)))
		clear(valid)
		if !slices.Contains(o.Dead, i%p.Stations) {
			valid.Set(0, count)
		}
		for o.Flagged && random.IntN(2) == 0 {
			from := random.IntN(count+count/4) - count/4 // so that some spans touch each end
			valid.Clear(max(from, 0), min(from+1+random.IntN(count/3+1), count))
		}
		if o.Outage {
			lone, run := i/p.Stations%count, count/average/2*average
			valid.Clear(lone, lone+1)
			valid.Clear(max(run-1, 0), min(run+average+1, count))
		}
		all[i] = valid
	}
	return all
}

// Poison fills a block's results with NaN, and its flags with neither 0 nor 1, so that a value which a backend
// reads or fails to write shows.
func Poison(b *kernels.Block) {
	for i := range b.Flags {
		b.Flags[i] = 0xee
	}
	nan := float32(math.NaN())
	for _, results := range [][]float32{b.Visibilities, b.Beams} {
		for i := range results {
			results[i] = nan
		}
	}
}

func allocate[T byte | float32 | uint64](alloc Alloc, n int) []T {
	if n == 0 {
		return nil
	}
	memory := alloc(n * int(unsafe.Sizeof(T(0))))
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), n)
}

// span is the samples [from, to), counted from the observation's start.
type span struct{ from, to int64 }

// windows returns the samples that valid spectra use: [station][span], in order.
func windows(p *kernels.Plan, b *kernels.Block) [][]span {
	used, cells := make([][]span, p.Stations), p.Cells(b)
	for _, pass := range p.Passes(b) {
		for index, valid := range pass.Valid {
			for _, cell := range cells {
				for i, end := cell.Within(pass.First, pass.Count, pass.Bank.Stride()); i < end; i++ {
					if valid.Has(i) {
						from := pass.Bank.WindowStart(pass.First+int64(i)) - cell.Stations[index].Shift
						used[index%p.Stations] = join(used[index%p.Stations], span{from, from + int64(pass.Bank.Window())})
					}
				}
			}
		}
	}
	for station, spans := range used {
		slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
		used[station] = nil
		for _, s := range spans {
			used[station] = join(used[station], s)
		}
	}
	return used
}

// join appends a span, or extends the last one if it starts there.
func join(spans []span, s span) []span {
	if n := len(spans); n > 0 && spans[n-1].from <= s.from && s.from <= spans[n-1].to {
		spans[n-1].to = max(spans[n-1].to, s.to)
		return spans
	}
	return append(spans, s)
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
