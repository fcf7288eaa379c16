package cpu

import (
	"iter"

	"github.com/skyledger/skyledger/kernels"
)

// filterBank turns frames into tiles of delayed, calibrated spectra. It knows nothing of what reads them.
type filterBank struct {
	plan     *kernels.Plan
	design   kernels.FilterBank
	stations []int // of the plan, in the order that a tile holds them
	shape    tileShape
	taps     []float32 // [sample in the stride][tap]
	fft      fft
	unpack   unpacker
	scratch  []filterScratch // [thread]
	tiles    []tile          // room for one batch
}

type filterScratch struct {
	wire    []byte    // one station's samples under a tile's windows, at their wire width
	samples []float32 // one row: every stride-th sample of one polarisation
	spectra []float32 // [channel][re, im][spectrum]
	zeroed  []uint8   // which of the tile's spectra are invalid or padding
	ramps   []ramp    // [spectrum]: what removes the station's delay
	factors []ramp    // [spectrum]: the same, with one input's calibration
}

// newFilterBank makes a bank whose tiles hold a multiple of some number of inputs.
func newFilterBank(
	plan *kernels.Plan, design kernels.FilterBank, stations []int, multiple, threads int, h *heap,
) *filterBank {
	shape := newTileShape(design, roundUp(len(stations)*plan.Format.Pols, multiple))
	f := &filterBank{
		plan:     plan,
		design:   design,
		stations: stations,
		shape:    shape,
		taps:     allocate[float32](h, design.Window()),
		fft:      newFFT(design.Stride(), h),
		unpack:   newUnpacker(plan.Format.Bits),
		scratch:  make([]filterScratch, threads),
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
			ramps:   allocate[ramp](h, shape.spectra),
			factors: allocate[ramp](h, shape.spectra),
		}
	}
	f.tiles = allocate[tile](h, f.batchTiles())
	memory := allocate[float32](h, f.batchTiles()*shape.floats())
	for i := range f.tiles {
		f.tiles[i] = tile{tileShape: shape, data: memory[i*shape.floats():][:shape.floats()]}
	}
	return f
}

func (f *filterBank) batchTiles() int {
	return min(
		max(1, len(f.scratch)*batchBytesPerThread/(4*f.shape.floats())),
		f.plan.MaxSubbands()*ceilDiv(f.design.MaxSpectra, f.shape.spectra),
	)
}

// batches cuts so many spectra of some subbands into tiles, in the order of subband and time, and fills none.
func (f *filterBank) batches(subbands []int, spectra int) iter.Seq[[]tile] {
	return func(yield func([]tile) bool) {
		length := f.shape.spectra
		perSubband := ceilDiv(spectra, length)
		total := len(subbands) * perSubband
		for first := 0; first < total; first += len(f.tiles) {
			batch := f.tiles[:min(len(f.tiles), total-first)]
			for i := range batch {
				t := &batch[i]
				t.rank, t.offset = (first+i)/perSubband, (first+i)%perSubband*length
				t.subband, t.count = subbands[t.rank], min(length, spectra-t.offset)
			}
			if !yield(batch) {
				return
			}
		}
	}
}

// fill computes the part of a pass that each tile names.
func (f *filterBank) fill(tiles []tile, p *pass) {
	stations := len(f.stations)
	parallel(len(f.scratch), len(tiles)*stations, func(thread, task int) {
		f.fillStation(&f.scratch[thread], &tiles[task/stations], p, task%stations)
	})
}

// fillStation fills the rows of the station that has a given place in the tile.
func (f *filterBank) fillStation(s *filterScratch, t *tile, p *pass, place int) {
	pols, lane := f.plan.Format.Pols, &f.plan.Lanes[p.block.Lane]
	index := lane.Pointing(t.subband)*f.plan.Stations + f.stations[place]
	zeroed := s.zeroed[:0]
	for i, valid := 0, p.Valid[index]; i < t.padded(); i++ {
		if i >= t.count || !valid.Has(t.offset+i) {
			zeroed = append(zeroed, uint8(i))
		}
	}
	for from := 0; from < t.count && len(zeroed) < t.padded(); {
		shift, to := f.track(s.ramps, t, p, index, from)
		f.fillRun(s, t, p, place, shift, from, to)
		from = to
	}
	for channel := 0; channel < t.channels && len(zeroed) > 0; channel++ {
		for pol := range pols {
			r := t.row(channel, place*pols+pol)
			for _, i := range zeroed {
				r.re[i], r.im[i] = 0, 0
			}
		}
	}
}

// fillRun fills a station's spectra [from, to) of a tile, which share a shift.
func (f *filterBank) fillRun(s *filterScratch, t *tile, p *pass, place int, shift int64, from, to int) {
	format, station, n := f.plan.Format, f.stations[place], to-from
	wire := s.wire[:(n+f.design.Taps-1)*f.design.Stride()*sampleBytes(format)]
	slot := f.plan.Lanes[p.block.Lane].Slots[station][t.subband]
	gather(wire, p.block.Inputs[station], format, f.plan.FrameBytes(p.block.Lane), slot,
		f.design.WindowStart(p.First+int64(t.offset+from))-shift)
	plain := len(p.block.Delays) == 0 && p.block.Calibration == nil && len(f.design.Bandpass) == 0
	for pol := range format.Pols {
		f.transform(s, wire[pol*format.Bits/4:], n)
		if !plain {
			calibration := f.calibration(p.block.Calibration, t.subband, station*format.Pols+pol)
			for i, r := range s.ramps[from:to] {
				s.factors[i] = r.times(calibration)
			}
		}
		for channel := range t.channels {
			dst, src := t.row(channel, place*format.Pols+pol).part(from, to), rowAt(s.spectra, channel, n, n)
			switch {
			case plain:
				copy(dst.re, src.re)
				copy(dst.im, src.im)
			case len(f.design.Bandpass) == 0:
				applyRamps(dst, src, s.factors, 1)
			default:
				applyRamps(dst, src, s.factors, f.design.Bandpass[channel])
			}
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
