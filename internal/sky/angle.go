package sky

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// RightAscension is radians from 0 to 2π. As text, colons and spaces mean hours, and a bare number above 0 and up
// to 24 is refused, since it could be hours or degrees.
type RightAscension float64

// Latitude is a declination or elevation, in radians from -π/2 to π/2. As text, it is degrees unless it has a unit.
type Latitude float64

// Angle is any other angle, in radians. As text, it is degrees unless it has a unit.
type Angle float64

// UnmarshalText reads 08h13m36s, 08:13:36, 08 13 36, 8.2h, 123.4deg, 123d24m or 2.15rad.
func (a *RightAscension) UnmarshalText(text []byte) error {
	w, err := parseAngle(string(text), hours)
	switch {
	case err != nil:
	case w.bare && w.value > 0 && w.value <= 24:
		return fmt.Errorf("the right ascension %.40q could be hours or degrees: write %[2]gh or %[2]gdeg",
			text, w.value)
	case w.radians() < 0 || w.radians() > 2*math.Pi:
		err = errors.New("it is outside 0 to 24h (360deg)")
	default:
		*a = RightAscension(w.radians())
		return nil
	}
	return fmt.Errorf("%.40q is not a right ascension: %w; write it like 08h13m36s, 08:13:36 or 123.4deg", text, err)
}

// UnmarshalText reads +48d12m00s, 48:12:00, -00d24m, 48°12′00″, 48.2 or 0.84rad.
func (a *Latitude) UnmarshalText(text []byte) error {
	w, err := parseAngle(string(text), degrees)
	switch {
	case err != nil:
	case w.unit == hours:
		err = errors.New("it is in hours, as a right ascension would be")
	case math.Abs(w.radians()) > math.Pi/2:
		err = errors.New("it is outside -90 to 90 degrees")
	default:
		*a = Latitude(w.radians())
		return nil
	}
	return fmt.Errorf("%.40q is not a declination, latitude or elevation: %w; write it like +48d12m00s, -00:24:00 "+
		"or 48.2deg", text, err)
}

// UnmarshalText reads what Latitude does, at any size, and hours; also 2arcmin, 30arcsec and 5mas.
func (a *Angle) UnmarshalText(text []byte) error {
	w, err := parseAngle(string(text), degrees)
	if err != nil {
		return fmt.Errorf("%.40q is not an angle: %w; write it like 1.5deg, 1d30m, 2arcmin or 30arcsec", text, err)
	}
	*a = Angle(w.radians())
	return nil
}

// MarshalText writes text that reads back to the same bits.
func (a RightAscension) MarshalText() ([]byte, error) { return formatAngle(float64(a)) }

// MarshalText writes text that reads back to the same bits.
func (a Latitude) MarshalText() ([]byte, error) { return formatAngle(float64(a)) }

// MarshalText writes text that reads back to the same bits.
func (a Angle) MarshalText() ([]byte, error) { return formatAngle(float64(a)) }

// formatAngle prefers degrees, and falls back on radians for the values that no number of degrees gives exactly.
func formatAngle(angle float64) ([]byte, error) {
	if math.IsNaN(angle) || math.IsInf(angle, 0) {
		return nil, fmt.Errorf("the angle %g is not finite", angle)
	}
	for _, digits := range []int{15, 16, 17} {
		text := fmt.Sprintf("%.*gdeg", digits, angle/degree)
		if w, err := parseAngle(text, degrees); err == nil && w.radians() == angle {
			return []byte(text), nil
		}
	}
	return fmt.Appendf(nil, "%grad", angle), nil
}

// angleUnit is how many of a unit make half a turn. Dividing by it keeps 90deg, 6h and 5400arcmin exactly π/2.
type angleUnit float64

const (
	radians         angleUnit = math.Pi
	hours           angleUnit = 12
	degrees         angleUnit = 180
	arcminutes                = 60 * degrees
	arcseconds                = 60 * arcminutes
	milliarcseconds           = 1000 * arcseconds
)

