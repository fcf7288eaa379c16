package config

import (
	"encoding"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const decimal = `(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40})(?:[eE][-+]?\d{1,3})?`

var (
	leadingZero  = regexp.MustCompile(`^[-+]?0\d+$`)
	wholeNumber  = regexp.MustCompile(`^([-+]?(?:0|[1-9]\d*))(?:\.00?)?$`) // not 1.000, which may mean a thousand
	realNumber   = regexp.MustCompile(`^[-+]?` + decimal + `$`)
	durationPart = regexp.MustCompile(`^(` + decimal + `)\s*(\pL+)\s*`)
	timeParts    = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:(?:T| +)(\d\d?:\d\d)(:\d\d(?:[.,]\d+)?)?)? *(.*)$`)
)

// isScalar reports whether a value of type t is written as one piece of text.
func isScalar(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Struct, reflect.Slice, reflect.Array, reflect.Map, reflect.Pointer:
		return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
	default:
		return true
	}
}

// setScalar reads text into v, whose type decides what the text means.
func setScalar(v reflect.Value, text string) (err error) {
	trimmed := strings.TrimSpace(text)
	switch p := v.Addr().Interface().(type) {
	case *time.Duration:
		*p, err = parseDuration(trimmed)
		return err
	case *time.Time:
		*p, err = parseTime(trimmed)
		return err
	case encoding.TextUnmarshaler:
		return p.UnmarshalText([]byte(text))
	}
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
		return nil
	case v.Kind() == reflect.Bool:
		return setBool(v, trimmed)
	case leadingZero.MatchString(trimmed):
		return fmt.Errorf("%s could be octal or decimal; remove the leading zero", quote(text))
	case v.CanFloat():
		f, err := strconv.ParseFloat(trimmed, v.Type().Bits())
		if err != nil || !realNumber.MatchString(trimmed) {
			return fmt.Errorf("%s is not a finite number, such as 1.5 or 2e-3", quote(text))
		}
		v.SetFloat(f)
		return nil
	default:
		return setInteger(v, trimmed)
	}
}

func setBool(v reflect.Value, text string) error {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		v.SetBool(true)
	case "false", "no", "off":
		v.SetBool(false)
	default:
		return fmt.Errorf("%s is neither true nor false", quote(text))
	}
	return nil
}

func setInteger(v reflect.Value, text string) error {
	m := wholeNumber.FindStringSubmatch(text)
	if m == nil {
		return fmt.Errorf("%s is not a whole number; write digits only", quote(text))
	}
	if i, err := strconv.ParseInt(m[1], 10, v.Type().Bits()); err == nil && v.CanInt() {
		v.SetInt(i)
	} else if u, err := strconv.ParseUint(m[1], 10, v.Type().Bits()); err == nil && v.CanUint() {
		v.SetUint(u)
	} else {
		return fmt.Errorf("%s is out of range", quote(text))
	}
	return nil
}

// Seconds is a duration that may be negative, or finer than a nanosecond.
type Seconds float64

// UnmarshalText reads a duration, with or without a sign.
func (s *Seconds) UnmarshalText(text []byte) error {
	ns, err := parseNanoseconds(strings.TrimSpace(string(text)))
	if err != nil {
		return err
	}
	seconds, _ := ns.Quo(ns, big.NewRat(1e9, 1)).Float64()
	if math.IsInf(seconds, 0) {
		return fmt.Errorf("%s is out of range for a duration; check its unit", quote(string(text)))
	}
	*s = Seconds(seconds)
	return nil
}

func parseDuration(text string) (time.Duration, error) {
	if strings.HasPrefix(text, "-") {
		return 0, fmt.Errorf("%s is negative; a duration cannot be", quote(text))
	}
	sum, err := parseNanoseconds(text)
	if err != nil {
		return 0, err
	}
	ns, err := strconv.ParseInt(sum.FloatString(0), 10, 64)
	if err != nil || (ns == 0 && sum.Sign() != 0) || sum.Sign() < 0 {
		return 0, fmt.Errorf("%s is out of range for a duration; check its unit", quote(text))
	}
	return time.Duration(ns), nil
}

// parseNanoseconds sums in exact fractions, so that 0.1 is 100 ms to the nanosecond. A bare number is seconds.
func parseNanoseconds(text string) (*big.Rat, error) {
	rest, negative := strings.CutPrefix(strings.ReplaceAll(strings.ToLower(text), "\u2212", "-"), "-")
	if !negative {
		rest = strings.TrimPrefix(rest, "+")
	}
	if realNumber.MatchString(rest) && !leadingZero.MatchString(rest) {
		rest += "s"
	}
	sum := new(big.Rat)
	for previous := time.Duration(math.MaxInt64); ; {
		m := durationPart.FindStringSubmatch(rest)
		if m == nil || durationUnit(m[2]) == 0 || durationUnit(m[2]) >= previous {
			return nil, fmt.Errorf("%s is not a duration; write it like 1.5s, 50ms, 5min or 2h30m", quote(text))
		}
		previous = durationUnit(m[2])
		count, _ := new(big.Rat).SetString(m[1]) // the pattern admits only numbers
		sum.Add(sum, count.Mul(count, big.NewRat(int64(previous), 1)))
		if rest = rest[len(m[0]):]; rest == "" {
			break
		}
	}
	if negative {
		sum.Neg(sum)
	}
	return sum, nil
}

// durationUnit returns 0 for an unknown unit.
func durationUnit(name string) time.Duration {
	switch name {
	case "ns", "nanosecond", "nanoseconds":
		return time.Nanosecond
	case "us", "\u00b5s", "\u03bcs", "microsecond", "microseconds":
		return time.Microsecond
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	default:
		return 0
	}
}

// latestTime is the last instant that int64 nanoseconds hold.
func latestTime() time.Time { return time.Unix(0, math.MaxInt64) }

// parseTime takes no zone name but UTC's: the others are ambiguous, and time.Parse would read them as UTC.
func parseTime(text string) (time.Time, error) {
	if m := timeParts.FindStringSubmatch(strings.ToUpper(text)); m != nil {
		clock, zone := m[2]+m[3], m[4]
		if m[2] == "" {
			clock = "00:00"
		}
		if m[3] == "" {
			clock += ":00"
		}
		if zone == "" || zone == "UTC" || zone == "GMT" {
			zone = "Z"
		}
		for _, layout := range []string{"Z07:00", "Z0700", "Z07"} {
			t, err := time.Parse(time.DateTime+" "+layout, m[1]+" "+clock+" "+zone)
			if err != nil || (m[2] == "" && zone != "Z") {
				continue
			}
			if t.Unix() < 0 || t.After(latestTime()) {
				return time.Time{}, fmt.Errorf("%s is not between 1970-01-01 and 2262-04-11", quote(text))
			}
			return t.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("%s is not a time; write it like 2014-04-18 15:02:00 (UTC) or "+
		"2014-04-18T17:02:00+02:00", quote(text))
}
