package sky

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func finalsRow(mjd int, x, y, ut1 float64) string {
	return fmt.Sprintf("161230 %5d.00 I %9.6f 0.000030 %9.6f 0.000030  I%10.7f 0.0000100\n", mjd, x, y, ut1)
}

// leapFinals spans the leap second at the end of 2016, which is the end of MJD 57753.
var (
	leapFinals = finalsRow(57752, 0.1, 0.2, -0.406) + finalsRow(57753, 0.1, 0.2, -0.408) +
		finalsRow(57754, 0.2, -0.2, 0.590) + finalsRow(57755, 0.2, -0.2, 0.588) + "17 1 3 57756.00   \n17 1 4 57757.00"
	newYear = time.Date(2017, 1, 1, 0, 0, 0, 0, time.UTC)
)

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input.txt")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFinalsInterpolateAcrossALeapSecond(t *testing.T) {
	earth, err := ReadFinals(writeFile(t, "\ufeff"+strings.ReplaceAll(leapFinals, "\n", "\r\n")))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		offset  time.Duration
		ut1, y  float64
		covered bool
	}{
		{-100 * time.Hour, -0.406, 0.2, false}, {-48 * time.Hour, -0.406, 0.2, true},
		{-12 * time.Hour, -0.409, 0, true},
		{-time.Nanosecond, -0.410, -0.2, true}, {0, 0.590, -0.2, true}, {12 * time.Hour, 0.589, -0.2, true},
		{24 * time.Hour, 0.588, -0.2, true}, {25 * time.Hour, 0.588, -0.2, false},
	} {
		when := newYear.Add(c.offset)
		ut1, y := earth.At(when).UT1MinusUTC(), earth.interpolate(when).YArcsec
		if math.Abs(ut1-c.ut1) > 1e-9 || math.Abs(y-c.y) > 1e-9 || earth.Covers(when) != c.covered {
			t.Errorf("%+v: got %g, %g, %v", c, ut1, y, earth.Covers(when))
		}
	}
}

func TestTrimAndJSONChangeNoResult(t *testing.T) {
	table, err := parseFinals(leapFinals)
	if err != nil {
		t.Fatal(err)
	}
	for _, earth := range []*Earth{table, FixedEarth(0.1, 0.2, 0.3), {}, nil} {
		for hour := -96; hour < 96; hour += 6 {
			from := newYear.Add(time.Duration(hour) * time.Hour)
			to := from.Add(12 * time.Hour)
			raw, err := json.Marshal(earth.Trim(from, to))
			var trimmed Earth
			if err != nil || json.Unmarshal(raw, &trimmed) != nil || len(trimmed.Days) > 3 {
				t.Fatalf("got %s, %v", raw, err)
			}
			for _, when := range []time.Time{from, from.Add(time.Hour), to} {
				if *trimmed.At(when) != *earth.At(when) || trimmed.Covers(when) != earth.Covers(when) {
					t.Fatalf("%s differs from %+v at %v", raw, earth, when)
				}
			}
		}
	}
}

func TestBadFinalsAreRefusedByLine(t *testing.T) {
	row := finalsRow(57752, 0.1, 0.2, 0.3)
	for text, part := range map[string]string{
		"":                              "no row",
		"<html><body>Log in</body>":     "line 1: columns 8-15",
		row + row:                       "line 2: MJD 57752 follows",
		row + row[:63]:                  "line 2: the row ends before UT1-UTC",
		finalsRow(1, math.NaN(), 0, 0):  "polar motion x",
		row + finalsRow(57760, 0, 0, 0): "every day",
		"\x1f\x8b\x08\x00":              "compressed",
	} {
		_, err := ReadFinals(writeFile(t, text))
		wantError(t, text, err, part)
	}
}

func FuzzFinals(f *testing.F) {
	f.Add(leapFinals)
	f.Fuzz(func(t *testing.T, text string) {
		if earth, err := parseFinals(text); err == nil {
			if s := earth.At(newYear).Toward(Direction{}, dwingeloo); !(math.Abs(s.Norm()-1) < 1e-12) {
				t.Fatalf("got %v", s)
			}
		}
	})
}
