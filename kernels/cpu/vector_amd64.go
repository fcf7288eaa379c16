package cpu

import "golang.org/x/sys/cpu"

// chainStations is how many stations a beam sums in registers, before it adds them to the rest. The largest array
// then rounds 128 + 16 times in a row, which is fewer than in plain Go.
const chainStations = 64

// slotMultiple is the number of bytes that the assembly copies at once.
const slotMultiple = 32

// simd is a path in assembly, which the folder gen describes. Its methods check the bounds that assembly does not.
type simd struct {
	label string
	lanes int
	asm   routines
}

type routines struct {
	slots                      func(out, in *byte, size, step, count int)
	unpack4, unpack8, unpack16 func(out *float32, wire *byte, step, rows int)

	fir          func(out *float32, pitch, step int, places *[2]int32, in, weights *float32, taps, n int)
	butterflies2 func(data *float32, pitch, step, pairs, n int)
	butterflies4 func(data *float32, pitch, step, groups, quarter, n int, twiddles *complex64, turn int)
	spread       func(out *float32, pitch, step int, in *float32, inPitch, inStep, channels, n int)
	rotate       func(out *float32, pitch, step int, in *float32, inPitch, inStep, channels, n int,
		scales *float32, ramps *float64, rampPitch int)
	correlate func(out *float32, step, growth int, a, b *float32, pairs, pitch, n int)
	combine   func(out, rows *float32, pitch, step int, weights *complex64, stations, n int)
	power     func(sums *float64, re, im *float32, n int)
	column    func(out, in *float32, step, rows int)
	untangle  func(lowRe, lowIm, highRe, highIm *float32, n int, twiddle *complex64)
	moments   func(sums *float64, re, im *float32, n int)
}

func vectorPaths() (list []path) {
	x := &cpu.X86
	if !x.HasAVX2 || !x.HasFMA {
		return nil
	}
	if x.HasAVX512F && x.HasAVX512DQ && x.HasAVX512VL {
		list = append(list, avx512{&simd{"avx512", 16, routines{
			slotsAVX512, unpack4AVX512, unpack8AVX512, unpack16AVX512, firAVX512, butterflies2AVX512, butterflies4AVX512,
			spreadAVX512, rotateAVX512, correlateAVX512, combineAVX512, powerAVX512,
			columnAVX512, untangleAVX512, momentsAVX512,
		}}})
	}
	return append(list, &simd{"avx2", 8, routines{
		slotsAVX2, unpack4AVX2, unpack8AVX2, unpack16AVX2, firAVX2, butterflies2AVX2, butterflies4AVX2,
		spreadAVX2, rotateAVX2, correlateAVX2, combineAVX2, powerAVX2,
		columnAVX2, untangleAVX2, momentsAVX2,
	}})
}

func (v *simd) name() string { return v.label }

func (v *simd) slots(dst, src []byte, size, step, count int) {
	if size%slotMultiple != 0 {
		portable{}.slots(dst, src, size, step, count)
		return
	}
	v.asm.slots(span(dst, count*size), span(src, (count-1)*step+size), size, step, count)
}

// newFIR takes a stride of wire as a row of integers, [sample][polarisation][re, im], and filters a vector of its
// columns at a time. So it loads whole vectors, and only the results have to be turned to run along time.
func (v *simd) newFIR(f *filterBank, h *heap) fir {
	stride, taps, format := f.design.Stride(), f.design.Taps, f.plan.Format
	parts := 2 * format.Pols
	columns, step := stride*parts, f.wirePitch
	if columns < v.lanes {
		return portable{}.newFIR(f, h)
	}
	weights := allocate[float32](h, columns*taps) // [vector of columns][tap][lane]
	places := newPlaces(f.fft, columns, parts, h)
	if h.countOnly {
		return nil
	}
	coefficients := f.design.Coefficients()
	for c := range columns {
		for tap := range taps {
			weights[(c/v.lanes*taps+tap)*v.lanes+c%v.lanes] = coefficients[tap*stride+c/parts]
		}
	}
	unpack := map[int]func(*float32, *byte, int, int){4: v.asm.unpack4, 8: v.asm.unpack8, 16: v.asm.unpack16}[format.Bits]
	return func(s *filterScratch, spectra series, n int) {
		strides := n + taps - 1
		wire, samples := s.wire[:strides*step], span(s.samples, strides*v.lanes)
		out := spectra.span(stride, format.Pols, n)
		for c := 0; c < columns; c += v.lanes {
			unpack(samples, &wire[c*format.Bits/8], step, strides)
			v.asm.fir(out, spectra.pitch, spectra.step, &places[c], samples, &weights[c*taps], taps, n)
		}
	}
}

