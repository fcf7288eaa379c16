package qualify

import "context"

func beamGain() experiment {
	return experiment{"beam", "Beam gain", []Requirement{
		{Name: "beam_gain", Text: "Error in a beam's gain", Limit: 1, Unit: "%"},
	}, measureBeamGain}
}

func measureBeamGain(ctx context.Context, b *bench, c *Check) error {
	const stations, amplitude, azimuth, elevation = 8, 30, 131.0, 56.0
	c.Method = "Eight stations see 8-bit tones from a direction that is 1.4 degrees off their pointing, and one of them " +
		"stops midway. A coherent beam there must have 8 and then 7 times a station's power, and an incoherent beam " +
		"that power itself."
	// The filter's window blurs the stop over some beam samples, which are left out.
	step := b.span(1)
	blur, steady := b.span(b.window()/2+2)/step, b.span(2048)/step
	half := steady + blur
	comb, source := b.comb(4, amplitude), horizontal(azimuth, elevation)
	p, err := b.observe(ctx, c, trial{stations: stations, subbands: 1, bits: 8, samples: 2 * half * step,
		integration: half * step, shift: 1, station: placed,
		keys: object{"site": site(), "pointing": object{"azimuth": angle(azimuth - 2), "elevation": angle(elevation + 0.8)}},
		beams: []object{{"name": "coherent", "azimuth": angle(azimuth), "elevation": angle(elevation)},
			{"name": "incoherent", "incoherent": true}},
		dropped: func(station, first int) bool { return station == 3 && first >= half*step },
		signal:  func(station, subband int) stream { return b.tones(subband, towards(source, station), comb...) }})
	if err != nil {
		return err
	}
	var all []Series
	one := 2 * amplitude * amplitude * b.toneGain()
	for _, part := range []struct {
		name, beam string
		from       int
		gain       float64
	}{
		{"coherent, 8", "coherent", 0, stations}, {"coherent, 7", "coherent", half + blur, stations - 1},
		{"incoherent, 8", "incoherent", 0, 1}, {"incoherent, 7", "incoherent", half + blur, 1},
	} {
		s := Series{Name: part.name, Dots: true}
		for _, t := range comb {
			hz := b.skyHz(0, int(t.channel))
			s.add(hz/1e6, percentOff(p.beams[part.beam].mean(part.from, part.from+steady, hz), part.gain*one))
		}
		all = append(all, s)
	}
	c.set("beam_gain", worst(all...))
	c.plot("Sky frequency (MHz)", "Error in gain (%)", []float64{-1, 1}, all...)
	return nil
}
