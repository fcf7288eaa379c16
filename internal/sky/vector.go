// Package sky turns directions and times into Earth-fixed geometry, and reads the angles, Earth orientation and
// delay polynomials that users supply. Angles are radians and positions ITRF metres, unless a name says otherwise.
// docs/geometry.md gives the model and its accuracy.
package sky

import "math"

// SpeedOfLight is in metres a second.
const SpeedOfLight = 299792458.0

const (
	degree    = math.Pi / 180
	arcsecond = degree / 3600
	mas       = arcsecond / 1000
)

// Vector is a position or direction in right-handed Cartesian axes.
type Vector [3]float64

// Add returns a + b.
func (a Vector) Add(b Vector) Vector { return Vector{a[0] + b[0], a[1] + b[1], a[2] + b[2]} }

// Sub returns a - b.
func (a Vector) Sub(b Vector) Vector { return Vector{a[0] - b[0], a[1] - b[1], a[2] - b[2]} }

// Scale returns k a.
func (a Vector) Scale(k float64) Vector { return Vector{k * a[0], k * a[1], k * a[2]} }

// Dot returns the scalar product.
func (a Vector) Dot(b Vector) float64 { return a[0]*b[0] + a[1]*b[1] + a[2]*b[2] }

// Cross returns a × b.
func (a Vector) Cross(b Vector) Vector {
	return Vector{a[1]*b[2] - a[2]*b[1], a[2]*b[0] - a[0]*b[2], a[0]*b[1] - a[1]*b[0]}
}

// Norm returns the length.
func (a Vector) Norm() float64 { return math.Sqrt(a.Dot(a)) }

func (a Vector) unit() Vector { return a.Scale(1 / a.Norm()) }

// across is the part of a at right angles to the unit vector n.
func (a Vector) across(n Vector) Vector { return a.Sub(n.Scale(a.Dot(n))) }

// spherical returns the longitude, in [0, 2π), and the latitude.
func (a Vector) spherical() (lon, lat float64) {
	return wrap(math.Atan2(a[1], a[0])), math.Atan2(a[2], math.Hypot(a[0], a[1]))
}

// wrap brings an angle into [0, 2π).
func wrap(angle float64) float64 {
	// The second Mod catches a tiny negative angle, which rounds up to a whole turn.
	if angle = math.Mod(angle, 2*math.Pi); angle < 0 {
		return math.Mod(angle+2*math.Pi, 2*math.Pi)
	}
	return angle
}

// frame is three orthonormal axes, written in an outer frame.
type frame [3]Vector

// tangent returns east, north and up at a point of the unit sphere. At a pole, the longitude fixes them.
func tangent(lon, lat float64) frame {
	sinLon, cosLon := math.Sincos(lon)
	sinLat, cosLat := math.Sincos(lat)
	return frame{
		{-sinLon, cosLon, 0},
		{-sinLat * cosLon, -sinLat * sinLon, cosLat},
		{cosLat * cosLon, cosLat * sinLon, sinLat},
	}
}

// into gives an outer vector's components along the axes; outOf is its inverse.
func (f frame) into(v Vector) Vector { return Vector{f[0].Dot(v), f[1].Dot(v), f[2].Dot(v)} }

func (f frame) outOf(v Vector) Vector {
	return f[0].Scale(v[0]).Add(f[1].Scale(v[1])).Add(f[2].Scale(v[2]))
}

// turned rotates the frame anticlockwise about its own axis 0, 1 or 2.
func (f frame) turned(axis int, angle float64) frame {
	sin, cos := math.Sincos(angle)
	i, j := (axis+1)%3, (axis+2)%3
	f[i], f[j] = f[i].Scale(cos).Add(f[j].Scale(sin)), f[j].Scale(cos).Sub(f[i].Scale(sin))
	return f
}
