package qualify

import (
	"context"
	"fmt"
	"math/cmplx"
)

func slots() experiment {
	return experiment{"slots", "Order of products", []Requirement{
		{Name: "slots", Text: "Baselines, polarisations and Stokes values out of their slots"},
	}, measureSlots}
}

// slotTolerance is four times the rounding noise of the weakest tones. That another product matches at all seven
// tones has a chance below 1e-12.
const slotTolerance = 0.02

func measureSlots(ctx context.Context, b *bench, c *Check) error {
	const subbands, tones = 2, 7
	stations := 70 // more than a tile of any correlator kernel
	if b.Channels > 256 {
		stations = 12
	}
	c.Method = fmt.Sprintf("Each of %d inputs has its own amplitudes and phases in seven 8-bit tones of two subbands. "+
		"A product, or a Stokes value of their sum, is in its slot if it is within 2%% of what those give at every tone.",
		2*stations)
	combs, r := make([][]tone, stations*subbands), random(2000)
	draw := func() complex128 { return complex(9+9*r.Float64(), 0) * turn(r.Float64()) }
	for i := range combs {
		combs[i] = b.comb(tones, 0)
		for j := range combs[i] {
			combs[i][j].x, combs[i][j].y = draw(), draw()
		}
	}
	samples := b.span(4096)
	p, err := b.observe(ctx, c, trial{stations: stations, subbands: subbands, bits: 8, samples: samples,
		integration: samples, beams: []object{{"name": "sum"}}, stokes: "IQUV",
		signal: func(station, subband int) stream {
			return b.tones(subband, delay{}, combs[subband*stations+station]...)
		}})
	if err != nil {
		return err
	}
	wrong, gain, errs := 0, b.toneGain(), make([]float64, stations)
	for subband := range subbands {
		combs := combs[subband*stations:][:stations]
		for second := range stations {
			for i := range (second + 1) * pairings {
				first, product, off := i/pairings, i%pairings, 0.0
				for j, t := range combs[first] {
					want := cmplx.Conj(t.pol(product/2)) * combs[second][j].pol(product%2) * complex(gain, 0)
					off = max(off, cmplx.Abs(p.vis(0, subband, cell{first, second, int(t.channel)}, product)/want-1))
				}
				if !(off <= slotTolerance) {
					wrong++
				}
				errs[first], errs[second] = max(errs[first], off), max(errs[second], off)
			}
		}
		wrong += b.wrongStokes(p.beams["sum"], subband, combs)
	}
	c.set("slots", float64(wrong))
	s := Series{Name: "worst of its products", Dots: true}
	for station, off := range errs {
		s.add(float64(station), 100*off)
	}
	c.plot("Station", "Distance from the true value (%)", []float64{100 * slotTolerance}, s)
	return nil
}

func (t tone) pol(i int) complex128 { return [2]complex128{t.x, t.y}[i] }

// wrongStokes counts the components of the stations' sum that are wrong at some tone.
func (b *bench) wrongStokes(beam *filterbank, subband int, combs [][]tone) (wrong int) {
	var off [4]float64
	scale := b.toneGain() / float64(len(combs))
	for j, t := range combs[0] {
		var x, y complex128
		level := 0.0 // what is left of a sum that nearly cancels cannot be exact relative to itself
		for _, comb := range combs {
			x, y, level = x+comb[j].x, y+comb[j].y, level+power(comb[j].x)+power(comb[j].y)
		}
		xy := 2 * x * cmplx.Conj(y)
		for i, want := range [4]float64{power(x) + power(y), power(x) - power(y), real(xy), imag(xy)} {
			got := 0.0
			for sample := range int(beam.Samples) {
				got += beam.power(sample, i, b.skyHz(subband, int(t.channel))) / scale / float64(beam.Samples)
			}
			off[i] = further(off[i], (got-want)/max(level, power(x)+power(y)))
		}
	}
	for _, off := range off {
		if !(off*off <= slotTolerance*slotTolerance) {
			wrong++
		}
	}
	return wrong
}
