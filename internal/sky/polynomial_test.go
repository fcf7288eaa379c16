package sky

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

var polynomialSpellings = []string{
	"Ef,2023-08-14T05:30:00Z,120,1.5e-3,2e-6,-1e-10",
	"\ufeff# model\r\nstation, start (UTC), duration_s, c0, c1, c2\r\n\r\n" +
		"Ef, 2023-08-14 05:30:00, 120, .0015, 2e-6, -1e-10\r\n",
	"station;start;duration_s;c0;c1;c2;c3\r\"Ef\";2023-08-14 05:30;120,0;0,0015;2,0E-06;-1E-10;\r;;;;;;\r",
	"station start duration_s c0 c1 c2\n  Ef\t2023-08-14 05:30:00.000  120 1.5D-03 2D-06 -1D-10 # scan 1, fine\n",
	"Ef 2023-08-14T07:30:00+02:00 120 1.5e-3 2e-6 -1e-10",
}

func TestPolynomialFilesAsPeopleSaveThem(t *testing.T) {
	for _, text := range polynomialSpellings {
		p, err := ReadPolynomials(writeFile(t, text))
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		delay, ok := p.Delay("Ef", someTime.Add(100*time.Second))
		from, to := p.Span("Ef")
		if !ok || math.Abs(delay-1.699e-3) > 1e-18 || !from.Equal(someTime) || to.Sub(from) != 2*time.Minute {
			t.Errorf("%q: got %g, %v, from %v to %v", text, delay, ok, from, to)
		}
	}
}

func TestDelayComesFromTheNearestRow(t *testing.T) {
	p, err := parsePolynomials(`Wb 2023-08-14T05:31:00Z 10 4
		Wb 2023-08-14T05:30:00Z 10.0001 1 0.01
		Wb 2023-08-14T05:30:10Z 9.9999 2
		Ef 2023-08-14T05:30:00Z 10 0
		Wb 2023-08-14T05:30:20Z 10 3`)
	if err != nil || !slices.Equal(p.Stations(), []string{"Wb", "Ef"}) {
		t.Fatal(p, err)
	}
	for _, c := range []struct {
		at, want float64
		ok       bool
	}{
		{-10, 0.9, false}, {0, 1, true}, {5, 1.05, true}, {10, 2, true}, {19.99993, 2, true}, {20, 3, true},
		{44, 3, false}, {46, 4, false}, {70, 4, true}, {71, 4, false},
	} {
		got, ok := p.Delay("Wb", someTime.Add(time.Duration(c.at*1e9)))
		if math.Abs(got-c.want) > 1e-15 || ok != c.ok {
			t.Errorf("%+v: got %g, %v", c, got, ok)
		}
	}
	if delay, rate := p.Bounds(); delay != 4 || rate != 0.01 {
		t.Errorf("the bounds are %g and %g", delay, rate)
	}
	if _, ok := p.Delay("On", someTime); ok {
		t.Error("an unknown station has a delay")
	}
}

func TestBadPolynomialsAreRefusedByLine(t *testing.T) {
	const start = "Ef,2023-08-14T05:30:00Z,"
	for text, part := range map[string]string{
		"station,start,duration_s,c0":          "no delay polynomials",
		"#\n" + start + "120":                  "line 2: the row has only 3",
		"Ef,yesterday,120,0":                   "line 1: the start",
		start + "-1,0":                         "the duration",
		start + "NaN,0":                        "the duration",
		start + "1,0,,0":                       "c1 is",
		start + "1,inf":                        "c0 is",
		start + "1,1500":                       "microseconds",
		start + "1" + strings.Repeat(",0", 14): "order 13",
		start + "1,0\n" + start + "1,0":        "line 2: station \"Ef\" starts 1s before its row on line 1",
		start + "1,\"0":                        "quotation",
		start[2:] + "1,0":                      "no name",
		strings.Repeat("1 ", 3000):             "bytes long",
		"\xff\xfeE\x00f\x00":                   "UTF-8",
	} {
		_, err := ReadPolynomials(writeFile(t, text))
		wantError(t, text, err, part)
	}
}

func TestBoundIsJustAboveTheMaximum(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for range 300 {
		p := make(polynomial, 1+rng.IntN(maxOrder+1))
		for i := range p {
			p[i] = rng.NormFloat64()
		}
		p[0] -= p.at(1) // so that the maximum often lies inside
		largest := 0.0
		for i := range 1001 {
			largest = max(largest, math.Abs(p.at(float64(i)/1000)))
		}
		if got := p.bound(1); got < largest || got > 1.02*largest {
			t.Fatalf("%v: got %g for a maximum of %g", p, got, largest)
		}
	}
}

func FuzzPolynomials(f *testing.F) {
	for _, seed := range polynomialSpellings {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := parsePolynomials(text)
		if err != nil {
			return
		}
		limit, _ := p.Bounds()
		for _, station := range p.Stations() {
			from, to := p.Span(station)
			if delay, ok := p.Delay(station, from); !ok || !to.After(from) || !(math.Abs(delay) <= limit) {
				t.Fatalf("%q: got %g, %v, from %v to %v, limit %g", station, delay, ok, from, to, limit)
			}
		}
	})
}
