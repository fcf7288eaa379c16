// Package uvh5 writes visibilities as UVH5, pyuvdata's format, while they are made, and reads those files back.
// docs/uvh5.md describes what they hold.
package uvh5

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/skyledger/skyledger/internal/format/hdf5"
	"github.com/skyledger/skyledger/internal/format/uv"
	"github.com/skyledger/skyledger/internal/sky"
)

var le = binary.LittleEndian

// Version covers the group /Skyledger, which holds what UVH5 has no exact place for.
const Version = 1

const (
	versionKey = "SKYLVER" // short enough to pass into a FITS header

	maxStations    = 2048
	maxFrequencies = 1 << 22
	minSeconds     = 1e-4 // a Julian date in a float64 has steps of 40 µs
	minBaseline    = 2e-3 // metres; pyuvdata refuses a file with a baseline under 1 mm
	batchBytes     = 1 << 20
)

// fileOrder gives the product behind each polarisation of a file: XX YY XY YX from XX XY YX YY.
// The parallel hands come first.
func fileOrder(pols int) []int { return []int{0, 3, 1, 2}[:pols*pols] }

// Check says why a header cannot be written, as Create would.
func Check(h uv.Header) error {
	switch {
	case len(h.Stations) < 1 || len(h.Stations) > maxStations:
		return fmt.Errorf("UVH5 takes 1 to %d stations, not %d", maxStations, len(h.Stations))
	case h.Pols != 1 && h.Pols != 2:
		return fmt.Errorf("UVH5 takes 1 or 2 polarisations, not %d", h.Pols)
	case len(h.FrequenciesHz) > maxFrequencies:
		return fmt.Errorf("UVH5 takes at most %d channels in all, not %d", maxFrequencies, len(h.FrequenciesHz))
	case h.Channels < 1 || len(h.FrequenciesHz) == 0 || len(h.FrequenciesHz)%h.Channels != 0:
		return fmt.Errorf("%d frequencies are not whole subbands of %d channels", len(h.FrequenciesHz), h.Channels)
	case !(h.ChannelWidthHz > 0):
		return errors.New("UVH5 needs a channel width above zero")
	case !(h.IntegrationSeconds >= minSeconds):
		return fmt.Errorf("UVH5 cannot tell apart integrations of %g s: integrate for at least %g s, or write Arrow",
			h.IntegrationSeconds, minSeconds)
	}
	for b, station := range h.Stations {
		if err := sky.OnEarth(station.ITRF); err != nil {
			return fmt.Errorf("UVH5 needs the position of station %q: %w", station.Name, err)
		}
		for _, other := range h.Stations[:b] {
			if station.ITRF.Sub(other.ITRF).Norm() < minBaseline {
				return fmt.Errorf("stations %q and %q have the same position, which pyuvdata refuses in UVH5: "+
					"set them at least %g m apart, or write Arrow", other.Name, station.Name, minBaseline)
			}
		}
	}
	if err := sky.OnEarth(h.Reference); err != nil {
		return fmt.Errorf("UVH5 needs the array's reference position: %w", err)
	}
	return nil
}

// series are the datasets that grow with each integration.
type series struct {
	vis, flags, nsamples                            *hdf5.Series
	ant1, ant2, uvw, centreID                       *hdf5.Series
	jd, seconds, lst, ra, dec, angle, exactUnixNano *hdf5.Series
}