func (v *simd) newValueFIR(f *filterBank, pitch int, h *heap) valueFIR {
	columns, taps := 2*f.design.Channels, f.design.Taps
	if columns < v.lanes {
		return portable{}.newValueFIR(f, pitch, h)
	}
	places := newPlaces(f.fft, columns, 2, h)
	return valueFIR{v.lanes, func(spectra series, s *filterScratch, weights []float32, n int) {
		strides := n + taps - 1
		values, samples, out := s.values[:strides*pitch], span(s.samples, strides*v.lanes), spectra.span(columns/2, 1, n)
		for c := 0; c < columns; c += v.lanes {
			v.asm.column(samples, &values[c], pitch, strides)
			v.asm.fir(out, spectra.pitch, spectra.step, &places[c], samples, span(weights[c*taps:], v.lanes*taps), taps, n)
		}
	}}
}

// newPlaces says where each column of a stride, [sample][part], goes: to which channel of a series, and which row of it.
func newPlaces(f fft, columns, parts int, h *heap) [][2]int32 {
	places := allocate[[2]int32](h, columns)
	for c := range places {
		places[c] = [2]int32{int32(f.position(c / parts)), int32(c % parts)}
	}
	return places
}

// span points to the start of s, and panics unless it has so many channels, inputs and spectra.
func (s series) span(channels, inputs, n int) *float32 {
	return span(s.data, (channels-1)*s.step+(2*inputs-1)*s.pitch+n)
}

func (v *simd) untangle(low, high row, twiddle *complex64) {
	n := len(low.re)
	v.asm.untangle(&low.re[0], span(low.im, n), span(high.re, n), span(high.im, n), n, twiddle)
}

func (v *simd) butterflies2(data series, pairs, n int) {
	v.asm.butterflies2(data.span(2*pairs, 1, n), data.pitch, data.step, pairs, n)
}

func (v *simd) butterflies4(data series, groups, quarter, n int, twiddles []complex64, turn int) {
	v.asm.butterflies4(data.span(4*quarter*groups, 1, n), data.pitch, data.step, groups, quarter, n,
		span(twiddles, 3*quarter*turn), turn)
}

func (v *simd) spread(dst, src series, channels, n int) {
	v.asm.spread(dst.span(channels, 1, n), dst.pitch, dst.step, src.span(channels, 1, n), src.pitch, src.step, channels, n)
}

func (v *simd) rotate(dst, src series, scales []float32, n int, r *rampRow) {
	channels := len(scales)
	v.asm.rotate(dst.span(channels, 1, n), dst.pitch, dst.step, src.span(channels, 1, n), src.pitch, src.step, channels, n,
		&scales[0], span(r[0][:], n), len(r[0]))
}

func (v *simd) correlate(out column, a, b []float32, pitch, n int) {
	pairs := len(b) / (4 * pitch)
	v.asm.correlate(span(out.sums, out.at(pairs-1)+len(products{})), out.step, out.growth,
		span(a, 3*pitch+n), span(b, (4*pairs-1)*pitch+n), pairs, pitch, n)
}

func (v *simd) combine(out, rows []float32, pitch, step, n int, weights []beamWeights, _ int) {
	out = out[:(2*stepBeams-1)*pitch+n]
	clear(out)
	for first := 0; first < len(weights); first += chainStations {
		stations := min(chainStations, len(weights)-first)
		v.asm.combine(&out[0], span(rows[first*step:], (stations-1)*step+pitch+n), pitch, step,
			&weights[first][0], stations, n)
	}
}

func (v *simd) moments(sums *[2]float64, r row) {
	n := len(r.re) &^ (v.lanes/2 - 1)
	if n > 0 {
		v.asm.moments(&sums[0], span(r.re, n), span(r.im, n), n)
	}
	portable{}.moments(sums, r.part(n, len(r.re)))
}

func (v *simd) power(sums []float64, r row) {
	n := len(r.re) / vector * vector
	if n > 0 {
		v.asm.power(span(sums, n), span(r.re, n), span(r.im, n), n)
	}
	portable{}.power(sums[n:], r.part(n, len(r.re)))
}
