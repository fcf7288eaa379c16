package array

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/sky"
)

// Resolve makes the array of an observation with so many subbands. It reads the files of Earth orientation and
// delays. Every error is a *config.Error. What depends on the time of the observation is left to Review.
func Resolve(cfg *config.Config, subbands int) (*Array, error) {
	a := new(Array)
	steps := []func(*config.Config) error{a.place, a.orient, func(cfg *config.Config) error {
		return a.point(cfg, subbands)
	}, a.form}
	for _, step := range steps {
		if err := step(cfg); err != nil {
			return nil, err
		}
	}
	if cfg.Correlator.Enabled && slices.Contains(cfg.Output.Visibilities, "uvh5") {
		if err := a.needPositions(cfg, "uvh5 output"); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func (a *Array) place(cfg *config.Config) error {
	var origin sky.Vector // of local offsets
	if cfg.Reference != nil {
		a.Reference, origin = *cfg.Reference, *cfg.Reference
		if err := sky.OnEarth(a.Reference); err != nil {
			return cfg.Errorf("reference_itrf_m", "%w", err)
		}
	}
	if s := cfg.Site; s != nil {
		origin = sky.FromGeodetic(float64(*s.Longitude), float64(*s.Latitude), s.HeightMetres)
		a.Reference = cmp.Or(a.Reference, origin)
	}
	a.Located = true
	var mean sky.Vector
	for i, s := range cfg.Stations {
		station, key := Station{Name: s.Name, ClockOffsetSeconds: float64(s.ClockOffset)}, ""
		switch {
		case s.ITRF != nil:
			station.ITRF, key = *s.ITRF, "itrf_m"
		case s.ENU != nil:
			station.ITRF, key = sky.FromENU(origin, *s.ENU), "enu_m"
		default:
			a.Located = false
		}
		if err := sky.OnEarth(station.ITRF); err != nil && key != "" {
			return cfg.Errorf(config.StationKey(i, key), "%s: %w", s.Name, err)
		}
		a.Stations = append(a.Stations, station)
		mean = mean.Add(station.ITRF.Scale(1 / float64(len(cfg.Stations))))
	}
	if a.Located && a.Reference == (sky.Vector{}) {
		a.Reference = mean
		if sky.OnEarth(mean) != nil { // the mean of distant stations lies underground
			lon, lat, _ := sky.Geodetic(mean)
			a.Reference = sky.FromGeodetic(lon, lat, 0)
		}
	}
	return nil
}

func (a *Array) needPositions(cfg *config.Config, what string) error {
	for i, s := range a.Stations {
		if s.ITRF == (sky.Vector{}) {
			return cfg.Errorf(config.StationKey(i, "itrf_m"), "%s has no position, which %s needs; give itrf_m, or enu_m "+
				"and a site", s.Name, what)
		}
	}
	return nil
}

func (a *Array) orient(cfg *config.Config) (err error) {
	switch e := cfg.Earth; {
	case e.Finals != "":
		if a.Earth, err = sky.ReadFinals(e.Finals); err != nil {
			return cfg.Errorf("earth.finals", "%w", err)
		}
	case e.UT1MinusUTCSeconds != nil || e.PolarMotionArcsec != nil:
		pole := cmp.Or(e.PolarMotionArcsec, new([2]float64))
		a.Earth = sky.FixedEarth(*cmp.Or(e.UT1MinusUTCSeconds, new(float64)), pole[0], pole[1])
	}
	return nil
}

func (a *Array) point(cfg *config.Config, subbands int) error {
	pointings, keys := cfg.AllPointings()
	if len(pointings) == 0 {
		pointings, keys = []config.Pointing{{}}, []string{"pointing"}
	}
	owners := make([]string, subbands)
	for i, given := range pointings {
		p := Pointing{Title: given.Name, Direction: given.Sky(), DelaysFile: given.Delays, key: keys[i],
			Subbands: slices.Sorted(slices.Values(given.Subbands))}
		if p.Title == "" {
			p.Title = fmt.Sprintf("pointing-%d", i)
		}
		p.Name = safeName(p.Title)
		if j := slices.IndexFunc(a.Pointings, func(q Pointing) bool { return strings.EqualFold(q.Name, p.Name) }); j >= 0 {
			return cfg.Errorf(p.key+".name", "%q would share its files' names with %s; give each pointing its own name",
				p.Title, keys[j])
		}
		if err := cmp.Or(p.claim(cfg, owners), a.model(cfg, &p)); err != nil {
			return err
		}
		a.Pointings = append(a.Pointings, p)
	}
	if i := slices.Index(owners, ""); i >= 0 {
		return cfg.Errorf(keys[0]+".subbands", "subband %d has no pointing; each of 0 to %d needs one", i, subbands-1)
	}
	return nil
}

// claim makes the pointing the owner of its subbands.
func (p *Pointing) claim(cfg *config.Config, owners []string) error {
	if len(p.Subbands) == 0 {
		for subband := range owners {
			p.Subbands = append(p.Subbands, subband)
		}
	}
	for _, subband := range p.Subbands {
		switch {
		case subband >= len(owners):
			return cfg.Errorf(p.key+".subbands", "there is no subband %d; give positions in the observation's list, "+
				"0 to %d, not the stations' numbers", subband, len(owners)-1)
		case owners[subband] != "":
			return cfg.Errorf(p.key+".subbands", "subband %d already belongs to %q; each has one pointing",
				subband, owners[subband])
		}
		owners[subband] = p.Title
	}
	return nil
}

// model finds what the pointing's delays are computed from.
func (a *Array) model(cfg *config.Config, p *Pointing) (err error) {
	if p.DelaysFile == "" {
		if p.Direction == nil {
			return nil
		}
		return a.needPositions(cfg, fmt.Sprintf("the pointing %q", p.Title))
	}
	if p.polynomials, err = sky.ReadPolynomials(p.DelaysFile); err != nil {
		return cfg.Errorf(p.key+".delays", "%w", err)
	}
	known := p.polynomials.Stations()
	for _, s := range a.Stations {
		if !slices.Contains(known, s.Name) {
			return cfg.Errorf(p.key+".delays", "%s has no rows for %s; every station needs some, if only of zeros",
				p.DelaysFile, s.Name)
		}
	}
	return nil
}
