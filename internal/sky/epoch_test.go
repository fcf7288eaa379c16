package sky

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/skyledger/skyledger/internal/testenv"
)

// promised is the accuracy that docs/geometry.md states.
const promised = 5 * mas

// judgedCase is a line from testdata/judge.py.
type judgedCase struct {
	Finals                                  string
	Time                                    time.Time
	TAI, LST                                float64
	Earth, Geodetic, Site, Toward, Apparent Vector
	Wavefront                               Vector
	ICRS, Horizon                           [2]float64
}

func (c judgedCase) direction() Direction { return Direction{Lon: c.ICRS[0], Lat: c.ICRS[1]} }

func decodeAll[T any](t *testing.T, raw []byte) []T {
	t.Helper()
	var all []T
	for decoder := json.NewDecoder(bytes.NewReader(raw)); decoder.More(); {
		var one T
		if err := decoder.Decode(&one); err != nil {
			t.Fatal(err)
		}
		all = append(all, one)
	}
	if len(all) == 0 {
		t.Fatal("no cases")
	}
	return all
}

func judge[T any](t *testing.T, input []byte, args ...string) []T {
	t.Helper()
	cmd := testenv.Python(t, append([]string{"testdata/judge.py"}, args...)...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return decodeAll[T](t, out)
}

// worstErrors returns a check of an error against its limit, and logs the largest of each kind at the end.
func worstErrors(t *testing.T) func(kind string, size, limit float64, where any) {
	worst := map[string]float64{}
	t.Cleanup(func() {
		for kind, size := range worst {
			t.Logf("worst %s: %.3g", kind, size)
		}
	})
	return func(kind string, size, limit float64, where any) {
		t.Helper()
		worst[kind] = max(worst[kind], math.Abs(size))
		if !(math.Abs(size) <= limit) {
			t.Fatalf("%s is off by %.3g, over %.3g, for %+v", kind, size, limit, where)
		}
	}
}

func separation(a, b Direction) float64 {
	return 2 * math.Asin(tangent(a.Lon, a.Lat)[2].Sub(tangent(b.Lon, b.Lat)[2]).Norm()/2)
}

func turnDifference(a, b float64) float64 { return math.Remainder(a-b, 2*math.Pi) }

func compareWithERFA(t *testing.T, cases []judgedCase) {
	check := worstErrors(t)
	for _, c := range cases {
		angle := func(kind string, size float64) { check(kind+" (mas)", size/mas, promised/mas, c) }
		epoch := FixedEarth(c.Earth[0], c.Earth[1], c.Earth[2]).At(c.Time)
		seen := Direction{true, c.Horizon[0], c.Horizon[1]}
		az, el := epoch.Horizon(c.direction(), c.Site)
		angle("Toward", epoch.Toward(c.direction(), c.Site).Sub(c.Toward).Norm())
		angle("Wavefront", epoch.Wavefront(c.direction(), c.Site).Sub(c.Wavefront).Norm())
		angle("horizontal Toward", epoch.Toward(seen, c.Site).Sub(c.Toward).Norm())
		angle("Horizon", separation(Direction{true, az, el}, seen))
		angle("ICRS", separation(epoch.ICRS(seen, c.Site), c.direction()))
		angle("SiderealTime", turnDifference(epoch.SiderealTime(c.Site), c.LST))
		check("TAIMinusUTC", TAIMinusUTC(c.Time)-c.TAI, 0, c)

		// A micrometre is a thousand roundings of an Earth radius.
		lon, lat, height := Geodetic(c.Site)
		got := Vector{lon * equatorRadius, lat * equatorRadius, height}
		want := Vector{c.Geodetic[0] * equatorRadius, c.Geodetic[1] * equatorRadius, c.Geodetic[2]}
		check("Geodetic (m)", got.Sub(want).Norm(), 1e-6, c)
		check("FromGeodetic (m)", FromGeodetic(c.Geodetic[0], c.Geodetic[1], c.Geodetic[2]).Sub(c.Site).Norm(), 1e-6, c)
	}
}

func TestGeometryMatchesStoredERFAAnswers(t *testing.T) {
	raw, err := os.ReadFile("testdata/erfa.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	compareWithERFA(t, decodeAll[judgedCase](t, raw))
}

func TestGeometryMatchesERFAFrom1972To2100(t *testing.T) {
	compareWithERFA(t, judge[judgedCase](t, nil, "erfa", "3000"))
}

func TestPyuvdataRebuildsAxesFromApparentCoordinates(t *testing.T) {
	type question struct {
		Apparent       [4]float64
		Site, Baseline Vector
	}
	var questions []question
	var ours []Vector
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range 400 {
		site := FromGeodetic(rng.Float64()*7, math.Asin(2*rng.Float64()-1), 100)
		d := Direction{i%4 == 0, rng.Float64() * 7, math.Asin(2*rng.Float64() - 1)}
		if i%10 == 0 {
			d.Lat = math.Copysign(math.Pi/2, d.Lat)
		}
		baseline := Vector{rng.NormFloat64(), rng.NormFloat64(), rng.NormFloat64()}.unit().Scale(2e6)
		epoch := FixedEarth(0.4, 0.3, -0.5).At(time.Unix(1e8+rng.Int64N(4e9), 0))
		u, v, w := epoch.Axes(d, site)
		ra, dec, angle := epoch.Apparent(d, site)
		questions = append(questions, question{[4]float64{ra, dec, angle, epoch.SiderealTime(site)}, site, baseline})
		ours = append(ours, frame{u, v, w}.into(baseline))
	}
	input, err := json.Marshal(questions)
	if err != nil {
		t.Fatal(err)
	}
	theirs, check := judge[Vector](t, input, "uvw"), worstErrors(t)
	for i := range ours {
		// The same rotation is built two ways, so only rounding is left.
		check("uvw (m)", theirs[i].Sub(ours[i]).Norm(), 1e-6, questions[i])
	}
}

func TestRealFinalsFileGivesPyuvdatasCoordinates(t *testing.T) {
	cases, check := judge[judgedCase](t, nil, "iers"), worstErrors(t)
	earth, err := ReadFinals(cases[0].Finals)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		// astropy takes the file's Bulletin B columns, which differ from A by up to 0.2 ms and 1 mas.
		day := earth.interpolate(c.Time)
		check("UT1-UTC (ms)", 1e3*(day.UT1MinusUTC-c.Earth[0]), 0.2, c)
		check("pole (mas)", 1e3*math.Hypot(day.XArcsec-c.Earth[1], day.YArcsec-c.Earth[2]), 1, c)

		// pyuvdata's own limit, 5 ms of time.
		epoch := earth.At(c.Time)
		check("sidereal time (ms)", turnDifference(epoch.SiderealTime(c.Site), c.LST)/(15*mas), 5, c)

		ra, dec, angle := epoch.Apparent(c.direction(), c.Site)
		theirs := Direction{Lon: c.Apparent[0], Lat: c.Apparent[1]}
		check("apparent place (mas)", separation(Direction{Lon: ra, Lat: dec}, theirs)/mas, promised/mas, c)
		// pyuvdata takes the angle at one end of its short arc, which adds up to 1e-5 × angle × tan(dec).
		check("position angle (mas)", turnDifference(angle, c.Apparent[2])*math.Cos(dec)/mas, 10*promised/mas, c)
	}
}

var (
	dwingeloo = Vector{3828560.382, 461472.144, 5063365.024}
	someTime  = time.Date(2023, 8, 14, 5, 30, 0, 0, time.UTC)
)

func TestVPointsToHigherDeclinationAndUToHigherRightAscension(t *testing.T) {
	epoch, check := FixedEarth(0, 0, 0).At(someTime.AddDate(60, 0, 0)), worstErrors(t)
	for _, d := range []Direction{{false, 5, 0.8}, {false, 0, -1.5}, {false, 4, 0}} {
		const step = 1e-7
		u, v, w := epoch.Axes(d, dwingeloo)
		east := epoch.Toward(Direction{false, d.Lon + step/math.Cos(d.Lat), d.Lat}, dwingeloo).Sub(w).unit()
		north := epoch.Toward(Direction{false, d.Lon, d.Lat + step}, dwingeloo).Sub(w).unit()
		// A step along a parallel curves by step tan(dec) / 2, under 1e-6 here.
		check("axes", max(east.Sub(u).Norm(), north.Sub(v).Norm()), 1e-6, d)
	}
}

func TestDriftScanAxesAtTheZenithAreEastNorthUp(t *testing.T) {
	u, v, w := (*Earth)(nil).At(someTime).Axes(Direction{true, 0, math.Pi / 2}, Vector{0, equatorRadius, 0})
	off := u.Sub(Vector{-1, 0, 0}).Norm() + v.Sub(Vector{0, 0, 1}).Norm() + w.Sub(Vector{0, 1, 0}).Norm()
	if off > 1e-14 {
		t.Errorf("got %v %v %v", u, v, w)
	}
}

func TestBendingStaysSmallAtTheSunsCentre(t *testing.T) {
	epoch := (*Earth)(nil).At(someTime)
	lon, lat := epoch.terrestrial.outOf(epoch.fromSun.Scale(-1)).spherical()
	for _, d := range HexRings(Direction{false, lon, lat}, 20, 30*arcsecond) {
		straight := epoch.aberrate(epoch.terrestrial.into(tangent(d.Lon, d.Lat)[2]), dwingeloo)
		if bent := epoch.Toward(d, dwingeloo).Sub(straight).Norm(); !(bent < 6*arcsecond) {
			t.Fatalf("%v is bent by %g arcseconds", d, bent/arcsecond)
		}
	}
}

// Delay polynomials are fitted to differences of directions, so rounding noise would become a false rate.
func TestDirectionsAreSmoothInTime(t *testing.T) {
	check := worstErrors(t)
	at := func(when time.Time) Vector { return (*Earth)(nil).At(when).Toward(Direction{false, 1, 0.3}, dwingeloo) }
	for hour := range 48 {
		when := time.Date(2090, 1, 1, hour, 0, 0, 0, time.UTC)
		curve := at(when.Add(time.Microsecond)).Add(at(when.Add(-time.Microsecond))).Sub(at(when).Scale(2))
		check("second difference", curve.Norm(), 1e-12, when) // 0.01 mm over the Earth's diameter
	}
}

func BenchmarkAt(b *testing.B) {
	for b.Loop() {
		(*Earth)(nil).At(someTime)
	}
}

func BenchmarkToward(b *testing.B) {
	epoch := (*Earth)(nil).At(someTime)
	for b.Loop() {
		epoch.Toward(Direction{false, 1, 0.3}, dwingeloo)
	}
}
