package config

import (
	"math"
	"testing"

	"github.com/skyledger/skyledger/internal/sky"
)

const pointed = `site: {longitude: 6.87, latitude: 52d54m, height_m: 49}
earth: {ut1_utc_s: 0, polar_motion_arcsec: [0.2, -0.4]}
stations:
  - {name: a, enu_m: [0, 1, 2], clock_offset: -1.2e-6, delay: 6.895us, phase: [90, 1rad], sources: /a}
  - {name: b, enu_m: [0, 0, 0], clock_offset: 0.25ns, delay: [-1ns, 0], sources: /b}
pointings:
  - {name: p, ra: 00:00:00, dec: -00d24m, subbands: [0..1]}
  - {name: q, azimuth: 0, elevation: 90, delays: /d.txt, subbands: 2}
calibration: {gains: /g.csv, bandpass: /b.dat}
correlator: {enabled: false}
beamformer:
  stokes: xxyy
  stations: [b]
  beams: [{name: r, pointing: p, rings: 2, ring_spacing: 5arcmin}]
simulate:
  noise: 0
  sources: [{ra: 1h, dec: 2, power: 3}]
  pulsars: [{ra: 1h, dec: 2, power: 3, period: 1s, width: 1ms, dm: 26.7, epoch: 2024-01-01}]
  tones: [{frequency_hz: 1.5e8, power: 1}]
  damage: [{stations: a, loss: 0.1, from: 1s, to: 2s}]
`

func TestPointedConfigIsReadAndSurvivesBeingWritten(t *testing.T) {
	c := mustLoad(t, pointed)
	a, b := c.Stations[0], c.Stations[1]
	equal(t, []Seconds{a.ClockOffset, b.ClockOffset}, []Seconds{-1.2e-6, 0.25e-9})
	equal(t, [][2]Seconds{a.Delay, b.Delay}, [][2]Seconds{{6.895e-6, 6.895e-6}, {-1e-9, 0}})
	equal(t, a.Phase, [2]sky.Angle{math.Pi / 2, 1})
	equal(t, *c.Pointings[1].Sky(), sky.Direction{Horizontal: true, Lat: math.Pi / 2})
	equal(t, c.Pointings[0].Sky().Lat < 0, true)
	equal(t, c.Output.Beams, []string{"dada"})
	equal(t, mustLoad(t, pointed, "beamformer.stokes=iquv").Output.Beams, []string{"filterbank"})
	for _, set := range []string{"name=x", "output.beams=[]", "beamformer.stokes=I"} {
		checkRoundTrip(t, mustLoad(t, pointed, set), t.TempDir()+"/again.yaml")
	}
}

func TestKeysThatCannotGoTogetherAreRefused(t *testing.T) {
	path := write(t, t.TempDir(), "c.yaml", pointed)
	for set, want := range map[string]string{
		"site=null":                          "needs an origin",
		"site.latitude=null":                 "both a longitude and a latitude",
		"stations.0.itrf_m=[1, 2, 3]":        "keep one",
		"stations.0.clock_offset=-1.5":       "least is -1s",
		"stations.0.delay=[1, 2, 3]":         "exactly 2",
		"earth.finals=f":                     "either this file",
		"pointing={ra: 1h, dec: 0}":          "either pointing or pointings",
		"pointings.0.dec=null":               "both ra and dec",
		"pointings.0.azimuth=3":              "either ra and dec",
		"pointings.0.subbands=[]":            "needs its subbands",
		"pointings.2.name=x":                 "or a file of delays",
		"beamformer=null":                    "nothing to produce",
		"beamformer.beams=[]":                "at least one",
		"beamformer.channels=12":             "8 or 16",
		"beamformer.stokes=Q":                "not one of",
		"beamformer.time_integration=2":      "cannot be averaged",
		"beamformer.stations=[c]":            "no station is named",
		"beamformer.beams.0.ring_spacing=0":  "need a spacing",
		"beamformer.beams.0.flys_eye=true":   "only a coherent beam",
		"beamformer.beams.1.incoherent=true": "needs a name",
		"output.beams=filterbank":            "holds powers",
		"simulate.pulsars.0.width=2s":        "no longer than",
		"simulate.damage.0.to=1s":            "later than from",
	} {
		_, err := Load(path, []string{set})
		wantError(t, err, want)
	}
}
