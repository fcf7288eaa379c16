package randomblock

import (
	"encoding/binary"
	"math"
	"math/cmplx"
	"runtime"
	"sync"

	"github.com/skyledger/skyledger/kernels"
)

// Signal is what a block's valid samples hold.
type Signal int

// The signals.
const (
	// Noise is a partly polarised source that each input sees with its own gain and phase, over its own noise.
	Noise Signal = iota
	// Faint is mostly 0, with one component in 16 at +1 or -1.
	Faint
	// Tone is a full-scale tone on the centre of a channel, with a phase for each input. Where cells are flagged it
	// lies over noise, or else what is left without its channel would be only its rounding.
	Tone
	// Constant has every component at the most negative value.
	Constant
	// Uneven gives stations Tone, Faint and Noise in turn, so that one block spans the whole dynamic range.
	Uneven
	// Interference is what spectral kurtosis looks for: tones and pulses at some stations, over Gaussian noise.
	Interference
	// NotNumbers is Noise, but some float32 samples are NaN, infinite or above the block's peak.
	NotNumbers
)

// stream is the SplitMix64 generator. Unlike math/rand's, it inlines into the loops over samples.
type stream uint64

func (s *stream) next() uint64 {
	*s += 0x9e3779b97f4a7c15
	z := uint64(*s)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// branch returns an independent stream for each key.
func (s stream) branch(key int) stream {
	child := stream(s.next() + uint64(key))
	return stream(child.next())
}

// unit is uniform in [0, 1).
func (s *stream) unit() float64 { return float64(s.next()>>11) / (1 << 53) }

// square is uniform in the square of corners ±1±i.
func square(bits uint64) complex128 {
	return complex(float64(int32(bits))/(1<<31), float64(int32(bits>>32))/(1<<31))
}

func (s *stream) fill(memory []byte) {
	for ; len(memory) >= 8; memory = memory[8:] {
		binary.LittleEndian.PutUint64(memory, s.next())
	}
	for i := range memory {
		memory[i] = byte(s.next())
	}
}

// writeSignal writes the samples in used, which is [station][span]. Subbands are independent, and so in parallel.
func writeSignal(p *kernels.Plan, b *kernels.Block, o Options, used [][]span) {
	all := span{math.MaxInt64, math.MinInt64}
	for _, spans := range used {
		if n := len(spans); n > 0 {
			all = span{min(all.from, spans[0].from), max(all.to, spans[n-1].to)}
		}
	}
	if all.from > all.to {
		return
	}
	period, subbands := p.Passes(b)[0].Bank.Stride(), p.Lanes[b.Lane].Subbands()
	threads := min(runtime.GOMAXPROCS(0), subbands)
	encoder := newEncoder(p, b)
	var group sync.WaitGroup
	for thread := range threads {
		group.Go(func() {
			s := sky{
				encoder: encoder, first: all.from,
				noise: make([]complex128, int(all.to-all.from)*p.Format.Pols), tone: make([]complex128, period),
				values: make([]complex128, p.Format.FrameSamples*p.Format.Pols),
			}
			for subband := thread; subband < subbands; subband += threads {
				seed := stream(o.Seed).branch(1 + subband)
				s.draw(seed)
				for station, spans := range used {
					signal := o.Signal
					if signal == Uneven {
						signal = [...]Signal{Tone, Faint, Noise}[station%3]
					}
					s.observe(station, subband, signal, spans, seed.branch(station))
				}
			}
		})
	}
	group.Wait()
}

// sky is what all stations see in one subband.
type sky struct {
	*encoder
	first  int64        // the sample that noise and tone start at
	noise  []complex128 // [sample][polarisation]
	tone   []complex128 // one period
	values []complex128 // scratch for one slot
}

func (s *sky) draw(random stream) {
	previous := complex128(0)
	for i := range s.noise {
		// Each value leaks into the next a quarter turn on, which gives XY a phase and the band a slope.
		value := square(random.next())
		s.noise[i], previous = 0.7*value+0.3i*previous, value
	}
	turns := float64(random.next() % uint64(len(s.tone)))
	if s.plan.Format.Real {
		turns = math.Floor(turns / 2) // real samples have no channel from half of their rate on
	}
	for i := range s.tone {
		s.tone[i] = cmplx.Rect(1, 2*math.Pi*turns*float64(i)/float64(len(s.tone)))
	}
}

// observe writes one station's samples into its slot, a frame at a time.
func (s *sky) observe(station, subband int, signal Signal, spans []span, random stream) {
	format, in := s.plan.Format, s.block.Inputs[station]
	var gains [2]complex128
	for pol := range gains {
		size := s.full
		if signal == Noise || signal == NotNumbers {
			size *= 0.2 + 0.25*random.unit() // with its own noise, at most 0.94 of full scale
		}
		gains[pol] = cmplx.Rect(size, 2*math.Pi*random.unit())
	}
	for _, span := range spans {
		for n := span.from; n < span.to; {
			count := min(format.FrameSamples-int(n-in.First)%format.FrameSamples, int(span.to-n))
			values := s.values[:count*format.Pols]
			random = s.receive(values, station, int(n-s.first), signal, gains, random)
			s.write(station, subband, n, values)
			n += int64(count)
		}
	}
}

// receive fills values, [sample][polarisation], from a sample of the sky on, and returns the advanced stream.
func (s *sky) receive(values []complex128, station, sample int, signal Signal, gains [2]complex128, random stream) stream {
	pols, full := s.plan.Format.Pols, s.full
	switch signal {
	case Faint:
		levels := [32]float64{1, -1}
		for i := range values {
			bits := random.next()
			values[i] = complex(levels[bits%32], levels[bits/32%32])
		}
	case Tone:
		noisy := s.plan.Flagging()
		for i := range values {
			values[i] = gains[i%pols] * s.tone[(sample+i/pols)%len(s.tone)]
			if noisy {
				values[i] = 0.9*values[i] + complex(0.1*full, 0)*square(random.next())
			}
		}
	case Constant:
		for i := range values {
			values[i] = complex(-full-1, -full-1)
		}
	case Interference:
		for i := range values {
			values[i] = complex(full, 0) * s.interfered(station, sample+i/pols, i%pols, &random)
		}
	default:
		for i, source := range s.noise[sample*pols:][:len(values)] {
			values[i] = gains[i&(pols-1)]*source + complex(0.3*full, 0)*square(random.next())
		}
	}
	if signal == NotNumbers && s.plan.Format.Floats() {
		bad := [...]float64{math.NaN(), math.Inf(1), math.Inf(-1), 1.5 * full, -1e20 * full}
		for i := range values {
			if bits := random.next(); bits%8 == 0 {
				values[i] = complex(bad[bits>>8%5], bad[bits>>32%5])
			}
		}
	}
	return random
}

// interfered is nearly Gaussian noise. Over it, one station in three has a tone in its last polarisation for part of
// the time, and one in three has short pulses in its first.
func (s *sky) interfered(station, sample, pol int, random *stream) complex128 {
	value := 0.1 * s.noise[sample*s.plan.Format.Pols+pol]
	for range 4 {
		value += 0.08 * square(random.next())
	}
	switch spectrum := sample / len(s.tone); {
	case station%3 == 1 && pol == s.plan.Format.Pols-1 && spectrum%150 < 90:
		return value + 0.5*s.tone[sample%len(s.tone)]
	case station%3 == 2 && pol == 0 && spectrum%53 == 5:
		return value + 0.55*square(random.next())
	}
	return value
}
