package cpu

//go:generate go run -C gen . -out ../simd_amd64.s -stubs ../simd_amd64.go -pkg cpu

// path is the inner loops, for one instruction set. Paths round differently from each other. Unless a method says
// otherwise, its rows are a multiple of vector long.
type path interface {
	name() string

	// slots joins some runs of any size, which lie a step apart in src.
	slots(dst, src []byte, size, step, count int)
	// newFIR returns the first half of a filter bank.
	newFIR(f *filterBank, h *heap) fir
	// newValueFIR is the same for decoded values, whose strides lie a pitch apart.
	newValueFIR(f *filterBank, pitch int, h *heap) valueFIR
	// butterflies2 replaces each of some pairs of channels with their sum and their difference.
	butterflies2(data series, pairs, n int)
	// butterflies4 joins four transforms, of the points 0, 2, 1 and 3 (mod 4) in that order, in each of some groups.
	// Point k takes the twiddles at multiples of k × turn.
	butterflies4(data series, groups, quarter, n int, twiddles []complex64, turn int)
	// untangle makes channels c and N - c of a real transform, doubled, from those points of the complex transform
	// of its pairs. They may be the same.
	untangle(low, high row, twiddle *complex64)
	// spread copies n spectra of some channels.
	spread(dst, src series, channels, n int)
	// rotate is spread, but it multiplies each channel by its scale, and each spectrum by its ramp, which moves on
	// from one channel to the next. It can work in place.
	rotate(dst, src series, scales []float32, n int, r *rampRow)

	// correlate adds conj(a) × b, over n spectra, for the pair that a starts with and every pair in b. A pair is
	// [input][re, im][pitch].
	correlate(out column, a, b []float32, pitch, n int)

	// combine sets n spectra of the first few beams, [beam][re, im][pitch], to weighted sums of stations' rows,
	// which lie a step apart. It may write to all stepBeams. The stations are a multiple of stepStations.
	combine(out, rows []float32, pitch, step, n int, weights []beamWeights, beams int)
	// power adds a row's squared magnitudes to sums. The row has any length.
	power(sums []float64, r row)
	// moments adds a row's squared magnitudes to one sum, and their squares to the other. The row has any length.
	moments(sums *[2]float64, r row)
}

// fir filters a station's samples in s.wire, and leaves n spectra of each of its inputs in out, ready for the FFT.
type fir func(s *filterScratch, out series, n int)

// series is one input's spectra in every channel. Each channel is [re, im][pitch], a step after the last.
type series struct {
	data        []float32
	pitch, step int
}

func (s series) row(channel, n int) row { return rowAt(s.data[channel*s.step:], 0, s.pitch, n) }

// from is the same series from a later channel on.
func (s series) from(channel int) series { return series{s.data[channel*s.step:], s.pitch, s.step} }

// input is the series of a later input, where each channel holds several in turn.
func (s series) input(i int) series { return series{s.data[2*i*s.pitch:], s.pitch, s.step} }

// copyFrom takes the first n spectra of some channels.
func (s series) copyFrom(from series, channels, n int) {
	for channel := range channels {
		dst, src := s.row(channel, n), from.row(channel, n)
		copy(dst.re, src.re)
		copy(dst.im, src.im)
	}
}

// column is where the products of one pair with successive pairs go: each a step after the last, and each step
// longer by growth, as baselines lie in a triangle.
type column struct {
	sums         []float32
	step, growth int
}

// at is the position of the ith pair's products.
func (c column) at(i int) int { return i*c.step + i*(i-1)/2*c.growth }

// paths lists those that this processor can run, the fastest first.
func paths() []path { return append(vectorPaths(), portable{}) }
