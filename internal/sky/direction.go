package sky

import "math"

// Direction is an ICRS right ascension and declination or, if Horizontal, an azimuth (north through east) and
// elevation at the site.
type Direction struct {
	Horizontal bool
	Lon, Lat   float64
}

// HexRings returns 1 + 3 rings (rings + 1) directions on a hexagonal grid: the centre, then each ring, from its
// corner towards higher Lat round through higher Lon. Distances and bearings from the centre are exact on the sphere.
func HexRings(centre Direction, rings int, spacing float64) []Direction {
	axes := tangent(centre.Lon, centre.Lat)
	corner := func(side int) Vector {
		sin, cos := math.Sincos(float64(side) * math.Pi / 3)
		return axes.outOf(Vector{sin, cos, 0})
	}
	all := []Direction{centre}
	for ring := 1; ring <= rings; ring++ {
		for side := range 6 {
			for step := range ring {
				offset := corner(side).Scale(float64(ring - step)).Add(corner(side + 1).Scale(float64(step)))
				sin, cos := math.Sincos(offset.Norm() * spacing)
				lon, lat := axes[2].Scale(cos).Add(offset.unit().Scale(sin)).spherical()
				all = append(all, Direction{centre.Horizontal, lon, lat})
			}
		}
	}
	return all
}