func layout(h uv.Header) (hdf5.Group, series, error) {
	exact, err := json.Marshal(h)
	if err != nil {
		return nil, series{}, fmt.Errorf("the header holds a number that is not finite: %w", err)
	}
	frequencies, products := len(h.FrequenciesHz), h.Pols*h.Pols
	column := func(t hdf5.Type, shape ...int) *hdf5.Series {
		return &hdf5.Series{Type: t, Rows: h.Baselines(), Shape: shape}
	}
	cube := func(t hdf5.Type) *hdf5.Series {
		return &hdf5.Series{Type: t, Rows: h.Baselines(), Shape: []int{frequencies, products}, Columns: h.Subbands()}
	}
	s := series{
		vis: cube(hdf5.Complex64), flags: cube(hdf5.Bool), nsamples: cube(hdf5.Float32),
		ant1: column(hdf5.Int32), ant2: column(hdf5.Int32), uvw: column(hdf5.Float64, 3), centreID: column(hdf5.Int32),
		jd: column(hdf5.Float64), seconds: column(hdf5.Float64), lst: column(hdf5.Float64),
		ra: column(hdf5.Float64), dec: column(hdf5.Float64), angle: column(hdf5.Float64),
		exactUnixNano: &hdf5.Series{Type: hdf5.Int64, Rows: 1},
	}
	header := hdf5.Group{
		"version":   hdf5.String("1.2"),
		"history":   hdf5.String(fmt.Sprintf("Correlated by Skyledger. Observation: %s.", name(h.Observation))),
		"vis_units": hdf5.String("uncalib"),
		"timesys":   hdf5.String("UTC"),

		"Nants_data": hdf5.Int(len(h.Stations)),
		"Nbls":       hdf5.Int(h.Baselines()),
		"Nblts":      hdf5.Count(h.Baselines()),
		"Ntimes":     hdf5.Count(1),
		"Npols":      hdf5.Int(products),
		"Nphase":     hdf5.Int(1),

		"polarization_array":   hdf5.Ints([]int{-5, -6, -7, -8}[:products], products),
		"phase_center_catalog": hdf5.Group{"0": phaseCentre(h)},
		"extra_keywords":       hdf5.Group{versionKey: hdf5.Int(Version)},

		"ant_1_array": s.ant1, "ant_2_array": s.ant2, "uvw_array": s.uvw,
		"time_array": s.jd, "integration_time": s.seconds, "lst_array": s.lst,
		"phase_center_id_array": s.centreID, "phase_center_frame_pa": s.angle,
		"phase_center_app_ra": s.ra, "phase_center_app_dec": s.dec,
	}
	addTelescope(header, h)
	addFrequencies(header, h)
	return hdf5.Group{
		"Header":    header,
		"Data":      hdf5.Group{"visdata": s.vis, "flags": s.flags, "nsamples": s.nsamples},
		"Skyledger": hdf5.Group{"header": hdf5.String(string(exact)), "time_unix_ns": s.exactUnixNano},
	}, s, nil
}

// name is text that pyuvdata can decode, and never empty.
func name(text string) string {
	if text == "" {
		return "unknown"
	}
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

func addTelescope(g hdf5.Group, h uv.Header) {
	n := len(h.Stations)
	var names []string
	var numbers []int
	var offsets []float64
	for i, station := range h.Stations {
		r := station.ITRF.Sub(h.Reference)
		names, numbers, offsets = append(names, name(station.Name)), append(numbers, i), append(offsets, r[:]...)
	}
	lon, lat, height := sky.Geodetic(h.Reference)
	g["telescope_name"] = hdf5.String(name(h.Telescope))
	g["instrument"] = hdf5.String("Skyledger")
	g["telescope_frame"] = hdf5.String("itrs")
	g["longitude"] = hdf5.Float(lon * 180 / math.Pi)
	g["latitude"] = hdf5.Float(lat * 180 / math.Pi)
	g["altitude"] = hdf5.Float(height)
	g["Nants_telescope"] = hdf5.Int(n)
	g["antenna_names"] = hdf5.Strings(names, n)
	g["antenna_numbers"] = hdf5.Ints(numbers, n)
	g["antenna_positions"] = hdf5.Floats(offsets, n, 3)

	// A correlator does not know these. Left out, pyuvdata would take them from any telescope of the same name.
	g["mount_type"] = hdf5.Strings(slices.Repeat([]string{"fixed"}, n), n)
	g["Nfeeds"] = hdf5.Int(2)
	g["feed_array"] = hdf5.Strings(slices.Repeat([]string{"x", "y"}, n), n, 2)
	g["feed_angle"] = hdf5.Floats(slices.Repeat([]float64{0, math.Pi / 2}, n), n, 2)
}

func addFrequencies(g hdf5.Group, h uv.Header) {
	n := len(h.FrequenciesHz)
	var windows, windowOf []int
	for i, w := range h.Windows() {
		windows = append(windows, i)
		windowOf = append(windowOf, slices.Repeat([]int{i}, w.Subbands*h.Channels)...)
	}
	g["Nfreqs"] = hdf5.Int(n)
	g["Nspws"] = hdf5.Int(len(windows))
	g["freq_array"] = hdf5.Floats(h.FrequenciesHz, n)
	g["channel_width"] = hdf5.Floats(slices.Repeat([]float64{h.ChannelWidthHz}, n), n)
	g["spw_array"] = hdf5.Ints(windows, len(windows))
	g["flex_spw_id_array"] = hdf5.Ints(windowOf, n)
}

func phaseCentre(h uv.Header) hdf5.Group {
	kind, frame, d := "unprojected", "altaz", sky.Direction{Lat: math.Pi / 2}
	g := hdf5.Group{"cat_name": hdf5.String(name(h.Pointing)), "info_source": hdf5.String("file")}
	if h.Direction != nil {
		if kind, d = "driftscan", *h.Direction; !d.Horizontal {
			kind, frame = "sidereal", "icrs"
			g["cat_epoch"] = hdf5.Float(2000)
		}
	}
	g["cat_type"], g["cat_frame"] = hdf5.String(kind), hdf5.String(frame)
	g["cat_lon"], g["cat_lat"] = hdf5.Float(d.Lon), hdf5.Float(d.Lat)
	return g
}
