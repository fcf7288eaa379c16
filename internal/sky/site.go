package sky

import (
	"fmt"
	"math"
)

// The WGS84 ellipsoid, and the heights above it at which a station may stand, in metres.
const (
	equatorRadius = 6378137.0
	flattening    = 1 / 298.257223563
	eccentricity2 = flattening * (2 - flattening)
	lowestSite    = -1000.0
	highestSite   = 10000.0
)

// Geodetic returns the WGS84 longitude (east, -π to π), latitude, and height in metres.
func Geodetic(site Vector) (lon, lat, height float64) {
	p := math.Hypot(site[0], site[1])
	// The normal meets the axis below the centre by e² N sin(lat). Each pass gains a factor e², about 1/150.
	z := site[2] / (1 - eccentricity2)
	for range 5 {
		if z != 0 {
			sin := z / math.Sqrt(p*p+z*z)
			z = site[2] + eccentricity2*normalRadius(sin)*sin
		}
	}
	lat = math.Atan2(z, p)
	return math.Atan2(site[1], site[0]), lat, math.Hypot(p, z) - normalRadius(math.Sin(lat))
}

func normalRadius(sinLat float64) float64 {
	return equatorRadius / math.Sqrt(1-eccentricity2*sinLat*sinLat)
}

// FromGeodetic is the inverse of Geodetic.
func FromGeodetic(lon, lat, height float64) Vector {
	up := tangent(lon, lat)[2]
	n := normalRadius(up[2])
	return up.Scale(n + height).Sub(Vector{0, 0, eccentricity2 * n * up[2]})
}

// FromENU returns the ITRF position that lies east, north and up from the site by enu metres.
func FromENU(site, enu Vector) Vector { return site.Add(horizon(site).outOf(enu)) }

func horizon(site Vector) frame {
	lon, lat, _ := Geodetic(site)
	return tangent(lon, lat)
}

// OnEarth refuses a position that is not between 1 km below the ellipsoid and 10 km above it.
func OnEarth(v Vector) error {
	if nearSurface(v) {
		return nil
	}
	where := fmt.Sprintf("the position [%.10g, %.10g, %.10g] is not on the Earth", v[0], v[1], v[2])
	switch r := v.Norm(); {
	case math.IsNaN(r) || math.IsInf(r, 0):
		return fmt.Errorf("%s: give ITRF x, y and z as finite numbers of metres", where)
	case nearSurface(v.Scale(1000)):
		return fmt.Errorf("%s: it looks like kilometres; give ITRF x, y and z in metres", where)
	case r < equatorRadius/2:
		return fmt.Errorf("%s: it looks like a local offset; give ITRF x, y and z in metres from the Earth's centre, "+
			"or give it as east, north and up from a site", where)
	}
	_, _, height := Geodetic(v)
	return fmt.Errorf("%s: its height is %.4g km, outside %g to %g km; check its ITRF x, y and z, in metres",
		where, height/1000, lowestSite/1000, highestSite/1000)
}

func nearSurface(v Vector) bool {
	_, _, height := Geodetic(v)
	return height >= lowestSite && height <= highestSite
}
