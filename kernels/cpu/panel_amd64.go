package cpu

import "math/bits"

// avx512 is the one panelPath: its vector holds a spectrum of a panel, and it has registers enough.
type avx512 struct{ *simd }

func (avx512) panel(dst, src []float32, pitch, n int) {
	const rows = 4 * panelStations
	panelAVX512(span(dst, rows*n), span(src, (rows-1)*pitch+n), pitch, n)
}

func (avx512) outer(out column, wanted uint32, fresh bool, a, b series, n, channels int) {
	last, keep := bits.Len32(wanted)-1, ^uint32(0)
	if fresh {
		keep = 0
	}
	run, panels := outer1AVX512, 1
	if last/2 >= panelStations {
		run, panels = outer2AVX512, 2
	}
	run(span(out.sums, out.at(last/2)+last%2*out.growth+channels*len(products{})), out.step, out.growth, wanted, keep,
		a.span(channels, 4, n), a.step,
		span(b.data, (channels-1)*b.step+4*panelStations*((panels-1)*a.pitch+n)), b.step, a.pitch, n, channels)
}
