package format

import (
	"fmt"
	"math"
	"time"

	"github.com/skyledger/skyledger/internal/sky"
	"github.com/skyledger/skyledger/stages"
)

// Limits on a stream's sample rate.
const (
	MinRateHz = 1
	MaxRateHz = 1e12
)

// RateOf is the simplest fraction that a rate may have been rounded from, with index 0 at a time.
func RateOf(hz float64, epoch time.Time) (stages.Rate, error) {
	const (
		rounding   = 1e-12 // headers give 13 to 16 digits
		maxSeconds = 1 << 31
	)
	if !(hz >= MinRateHz && hz <= MaxRateHz) {
		return stages.Rate{}, fmt.Errorf("a sample rate of %g Hz is outside the limits, %d to %g", hz, MinRateHz, MaxRateHz)
	}
	if year := epoch.Year(); year < 1970 || year > 2200 {
		return stages.Rate{}, fmt.Errorf("its start, in the year %d, is outside the limits, 1970 to 2200", year)
	}
	// The convergents of a continued fraction.
	rate, before := stages.Rate{Samples: int64(hz), Seconds: 1}, stages.Rate{Samples: 1}
	for rest := hz - math.Floor(hz); math.Abs(rate.Hz()/hz-1) > rounding && rest*maxSeconds > float64(rate.Seconds); {
		var whole float64
		whole, rest = math.Modf(1 / rest)
		n := int64(whole)
		rate, before = stages.Rate{Samples: n*rate.Samples + before.Samples, Seconds: n*rate.Seconds + before.Seconds}, rate
	}
	rate.Epoch = epoch.UnixNano()
	return rate, nil
}

// Elapsed is the time that passes between two UTC times, leap seconds included.
func Elapsed(from, to time.Time) time.Duration {
	return to.Sub(from) + time.Duration(sky.TAIMinusUTC(to)-sky.TAIMinusUTC(from))*time.Second
}
