// Package keyed reads the values of a recording's text header, and what follows from them alike in DADA and GUPPI.
package keyed

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/stages"
)

var number = regexp.MustCompile(`^[-+]?(\d{1,40}\.?\d{0,40}|\.\d{1,40})([eEdD][-+]?\d{1,2})?$`)

// Header is keys and their values. It keeps the first error that reading them meets.
type Header struct {
	Format   string // its name, for errors
	Values   map[string]string
	Err      error
	Warnings []string
}

// Fail records an error about the header, unless there is one.
func (h *Header) Fail(layout string, values ...any) {
	if h.Err == nil {
		h.Err = fmt.Errorf("its %s header %s", h.Format, fmt.Sprintf(layout, values...))
	}
}

// Warn records a warning.
func (h *Header) Warn(layout string, values ...any) {
	h.Warnings = append(h.Warnings, fmt.Sprintf(layout, values...))
}

// Has reports whether a key has a value.
func (h *Header) Has(key string) bool { return h.Values[key] != "" }

// Word is a key's value in upper case.
func (h *Header) Word(key string) string { return strings.ToUpper(h.Values[key]) }

// Need fails unless every key has a value.
func (h *Header) Need(keys ...string) {
	for _, key := range keys {
		if !h.Has(key) {
			h.Fail("lacks %s", key)
		}
	}
}

// Exact is a key's number, however it is written, or 0.
func (h *Header) Exact(key string) *big.Rat {
	text := cmp.Or(h.Values[key], "0")
	if !number.MatchString(text) {
		h.Fail("has %s %.40q, which is not a number", key, text)
		return new(big.Rat)
	}
	value, _ := new(big.Rat).SetString(strings.NewReplacer("d", "e", "D", "e").Replace(text))
	return value
}

// Float is a key's number, or 0.
func (h *Header) Float(key string) float64 {
	value, _ := h.Exact(key).Float64()
	return value
}

// Int is a key's whole number. One that is absent or outside the limits gives the fallback.
func (h *Header) Int(key string, fallback, least, most int) int {
	if !h.Has(key) {
		return fallback
	}
	value, err := strconv.Atoi(h.Values[key]) // the usual case, in every block's header
	if err != nil {
		if exact := h.Exact(key); exact.IsInt() && exact.Num().IsInt64() {
			value, err = int(exact.Num().Int64()), nil
		}
	}
	if err != nil || value < least || value > most {
		h.Fail("claims %s %.40q, and the limits are the whole numbers from %d to %d", key, h.Values[key], least, most)
		return fallback
	}
	return value
}

// Duration is a key's number of some unit, to the nanosecond.
func (h *Header) Duration(key string, unitNanoseconds *big.Rat) time.Duration {
	ns := h.Exact(key)
	value, err := strconv.ParseInt(ns.Mul(ns, unitNanoseconds).FloatString(0), 10, 64)
	if err != nil {
		h.Fail("claims %s %.40q, which is out of range", key, h.Values[key])
	}
	return time.Duration(value)
}

// MJD is the start of a Modified Julian Day.
func MJD(day int) time.Time { return time.Date(1858, 11, 17+day, 0, 0, 0, 0, time.UTC) }

func (h *Header) digits(key string) int {
	mantissa, _, _ := strings.Cut(h.Word(key), "E")
	return len(strings.Trim(strings.Replace(mantissa, ".", "", 1), "+-0"))
}

// Band names the keys that describe a band of equal channels.
type Band struct {
	Centre, Width, Interval string  // in MHz, MHz, and Unit
	Unit                    float64 // of Interval, in seconds
	Channels                int
	Real                    bool
}

// RateHz is the sample rate of a channel. Where the header has rounded the interval, the band's width gives it.
func (h *Header) RateHz(b Band, s format.Settings) float64 {
	critical := math.Abs(h.Float(b.Width)) * 1e6 / float64(b.Channels)
	if b.Real {
		critical *= 2
	}
	hz := 1 / (h.Float(b.Interval) * b.Unit)
	switch apart := math.Abs(critical/hz - 1); {
	case s.SampleRateHz != 0:
		hz = s.SampleRateHz
	case !(h.Float(b.Interval) > 0) && h.Err == nil:
		h.Err = &format.Unset{Key: "input.sample_rate_hz",
			Reason: fmt.Sprintf("its %s header has no %s above zero", h.Format, b.Interval)}
	case apart < min(1e-3, 5*math.Pow10(-h.digits(b.Interval))) && h.digits(b.Width) <= h.digits(b.Interval):
		hz = critical
	}
	if critical > 0 && math.Abs(critical/hz-1) > 1e-3 {
		h.Warn("its channels are %.10g Hz apart by %s, which does not match %.10g samples a second",
			math.Abs(h.Float(b.Width))*1e6/float64(b.Channels), b.Width, hz)
	}
	return hz
}

// Streams lists the streams [polarisation][channel], given the bit at which each starts.
func (h *Header) Streams(b Band, pols int, start func(channel, pol int) int) []format.Stream {
	centre, width := h.Float(b.Centre)*1e6, h.Float(b.Width)*1e6
	streams := make([]format.Stream, pols*b.Channels)
	for i := range streams {
		s := format.Stream{Channel: i % b.Channels, Pol: i / b.Channels, Inverted: width < 0}
		if centre > 0 && (width != 0 || b.Channels == 1) {
			s.CentreHz = centre + (float64(s.Channel)-float64(b.Channels-1)/2)*width/float64(b.Channels)
		}
		s.Start = start(s.Channel, s.Pol)
		streams[i] = s
	}
	return streams
}

// Clock gives the rate of a recording whose first sample is so many after a start, and what to add to a count of
// samples from that start to make it an index.
func Clock(hz float64, start time.Time, first int64) (rate stages.Rate, shift int64, err error) {
	const maxSeconds = 100 * 365 * 86400
	if rate, err = format.RateOf(hz, start); err != nil {
		return rate, 0, err
	}
	if float64(first)/hz > maxSeconds {
		return rate, 0, fmt.Errorf("its header puts its first sample %.3g s after the observation's start", float64(first)/hz)
	}
	// A rate knows no leap seconds, so its epoch must be after any that have passed.
	if at := rate.Time(first); format.Elapsed(start, at) != at.Sub(start) {
		rate.Epoch = at.Add(at.Sub(start) - format.Elapsed(start, at)).UnixNano()
		return rate, -first, nil
	}
	return rate, 0, nil
}

// FrameSamples is the time steps to hand out at once: enough to be cheap, but brief, and whole runs and words.
func FrameSamples(hz float64, stepBits, run int) int {
	const (
		cheapBits    = 8 * 128 << 10
		cheapSamples = 64
		briefSeconds = 0.01
	)
	n := run
	for n*stepBits%32 != 0 ||
		(n*stepBits < cheapBits || n < cheapSamples && n*stepBits < 8*cheapBits) && float64(2*n) <= briefSeconds*hz {
		n *= 2
	}
	return n
}
