package qualify

import (
	"fmt"
	"math"
)

const (
	lightSpeed = 299792458
	degree     = math.Pi / 180

	longitude, latitude = 6.87, 52.91 // of the test array, in degrees
)

// vector is east, north and up.
type vector [3]float64

func site() object { return object{"longitude": longitude, "latitude": latitude, "height_m": 50} }

// spiral places a station of an array that has no symmetry and is about 700 m wide.
func spiral(station int) vector {
	sin, cos := math.Sincos(2.4 * float64(station))
	radius := 40 + 44*float64(station)
	return vector{radius * cos, radius * sin, float64(station%3) - 1}
}

func placed(station int) object { return object{"enu_m": spiral(station)} }

// towards is a station's delay for a source in some direction.
func towards(s vector, station int) delay {
	r := spiral(station)
	return delay{(s[0]*r[0] + s[1]*r[1] + s[2]*r[2]) / lightSpeed}
}

func horizontal(azimuthDeg, elevationDeg float64) vector {
	az, el := azimuthDeg*degree, elevationDeg*degree
	return vector{math.Cos(el) * math.Sin(az), math.Cos(el) * math.Cos(az), math.Sin(el)}
}

// equatorial is the direction of a right ascension and declination some seconds after J2000. It leaves out
// nutation and aberration, which come to about half an arcminute.
func equatorial(raDeg, decDeg, seconds float64) vector {
	const siderealDeg, degPerSecond = 280.46061837, 360.98564736629 / 86400
	hourAngle := (siderealDeg + degPerSecond*seconds + longitude - raDeg) * degree
	sinDec, cosDec := math.Sincos(decDeg * degree)
	sinLat, cosLat := math.Sincos(latitude * degree)
	return vector{-cosDec * math.Sin(hourAngle), sinDec*cosLat - cosDec*math.Cos(hourAngle)*sinLat,
		sinDec*sinLat + cosDec*math.Cos(hourAngle)*cosLat}
}

// angle gives the unit, since a small bare right ascension is refused.
func angle(deg float64) string { return fmt.Sprintf("%.9fdeg", deg) }
