package cpu

import "github.com/skyledger/skyledger/kernels"

// taskTiles is about how many tiles a flagger's task spans, so that few are cut short by its end.
const taskTiles = 8

// cellFlags is one pass's part of a block's flags: [subband][channel][window][place of a station in the pass].
type cellFlags struct {
	flags                       []byte
	channels, windows, stations int
	spectra                     int
}

// of returns the flags of a subband's channel, [window][place], flat.
func (c *cellFlags) of(subband, channel int) []byte {
	size := c.windows * c.stations
	return c.flags[(subband*c.channels+channel)*size:][:size]
}

// window is the one that holds a spectrum.
func (c *cellFlags) window(spectrum int) int { return ((spectrum+1)*c.windows - 1) / c.spectra }

// start is a window's first spectrum.
func (c *cellFlags) start(window int) int {
	from, _ := kernels.WindowSpectra(window, c.windows, c.spectra)
	return from
}

// pieces visits the part of the spectra [from, to) that lies in each window.
func (c *cellFlags) pieces(from, to int, visit func(window, from, to int)) {
	for window := c.window(from); from < to; window++ {
		end := min(c.start(window+1), to)
		visit(window, from, end)
		from = end
	}
}

// erase zeroes a station's flagged cells in a tile.
func (c *cellFlags) erase(t *tile, place, pols int) {
	c.pieces(t.offset, t.offset+t.count, func(window, from, to int) {
		for channel := range t.channels {
			if c.of(t.subband, channel)[window*c.stations+place] == 0 {
				continue
			}
			for pol := range pols {
				t.row(channel, place*pols+pol).part(from-t.offset, to-t.offset).clear()
			}
		}
	})
}

// flagger sets the flags of a pass. A window may be as long as the block, and all of it must be seen before any of
// it is used. So the flagger runs the filter bank once more, a station at a time, in place of keeping the spectra.
type flagger struct {
	bank    *filterBank
	scratch []flagScratch // [thread]; empty without kurtosis
}

type flagScratch struct {
	tile tile         // of one station
	sums [][2]float64 // [channel][polarisation]: S1 and S2 of the window so far
}

func newFlagger(bank *filterBank, h *heap) *flagger {
	f := &flagger{bank: bank}
	if bank.plan.Kurtosis == nil {
		return f
	}
	shape := bank.shape
	shape.inputs = bank.plan.Format.Pols
	for range bank.scratch {
		f.scratch = append(f.scratch, flagScratch{
			tile{tileShape: shape, data: allocate[float32](h, shape.floats())},
			allocate[[2]float64](h, shape.channels*shape.inputs),
		})
	}
	return f
}

// flag writes all of a pass's flags, which it then keeps. blanked is [subband][channel], or empty.
func (f *flagger) flag(p *pass, flags []byte, blanked []bool) {
	plan, stations := f.bank.plan, len(f.bank.stations)
	c := &cellFlags{flags, f.bank.design.Channels, plan.Windows(p.Count), stations, p.Count}
	p.flags = c
	clear(flags)
	for i, always := range blanked {
		for j, cells := 0, c.of(0, i); always && j < len(cells); j++ {
			cells[j] = 1
		}
	}
	if plan.Kurtosis == nil {
		return
	}
	windows := ceilDiv(taskTiles*f.bank.shape.spectra, plan.Kurtosis.Window) // in a task
	groups := ceilDiv(c.windows, windows)
	parallel(len(f.scratch), plan.Lanes[p.block.Lane].Subbands()*groups*stations, func(thread, task int) {
		s, group := &f.scratch[thread], task/stations%groups
		t, place, end := &s.tile, task%stations, c.start(min((group+1)*windows, c.windows))
		for t.subband, t.offset = task/stations/groups, c.start(group*windows); t.offset < end; t.offset += t.count {
			t.count = min(t.spectra, end-t.offset)
			f.bank.fillStation(&f.bank.scratch[thread], t, p, f.bank.stations[place], 0)
			f.measure(s, p, place)
		}
	})
}

// measure adds a station's tile to its sums, and judges each window that ends in it.
func (f *flagger) measure(s *flagScratch, p *pass, place int) {
	t, plan, c := &s.tile, f.bank.plan, p.flags
	first := 0 // of the channels that are tested
	if plan.Format.Real {
		first = 1
	}
	valid := p.Valid[plan.Lanes[p.block.Lane].Pointing(t.subband)*plan.Stations+f.bank.stations[place]]
	c.pieces(t.offset, t.offset+t.count, func(window, from, to int) {
		for channel := first; channel < t.channels; channel++ {
			for pol := range t.inputs {
				f.bank.path.moments(&s.sums[channel*t.inputs+pol], t.row(channel, pol).part(from-t.offset, to-t.offset))
			}
		}
		if to < c.start(window+1) {
			return
		}
		n := members(valid, c.start(window), to)
		lower, upper := float64(plan.Kurtosis.Lower[n]), float64(plan.Kurtosis.Upper[n])
		for i, sum := range s.sums {
			if r := float64(n) * sum[1] / (sum[0] * sum[0]); sum[0] > 0 && (r < lower || r > upper) {
				c.of(t.subband, i/t.inputs)[window*c.stations+place] = 1
			}
		}
		clear(s.sums)
	})
}

func (portable) moments(sums *[2]float64, r row) {
	s1, s2, im := sums[0], sums[1], r.im[:len(r.re)]
	for i, re := range r.re {
		power := float64(re*re + im[i]*im[i])
		s1, s2 = s1+power, s2+power*power
	}
	sums[0], sums[1] = s1, s2
}
