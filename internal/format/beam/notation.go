package beam

import (
	"fmt"
	"math"
	"time"
)

// UnixMJD is the modified Julian date of 1970-01-01.
const UnixMJD = 40587

// MJD splits a time into its modified Julian day and the time since midnight, UTC.
func MJD(t time.Time) (day int64, since time.Duration) {
	midnight := t.Truncate(24 * time.Hour)
	return midnight.Unix()/86400 + UnixMJD, t.Sub(midnight)
}

// Angles are rounded to whole ticks before they are split, so that none ends in 60 seconds.
const ticksPerSecond = 100_000

func sexagesimal(ticks int64) string {
	seconds := ticks / ticksPerSecond
	return fmt.Sprintf("%02d:%02d:%02d.%05d", seconds/3600, seconds/60%60, seconds%60, ticks%ticksPerSecond)
}

// FormatRA writes radians as hh:mm:ss.sssss.
func FormatRA(radians float64) string {
	const turn = 86400 * ticksPerSecond
	return sexagesimal((int64(math.Round(radians/(2*math.Pi)*turn))%turn + turn) % turn)
}

// FormatDec writes radians as ±dd:mm:ss.sssss.
func FormatDec(radians float64) string {
	ticks := int64(math.Round(radians / math.Pi * 180 * 3600 * ticksPerSecond))
	if ticks < 0 {
		return "-" + sexagesimal(-ticks)
	}
	return "+" + sexagesimal(ticks)
}
