package sim

import (
	"cmp"
	"math"
	"slices"

	"github.com/skyledger/skyledger/internal/config"
)

// transmitter is interference. It has no direction: the stations that hear it record the same voltage at the same time.
type transmitter struct {
	config.Interference
	index         int
	from, to      int64   // samples
	period, width float64 // likewise
}

func (t *transmitter) on(sample int64) bool {
	return sample >= t.from && sample < t.to && (t.period == 0 || math.Mod(float64(sample-t.from), t.period) < t.width)
}

func (s *Simulator) addTransmitters() error {
	for i, given := range s.cfg.Simulate.Interference {
		t := &transmitter{given, i, s.rate.Count(given.From), cmp.Or(s.rate.Count(given.To), math.MaxInt64),
			given.Period.Seconds() * s.rateHz, given.Width.Seconds() * s.rateHz}
		heard := false
		for j := range s.subbands {
			b := &s.subbands[j]
			if offset := t.FrequencyHz - b.centreHz; t.FrequencyHz == 0 || offset >= -s.rateHz/2 && offset < s.rateHz/2 {
				b.transmitters, heard = append(b.transmitters, t), true
			}
		}
		if !heard {
			s.warnf("simulate.interference[%d], at %.9g MHz, is in none of the subbands; the first is centred on %.9g MHz",
				i, t.FrequencyHz/1e6, s.subbands[0].centreHz/1e6)
		}
	}
	return nil
}

// interfere adds to w.voltage the transmitters that a station hears.
func (s *Simulator) interfere(w *workspace, b *subband, station, pol int, first int64) {
	for _, t := range b.transmitters {
		if first >= t.to || first+segment <= t.from ||
			len(t.Stations) > 0 && !slices.Contains(t.Stations, s.cfg.Stations[station].Name) {
			continue
		}
		w.jump(interferenceStream, int64(t.index), int64(b.position), int64(pol), first)
		envelope := w.sum[:segment]
		for i := range envelope {
			switch {
			case !t.on(first + int64(i)):
				envelope[i] = 0
			case t.FrequencyHz == 0:
				envelope[i] = w.gauss(math.Sqrt(t.Power / 2))
			default:
				envelope[i] = complex(math.Sqrt(t.Power), 0)
			}
		}
		step := (cmp.Or(t.FrequencyHz, b.centreHz) - b.centreHz) / s.rateHz
		addRamp(w.voltage, envelope, step*float64(first), step)
	}
}
