package config

import (
	"cmp"
	"math"

	"github.com/skyledger/skyledger/internal/sky"
)

// Site is a place on the WGS84 ellipsoid. Loading requires both angles.
type Site struct {
	Longitude    *sky.Angle    `key:"longitude"` // east
	Latitude     *sky.Latitude `key:"latitude"`
	HeightMetres float64       `key:"height_m" min:"-1000" max:"10000"`
}

// Earth gives the Earth's orientation, as fixed values or as an IERS file.
type Earth struct {
	UT1MinusUTCSeconds *float64    `key:"ut1_utc_s" min:"-1" max:"1"`
	PolarMotionArcsec  *[2]float64 `key:"polar_motion_arcsec" min:"-2" max:"2"`
	Finals             string      `key:"finals" path:"file"`
}

// Direction is the keys that give a direction: one pair of them, or neither.
type Direction struct {
	RA        *sky.RightAscension `key:"ra"`
	Dec       *sky.Latitude       `key:"dec"`
	Azimuth   *sky.Angle          `key:"azimuth"`
	Elevation *sky.Latitude       `key:"elevation"`
}

// Sky is the direction, or nil if none is given.
func (d Direction) Sky() *sky.Direction {
	switch {
	case d.RA != nil && d.Dec != nil:
		return &sky.Direction{Lon: float64(*d.RA), Lat: float64(*d.Dec)}
	case d.Azimuth != nil && d.Elevation != nil:
		return &sky.Direction{Horizontal: true, Lon: float64(*d.Azimuth), Lat: float64(*d.Elevation)}
	default:
		return nil
	}
}

// Pointing is what some subbands are phased to: a direction, polynomials, or both.
type Pointing struct {
	Name string `key:"name"`
	Direction
	Delays   string  `key:"delays" path:"file"` // polynomials that replace the geometric model
	Subbands IntList `key:"subbands"`           // positions in the observation's list; empty: all
}

// Calibration names the files of corrections.
type Calibration struct {
	Gains    string `key:"gains" path:"file"`
	Bandpass string `key:"bandpass" path:"file"`
}

// AllPointings lists the pointings and their key paths, whichever way the config gives them.
func (c *Config) AllPointings() (pointings []Pointing, keys []string) {
	if c.Pointing != nil {
		return []Pointing{*c.Pointing}, []string{"pointing"}
	}
	for i := range c.Pointings {
		keys = append(keys, indexPath("pointings", i))
	}
	return c.Pointings, keys
}

func (c *Config) checkPlaces() error {
	switch s := c.Site; {
	case s == nil:
	case s.Longitude == nil || s.Latitude == nil:
		return c.Errorf("site", "needs both a longitude and a latitude")
	case math.Abs(float64(*s.Longitude)) > 2*math.Pi:
		return c.Errorf("site.longitude", "is beyond 360 degrees; give degrees east")
	}
	for i, s := range c.Stations {
		switch key := StationKey(i, "enu_m"); {
		case s.ENU != nil && s.ITRF != nil:
			return c.Errorf(key, "%s has both itrf_m and enu_m; keep one", s.Name)
		case s.ENU != nil && c.Site == nil && c.Reference == nil:
			return c.Errorf(key, "the offset of %s needs an origin; add site or reference_itrf_m", s.Name)
		}
	}
	if e := c.Earth; e.Finals != "" && (e.UT1MinusUTCSeconds != nil || e.PolarMotionArcsec != nil) {
		return c.Errorf("earth.finals", "give either this file, or ut1_utc_s and polar_motion_arcsec")
	}
	return nil
}

func (c *Config) checkDirection(key string, d Direction) error {
	switch {
	case (d.RA != nil || d.Dec != nil) && (d.Azimuth != nil || d.Elevation != nil):
		return c.Errorf(key, "give either ra and dec, or azimuth and elevation")
	case (d.RA == nil) != (d.Dec == nil):
		return c.Errorf(key, "needs both ra and dec")
	case (d.Azimuth == nil) != (d.Elevation == nil):
		return c.Errorf(key, "needs both azimuth and elevation")
	case d.Azimuth != nil && math.Abs(float64(*d.Azimuth)) > 2*math.Pi:
		return c.Errorf(childPath(key, "azimuth"), "is beyond 360 degrees; give degrees from north through east")
	}
	return nil
}

func (c *Config) checkPointings() error {
	if c.Pointing != nil && len(c.Pointings) > 0 {
		blamed, _ := c.clash("pointing", "pointings")
		return c.Errorf(blamed, "give either pointing or pointings")
	}
	pointings, keys := c.AllPointings()
	for i, p := range pointings {
		if err := cmp.Or(c.checkDirection(keys[i], p.Direction), c.checkText(keys[i]+".name", p.Name)); err != nil {
			return err
		}
		switch {
		case p.Sky() == nil && p.Delays == "":
			return c.Errorf(keys[i], "needs ra and dec, azimuth and elevation, or a file of delays")
		case len(pointings) > 1 && len(p.Subbands) == 0:
			return c.Errorf(keys[i], "each of several pointings needs its subbands, as in subbands: [0..161]")
		}
	}
	return nil
}
