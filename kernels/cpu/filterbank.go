package cpu

import "github.com/skyledger/skyledger/kernels"

// filterBank turns frames into tiles of spectra. It knows nothing of what reads them.
type filterBank struct {
	plan    *kernels.Plan
	design  kernels.FilterBank
	shape   tileShape
	taps    []float32 // [sample in the stride][tap]
	fft     fft
	unpack  unpacker
	scratch []filterScratch // [thread]
}

type filterScratch struct {
	wire    []byte    // one station's samples under a tile's windows, at their wire width
	samples []float32 // one row: every stride-th sample of one polarisation
	spectra []float32 // [channel][re, im][spectrum]
	zeroed  []uint8   // which of the tile's spectra are invalid or padding
}

func newFilterBank(plan *kernels.Plan, design kernels.FilterBank, shape tileShape, threads int, h *heap) *filterBank {
	f := &filterBank{
		plan:    plan,
		design:  design,
		shape:   shape,
		taps:    allocate[float32](h, design.Window()),
		fft:     newFFT(design.Stride(), h),
		unpack:  newUnpacker(plan.Format.Bits),
		scratch: make([]filterScratch, threads),
	}
	if !h.countOnly {
		for j, c := range design.Coefficients() {
			f.taps[j%design.Stride()*design.Taps+j/design.Stride()] = c
		}
	}
	strides := shape.spectra + design.Taps - 1
	for i := range f.scratch {
		f.scratch[i] = filterScratch{
			wire:    allocate[byte](h, strides*design.Stride()*sampleBytes(plan.Format)),
			samples: allocate[float32](h, 2*strides),
			spectra: allocate[float32](h, design.Stride()*2*shape.spectra),
			zeroed:  allocate[uint8](h, maxTileSpectra),
		}
	}
	return f
}

// fill computes the part of a block's spectra that each tile names.
func (f *filterBank) fill(tiles []tile, block *kernels.Block, spectra kernels.Spectra) {
	stations := f.plan.Stations
	parallel(len(f.scratch), len(tiles)*stations, func(thread, task int) {
		f.fillStation(&f.scratch[thread], &tiles[task/stations], block, spectra, task%stations)
	})
}

func (f *filterBank) fillStation(
	s *filterScratch, t *tile, block *kernels.Block, spectra kernels.Spectra, station int,
) {
	pols, n := f.plan.Format.Pols, t.padded()
	zeroed := s.zeroed[:0]
	for i, valid := 0, spectra.Valid[station]; i < n; i++ {
		if i >= t.count || !valid.Has(t.offset+i) {
			zeroed = append(zeroed, uint8(i))
		}
	}
	if len(zeroed) == n {
		for channel := range t.channels {
			for pol := range pols {
				t.row(channel, station*pols+pol).clear()
			}
		}
		return
	}

	wire := s.wire[:(n+f.design.Taps-1)*f.design.Stride()*sampleBytes(f.plan.Format)]
	slot := f.plan.Lanes[block.Lane].Slots[station][t.subband]
	gather(wire, block.Inputs[station], f.plan.Format, f.plan.FrameBytes(block.Lane), slot,
		f.design.WindowStart(spectra.First+int64(t.offset)))
	for pol := range pols {
		f.transform(s, wire[pol*f.plan.Format.Bits/4:], n)
		for channel := range t.channels {
			store(t.row(channel, station*pols+pol), rowAt(s.spectra, channel, n, n), zeroed)
		}
	}
}

// transform makes n spectra in s.spectra, from the polarisation that wire starts with.
func (f *filterBank) transform(s *filterScratch, wire []byte, n int) {
	stride, taps, size := f.design.Stride(), f.design.Taps, sampleBytes(f.plan.Format)
	if stride == 1 {
		f.unpack(rowAt(s.spectra, 0, n, n), wire, size)
		return
	}
	samples := rowAt(s.samples, 0, n+taps-1, n+taps-1)
	for phase := range stride {
		f.unpack(samples, wire[phase*size:], stride*size)
		out, h := rowAt(s.spectra, f.fft.position(phase), n, n), f.taps[phase*taps:][:taps]
		fir(out.re, samples.re, h)
		fir(out.im, samples.im, h)
	}
	f.fft.forward(s.spectra, n)
}

// store copies one channel's spectra into a tile, with zeros for those listed.
func store(dst, src row, zeroed []uint8) {
	copy(dst.re, src.re)
	copy(dst.im, src.im)
	for _, i := range zeroed {
		dst.re[i], dst.im[i] = 0, 0
	}
}

// fir sets out[i] to the sum over q of taps[q] × in[i+q]. Each pass holds four taps in registers.
func fir(out, in, taps []float32) {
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
