package qualify

import (
	"context"
	"fmt"
	"math"
	"math/cmplx"
	"strings"
	"time"
)

// earthRate is the most that the Earth's turning changes a delay on 1000 km, in seconds a second.
const earthRate = 1000e3 * 7.2921e-5 / lightSpeed

func phase() experiment {
	return experiment{"phase", "Delay tracking", []Requirement{
		{Name: "phase_delay", Text: "Phase error under delay", Limit: 0.1, Unit: "deg"},
		{Name: "phase_delay_rate", Text: "Phase error under delay rate", Limit: 0.1, Unit: "deg"},
	}, measurePhase}
}

func measurePhase(ctx context.Context, b *bench, c *Check) error {
	const subbands, samples, still = 2, 3 << 17, 3 // the stations after the first three move
	// A fringe has to be slow beside a channel's width: see docs/conventions.md.
	rate := min(earthRate, rateHz/float64(b.Channels)/50/centreHz(0))
	middle := samples / rateHz / 2
	// The moving ones pass a half sample midway, so that their whole-sample shift changes.
	delays := []delay{{}, {3.37 / rateHz}, {-613.81 / rateHz},
		{412.5/rateHz - rate*middle, rate}, {-7.5/rateHz + rate*middle/2, -rate / 4, -rate / 4 / middle}}
	c.Method = fmt.Sprintf("Tones across two subbands reach four stations up to 3.1 ms early or late, for 2 s. Two of "+
		"those delays change, by up to %.2g s/s (fringes of %.2g Hz). The figure is the greatest phase left against a "+
		"fifth station, in any integration, tone and product.", rate, rate*centreHz(0))
	comb := b.comb(6, fullScale/6)
	t := trial{stations: len(delays), subbands: subbands, bits: 16, samples: samples, integration: b.span(1 << 13),
		shift: 620, keys: object{"pointing": object{"delays": "delays.csv"}},
		signal: func(station, subband int) stream { return b.tones(subband, delays[station], comb...) }}
	t.files = map[string]string{"delays.csv": delayTable(t.start(), delays)}
	p, err := b.observe(ctx, c, t)
	if err != nil {
		return err
	}
	var byFrequency, byTime []Series
	for station := 1; station < len(delays); station++ {
		atTone, atTime := make([]float64, subbands*len(comb)), make([]float64, len(p.rows))
		for i := range atTone {
			subband, tone := i/len(comb), comb[i%len(comb)]
			for integration := range p.rows {
				for product := range pairings {
					v := p.vis(integration, subband, cell{0, station, int(tone.channel)}, product)
					v /= cmplx.Conj(tone.pol(product/2)) * tone.pol(product%2)
					left := degrees(v)
					if cmplx.Abs(v) < 0.5 { // far under any filter's gain: a phase of nothing is no pass
						left = 180
					}
					atTone[i], atTime[integration] = further(atTone[i], left), further(atTime[integration], left)
				}
			}
		}
		s := Series{Name: fmt.Sprintf("%.1f samples", delays[station][0]*rateHz), Dots: station < still}
		if station < still {
			for i, left := range atTone {
				s.add(b.skyHz(i/len(comb), int(comb[i%len(comb)].channel))/1e6, left)
			}
			byFrequency = append(byFrequency, s)
			continue
		}
		for i, left := range atTime {
			s.add(p.rows[i][0].Time.Sub(t.start()).Seconds(), left)
		}
		byTime = append(byTime, s)
	}
	c.set("phase_delay", worst(byFrequency...))
	c.set("phase_delay_rate", worst(byTime...))
	c.plot("Sky frequency (MHz)", "Phase left of a fixed delay (deg)", []float64{-0.1, 0.1}, byFrequency...)
	c.plot("Time (s)", "Phase left of a changing delay (deg)", []float64{-0.1, 0.1}, byTime...)
	return nil
}

// delayTable begins its rows early, to cover the filter's history.
func delayTable(start time.Time, delays []delay) string {
	const early = 2
	var table strings.Builder
	for i, d := range delays {
		fmt.Fprintf(&table, "%s, %s, 10, %.17g, %.17g, %.17g\n", stationName(i),
			start.Add(-early*time.Second).Format(time.RFC3339Nano), d[0]-early*(d[1]-early*d[2]), d[1]-2*early*d[2], d[2])
	}
	return table.String()
}

// further is whichever lies further from zero, and NaN if either is.
func further(a, b float64) float64 {
	if math.Abs(b) > math.Abs(a) || math.IsNaN(b) {
		return b
	}
	return a
}
