package bench

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format/lofar"
)

// describe makes the config of a measurement. The user's settings come last.
func describe(o Options, s Shape, input *loops) (*config.Config, error) {
	var paths []string
	for station := range s.Stations {
		paths = append(paths, input.of(station)[0].path)
	}
	sets := []string{"backend=" + o.Backend, fmt.Sprint("device=", o.Device), fmt.Sprint("channels=", s.Channels),
		fmt.Sprint("standby=", len(o.Drills) > 0), fmt.Sprint("rfi.spectral_kurtosis=", o.RFI), "on_gpu_loss=stop",
		frequencies(s)}
	cfg, err := config.FromFiles(paths, slices.Concat(sets, steering(s, o.beamStations(s)), o.Sets))
	if err != nil {
		return nil, err
	}
	if cfg.Given("start") || cfg.Given("duration") || len(cfg.Stations) != s.Stations {
		return nil, errors.New("--set cannot change the start, the duration or the stations: use --duration and --stations")
	}
	for i := range cfg.Stations {
		cfg.Stations[i].Sources = nil
		for _, l := range input.of(i) {
			cfg.Stations[i].Sources = append(cfg.Stations[i].Sources, l.path)
		}
	}
	if !o.Files {
		cfg.Output.Visibilities, cfg.Output.Beams = nil, nil
	}
	return cfg, nil
}

func frequencies(s Shape) string {
	const zone, firstSubband = 2, 12
	return "input.frequencies_hz=" + list(s.Subbands, func(i int) string {
		return fmt.Sprintf("%.1f", lofar.CentreHz(clockMHz, zone, firstSubband+i))
	})
}

// steering is the settings of an array the size of LOFAR's core, which tracks a source that never sets there.
func steering(s Shape, beamStations int) []string {
	if !s.Delays {
		return nil
	}
	const (
		radiusMetres, goldenAngle = 2000, 2.39996
		direction                 = "ra: 08h00m00s, dec: %.5fdeg"
		decDegrees, fanDegrees    = 70.0, 1.0
	)
	sets := []string{
		"site={longitude: 6.87, latitude: 52.91, height_m: 50}", fmt.Sprintf("pointing={"+direction+"}", decDegrees),
	}
	for station := range s.Stations {
		radius := radiusMetres * math.Sqrt(float64(station)/float64(s.Stations))
		east, north := math.Sincos(goldenAngle * float64(station))
		sets = append(sets, fmt.Sprintf("stations.%d.enu_m=[%.3f, %.3f, 0]", station, radius*east, radius*north))
	}
	if s.Beams == 0 {
		return sets
	}
	beams := list(s.Beams, func(i int) string {
		return fmt.Sprintf("{name: b%d, "+direction+"}", i, decDegrees+fanDegrees*float64(i)/float64(s.Beams))
	})
	return append(sets, fmt.Sprintf("beamformer={time_integration: %d, stations: %s, beams: %s}", s.Average,
		list(beamStations, stationName), beams))
}

func stationName(station int) string { return fmt.Sprintf("S%04d", station) }

// list is a YAML list of so many items.
func list(count int, item func(int) string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = item(i)
	}
	return "[" + strings.Join(items, ", ") + "]"
}
