package output

import (
	"time"

	"github.com/skyledger/skyledger/internal/bulk"
	"github.com/skyledger/skyledger/stages"
)

// borrowPatience is how long the stage keeps products while no other comes. The next may be waiting for their
// buffers, if failed workers hold the rest.
const borrowPatience = 5 * time.Second

// borrows reports whether the sinks read a step's results where the backend left them.
func (o Options) borrows() bool { return o.Borrow && o.Observation.Scale != 0 }

// receive waits for the next product.
func (s *Stage) receive(in <-chan *stages.Product) (p *stages.Product, open bool) {
	if len(s.borrowed) == 0 {
		p, open = <-in
		return p, open
	}
	select {
	case p, open = <-in:
		if !open || p.Step != s.borrowed[0].Step {
			s.giveBack(true)
		}
		return p, open
	case <-time.After(borrowPatience):
		s.giveBack(true)
		return s.receive(in)
	}
}

// release gives up a product that has been absorbed, or keeps it to the end of its step.
func (s *Stage) release(p *stages.Product) {
	if s.options.borrows() {
		s.borrowed = append(s.borrowed, p)
	} else {
		p.Release()
	}
}

// giveBack releases the borrowed products. It first copies their results, if the sinks have yet to see those.
func (s *Stage) giveBack(needed bool) {
	restore := func(own []float32, used *[]float32) {
		if needed && len(*used) > 0 && &(*used)[0] != &own[0] {
			copyFloats(own, *used)
		}
		*used = own
	}
	for _, p := range s.borrowed {
		r := &s.sums.result
		for _, subband := range s.options.Observation.Lanes[p.Record.Lane] {
			restore(row(r.means, subband, r.Subbands()), &r.rows[subband])
		}
		if s.beams != nil {
			lane := &s.beams.lanes[p.Record.Lane]
			restore(lane.own, &lane.data)
		}
		p.Release()
	}
	s.borrowed = s.borrowed[:0]
}

// run is a subband's means, with the capacity of any that follow them in memory.
func (in *Integration) run(subband int) []float32 {
	size := len(in.rows[subband])
	if own := in.means[subband*size:][:size]; &own[0] == &in.rows[subband][0] {
		return own
	}
	return in.rows[subband]
}

// adopt takes one subband of a block that is a whole integration, and that the backend has divided by the spectra of
// a full one. Only what has fewer is touched.
func (g *integrator) adopt(subband int, block []float32, short *shortfall) {
	r := &g.result
	if g.borrows {
		r.rows[subband] = block
	} else {
		copyFloats(r.rows[subband], block)
	}
	means := r.rows[subband]
	size, a, b := len(means)/len(r.counts[subband]), 0, 0
	rescale := func(values []float32, from, to int64) {
		if to == 0 {
			clear(values)
		} else if to != from {
			bulk.Scale(values, values, float64(from)/float64(to))
		}
	}
	for baseline, count := range r.counts[subband] {
		values := means[baseline*size:][:size]
		rescale(values, r.fullSpectra, count)
		short.each(a, b, func(channel int, lacking int64) { rescale(row(values, channel, r.channels), count, count-lacking) })
		if a++; a > b {
			a, b = 0, b+1
		}
	}
}
