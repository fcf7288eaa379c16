package cpu

// portable is the path in plain Go.
type portable struct{}

func (portable) name() string { return "portable" }

func (portable) slots(dst, src []byte, size, step, count int) {
	for i := range count {
		copy(dst[i*size:], src[i*step:][:size])
	}
}

func (portable) newFIR(f *filterBank, h *heap) fir {
	stride, taps, format := f.design.Stride(), f.design.Taps, f.plan.Format
	unpack, size := newUnpacker(format.Bits), sampleBytes(format)
	weights := allocate[float32](h, f.design.Window()) // [sample in the stride][tap]
	if h.countOnly {
		return nil
	}
	for j, c := range f.design.Coefficients() {
		weights[j%stride*taps+j/stride] = c
	}
	return func(s *filterScratch, spectra series, n int) {
		samples := rowAt(s.samples, 0, n+taps-1, n+taps-1)
		for pol := range format.Pols {
			wire := s.wire[pol*format.Bits/4:]
			if stride == 1 {
				unpack(spectra.input(pol).row(0, n), wire, size)
				continue
			}
			for phase := range stride {
				unpack(samples, wire[phase*size:], f.wirePitch)
				out, own := spectra.input(pol).row(f.fft.position(phase), n), weights[phase*taps:][:taps]
				convolve(out.re, samples.re, own)
				convolve(out.im, samples.im, own)
			}
		}
	}
}

// convolve sets out[i] to the sum over q of taps[q] × in[i+q]. Each pass holds four taps in registers.
func convolve(out, in, taps []float32) {
	clear(out)
	n := len(out)
	for ; len(taps) >= 4; taps, in = taps[4:], in[4:] {
		h0, h1, h2, h3 := taps[0], taps[1], taps[2], taps[3]
		x0, x1, x2, x3 := in[:n], in[1:][:n], in[2:][:n], in[3:][:n]
		for i := range out {
			out[i] += (h0*x0[i] + h1*x1[i]) + (h2*x2[i] + h3*x3[i])
		}
	}
	for q, h := range taps {
		for i, x := range in[q:][:n] {
			out[i] += h * x
		}
	}
}

func (portable) butterflies2(data series, pairs, n int) {
	for pair := range pairs {
		a, b := data.row(2*pair, n), data.row(2*pair+1, n)
		ar, ai, br, bi := a.re, a.im[:len(a.re)], b.re[:len(a.re)], b.im[:len(a.re)]
		for i := range ar {
			ar[i], br[i] = ar[i]+br[i], ar[i]-br[i]
			ai[i], bi[i] = ai[i]+bi[i], ai[i]-bi[i]
		}
	}
}

func (portable) butterflies4(data series, groups, quarter, n int, twiddles []complex64, turn int) {
	for group := range groups {
		for k := range quarter {
			at := 4*quarter*group + k
			a, b, c, d := data.row(at, n), data.row(at+quarter, n), data.row(at+2*quarter, n), data.row(at+3*quarter, n)
			if k > 0 {
				twiddle(b, twiddles[2*k*turn])
				twiddle(c, twiddles[k*turn])
				twiddle(d, twiddles[3*k*turn])
			}
			butterfly4(a, b, c, d)
		}
	}
}

// twiddle multiplies a row by w. It is written in parts, because Go multiplies complex64 in float64.
func twiddle(r row, w complex64) {
	re, im, wr, wi := r.re, r.im[:len(r.re)], real(w), imag(w)
	for i, x := range re {
		y := im[i]
		re[i], im[i] = x*wr-y*wi, x*wi+y*wr
	}
}

// butterfly4 is a four-point transform from the order 0, 2, 1, 3 to the natural one.
func butterfly4(a, b, c, d row) {
	n := len(a.re)
	ar, ai, br, bi, cr, ci, dr, di := a.re, a.im[:n], b.re[:n], b.im[:n], c.re[:n], c.im[:n], d.re[:n], d.im[:n]
	for i := range ar {
		evenSumR, evenSumI, evenDiffR, evenDiffI := ar[i]+br[i], ai[i]+bi[i], ar[i]-br[i], ai[i]-bi[i]
		oddSumR, oddSumI, oddDiffR, oddDiffI := cr[i]+dr[i], ci[i]+di[i], cr[i]-dr[i], ci[i]-di[i]
		ar[i], ai[i] = evenSumR+oddSumR, evenSumI+oddSumI
		br[i], bi[i] = evenDiffR+oddDiffI, evenDiffI-oddDiffR
		cr[i], ci[i] = evenSumR-oddSumR, evenSumI-oddSumI
		dr[i], di[i] = evenDiffR-oddDiffI, evenDiffI+oddDiffR
	}
}

