package export

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/skyledger/skyledger/internal/format/arrowvis"
	"github.com/skyledger/skyledger/internal/format/geometry"
	"github.com/skyledger/skyledger/internal/format/uv"
)

// fromArrow pairs a folder's Arrow stream with its geometry: a series for each pointing of each scan.
func fromArrow(dir string, warn func(string)) (all []series, err error) {
	path, geometryPath := filepath.Join(dir, stem+".arrows"), filepath.Join(dir, geometry.FileName)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%q holds no visibilities: they need a run with correlator.enabled, arrow or uvh5 in "+
			"output.visibilities, and at least one integration", dir)
	}
	scans, err := geometry.Read(geometryPath)
	if errors.Is(err, fs.ErrNotExist) {
		if !reaches(path, geometry.Scan{Pointings: []geometry.Pointing{{Subbands: []int{0}}}}) {
			return nil, noIntegration(path) // the geometry comes with the first
		}
		return nil, fmt.Errorf("the run in %q has no %s, as it lacked positions or frequencies: give every station "+
			"itrf_m or enu_m, set input.subbands and input.nyquist_zone (or input.frequencies_hz), and run again",
			dir, geometry.FileName)
	}
	if err != nil {
		return nil, err
	}
	stream, err := arrowvis.ReadHeader(path)
	if err != nil {
		return nil, err
	}
	for i, scan := range scans {
		end := int64(math.MaxInt64)
		if i+1 < len(scans) {
			end = scans[i+1].First
		}
		// A scan is stored ahead of its rows, which a kill or a full disk may then have kept out.
		if i > 0 && i == len(scans)-1 && !reaches(path, scan) {
			break
		}
		for _, p := range scan.Pointings {
			h := p.Header
			sameName := func(s uv.Station, name string) bool { return s.Name == name }
			if !slices.EqualFunc(h.Stations, stream.Stations, sameName) || h.Channels != stream.Channels ||
				h.Pols != stream.Polarisations || h.IntegrationSeconds != stream.IntegrationSeconds {
				return nil, fmt.Errorf("%q and %q are from different runs", geometryPath, path)
			}
			all = append(all, series{h, []string{path, geometryPath}, gathered(path, p, scan.First, end, warn)})
		}
	}
	return all, nil
}

// reaches reports whether a stream has a whole integration of a scan, or damage that an export should tell of.
func reaches(path string, scan geometry.Scan) bool {
	var subbands, rows int64
	for _, p := range scan.Pointings {
		subbands += int64(len(p.Subbands))
	}
	for _, err := range arrowvis.Read(path) {
		if err != nil {
			return !errors.Is(err, arrowvis.ErrCut)
		}
		if rows++; rows/subbands > scan.First {
			return true
		}
	}
	return false
}

// gathered collects a pointing's rows into the stream's integrations [first, end), and holds one of them in memory.
func gathered(path string, p geometry.Pointing, first, end int64, warn func(string)) integrations {
	return func(yield func(uv.Integration, error) bool) {
		var rows []arrowvis.Row
		subband := func(i int) (means, weights []float32) { return rows[i].Vis, rows[i].Weight }
		whole, cut := int64(0), false
		for row, err := range arrowvis.Read(path) {
			if cut = errors.Is(err, arrowvis.ErrCut); cut {
				break
			}
			if err == nil {
				if _, ours := slices.BinarySearch(p.Subbands, row.Subband); !ours {
					continue
				}
				rows = append(rows, row)
				err = checkLast(path, p, rows)
			}
			if err != nil {
				yield(uv.Integration{}, err)
				return
			}
			if len(rows) == len(p.Subbands) {
				if whole >= first && !yield(uv.Integration{Centre: row.Time, Subband: subband}, nil) || whole+1 == end {
					return
				}
				rows, whole = rows[:0], whole+1
			}
		}
		if whole <= first {
			yield(uv.Integration{}, noIntegration(path))
		} else if cut || len(rows) > 0 {
			warn(fmt.Sprintf("%q ends inside an integration, which is left out; %d are whole", path, whole))
		}
	}
}

func noIntegration(path string) error {
	return fmt.Errorf("%q %w", path, errNoIntegration)
}

// checkLast refuses an integration's latest row unless it is the one that the geometry expects.
func checkLast(path string, p geometry.Pointing, rows []arrowvis.Row) error {
	i, h := len(rows)-1, p.Header
	if rows[i].Subband != p.Subbands[i] || !rows[i].Time.Equal(rows[0].Time) {
		return fmt.Errorf("%q is damaged: the integration at %v lacks subband %d", path, rows[0].Time, p.Subbands[i])
	}
	const toleranceHz = 1e-3 // both come from one number
	if want := h.FrequenciesHz[i*h.Channels+h.Channels/2]; !(math.Abs(rows[i].FrequencyHz-want) <= toleranceHz) {
		return fmt.Errorf("%q has subband %d at %v Hz, and %s at %v Hz: they are from different runs",
			path, rows[i].Subband, rows[i].FrequencyHz, geometry.FileName, want)
	}
	return nil
}
