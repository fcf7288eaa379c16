package sky

import (
	"math"
	"time"
)

const (
	daySeconds     = 86400
	centurySeconds = 36525 * daySeconds
	j2000Unix      = 946728000 // 2000-01-01T12:00:00, on whichever time scale is being counted
	unixEpochMJD   = 40587
	ttMinusTAI     = 32.184

	// The Earth turns 1 + extraTurns times in a day of UT1 (IAU 2000 Resolution B1.8).
	extraTurns   = 0.00273781191135448
	turnsAtJ2000 = 0.7790572732640
	spinRate     = 2 * math.Pi * (1 + extraTurns) / daySeconds
)

// TAIMinusUTC is in seconds. It is 10 before 1972, and keeps its last value, 37, from 2017 on.
func TAIMinusUTC(t time.Time) float64 {
	// The months, as yyyymm, that began just after a leap second (IERS Bulletin C).
	leaps := [...]int{
		197207, 197301, 197401, 197501, 197601, 197701, 197801, 197901, 198001, 198107, 198207, 198307, 198507, 198801,
		199001, 199101, 199207, 199307, 199407, 199601, 199707, 199901, 200601, 200901, 201207, 201507, 201701,
	}
	year, month, _ := t.UTC().Date()
	seconds := 10.0
	for _, leap := range leaps {
		if 100*year+int(month) >= leap {
			seconds++
		}
	}
	return seconds
}

func unixSeconds(t time.Time) float64 { return float64(t.Unix()) + float64(t.Nanosecond())*1e-9 }

func mjd(t time.Time) float64 { return unixEpochMJD + unixSeconds(t)/daySeconds }

// centuries counts Julian centuries of TT from J2000.
func centuries(t time.Time) float64 {
	return (unixSeconds(t) - j2000Unix + TAIMinusUTC(t) + ttMinusTAI) / centurySeconds
}

// rotationAngle is the Earth rotation angle. Whole days are kept apart from the rest, since rounding a date to one
// float64 would put steps into the delays.
func rotationAngle(t time.Time, ut1MinusUTC float64) float64 {
	whole := t.Unix() - j2000Unix
	seconds := float64(whole%daySeconds) + float64(t.Nanosecond())*1e-9 + ut1MinusUTC
	_, turns := math.Modf(turnsAtJ2000 + extraTurns*float64(whole/daySeconds))
	return 2*math.Pi*turns + spinRate*seconds
}
