package qualify

import (
	"context"
	"math"
	"math/cmplx"

	"github.com/skyledger/skyledger/flagging"
)

func loss() experiment {
	return experiment{"loss", "Packet loss", []Requirement{
		{Name: "loss_bias", Text: "Amplitude bias at 10% packet loss", Limit: 0.5, Unit: "%"},
		{Name: "loss_ledger", Text: "Samples by which the ledger miscounts that loss"},
	}, measureLoss}
}

func measureLoss(ctx context.Context, b *bench, c *Check) error {
	const stations, integrations, bursts = 3, 8, 4
	c.Method = "Three stations each lose 10% of their packets: four bursts and two single packets, at other times for " +
		"each. The figure is the greatest error in a tone's amplitude, in any visibility that has weight and in any " +
		"sample of an incoherent beam. A lost packet spoils every spectrum whose window holds it, so evenly scattered " +
		"loss of this size would leave next to nothing to measure."
	integration := b.span(max(4*b.window(), 1<<13))
	packets := integrations * integration / packetSamples
	gone := make([]map[int]bool, stations)
	for station := range gone {
		r, part := random(3000+station), packets/bursts
		gone[station] = map[int]bool{r.IntN(packets): true, r.IntN(packets): true}
		for burst := 1; burst <= bursts; burst++ {
			first := (burst-1)*part + r.IntN(part*3/4)
			for packet := first; len(gone[station]) < (packets*burst+10*bursts-1)/(10*bursts); packet++ {
				gone[station][packet] = true
			}
		}
	}
	channel := b.Channels/2 + 3
	p, err := b.observe(ctx, c, trial{stations: stations, subbands: 1, bits: 16, samples: integrations * integration,
		integration: integration, beams: []object{{"name": "all", "incoherent": true}},
		dropped: func(station, first int) bool { return gone[station][first/packetSamples] },
		signal:  func(_, subband int) stream { return b.tones(subband, delay{}, tone{float64(channel), 3000, 3000i}) }})
	if err != nil {
		return err
	}
	want, beam := 3000*3000*b.toneGain(), p.beams["all"]
	vis, inBeam := Series{Name: "visibilities", Dots: true}, 0.0
	for i, row := range p.rows {
		for second := range stations {
			for first := range second + 1 {
				at, off := cell{first, second, channel}, 0.0
				for product := range pairings {
					off = further(off, percentOff(cmplx.Abs(p.vis(i, 0, at, product)), want))
				}
				if weight := row[0].Weight[at.index(b.Channels)]; weight != 0 {
					vis.add(float64(weight), off)
				}
			}
		}
	}
	for sample := range int(beam.Samples) {
		inBeam = further(inBeam, percentOff(beam.power(sample, 0, b.skyHz(0, channel)), 2*want))
	}
	c.set("loss_bias", max(worst(vis), math.Abs(inBeam)))
	c.plot("Weight", "Error in amplitude (%)", []float64{-0.5, 0.5}, vis)

	miscounted := 0.0
	for i, s := range p.ledger.Stations {
		missing := int64(len(gone[i]) * packetSamples)
		miscounted += math.Abs(float64(s.Flagged[flagging.Missing]-missing)) +
			math.Abs(float64(s.Good+missing-int64(packets*packetSamples)))
	}
	c.set("loss_ledger", miscounted)
	return nil
}
