// Package array resolves a config into where the stations are and where they look, and from that gives the
// delays and calibration that the kernels apply.
package array

import "github.com/skyledger/skyledger/internal/sky"

// Array is the geometry of an observation. It can be stored as JSON.
type Array struct {
	Stations  []Station
	Located   bool       // every station has a position
	Reference sky.Vector // ITRF metres: r0, and the site of horizontal directions
	Earth     *sky.Earth
	Pointings []Pointing // at least one

	BeamStations []int // those that the beamformer uses, rising
}

// Station is one station.
type Station struct {
	Name               string
	ITRF               sky.Vector // metres
	ClockOffsetSeconds float64
}

// Pointing is a direction that some subbands are phased to.
type Pointing struct {
	Name      string         // safe in a file's name
	Title     string         // the name as the config gives it, for headers
	Direction *sky.Direction // nil where the config gives none
	Subbands  []int          // positions in the observation's list, rising

	// Beams are in the kernels' order: the coherent ones, the incoherent one, and then the fly's-eye ones.
	Beams []Beam

	DelaysFile  string           // of the polynomials that replace the geometric model, if any
	polynomials *sky.Polynomials // not stored as JSON
	key         string           // in the config
}

// Beam is one beam, and so one file of each format.
type Beam struct {
	Name      string // safe as a file's name, and unique in the observation whatever the letter case
	Kind      BeamKind
	Direction *sky.Direction // the pointing's, unless it is coherent and has its own
	Station   int            // of a fly's-eye beam: its index in Stations

	key string // in the config

	// These are set for a beam in rings around its pointing, rather than around a direction of their own.
	rings       int
	ringSpacing float64
}

// BeamKind says how a beam is formed.
type BeamKind string

// The kinds of beam.
const (
	Coherent   BeamKind = "coherent"
	Incoherent BeamKind = "incoherent"
	FlysEye    BeamKind = "flys_eye"
)
