// Package geometry stores what turns Arrow visibilities into astronomers' formats: the stations, directions and
// frequencies of a run. docs/formats.md describes the file.
package geometry

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"

	"github.com/skyledger/skyledger/internal/format/uv"
	"github.com/skyledger/skyledger/internal/sky"
)

// FileName is the file's name in an output folder.
const FileName = "geometry.json"

// Version is that of the file's format.
const Version = 1

const (
	formatName = "skyledger.geometry"
	maxBytes   = 256 << 20
)

// Pointing is the visibilities of one direction.
type Pointing struct {
	Subbands []int     `json:"subbands"` // positions in the observation's list, rising: the header's order
	Header   uv.Header `json:"header"`
}

// Scan is a stretch of the stream with one geometry. Scans differ only in their headers' Scan, Earth and Direction.
type Scan struct {
	First     int64 // the integrations that come before it in the stream
	Pointings []Pointing
}

// Sharing returns the scan with its large arrays replaced by the equal ones of the last of some earlier scans.
func (s Scan) Sharing(earlier []Scan) Scan {
	if len(earlier) == 0 {
		return s
	}
	return changeTo(s, earlier[len(earlier)-1]).apply(earlier[len(earlier)-1])
}

// change is a later scan as stored.
type change struct {
	Scan       int              `json:"scan"`
	First      int64            `json:"first_integration"`
	Directions []*sky.Direction `json:"directions"`      // [pointing]
	Earth      *sky.Earth       `json:"earth,omitempty"` // if not that of the scan before
}

func changeTo(s, before Scan) change {
	h := s.Pointings[0].Header
	c := change{Scan: h.Scan, First: s.First}
	if !reflect.DeepEqual(h.Earth, before.Pointings[0].Header.Earth) {
		c.Earth = h.Earth
	}
	for _, p := range s.Pointings {
		c.Directions = append(c.Directions, p.Header.Direction)
	}
	return c
}

func (c change) apply(before Scan) Scan {
	s := Scan{c.First, slices.Clone(before.Pointings)}
	for i := range s.Pointings {
		h := &s.Pointings[i].Header
		h.Scan, h.Direction, h.Earth = c.Scan, c.Directions[i], cmp.Or(c.Earth, h.Earth)
	}
	return s
}

type document struct {
	Format    string     `json:"format"`
	Version   int        `json:"version"`
	Pointings []Pointing `json:"pointings"`
	Scans     []change   `json:"scans,omitempty"` // after the first
}

// Write replaces the file at a path in one step, or leaves it as it was. There must be at least one scan.
func Write(path string, scans []Scan) error {
	d := document{Format: formatName, Version: Version, Pointings: scans[0].Pointings}
	for i, s := range scans[1:] {
		d.Scans = append(d.Scans, changeTo(s, scans[i]))
	}
	text, err := json.Marshal(d)
	if err == nil {
		err = os.WriteFile(path+".tmp", append(text, '\n'), 0o666) //nolint:gosec // the umask decides
	}
	if err == nil {
		err = os.Rename(path+".tmp", path)
	}
	if err != nil {
		_ = os.Remove(path + ".tmp") // it may never have been made
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

// Read returns at least one scan, of at least one pointing. The error for a file that is not there wraps
// fs.ErrNotExist.
func Read(path string) ([]Scan, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	scans, err := parse(file)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", path, err)
	}
	return scans, nil
}

func parse(r io.Reader) ([]Scan, error) {
	var d document
	switch err := json.NewDecoder(io.LimitReader(r, maxBytes)).Decode(&d); {
	case d.Format == formatName && d.Version != Version:
		return nil, fmt.Errorf("it has version %d, and this program reads version %d", d.Version, Version)
	case err != nil:
		return nil, fmt.Errorf("it is damaged, or over %d MiB: %w", maxBytes>>20, err)
	case d.Format != formatName || len(d.Pointings) == 0:
		return nil, errors.New("it is not the geometry of a run")
	}
	taken := map[int]bool{}
	for i, p := range d.Pointings {
		h := p.Header
		if h.Channels < 1 || len(h.Stations) == 0 || h.Pols < 1 || h.Pols > 2 || len(p.Subbands) == 0 ||
			h.Subbands() != len(p.Subbands) || len(h.FrequenciesHz)%h.Channels != 0 {
			return nil, fmt.Errorf("pointing %d lacks stations, polarisations or a frequency for each channel", i)
		}
		for _, subband := range p.Subbands {
			if subband < 0 || taken[subband] {
				return nil, fmt.Errorf("subband %d of pointing %d is negative, or listed twice", subband, i)
			}
			taken[subband] = true
		}
		if !slices.IsSorted(p.Subbands) {
			return nil, fmt.Errorf("the subbands of pointing %d do not rise", i)
		}
	}
	scans := []Scan{{Pointings: d.Pointings}}
	for i, c := range d.Scans {
		before := scans[i]
		if c.First <= before.First || c.Scan <= before.Pointings[0].Header.Scan ||
			len(c.Directions) != len(d.Pointings) {
			return nil, fmt.Errorf("scan %d is out of order, or lacks a direction for each pointing", c.Scan)
		}
		scans = append(scans, c.apply(before))
	}
	return scans, nil
}
