package array

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skyledger/skyledger/internal/sky"
)

// Aim gives the pointing with a name as it would be if turned to a direction, and its position in Pointings.
// The name may be empty where there is one pointing. Beams without a direction of their own turn with it.
func (a *Array) Aim(name string, d sky.Direction) (int, Pointing, error) {
	var titles []string
	for _, p := range a.Pointings {
		titles = append(titles, p.Title)
	}
	index := slices.Index(titles, name)
	if name == "" && len(titles) == 1 {
		index = 0
	}
	if index < 0 {
		return 0, Pointing{}, fmt.Errorf("name one of the pointings: %s", strings.Join(titles, ", "))
	}
	p := a.Pointings[index]
	switch {
	case p.DelaysFile != "":
		return 0, p, fmt.Errorf("the pointing %q takes its delays from a file, so it cannot be turned", p.Title)
	case p.Direction == nil:
		return 0, p, errors.New("this observation has no pointing to turn; start it with one in its config")
	}
	old := p.Direction
	p.Direction, p.Beams = &d, slices.Clone(p.Beams)
	var ring []sky.Direction // what is left of one entry's beams, which stand together
	for i := range p.Beams {
		switch b := &p.Beams[i]; {
		case b.Direction == old:
			b.Direction = p.Direction
		case b.rings > 0:
			if len(ring) == 0 {
				ring = sky.HexRings(d, b.rings, b.ringSpacing)
			}
			b.Direction, ring = &ring[0], ring[1:]
		}
	}
	return index, p, nil
}

// With gives a copy of the array with one pointing replaced.
func (a *Array) With(index int, p Pointing) *Array {
	changed := *a
	changed.Pointings = slices.Clone(a.Pointings)
	changed.Pointings[index] = p
	return &changed
}

// ElevationDegrees is that of a direction at a time, or NaN where the site is unknown.
func (a *Array) ElevationDegrees(d sky.Direction, t time.Time) float64 {
	return a.At(t).elevationDegrees(&d)
}

// For gives the model of another array, with the same frequencies and listener.
func (m *Model) For(a *Array) *Model {
	other := a.NewModel(m.rate, m.topHz, m.watch.duration)
	other.Notify = m.Notify
	return other
}

// Envelope gives a model to size buffers by: wherever the pointings are turned, no cell is shorter than its own and
// no shift greater. The models in use keep their own cells, so being ready to turn changes no product.
func (m *Model) Envelope() *Model {
	a, envelope := m.array, m.For(m.array)
	l, reach := &envelope.limits, a.beamReach()
	for _, p := range a.Pointings {
		if p.Direction == nil || p.polynomials != nil {
			continue
		}
		for i := range a.Stations {
			l.rate = max(l.rate, spinRate*a.lightSeconds(i))
		}
		for _, b := range p.Beams {
			distance := 2.0 // the pointing may be turned to the far side of the sky
			if b.Direction == p.Direction {
				distance = 0
			} else if b.rings > 0 {
				distance = min(float64(b.rings)*b.ringSpacing, distance)
			}
			l.beamRate = max(l.beamRate, spinRate*distance*reach)
		}
	}
	envelope.chooseCell()
	return envelope
}
