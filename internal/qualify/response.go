package qualify

import (
	"context"
	"math"
	"slices"
)

// fullScale is the amplitude of the strongest 16-bit tone.
const fullScale = 32000

func response() experiment {
	return experiment{"response", "Channel response", []Requirement{
		{Name: "leakage", Text: "Leakage from a tone into other channels", Limit: -60, Unit: "dB"},
		{Name: "channel_width", Text: "Channel width at -53 dB over that at -3 dB", Limit: 1.5},
	}, measureResponse}
}

// measureResponse gives each input of each subband one tone, each at another fraction of a channel. Together, their
// autocorrelations sample the response over the whole subband.
func measureResponse(ctx context.Context, b *bench, c *Check) error {
	const stations, subbands, steps = 2, 32, 2 * 2 * 32
	c.Method = "128 tones of 16 bits, spread over the channels, step through one channel's width. Leakage is the " +
		"most power in any channel whose centre is a channel or more from a tone, over that of a centred tone."
	place := func(step int) int { return step*37%b.Channels*steps + step } // in steps from channel 0
	p, err := b.observe(ctx, c, trial{stations: stations, subbands: subbands, bits: 16,
		samples: b.span(1), integration: b.span(1),
		signal: func(station, subband int) stream {
			step := 2 * (station*subbands + subband)
			return b.tones(subband, delay{}, tone{float64(place(step)) / steps, fullScale, 0},
				tone{float64(place(step+1)) / steps, 0, fullScale})
		}})
	if err != nil {
		return err
	}
	// A subband's ends meet, so offsets wrap around.
	centre := b.Channels * steps / 2
	curve := make([]float64, 2*centre)
	for step := range steps {
		station, subband := step/2/subbands, step/2%subbands
		for channel := range b.Channels {
			v := p.vis(0, subband, cell{station, station, channel}, step%2*yy)
			curve[(place(step)-channel*steps+3*centre)%len(curve)] = real(v)
		}
	}
	for i, peak := 0, curve[centre]; i < len(curve); i++ {
		curve[i] = decibels(curve[i] / peak)
	}
	c.set("leakage", max(slices.Max(curve[:centre-steps+1]), slices.Max(curve[centre+steps:])))
	c.set("channel_width", width(curve, -53)/width(curve, -3))

	near, all := Series{Name: "response"}, Series{Name: "most in each channel"}
	for i := centre - 3*steps; i <= centre+3*steps; i++ {
		near.add(float64(i-centre)/steps, curve[i])
	}
	for i, run := 0, max(steps, len(curve)/256); i < len(curve); i += run {
		all.add(float64(i+run/2-centre)/steps, slices.Max(curve[i:i+run]))
	}
	c.plot("Tone less channel centre (channels)", "Power (dB)", []float64{-60}, near)
	c.plot("Tone less channel centre (channels)", "Power (dB)", []float64{-60}, all)
	return nil
}

// width is the distance between the outermost points at which a curve crosses a level.
func width(curve []float64, level float64) float64 {
	edge := func(curve []float64) float64 {
		i := slices.IndexFunc(curve, func(v float64) bool { return v >= level })
		switch i {
		case -1:
			return math.NaN()
		case 0:
			return 0
		}
		return float64(i) - (curve[i]-level)/(curve[i]-curve[i-1])
	}
	mirrored := slices.Clone(curve)
	slices.Reverse(mirrored)
	return float64(len(curve)-1) - edge(curve) - edge(mirrored)
}
