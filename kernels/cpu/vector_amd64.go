package cpu

import "golang.org/x/sys/cpu"

// chainStations is how many stations a beam sums in registers, before it adds them to the rest. The largest array
// then rounds 128 + 16 times in a row, which is fewer than in plain Go.
const chainStations = 64

// simd is a path in assembly, which the folder gen describes. Its methods check the bounds that assembly does not.
type simd struct {
	label string
	lanes int
	asm   routines
}

type routines struct {
	unpack4, unpack8, unpack16 func(out *float32, wire *byte, step, rows int)

	fir          func(out *float32, rows *int32, in, weights *float32, taps, n int)
	butterfly2   func(data *float32, n int)
	butterflies4 func(data *float32, quarter, n int, twiddles *complex64, turn int)
	spread       func(out *float32, pitch, step int, in *float32, channels, n int)
	rotate       func(out *float32, pitch, step int, in *float32, channels, n int,
		scales *float32, ramps *float64, rampPitch int)
	correlate func(out *float32, step, growth int, a, b *float32, pairs, pitch, n int)
	combine   func(out, rows *float32, pitch, step int, weights *complex64, stations, n int)
	power     func(sums *float64, re, im *float32, n int)
	column    func(out, in *float32, step, rows int)
	untangle  func(low, high *float32, n int, twiddle *complex64)
	moments   func(sums *float64, re, im *float32, n int)
}

func vectorPaths() (list []path) {
	x := &cpu.X86
	if !x.HasAVX2 || !x.HasFMA {
		return nil
	}
	if x.HasAVX512F && x.HasAVX512DQ && x.HasAVX512VL {
		list = append(list, &simd{"avx512", 16, routines{
			unpack4AVX512, unpack8AVX512, unpack16AVX512, firAVX512, butterfly2AVX512, butterflies4AVX512,
			spreadAVX512, rotateAVX512, correlateAVX512, combineAVX512, powerAVX512,
			columnAVX512, untangleAVX512, momentsAVX512,
		}})
	}
	return append(list, &simd{"avx2", 8, routines{
		unpack4AVX2, unpack8AVX2, unpack16AVX2, firAVX2, butterfly2AVX2, butterflies4AVX2,
		spreadAVX2, rotateAVX2, correlateAVX2, combineAVX2, powerAVX2,
		columnAVX2, untangleAVX2, momentsAVX2,
	}})
}

func (v *simd) name() string { return v.label }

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
	rows := allocate[int32](h, columns)           // [column]: its place in the spectra
	if h.countOnly {
		return nil
	}
	coefficients := f.design.Coefficients()
	for c := range columns {
		rows[c] = int32(2*(c%parts/2*stride+f.fft.position(c/parts)) + c%2)
		for tap := range taps {
			weights[(c/v.lanes*taps+tap)*v.lanes+c%v.lanes] = coefficients[tap*stride+c/parts]
		}
	}
	unpack := map[int]func(*float32, *byte, int, int){4: v.asm.unpack4, 8: v.asm.unpack8, 16: v.asm.unpack16}[format.Bits]
	return func(s *filterScratch, n int) {
		strides := n + taps - 1
		wire, samples, out := s.wire[:strides*step], span(s.samples, strides*v.lanes), span(s.spectra, columns*n)
		for c := 0; c < columns; c += v.lanes {
			unpack(samples, &wire[c*format.Bits/8], step, strides)
			v.asm.fir(out, &rows[c], samples, &weights[c*taps], taps, n)
		}
	}
}

func (v *simd) newValueFIR(f *filterBank, pitch int, h *heap) valueFIR {
	columns, taps := 2*f.design.Channels, f.design.Taps
	if columns < v.lanes {
		return portable{}.newValueFIR(f, pitch, h)
	}
	rows := allocate[int32](h, columns) // [column]: its place in the spectra
	for c := range rows {
		rows[c] = int32(2*f.fft.position(c/2) + c%2)
	}
	return valueFIR{v.lanes, func(spectra []float32, s *filterScratch, weights []float32, n int) {
		strides := n + taps - 1
		values, samples, out := s.values[:strides*pitch], span(s.samples, strides*v.lanes), span(spectra, columns*n)
		for c := 0; c < columns; c += v.lanes {
			v.asm.column(samples, &values[c], pitch, strides)
			v.asm.fir(out, &rows[c], samples, span(weights[c*taps:], v.lanes*taps), taps, n)
		}
	}}
}

func (v *simd) untangle(low, high []float32, n int, twiddle *complex64) {
	v.asm.untangle(span(low, 2*n), span(high, 2*n), n, twiddle)
}

func (v *simd) butterfly2(data []float32) { v.asm.butterfly2(&data[0], len(data)/2) }

func (v *simd) butterflies4(data []float32, quarter, n int, twiddles []complex64, turn int) {
	v.asm.butterflies4(span(data, 8*quarter*n), quarter, n, span(twiddles, 3*quarter*turn), turn)
}

func (s series) span(channels, n int) *float32 { return span(s.data, (channels-1)*s.step+s.pitch+n) }

func (v *simd) spread(dst series, src []float32, channels, n int) {
	v.asm.spread(dst.span(channels, n), dst.pitch, dst.step, span(src, 2*channels*n), channels, n)
}

func (v *simd) rotate(dst series, src, scales []float32, n int, r *rampRow) {
	channels := len(scales)
	v.asm.rotate(dst.span(channels, n), dst.pitch, dst.step, span(src, 2*channels*n), channels, n,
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
