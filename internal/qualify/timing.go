package qualify

import (
	"context"
	"math"
	"math/cmplx"
	"time"
)

func timing() experiment {
	return experiment{"timing", "Absolute time", []Requirement{
		{Name: "pulse_time", Text: "Error in the absolute time of a pulse", Limit: 0.1, Unit: "samples"},
	}, measureTiming}
}

func measureTiming(ctx context.Context, b *bench, c *Check) error {
	// In output samples: a beam's, which are as long as an integration.
	const length, centre, sigma = 24, 11.37, 1.5
	early := []float64{0.61, -2.3}
	c.Method = "A Gaussian pulse reaches two stations whose clocks are wrong by known amounts, as an odd UTC second " +
		"begins. Its centroid is taken from the time stamps of the visibilities and from the filterbank's header. " +
		"An output sample is 16 spectra."
	step, channel := b.span(1), b.Channels*3/4
	stepSeconds := float64(step) / rateHz
	t := trial{stations: len(early), subbands: 1, bits: 8, samples: length * step, integration: step, shift: 3 * step,
		late: 3*390625/2 - int(centre*float64(step)), beams: []object{{"name": "sum"}},
		station: func(i int) object { return object{"clock_offset": early[i] * stepSeconds} },
		signal: func(station, subband int) stream {
			carrier := b.tones(subband, delay{early[station] * stepSeconds}, tone{float64(channel), 120, 120})
			return func(n int) (x, y complex128) {
				x, y = carrier(n)
				envelope := complex(math.Exp(-math.Pow((float64(n)/float64(step)+early[station]-centre)/sigma, 2)/4), 0)
				return x * envelope, y * envelope
			}
		}}
	p, err := b.observe(ctx, c, t)
	if err != nil {
		return err
	}
	pulse := t.start().Add(time.Duration(centre * float64(duration(step))))
	series, beam := []Series{{Name: "visibilities"}, {Name: "beam"}}, p.beams["sum"]
	peak := b.toneGain() * 120 * 120
	for i, row := range p.rows {
		series[0].add(row[0].Time.Sub(pulse).Seconds()/stepSeconds, cmplx.Abs(p.vis(i, 0, cell{0, 1, channel}, xx))/peak)
		series[1].add((beam.Start.Sub(pulse).Seconds()+(float64(i)+0.5)*beam.SampleSeconds)/stepSeconds,
			beam.power(i, 0, b.skyHz(0, channel))/4/peak)
	}
	c.set("pulse_time", max(math.Abs(centroid(series[0])), math.Abs(centroid(series[1]))))
	c.plot("Time stamp less the pulse's true time (output samples)", "Power (of the true peak)", nil, series...)
	return nil
}

func centroid(s Series) float64 {
	var moment, sum float64
	for i, y := range s.Y {
		moment, sum = moment+s.X[i]*y, sum+y
	}
	return moment / sum
}
