// Package geometry stores what turns Arrow visibilities into astronomers' formats: the stations, directions and
// frequencies of a run. docs/formats.md describes the file.
package geometry

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/skyledger/skyledger/internal/format/uv"
)

// FileName is the file's name in an output folder.
const FileName = "geometry.json"

const (
	formatName = "skyledger.geometry"
	version    = 1
	maxBytes   = 256 << 20
)

// Pointing is the visibilities of one direction.
type Pointing struct {
	Subbands []int     `json:"subbands"` // positions in the observation's list, rising: the header's order
	Header   uv.Header `json:"header"`
}

type document struct {
	Format    string     `json:"format"`
	Version   int        `json:"version"`
	Pointings []Pointing `json:"pointings"`
}

// Write replaces the file at a path.
func Write(path string, pointings []Pointing) error {
	text, err := json.Marshal(document{formatName, version, pointings})
	if err == nil {
		err = os.WriteFile(path, append(text, '\n'), 0o666) //nolint:gosec // the umask decides, as for every product
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

// Read returns at least one pointing. The error for a file that is not there wraps fs.ErrNotExist.
func Read(path string) ([]Pointing, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	pointings, err := parse(file)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", path, err)
	}
	return pointings, nil
}

func parse(r io.Reader) ([]Pointing, error) {
	var d document
	switch err := json.NewDecoder(io.LimitReader(r, maxBytes)).Decode(&d); {
	case d.Format == formatName && d.Version != version:
		return nil, fmt.Errorf("it has version %d, and this program reads version %d", d.Version, version)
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
	return d.Pointings, nil
}
