package cpu

import (
	"iter"

	"github.com/skyledger/skyledger/kernels"
)

// filterBank turns frames into tiles of delayed, calibrated spectra. It knows nothing of what reads them.
type filterBank struct {
	plan      *kernels.Plan
	design    kernels.FilterBank
	stations  []int // of the plan, in the order that a tile holds them
	shape     tileShape
	path      path
	packed    *packedFront // in place of the next two, if frames have a Packing
	fir       fir
	wirePitch int // bytes from one stride to the next in a scratch's wire
	fft       fft
	scales    []float32       // [channel]: the bandpass, or ones
	scratch   []filterScratch // [thread]
	tiles     []tile          // room for one batch
}

type filterScratch struct {
	wire    []byte    // one station's samples under a tile's windows, at their wire width
	values  []float32 // or one input's, decoded from a Packing
	samples []float32 // what the FIR has unpacked: up to a vector of values from each stride
	spectra []float32 // a run that is not made in its tile: [channel][polarisation][re, im][spectrum]
	zeroed  []uint8   // which of the tile's spectra are invalid or padding
	ramps   []ramp    // [spectrum]: what removes the station's delay
	factors []rampRow // just one: the same, with one input's calibration
}

// newFilterBank makes a bank whose tiles hold a multiple of some number of inputs.
func newFilterBank(
	path path, plan *kernels.Plan, design kernels.FilterBank, stations []int, multiple, threads int, h *heap,
) *filterBank {
	shape := newTileShape(design, roundUp(len(stations)*plan.Format.Pols, multiple))
	f := &filterBank{
		plan:     plan,
		design:   design,
		stations: stations,
		shape:    shape,
		path:     path,
		fft:      newFFT(path, design.Channels, h),
		scratch:  make([]filterScratch, threads),
	}
	f.scales = allocate[float32](h, design.Channels)
	for i := copy(f.scales, design.Bandpass); i < len(f.scales); i++ {
		f.scales[i] = 1
	}
	valuePitch := 0
	if plan.Format.Packing != nil {
		f.packed = newPackedFront(f, h)
		valuePitch = f.packed.pitch
	} else {
		f.wirePitch = wirePitch(design.Stride() * sampleBytes(plan.Format))
		f.fir = path.newFIR(f, h)
	}
	strides := shape.spectra + design.Taps - 1
	for i := range f.scratch {
		f.scratch[i] = filterScratch{
			wire:    allocate[byte](h, strides*f.wirePitch),
			values:  allocate[float32](h, strides*valuePitch),
			samples: allocate[float32](h, vector*strides),
			spectra: allocate[float32](h, design.Channels*(plan.Format.Pols*2*shape.spectra+vector)),
			zeroed:  allocate[uint8](h, maxTileSpectra),
			ramps:   allocate[ramp](h, shape.spectra),
			factors: allocate[rampRow](h, 1),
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
		t, place := &tiles[task/stations], task%stations
		f.fillStation(&f.scratch[thread], t, p, f.stations[place], place)
		if p.flags != nil {
			p.flags.erase(t, place, f.plan.Format.Pols)
		}
	})
}

// fillStation fills the rows at a given place in the tile with a station's spectra.
func (f *filterBank) fillStation(s *filterScratch, t *tile, p *pass, station, place int) {
	pols, lane := f.plan.Format.Pols, &f.plan.Lanes[p.block.Lane]
	index := lane.Pointing(t.subband)*f.plan.Stations + station
	zeroed := s.zeroed[:0]
	for i, valid := 0, p.Valid[index]; i < t.padded(); i++ {
		if i >= t.count || !valid.Has(t.offset+i) {
			zeroed = append(zeroed, uint8(i))
		}
	}
	for from := 0; from < t.count && len(zeroed) < t.padded(); {
		shift, to := f.track(s.ramps, t, p, index, from)
		f.fillRun(s, t, p, station, place, shift, from, to)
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
func (f *filterBank) fillRun(s *filterScratch, t *tile, p *pass, station, place int, shift int64, from, to int) {
	format, n, first := f.plan.Format, to-from, f.design.WindowStart(p.First+int64(t.offset+from))-shift
	// The spectra that pad the run are made from whatever the scratch holds. They may land only in the tile's own
	// padding, which is zeroed afterwards.
	padded, factors := roundUp(n, vector), &s.factors[0]
	fits := n == padded || to == t.count && from%vector == 0
	plain := len(p.block.Delays) == 0 && p.block.Calibration == nil && len(f.design.Bandpass) == 0
	rows := series{t.from(0, place*format.Pols)[from:], t.spectra, t.channelFloats()}
	work, inPlace := rows, fits && t.compact()
	if !inPlace {
		work = series{s.spectra, padded, format.Pols*2*padded + vector}
	}
	if f.packed != nil {
		f.filterPacked(s, work, p.block, station, t.subband, first, n)
	} else {
		f.filterSlot(s, work, p.block, station, t.subband, first, n)
	}
	for pol := range format.Pols {
		dst, spectra := rows.input(pol), work.input(pol)
		f.fft.forward(spectra, padded)
		if format.Real {
			f.untangle(spectra, padded)
		}
		if !plain {
			calibration := f.calibration(p.block.Calibration, t.subband, station*format.Pols+pol)
			for i, r := range s.ramps[from:to] {
				factors.set(i, r.times(calibration))
			}
		}
		switch {
		case !fits:
			if !plain {
				f.path.rotate(spectra, spectra, f.scales, padded, factors)
			}
			dst.copyFrom(spectra, t.channels, n)
		case !plain:
			f.path.rotate(dst, spectra, f.scales, padded, factors)
		case !inPlace:
			f.path.spread(dst, spectra, t.channels, padded)
		}
	}
}

// filterSlot filters n spectra of a station's slot of LOFAR frames, from the window at a sample on.
func (f *filterBank) filterSlot(
	s *filterScratch, out series, b *kernels.Block, station, subband int, first int64, n int,
) {
	format, slot, strides := f.plan.Format, f.plan.Lanes[b.Lane].Slots[station][subband], n+f.design.Taps-1
	together, size := 1, f.design.Stride()*sampleBytes(format)
	if f.wirePitch == size {
		together = strides
	}
	in := newSlotReader(f.path, b.Inputs[station], format, f.plan.FrameBytes(b.Lane), slot, first)
	for i := 0; i < strides; i += together {
		in.read(s.wire[i*f.wirePitch:][:together*size])
	}
	f.fir(s, out, roundUp(n, vector))
}
