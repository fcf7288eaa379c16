package sky

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"
)

// Earth holds the measured part of the Earth's orientation. Nil or zero means UT1 = UTC and no polar motion.
type Earth struct {
	Days  []EarthDay `json:"days,omitempty"`  // consecutive
	Fixed bool       `json:"fixed,omitempty"` // the only entry stands for all time
}

// EarthDay is the orientation at 0h UTC on one day.
type EarthDay struct {
	MJD         float64 `json:"mjd"`
	UT1MinusUTC float64 `json:"ut1_minus_utc_s"`
	XArcsec     float64 `json:"x_arcsec"`
	YArcsec     float64 `json:"y_arcsec"`
}

// FixedEarth has the same orientation values at every time.
func FixedEarth(ut1MinusUTCSeconds, xpArcsec, ypArcsec float64) *Earth {
	return &Earth{Fixed: true, Days: []EarthDay{{0, ut1MinusUTCSeconds, xpArcsec, ypArcsec}}}
}

func (e *Earth) empty() bool { return e == nil || len(e.Days) == 0 }

// Covers says whether there are values for t: always if fixed, and never if nil or zero.
// Outside a table, its nearest day holds.
func (e *Earth) Covers(t time.Time) bool {
	return !e.empty() && (e.Fixed || mjd(t) >= e.Days[0].MJD && mjd(t) <= e.Days[len(e.Days)-1].MJD)
}

// Trim returns a copy with only the days needed to give the same results between the two times.
func (e *Earth) Trim(from, to time.Time) *Earth {
	if e.empty() {
		return nil
	}
	first := max(e.after(from)-1, 0)
	last := min(max(e.after(to), first), len(e.Days)-1)
	return &Earth{Fixed: e.Fixed, Days: slices.Clone(e.Days[first : last+1])}
}

// after is the index of the first day that starts after t. Whole seconds keep the last instants before a leap
// from rounding into the next day.
func (e *Earth) after(t time.Time) int {
	now := mjd(time.Unix(t.Unix(), 0))
	return sort.Search(len(e.Days), func(i int) bool { return e.Days[i].MJD > now })
}

func (e *Earth) interpolate(t time.Time) EarthDay {
	if e.empty() {
		return EarthDay{}
	}
	i := e.after(t)
	if i == 0 || i == len(e.Days) {
		return e.Days[max(i-1, 0)]
	}
	a, b := e.Days[i-1], e.Days[i]
	part := (unixSeconds(t) - (a.MJD-unixEpochMJD)*daySeconds) / ((b.MJD - a.MJD) * daySeconds)
	// UT1 - UTC drifts by milliseconds a day. A whole second is a leap, which belongs to the day's very end.
	drift := math.Remainder(b.UT1MinusUTC-a.UT1MinusUTC, 1)
	return EarthDay{
		MJD:         mjd(t),
		UT1MinusUTC: a.UT1MinusUTC + part*drift,
		XArcsec:     a.XArcsec + part*(b.XArcsec-a.XArcsec),
		YArcsec:     a.YArcsec + part*(b.YArcsec-a.YArcsec),
	}
}

// ReadFinals reads the Bulletin A columns of an IERS finals file, such as finals2000A.all or finals.daily.
func ReadFinals(path string) (*Earth, error) { return readText(path, parseFinals) }

func parseFinals(text string) (*Earth, error) {
	earth := &Earth{}
	for number, line := range contentLines(text) {
		day, ok, err := parseFinalsRow(line)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w; give an IERS finals file in fixed columns, such as finals2000A.all",
				number, err)
		}
		if !ok {
			continue
		}
		if n := len(earth.Days); n > 0 && day.MJD != earth.Days[n-1].MJD+1 {
			return nil, fmt.Errorf("line %d: MJD %g follows MJD %g; give every day once, in order",
				number, day.MJD, earth.Days[n-1].MJD)
		}
		earth.Days = append(earth.Days, day)
	}
	if earth.empty() {
		return nil, errors.New("no row has UT1-UTC and polar motion; give an IERS finals file, such as finals2000A.all")
	}
	return earth, nil
}

// parseFinalsRow returns false for the rows at the end of a file, which have a date and no values yet.
func parseFinalsRow(line string) (day EarthDay, ok bool, err error) {
	for i, field := range []struct {
		name        string
		first, last int // columns, counted from 1 as the IERS does
		limit       float64
		into        *float64
	}{
		{"the MJD", 8, 15, 1e5, &day.MJD},
		{"polar motion x", 19, 27, 2, &day.XArcsec},
		{"polar motion y", 38, 46, 2, &day.YArcsec},
		{"UT1-UTC", 59, 68, 100, &day.UT1MinusUTC},
	} {
		if len(line) < field.last {
			return day, false, fmt.Errorf("the row ends before %s (columns %d-%d)", field.name, field.first, field.last)
		}
		cell := line[field.first-1 : field.last]
		*field.into, err = strconv.ParseFloat(strings.TrimSpace(cell), 64)
		if err != nil || !(math.Abs(*field.into) <= field.limit) {
			return day, false, fmt.Errorf("columns %d-%d hold %q, not %s", field.first, field.last, cell, field.name)
		}
		if i == 0 && strings.TrimSpace(line[field.last:]) == "" {
			return day, false, nil
		}
	}
	return day, true, nil
}
