package steering

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/sky"
	"github.com/skyledger/skyledger/kernels"
)

// The commands.
const (
	Point  = "point"
	Gains  = "gains"
	Flag   = "flag"
	Unflag = "unflag"
)

// Change is what an operator asks for.
type Change struct {
	Command string `json:"command"`
	// At is the earliest data time for it. Zero asks for the next boundary, and in a stored change is the start.
	At time.Time `json:"at,omitzero"`

	Pointing  string `json:"pointing,omitempty"` // its name; needed where there are several
	RA        string `json:"ra,omitempty"`
	Dec       string `json:"dec,omitempty"`
	Azimuth   string `json:"azimuth,omitempty"`
	Elevation string `json:"elevation,omitempty"`

	Stations []string `json:"stations,omitempty"`
	Gains    string   `json:"gains,omitempty"` // the text of a gains file, which replaces all gains
}

// prepared is a change that has been checked, and costs little to apply.
type prepared struct {
	Change
	what string // in words
	step int64  // that it takes effect in, once the origin is known
	due  int64  // the step of a late change on other nodes, by which it counts as a scan

	index       int // of the pointing
	pointing    array.Pointing
	calibration []*kernels.Calibration
	stations    []int
}

func (s *Steering) prepare(c Change) (p *prepared, err error) {
	p = &prepared{Change: c}
	if !c.At.IsZero() && (c.At.Unix() < 0 || c.At.Year() > 2261) {
		return nil, fmt.Errorf("the time %s is outside the years 1970 to 2261", stamp(c.At))
	}
	switch c.Command {
	case Point:
		d, err := c.direction()
		if err != nil {
			return nil, err
		}
		p.index, p.pointing, err = s.o.Array.Aim(c.Pointing, *d)
		p.what = fmt.Sprintf("the pointing %q turns to %s", p.pointing.Title, Describe(*d))
		return p, err
	case Gains:
		if p.calibration, err = array.Recalibration(s.o.Config, s.o.Observation, c.Gains); err != nil {
			return nil, fmt.Errorf("the gains: %w", err)
		}
		p.what = "new gains hold"
	case Flag, Unflag:
		if len(c.Stations) == 0 {
			return nil, fmt.Errorf("name the stations to %s", c.Command)
		}
		for _, name := range c.Stations {
			station := s.o.Config.StationIndex(name)
			if station < 0 {
				return nil, fmt.Errorf("no station is named %.80q; the stations are %s", name,
					strings.Join(s.o.Observation.Stations, ", "))
			}
			p.stations = append(p.stations, station)
		}
		p.what = strings.Join(c.Stations, ", ") + " " + c.Command + "ged"
	default:
		return nil, fmt.Errorf("there is no change %.80q; there are point, gains, flag and unflag", c.Command)
	}
	return p, nil
}

func (c Change) direction() (*sky.Direction, error) {
	var d config.Direction
	var err error
	switch {
	case c.RA != "" && c.Dec != "" && c.Azimuth+c.Elevation == "":
		d.RA, d.Dec = new(sky.RightAscension), new(sky.Latitude)
		err = cmp.Or(d.RA.UnmarshalText([]byte(c.RA)), d.Dec.UnmarshalText([]byte(c.Dec)))
	case c.Azimuth != "" && c.Elevation != "" && c.RA+c.Dec == "":
		d.Azimuth, d.Elevation = new(sky.Angle), new(sky.Latitude)
		err = cmp.Or(d.Azimuth.UnmarshalText([]byte(c.Azimuth)), d.Elevation.UnmarshalText([]byte(c.Elevation)))
		if math.Abs(float64(*d.Azimuth)) > 2*math.Pi {
			err = errors.New("the azimuth is beyond 360 degrees; give degrees from north through east")
		}
	default:
		err = errors.New("give either ra and dec, or azimuth and elevation")
	}
	return d.Sky(), err
}

// Describe gives a direction in words.
func Describe(d sky.Direction) string {
	format := "ra %.5f deg, dec %+.5f deg"
	if d.Horizontal {
		format = "azimuth %.5f deg, elevation %.5f deg"
	}
	return fmt.Sprintf(format, d.Lon*180/math.Pi, d.Lat*180/math.Pi)
}

// doubts lists what is wrong with a pointing at a time, short of a reason to refuse it.
func (s *Steering) doubts(p *prepared, t time.Time) []string {
	if p.Command != Point {
		return nil
	}
	doubts := s.o.Model.For(s.o.Array.With(p.index, p.pointing)).Warnings(&s.o.Observation.Plan)
	if degrees := s.o.Array.ElevationDegrees(*p.pointing.Direction, t); degrees < 0 {
		doubts = append(doubts, fmt.Sprintf("the direction is %.1f degrees below the horizon at %s", -degrees, stamp(t)))
	}
	return doubts
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
