package sky

import (
	"math"
	"time"
)

const (
	astronomicalUnit = 149597870700.0
	sunSchwarzschild = 2953.25008 // 2GM/c² for the Sun, in metres
)

// Epoch is the Earth's attitude and motion at one instant. It never changes, so goroutines may share it.
type Epoch struct {
	terrestrial frame   // the ITRF axes, written in the ICRS
	spin        Vector  // angular velocity over c, per metre, in the ITRF
	velocity    Vector  // the geocentre's barycentric velocity over c, in the ITRF
	fromSun     Vector  // the geocentre's position from the Sun, in the ITRF
	greenwich   float64 // Greenwich apparent sidereal time
	ut1MinusUTC float64
}

// At evaluates all that does not depend on the direction or the site.
func (e *Earth) At(t time.Time) *Epoch {
	day := e.interpolate(t)
	tt := centuries(t)
	pole := poleSeries.at(tt).Scale(mas)
	x, y, origins := pole[0], pole[1], pole[2]
	rotation := rotationAngle(t, day.UT1MinusUTC)

	// IERS Conventions (2010), chapter 5: tilt to the celestial pole, turn with the Earth, tilt to the crust's pole.
	node, tilt := math.Atan2(y, x), math.Asin(min(1, math.Hypot(x, y)))
	turning := frame{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}.
		turned(2, node).turned(1, tilt).turned(2, rotation-node-cioLocator(tt, x, y))
	terrestrial := turning.turned(1, -day.XArcsec*arcsecond).turned(0, -day.YArcsec*arcsecond)

	return &Epoch{
		terrestrial: terrestrial,
		spin:        terrestrial.into(turning[2]).Scale(spinRate / SpeedOfLight),
		velocity:    terrestrial.into(velocitySeries.at(tt)).Scale(1 / SpeedOfLight),
		fromSun:     terrestrial.into(positionSeries.at(tt)).Scale(astronomicalUnit),
		greenwich:   rotation - origins,
		ut1MinusUTC: day.UT1MinusUTC,
	}
}

// cioLocator is s, from the terms above 0.1 mas of the IAU 2006 series for s + XY/2.
func cioLocator(t, x, y float64) float64 {
	sinNode := math.Sin((125.04455501 - 1934.13626197*t) * degree) // the Moon's ascending node
	return (0.094+t*(3.80865+t*(-0.12268-72.57411*t))+(-2.64073+0.74352*t*t)*sinNode)*mas - x*y/2
}

// UT1MinusUTC is the value in use, in seconds.
func (e *Epoch) UT1MinusUTC() float64 { return e.ut1MinusUTC }

// Wavefront returns the ITRF unit vector s for delays: a station at r gets the signal s·(r - site)/c early. It is
// the direction in the geocentre's frame, in which stations' clocks agree, so it has no diurnal aberration.
func (e *Epoch) Wavefront(d Direction, site Vector) Vector {
	if !d.Horizontal {
		site = Vector{}
	}
	return e.Toward(d, site)
}

// Toward returns the ITRF unit vector to the source as the site sees it, without refraction.
func (e *Epoch) Toward(d Direction, site Vector) Vector {
	p := tangent(d.Lon, d.Lat)[2]
	if d.Horizontal {
		return horizon(site).outOf(Vector{p[1], p[0], p[2]})
	}
	return e.observe(e.terrestrial.into(p), site)
}

// observe applies light bending and aberration to a catalogue direction, written in the ITRF.
func (e *Epoch) observe(p, site Vector) Vector {
	fromSun := e.fromSun.Add(site)
	distance := fromSun.Norm()
	fromSun = fromSun.Scale(1 / distance)
	// The floor, 5 arcminutes from the Sun's centre and so well inside its disc, keeps the bending finite.
	nearness := max(1+p.Dot(fromSun), 1e-6)
	return e.aberrate(p.Add(fromSun.across(p).Scale(sunSchwarzschild/(distance*nearness))), site)
}

// aberrate is the Lorentz transformation of a direction into the site's frame.
func (e *Epoch) aberrate(p, site Vector) Vector {
	beta := e.velocity.Add(e.spin.Cross(site))
	inverseGamma := math.Sqrt(1 - beta.Dot(beta))
	return p.Scale(inverseGamma).Add(beta.Scale(1 + p.Dot(beta)/(1+inverseGamma))).unit()
}

// Axes returns the ITRF unit vectors of the uvw frame: w is Toward, v points to ICRS north, and u east.
// For a horizontal direction v points to the ITRF pole, as in pyuvdata's drift scans, so that uvw stands still.
func (e *Epoch) Axes(d Direction, site Vector) (u, v, w Vector) {
	w = e.Toward(d, site)
	if d.Horizontal {
		axes := tangent(w.spherical())
		return axes[0], axes[1], w
	}
	// Aberration turns the sky by up to 20 arcseconds about w, so north is carried through it as a short arc.
	axes := tangent(d.Lon, d.Lat)
	p, step := e.terrestrial.into(axes[2]), e.terrestrial.into(axes[1]).Scale(1e-5)
	v = e.observe(p.Add(step), site).Sub(e.observe(p.Sub(step), site)).across(w).unit()
	return v.Cross(w), v, w
}

// SiderealTime is the local apparent sidereal time, in [0, 2π).
func (e *Epoch) SiderealTime(site Vector) float64 {
	return wrap(e.greenwich + math.Atan2(site[1], site[0]))
}

// Apparent returns what UVH5 stores for a phase centre. SiderealTime less ra is the hour angle about the ITRF pole,
// and the position angle is that of v, from that pole through east: the four together rebuild Axes.
func (e *Epoch) Apparent(d Direction, site Vector) (ra, dec, framePositionAngle float64) {
	_, v, w := e.Axes(d, site)
	lon, dec := w.spherical()
	if !d.Horizontal {
		local := tangent(lon, dec).into(v)
		framePositionAngle = math.Atan2(local[0], local[1])
	}
	return wrap(e.greenwich + lon), dec, framePositionAngle
}

// Horizon returns the azimuth (north through east) and elevation at the site, without refraction.
func (e *Epoch) Horizon(d Direction, site Vector) (az, el float64) {
	if d.Horizontal {
		return wrap(d.Lon), d.Lat
	}
	enu := horizon(site).into(e.Toward(d, site))
	return Vector{enu[1], enu[0], enu[2]}.spherical()
}

// ICRS returns the catalogue direction that d points to at this instant.
func (e *Epoch) ICRS(d Direction, site Vector) Direction {
	if !d.Horizontal {
		return d
	}
	seen := e.Toward(d, site)
	p := seen
	for range 4 { // each pass gains a factor of 10^4, or 500 at the Sun's limb
		p = p.Add(seen.Sub(e.observe(p, site))).unit()
	}
	lon, lat := e.terrestrial.outOf(p).spherical()
	return Direction{Lon: lon, Lat: lat}
}
