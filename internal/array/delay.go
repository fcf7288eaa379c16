package array

import (
	"time"

	"github.com/skyledger/skyledger/internal/sky"
)

// Delay is how early, in seconds, a station gets the wavefront of a pointing: its polynomial or its geometric
// delay, plus its clock offset. For many delays at one time, use At.
func (a *Array) Delay(pointing, station int, t time.Time) float64 {
	return a.At(t).Delays(pointing, nil)[station]
}

// Instant is the array at one time. Goroutines may share it.
type Instant struct {
	array *Array
	time  time.Time
	epoch *sky.Epoch
}

// At evaluates what all directions share.
func (a *Array) At(t time.Time) Instant { return Instant{a, t, a.Earth.At(t)} }

// Delays is each station's true delay towards a direction, in seconds. Nil means the pointing's own. Another
// direction adds its geometric difference to the pointing's delay, and needs positions.
// Outside its polynomials, a delay is extrapolated.
func (at Instant) Delays(pointing int, towards *sky.Direction) []float64 {
	a, p := at.array, &at.array.Pointings[pointing]
	var slowness sky.Vector
	switch {
	case p.polynomials == nil && towards == nil:
		slowness = at.slowness(p.Direction)
	case p.polynomials == nil:
		slowness = at.slowness(towards)
	case towards != nil && p.Direction != nil:
		slowness = at.slowness(towards).Sub(at.slowness(p.Direction))
	}
	delays := make([]float64, len(a.Stations))
	for i, s := range a.Stations {
		delays[i] = slowness.Dot(s.ITRF.Sub(a.Reference)) + s.ClockOffsetSeconds
		if p.polynomials != nil {
			given, _ := p.polynomials.Delay(s.Name, at.time)
			delays[i] += given
		}
	}
	return delays
}

// slowness is s/c, or zero for no direction.
func (at Instant) slowness(d *sky.Direction) sky.Vector {
	if d == nil || !at.array.Located {
		return sky.Vector{}
	}
	return at.epoch.Wavefront(*d, at.array.Reference).Scale(1 / sky.SpeedOfLight)
}
