package config

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/skyledger/skyledger/internal/sky"
)

// Beamformer holds the settings of the beamformer.
type Beamformer struct {
	Channels        int      `key:"channels" min:"0" max:"4096"` // 0: the top-level ones
	Taps            int      `key:"taps" min:"0" max:"64"`       // likewise
	Stokes          Stokes   `key:"stokes" default:"I"`
	TimeIntegration int      `key:"time_integration" default:"1" min:"1" max:"1048576"` // spectra in a sample
	Stations        []string `key:"stations" most:"1024"`                               // empty: all
	Bits            int      `key:"bits" default:"32" oneof:"32 8"`
	Offsets         bool     `key:"offsets"` // of a parset's beams; loading applies and clears it
	Beams           []Beam   `key:"beams" most:"1152"`
}

// Beam is one beam, or a family of them.
type Beam struct {
	Name string `key:"name"`
	Direction
	Pointing    string    `key:"pointing"` // its name; needed only where there are several
	Incoherent  bool      `key:"incoherent"`
	FlysEye     bool      `key:"flys_eye"`
	Rings       int       `key:"rings" min:"0" max:"17"` // 18 would pass the limit on beams
	RingSpacing sky.Angle `key:"ring_spacing"`
}

// Stokes says what a beam's samples are. Its values are those of kernels.Stokes.
type Stokes string

// The kinds of sample.
const (
	StokesI    Stokes = "I"
	StokesIQUV Stokes = "IQUV"
	Voltages   Stokes = "XY"
)

// UnmarshalText also reads XXYY, which is COBALT's name for voltages.
func (s *Stokes) UnmarshalText(text []byte) error {
	switch word := Stokes(strings.ToUpper(strings.TrimSpace(string(text)))); word {
	case StokesI, StokesIQUV:
		*s = word
	case Voltages, "XXYY", "VOLTAGES":
		*s = Voltages
	default:
		return fmt.Errorf("%s is not one of I, IQUV and XY (voltages)", quote(string(text)))
	}
	return nil
}

func (c *Config) checkBeamformer() error {
	f := c.Beamformer
	switch {
	case f == nil && !c.Correlator.Enabled:
		return c.Errorf("correlator.enabled", "there is nothing to produce; enable the correlator, or add a beamformer")
	case f == nil:
		return nil
	case len(f.Beams) == 0:
		return c.Errorf("beamformer.beams", "at least one is needed, as in beams: [{name: centre}]")
	case f.Offsets:
		return c.Errorf("beamformer.offsets", "is only for the beams of a parset; in a config, give their directions")
	case f.Stokes == Voltages && f.TimeIntegration != 1:
		return c.Errorf("beamformer.time_integration", "voltages cannot be averaged; use 1, or stokes I or IQUV")
	}
	for i, b := range f.Beams {
		if err := c.checkBeam(indexPath("beamformer.beams", i), b); err != nil {
			return err
		}
	}
	return cmp.Or(c.checkChannels("beamformer.channels", f.Channels),
		c.checkStationsExist("beamformer.stations", f.Stations))
}

func (c *Config) checkBeam(key string, b Beam) error {
	switch name := quote(b.Name); {
	case b.Name == "":
		return c.Errorf(key+".name", "every beam needs a name, which names its files")
	case b.Incoherent && b.FlysEye:
		return c.Errorf(key, "%s is both incoherent and flys_eye; list two beams", name)
	case (b.Incoherent || b.FlysEye) && (b.Sky() != nil || b.Rings > 0):
		return c.Errorf(key, "%s looks where its pointing does; only a coherent beam has a direction or rings", name)
	case b.Incoherent && c.Beamformer.Stokes == Voltages:
		return c.Errorf(key, "%s is incoherent, and so has no voltages; use stokes I or IQUV", name)
	case b.Rings > 0 && (b.RingSpacing <= 0 || float64(b.Rings)*float64(b.RingSpacing) > math.Pi/2):
		return c.Errorf(key+".ring_spacing", "the rings of %s need a spacing above 0, such as 5arcmin, and a radius "+
			"of at most 90 degrees", name)
	}
	return c.checkDirection(key, b.Direction)
}
