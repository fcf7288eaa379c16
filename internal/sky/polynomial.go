package sky

import (
	"math"
	"slices"
	"sort"
	"time"
)

// joinTolerance is how far rows may overlap or fall short of each other through the rounding of printed times.
const joinTolerance = time.Millisecond

// Polynomials is a delay model computed elsewhere. It never changes, so goroutines may share it.
type Polynomials struct {
	stations          []string
	rows              map[string][]delayRow // in order of time
	maxDelay, maxRate float64
}

type delayRow struct {
	line       int
	start, end time.Time
	delay      polynomial // seconds, in powers of seconds since start
}

// Stations lists the names in the order of their first rows.
func (p *Polynomials) Stations() []string { return slices.Clone(p.stations) }

// Span is the start of a station's first row and the end of its last; there may be gaps between.
// Both are zero for an unknown station.
func (p *Polynomials) Span(station string) (from, to time.Time) {
	rows := p.rows[station]
	if len(rows) == 0 {
		return from, to
	}
	return rows[0].start, rows[len(rows)-1].end
}

// Delay is how early the station gets the signal at t. Where no row holds t, the nearest is extrapolated and ok is
// false. An unknown station gives 0 and false.
func (p *Polynomials) Delay(station string, t time.Time) (seconds float64, ok bool) {
	rows := p.rows[station]
	if len(rows) == 0 {
		return 0, false
	}
	next := sort.Search(len(rows), func(i int) bool { return rows[i].start.After(t) })
	row := rows[max(next-1, 0)]
	if next < len(rows) && rows[next].start.Sub(t) < t.Sub(row.end) {
		row = rows[next]
	}
	ok = row.start.Sub(t) <= joinTolerance && t.Sub(row.end) <= joinTolerance
	return row.delay.at(t.Sub(row.start).Seconds()), ok
}

// Gaps lists the parts of [from, to) for which Delay would extrapolate a station's rows.
func (p *Polynomials) Gaps(station string, from, to time.Time) (gaps [][2]time.Time) {
	rows := p.rows[station]
	first := sort.Search(len(rows), func(i int) bool { return rows[i].end.Add(joinTolerance).After(from) })
	for _, row := range rows[first:] {
		start := row.start.Add(-joinTolerance)
		if !start.Before(to) {
			break
		}
		if from.Before(start) {
			gaps = append(gaps, [2]time.Time{from, start})
		}
		from = row.end.Add(joinTolerance)
	}
	if from.Before(to) {
		gaps = append(gaps, [2]time.Time{from, to})
	}
	return gaps
}

// Bounds limits the size of the delay (seconds) and of its rate (seconds a second) within all rows.
// Each is at most 2% above the true maximum, and never below it.
func (p *Polynomials) Bounds() (maxAbsDelay, maxAbsRate float64) { return p.maxDelay, p.maxRate }

// polynomial holds coefficients from the constant upwards.
type polynomial []float64

func (p polynomial) at(x float64) float64 {
	sum := 0.0
	for _, c := range slices.Backward(p) {
		sum = sum*x + c
	}
	return sum
}

func (p polynomial) derivative() polynomial {
	var d polynomial
	for power := 1; power < len(p); power++ {
		d = append(d, float64(power)*p[power])
	}
	return d
}

// bound limits |p| from 0 to width. Among m + 1 Chebyshev points, a polynomial of order n reaches at least
// cos(nπ/2m) of its maximum.
func (p polynomial) bound(width float64) float64 {
	const pointsPerOrder = 8
	largest := max(math.Abs(p.at(0)), math.Abs(p.at(width)))
	if len(p) <= 2 {
		return largest
	}
	m := pointsPerOrder * (len(p) - 1)
	for i := 1; i < m; i++ {
		largest = max(largest, math.Abs(p.at(width*(1-math.Cos(math.Pi*float64(i)/float64(m)))/2)))
	}
	return largest / math.Cos(math.Pi/(2*pointsPerOrder))
}
