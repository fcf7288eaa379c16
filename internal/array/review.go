package array

import (
	"fmt"
	"math"
	"time"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/sky"
)

const (
	// longBaselineMetres is where ignoring UT1 - UTC, at its greatest, costs 60 degrees of phase at 150 MHz.
	longBaselineMetres = 5000

	horizonStep = 5 * time.Minute
)

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.999Z") }

// Review checks the array against the time of the observation, before any data is processed. It returns what the
// user should be warned of, or why the observation cannot be made.
func (a *Array) Review(cfg *config.Config, start time.Time) (warnings []error, err error) {
	end := start.Add(cfg.Duration)
	if cfg.Earth.Finals != "" && (!a.Earth.Covers(start) || !a.Earth.Covers(end)) {
		return nil, cfg.Errorf("earth.finals", "%s does not cover the observation, which starts at %s; get a finals "+
			"file that does from the IERS", cfg.Earth.Finals, stamp(start))
	}
	var track []Instant // a day shows every elevation that a source has
	for t := start; t.Before(end) && t.Sub(start) < 24*time.Hour; t = t.Add(horizonStep) {
		track = append(track, a.At(t))
	}
	track = append(track, a.At(end))
	tracked := false
	for _, p := range a.Pointings {
		if station := a.uncovered(&p, start); station != "" {
			return nil, cfg.Errorf(p.key+".delays", "%s has no polynomial for %s at the observation's start, %s",
				p.DelaysFile, station, stamp(start))
		}
		if station := a.uncovered(&p, end); station != "" {
			warnings = append(warnings, cfg.Errorf(p.key+".delays", "%s has no polynomial for %s at the observation's "+
				"end, %s, so its data will be flagged invalid where there is none", p.DelaysFile, station, stamp(end)))
		}
		tracked = tracked || p.polynomials == nil && p.Direction != nil && !p.Direction.Horizontal
		warned := map[string]bool{} // one for each entry of the config, though it may be a thousand beams
		check := func(key, name string, d *sky.Direction) {
			for i := 0; i < len(track) && !warned[key]; i++ {
				if degrees := track[i].elevationDegrees(d); degrees < 0 {
					warned[key] = true
					warnings = append(warnings, cfg.Errorf(key, "%q is %.1f degrees below the horizon at %s; check its "+
						"direction, and the stations' positions", name, -degrees, stamp(track[i].time)))
				}
			}
		}
		check(p.key, p.Title, p.Direction)
		for _, b := range p.Beams {
			if b.Direction != p.Direction {
				check(b.key, b.Name, b.Direction)
			}
		}
	}
	if metres := a.longestBaseline(); tracked && a.Earth == nil && metres > longBaselineMetres {
		warnings = append(warnings, cfg.Errorf("earth", "UT1-UTC and polar motion are taken as zero, which can move "+
			"sources by 14 arcseconds, and baselines reach %.0f km; set earth.finals or earth.ut1_utc_s", metres/1000))
	}
	return warnings, nil
}

// elevationDegrees is NaN where the direction or the site is unknown.
func (at Instant) elevationDegrees(d *sky.Direction) float64 {
	if d == nil || !d.Horizontal && at.array.Reference == (sky.Vector{}) {
		return math.NaN()
	}
	_, elevation := at.epoch.Horizon(*d, at.array.Reference)
	return elevation * 180 / math.Pi
}

// uncovered names a station that a pointing's polynomials have no row for at a time, if there is one.
func (a *Array) uncovered(p *Pointing, t time.Time) string {
	if p.polynomials == nil {
		return ""
	}
	for _, s := range a.Stations {
		if _, ok := p.polynomials.Delay(s.Name, t); !ok {
			return s.Name
		}
	}
	return ""
}

func (a *Array) longestBaseline() (metres float64) {
	for i, s := range a.Stations {
		for _, other := range a.Stations[:i] {
			metres = max(metres, s.ITRF.Sub(other.ITRF).Norm())
		}
	}
	return metres
}

// Notice is something that a reader of the data should know, found as the observation goes on.
type Notice struct {
	Kind    string // delays_extrapolated, delays_resumed, below_horizon or earth_extrapolated
	Message string
}

type topic struct {
	kind     string
	pointing int
}

// watch gives a notice when a condition begins, since the end of a recording is not known beforehand.
type watch struct {
	array    *Array
	duration time.Duration
	raised   map[topic]bool
}

// changed notes whether a condition holds, and reports whether that is new.
func (w *watch) changed(t topic, holds bool) bool {
	was := w.raised[t]
	w.raised[t] = holds
	return was != holds
}

// look examines the cell [from, to) of an observation that began at start.
func (w *watch) look(start, from time.Time, middle Instant, to time.Time, notify func(Notice)) {
	a := w.array
	if end := start.Add(w.duration); w.duration > 0 && end.Before(to) {
		to = end
	}
	say := func(kind, format string, args ...any) { notify(Notice{kind, fmt.Sprintf(format, args...)}) }
	if ended := a.Earth != nil && !a.Earth.Covers(from); w.changed(topic{kind: "earth"}, ended) && ended {
		say("earth_extrapolated", "earth.finals ends before %s; its last values are held from there", stamp(from))
	}
	for i := range a.Pointings {
		p := &a.Pointings[i]
		if low := middle.elevationDegrees(p.Direction) < 0; w.changed(topic{"horizon", i}, low) && low {
			say("below_horizon", "the pointing %q is below the horizon from %s", p.Title, stamp(from))
		}
		for _, t := range []time.Time{from, from.Add(to.Sub(from) / 2), to} {
			switch station := a.uncovered(p, t); {
			case !w.changed(topic{"delays", i}, station != ""):
			case station == "":
				say("delays_resumed", "the polynomials of the pointing %q hold again at %s", p.Title, stamp(t))
			default:
				say("delays_extrapolated", "%s has no polynomial for %s at %s: extrapolated delays may be wrong, "+
					"so any data that it has for the pointing %q outside its rows is flagged invalid",
					p.DelaysFile, station, stamp(t), p.Title)
			}
		}
	}
}