// writtenAngle is an angle in the unit of its first field.
type writtenAngle struct {
	value float64
	unit  angleUnit
	bare  bool // one number with no unit, taken as degrees
}

func (w writtenAngle) radians() float64 {
	if w.unit == radians {
		return w.value
	}
	return w.value / float64(w.unit) * math.Pi
}

func unitNamed(name string) (angleUnit, bool) {
	switch name {
	case "h", "hr", "hour", "hours":
		return hours, true
	case "d", "deg", "degree", "degrees":
		return degrees, true
	case "rad", "radian", "radians":
		return radians, true
	case "arcmin", "arcminute", "arcminutes", "'":
		return arcminutes, true
	case "arcsec", "arcsecond", "arcseconds", `"`:
		return arcseconds, true
	case "mas":
		return milliarcseconds, true
	}
	return 0, false
}

const (
	maxAngleBytes = 100
	decimal       = `(\d+\.?\d*|\.\d+)`
)

var (
	angleSigns = strings.NewReplacer("−", "-", "–", "-", "°", "d", "º", "d", "ʰ", "h", "ᵐ", "m", "ˢ", "s",
		"′′", `"`, "''", `"`, "′", "'", "’", "'", "″", `"`, "”", `"`)
	oneField = regexp.MustCompile(`^((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) ?([a-z'"]*)$`)
	// Both capture the whole units, their name, the minutes and the seconds.
	markedFields = regexp.MustCompile(`^(\d+) ?(h|d|deg) ?` + decimal + `(?: ?[m'](?: ?` + decimal + ` ?[s"]?)?)?$`)
	plainFields  = regexp.MustCompile(`^(\d+)()[: ]` + decimal + `(?:[: ]` + decimal + `)?$`)
)

// parseAngle reads any spelling. Fields parted by colons or spaces start with the unit plain.
func parseAngle(text string, plain angleUnit) (writtenAngle, error) {
	if len(text) > maxAngleBytes {
		return writtenAngle{}, fmt.Errorf("it is over %d bytes long", maxAngleBytes)
	}
	text = strings.Join(strings.Fields(angleSigns.Replace(strings.ToLower(text))), " ")
	// The sign is taken off first, because it belongs to the whole angle, even when the first field is 00.
	text, negative := strings.CutPrefix(text, "-")
	if !negative {
		text = strings.TrimPrefix(text, "+")
	}
	w, err := parseMagnitude(strings.TrimSpace(text), plain)
	if negative {
		w.value = -w.value
	}
	return w, err
}

func parseMagnitude(text string, plain angleUnit) (writtenAngle, error) {
	if m := oneField.FindStringSubmatch(text); m != nil {
		value, err := strconv.ParseFloat(m[1], 64)
		if err != nil {
			return writtenAngle{}, errors.New("the number is too large")
		}
		if m[2] == "" {
			return writtenAngle{value, degrees, true}, nil
		}
		unit, ok := unitNamed(m[2])
		if !ok {
			return writtenAngle{}, fmt.Errorf("%q is none of the units h, deg, arcmin, arcsec, mas and rad", m[2])
		}
		return writtenAngle{value: value, unit: unit}, nil
	}
	m := markedFields.FindStringSubmatch(text)
	if m == nil {
		m = plainFields.FindStringSubmatch(text)
	}
	if m == nil {
		return writtenAngle{}, errors.New("its form is not known")
	}
	unit, ok := unitNamed(m[2])
	if !ok {
		unit = plain
	}
	// The patterns admit only short decimals, so the one failure is absent seconds, which read as 0.
	whole, _ := strconv.ParseFloat(m[1], 64)
	minutes, _ := strconv.ParseFloat(m[3], 64)
	seconds, _ := strconv.ParseFloat(m[4], 64)
	switch {
	case minutes >= 60 || seconds >= 60:
		return writtenAngle{}, errors.New("minutes and seconds must be under 60")
	case m[4] != "" && strings.Contains(m[3], "."):
		return writtenAngle{}, errors.New("only the last field may have a fraction")
	}
	return writtenAngle{value: (whole*3600 + minutes*60 + seconds) / 3600, unit: unit}, nil
}