func (portable) spread(dst, src series, channels, n int) { dst.copyFrom(src, channels, n) }

func (portable) rotate(dst, src series, scales []float32, n int, r *rampRow) {
	for channel, scale := range scales {
		rotateRow(dst.row(channel, n), src.row(channel, n), r, scale)
	}
}

func rotateRow(dst, src row, r *rampRow, scale float32) {
	n := len(src.re)
	re, im, outRe, outIm := src.re, src.im[:n], dst.re[:n], dst.im[:n]
	valueRe, valueIm, stepRe, stepIm := r[0][:n], r[1][:n], r[2][:n], r[3][:n]
	for i := range re {
		x, y, vr, vi := scale*re[i], scale*im[i], valueRe[i], valueIm[i]
		valueRe[i], valueIm[i] = vr*stepRe[i]-vi*stepIm[i], vr*stepIm[i]+vi*stepRe[i]
		wr, wi := float32(vr), float32(vi)
		outRe[i], outIm[i] = x*wr-y*wi, x*wi+y*wr
	}
}

func (portable) correlate(out column, a, b []float32, pitch, n int) {
	for pair := range len(b) / (4 * pitch) {
		var v products
		v[0], v[1], v[2], v[3] = correlateInput(a, b[pair*4*pitch:], pitch, n)
		v[4], v[5], v[6], v[7] = correlateInput(a[2*pitch:], b[pair*4*pitch:], pitch, n)
		sums := (*products)(out.sums[out.at(pair):])
		for i := range sums {
			sums[i] += v[i]
		}
	}
}

// correlateInput takes one input against a pair. Two against two spill amd64's scalar registers, and run slower.
func correlateInput(a, b []float32, pitch, n int) (xr, xi, yr, yi float32) {
	ar, ai := a[:n], a[pitch:][:n]
	bxr, bxi, byr, byi := b[:n], b[pitch:][:n], b[2*pitch:][:n], b[3*pitch:][:n]
	for i, re := range ar {
		im := ai[i]
		xr += re*bxr[i] + im*bxi[i]
		xi += re*bxi[i] - im*bxr[i]
		yr += re*byr[i] + im*byi[i]
		yi += re*byi[i] - im*byr[i]
	}
	return xr, xi, yr, yi
}

func (portable) combine(out, rows []float32, pitch, step, n int, weights []beamWeights, beams int) {
	for beam := range beams {
		sum := rowAt(out, beam, pitch, n)
		sum.clear()
		for first := 0; first < len(weights); first += stepStations {
			w := weights[first:]
			combineStep(sum, rows[first*step:], pitch, step,
				&[stepStations]complex64{w[0][beam], w[1][beam], w[2][beam], w[3][beam]})
		}
	}
}

func combineStep(sum row, rows []float32, pitch, step int, w *[stepStations]complex64) {
	n := len(sum.re)
	re, im := sum.re, sum.im[:n]
	ar, ai, br, bi := rows[:n], rows[pitch:][:n], rows[step:][:n], rows[step+pitch:][:n]
	cr, ci, dr, di := rows[2*step:][:n], rows[2*step+pitch:][:n], rows[3*step:][:n], rows[3*step+pitch:][:n]
	war, wai, wbr, wbi := real(w[0]), imag(w[0]), real(w[1]), imag(w[1])
	wcr, wci, wdr, wdi := real(w[2]), imag(w[2]), real(w[3]), imag(w[3])
	for i := range re {
		x, y := ar[i]*war-ai[i]*wai, ar[i]*wai+ai[i]*war
		x, y = x+(br[i]*wbr-bi[i]*wbi), y+(br[i]*wbi+bi[i]*wbr)
		x, y = x+(cr[i]*wcr-ci[i]*wci), y+(cr[i]*wci+ci[i]*wcr)
		x, y = x+(dr[i]*wdr-di[i]*wdi), y+(dr[i]*wdi+di[i]*wdr)
		re[i] += x
		im[i] += y
	}
}

func (portable) power(sums []float64, r row) {
	sums, im := sums[:len(r.re)], r.im[:len(r.re)]
	for i, re := range r.re {
		sums[i] += float64(re*re + im[i]*im[i])
	}
}
