package qualify

import (
	"context"
	"math"
	"math/cmplx"
	"slices"
)

func linearity() experiment {
	return experiment{"linearity", "Linearity", []Requirement{
		{Name: "linearity", Text: "Change of gain over 60 dB of input", Limit: 0.1, Unit: "dB"},
	}, measureLinearity}
}

func measureLinearity(ctx context.Context, b *bench, c *Check) error {
	const levels, stepDB = 31, 2
	c.Method = "A 16-bit tone falls from full scale in 30 steps of 2 dB, all in one block. The figure is the " +
		"highest gain less the lowest, in an autocorrelation, a cross-correlation or a beam."
	channel, samples := b.Channels/4+1, b.span(4096)
	amplitude := func(level int) float64 { return fullScale * math.Pow(10, -float64(level*stepDB)/20) }
	p, err := b.observe(ctx, c, trial{stations: 2, subbands: levels, bits: 16, samples: samples, integration: samples,
		beams: []object{{"name": "sum"}},
		signal: func(_, level int) stream {
			a := complex(amplitude(level), 0)
			return b.tones(level, delay{}, tone{float64(channel), a, a})
		}})
	if err != nil {
		return err
	}
	series, gain, beam := []Series{{Name: "auto"}, {Name: "cross"}, {Name: "beam"}}, b.toneGain(), p.beams["sum"]
	for level := range levels {
		for i, got := range []float64{
			real(p.vis(0, level, cell{0, 0, channel}, xx)),
			cmplx.Abs(p.vis(0, level, cell{0, 1, channel}, yy)),
			beam.mean(0, int(beam.Samples), b.skyHz(level, channel)) / 4, // two stations, two polarisations
		} {
			series[i].add(-float64(level*stepDB), decibels(got/gain/math.Pow(amplitude(level), 2)))
		}
	}
	all := slices.Concat(series[0].Y, series[1].Y, series[2].Y, []float64{0}) // 0 is the gain by definition
	c.set("linearity", slices.Max(all)-slices.Min(all))
	c.plot("Input (dB from full scale)", "Gain (dB)", []float64{-0.05, 0.05}, series...)
	return nil
}
