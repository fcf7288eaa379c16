package sky

import (
	"math"
	"strings"
	"testing"
)

func wantError(t *testing.T, input any, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("%.80v: got error %v, want one with %q", input, err, part)
	}
}

func TestOnEarthGuessesTheMistake(t *testing.T) {
	for _, good := range []Vector{dwingeloo, {0, 0, -6359587}, FromGeodetic(1, 0, -999), FromGeodetic(1, 1, 9999)} {
		if err := OnEarth(good); err != nil {
			t.Error(err)
		}
	}
	for bad, part := range map[Vector]string{
		dwingeloo.Scale(1e-3):     "kilometres",
		{120, -40, 2}:             "local offset",
		{}:                        "local offset",
		{math.NaN(), 0, 0}:        "finite",
		{0, 0, math.Inf(1)}:       "finite",
		FromGeodetic(1, 1, 10100): "10.1 km",
		FromGeodetic(1, 1, -1100): "-1.1 km",
	} {
		wantError(t, bad, OnEarth(bad), part)
	}
}

func TestENUMovesEastNorthAndUp(t *testing.T) {
	check := worstErrors(t)
	for _, lat := range []float64{-0.5, 0.9} {
		site := FromGeodetic(2, lat, 50)
		gotLon, gotLat, height := Geodetic(FromENU(site, Vector{10, 20, 30}))
		moved := Vector{(gotLon - 2) * math.Cos(lat) * equatorRadius, (gotLat - lat) * equatorRadius, height - 50}
		check("offset (m)", moved.Sub(Vector{10, 20, 30}).Norm(), 0.15, lat) // radii of curvature vary by 0.7%
	}
}

func TestHexRingsAreEvenlySpacedAnywhere(t *testing.T) {
	const spacing = 1e-3
	for _, centre := range []Direction{
		{false, 0, 0}, {false, 1, math.Pi / 2}, {true, 6.283, -math.Pi / 2}, {false, 3, 1.57},
	} {
		if got := HexRings(centre, 0, spacing); len(got) != 1 {
			t.Fatalf("no rings gave %v", got)
		}
		all, neighbours := HexRings(centre, 3, spacing), 0
		if len(all) != 37 || all[0] != centre {
			t.Fatalf("%v: got %d directions, first %v", centre, len(all), all[0])
		}
		for i, a := range all {
			if a.Horizontal != centre.Horizontal || a.Lon < 0 || a.Lon >= 2*math.Pi || math.Abs(a.Lat) > math.Pi/2 {
				t.Errorf("%v: direction %d is %v", centre, i, a)
			}
			for _, b := range all[:i] {
				// The sphere shrinks a ring by (3 spacing)² / 6 of its size.
				if apart := separation(a, b) / spacing; math.Abs(apart-1) < 2e-6 {
					neighbours++
				} else if apart < 1.73 {
					t.Errorf("%v and %v are %g spacings apart", a, b, apart)
				}
			}
		}
		if neighbours != 90 { // 9n² + 3n edges
			t.Errorf("%v: got %d pairs of neighbours", centre, neighbours)
		}
	}
}
