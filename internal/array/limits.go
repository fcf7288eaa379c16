package array

import (
	"fmt"
	"math"

	"github.com/skyledger/skyledger/internal/sky"
	"github.com/skyledger/skyledger/kernels"
)

// spinRate bounds how fast a source moves in the ITRF, in radians a second, with 0.1% to spare for aberration.
const spinRate = 7.3e-5

// limits bounds the delays at all times, in seconds and seconds a second. A beam's are less its pointing's.
type limits struct {
	delay, rate         float64
	beamDelay, beamRate float64
}

// lightSeconds is a station's distance from the reference.
func (a *Array) lightSeconds(station int) float64 {
	if !a.Located {
		return 0
	}
	return a.Stations[station].ITRF.Sub(a.Reference).Norm() / sky.SpeedOfLight
}

// beamReach is the greatest lightSeconds of the beamformer's stations.
func (a *Array) beamReach() (seconds float64) {
	for _, station := range a.BeamStations {
		seconds = max(seconds, a.lightSeconds(station))
	}
	return seconds
}

func (a *Array) limits() (l limits) {
	beamReach := a.beamReach()
	for _, p := range a.Pointings {
		for i, s := range a.Stations {
			var delay, rate float64
			switch {
			case p.polynomials != nil:
				delay, rate = p.polynomials.Bounds()
			case p.Direction != nil && p.Direction.Horizontal:
				delay = a.lightSeconds(i)
			case p.Direction != nil:
				delay, rate = a.lightSeconds(i), spinRate*a.lightSeconds(i)
			}
			l.delay, l.rate = max(l.delay, delay+math.Abs(s.ClockOffsetSeconds)), max(l.rate, rate)
		}
		for _, b := range p.Beams {
			switch d := b.Direction; {
			case d == nil:
			case d.Horizontal != p.Direction.Horizontal: // one turns with the sky, and the other does not
				l.beamDelay, l.beamRate = 2*beamReach, max(l.beamRate, spinRate*beamReach)
			default:
				delay := chord(*d, *p.Direction) * beamReach
				if l.beamDelay = max(l.beamDelay, delay); !d.Horizontal {
					l.beamRate = max(l.beamRate, spinRate*delay)
				}
			}
		}
	}
	return l
}

// chord is the distance between two directions' unit vectors.
func chord(a, b sky.Direction) float64 {
	lat, lon := math.Sin((a.Lat-b.Lat)/2), math.Sin((a.Lon-b.Lon)/2)
	return 2 * math.Sqrt(lat*lat+math.Cos(a.Lat)*math.Cos(b.Lat)*lon*lon)
}

// Past these, a beam or a visibility can lose about 1% or more.
const (
	maxSampleDriftTurns = 10.0 / 360 // of a beam's phase, from the middle of its sample
	maxChannelTurns     = 0.06       // of a beam's phase across a channel, or of the fringe over a spectrum
)

// Warnings lists the settings of a plan that can lose coherence, at the least favourable hour angle.
func (m *Model) Warnings(plan *kernels.Plan) (warnings []string) {
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	if !m.holds(m.cellSamples) {
		warn("delays change too fast to follow: in half of %d samples, a shift can drift by %.2g samples and a beam's "+
			"phase by %.2g degrees; check the delays, or bring the beams nearer their pointing",
			m.cellSamples, m.limits.rate*float64(m.cellSamples)/2, 360*m.beamDriftTurns(m.cellSamples))
	}
	channels := plan.Correlator.Channels
	if f := plan.Beamformer; f != nil {
		channels = max(channels, f.Bank.Channels)
		if drift := m.beamDriftTurns(int64(f.SampleLength())); drift > maxSampleDriftTurns {
			warn("beamformer.time_integration: a beam's phase can drift by %.0f degrees from the middle of a sample, "+
				"which loses coherence; average less, or bring the beams nearer their pointing", 360*drift)
		}
		if turns := m.limits.beamDelay * m.rate.Hz() / float64(f.Bank.Stride()); turns > maxChannelTurns {
			warn("beamformer.channels: a beam's phase can change by %.0f degrees across a channel, which loses "+
				"coherence; use more channels, or bring the beams nearer their pointing", 360*turns)
		}
	}
	stride := kernels.FilterBank{Channels: channels, Real: plan.Format.Real}.Stride()
	if turns := m.limits.rate * m.topHz * float64(stride) / m.rate.Hz(); turns > maxChannelTurns {
		warn("channels: with %d, the fringe can turn by %.0f degrees within a spectrum, which loses coherence; use fewer",
			channels, 360*turns)
	}
	return warnings
}
