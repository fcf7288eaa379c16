package uv

import (
	"math"
	"time"

	"github.com/skyledger/skyledger/internal/sky"
)

// Baselines counts the pairs of stations, each with itself included.
func (h Header) Baselines() int { return len(h.Stations) * (len(h.Stations) + 1) / 2 }

// Subbands counts the subbands.
func (h Header) Subbands() int { return len(h.FrequenciesHz) / h.Channels }

// UVW gives each station's place from the reference, in metres; baseline (a, b) is UVW[b] - UVW[a].
// Without a direction the axes are east, north and up.
func (h Header) UVW(t time.Time) []sky.Vector {
	var u, v, w sky.Vector
	if h.Direction != nil {
		u, v, w = h.Earth.At(t).Axes(*h.Direction, h.Reference)
	} else {
		lon, lat, _ := sky.Geodetic(h.Reference)
		u = sky.Vector{-math.Sin(lon), math.Cos(lon), 0}
		w = sky.Vector{math.Cos(lat) * math.Cos(lon), math.Cos(lat) * math.Sin(lon), math.Sin(lat)}
		v = w.Cross(u)
	}
	uvw := make([]sky.Vector, len(h.Stations))
	for i, s := range h.Stations {
		r := s.ITRF.Sub(h.Reference)
		uvw[i] = sky.Vector{r.Dot(u), r.Dot(v), r.Dot(w)}
	}
	return uvw
}

// JulianDate splits the UTC Julian date into the midnight before t and the fraction of that day.
// As in astropy, a day that ends with a leap second has 86401 seconds.
func JulianDate(t time.Time) (midnight, fraction float64) {
	const day = 24 * time.Hour
	start := t.Truncate(day)
	seconds := day.Seconds() + sky.TAIMinusUTC(start.Add(day)) - sky.TAIMinusUTC(start)
	return 2440587.5 + float64(start.Unix())/day.Seconds(), t.Sub(start).Seconds() / seconds
}

// Window is a spectral window: subbands that are neighbours in the list and in frequency, which rises.
type Window struct {
	First    int // its first subband
	Subbands int
}

// Windows groups the subbands, in their order, into windows of one size, as UVFITS needs: a window for each
// contiguous rising run or, if the runs differ in length, for each subband.
func (h Header) Windows() []Window {
	const toleranceHz = 1e-4 // above rounding at 100 GHz, and below pyuvdata's 1 mHz
	var runs, singles []Window
	for i := range h.Subbands() {
		singles = append(singles, Window{i, 1})
		c := i * h.Channels
		if i > 0 && math.Abs(h.FrequenciesHz[c]-h.FrequenciesHz[c-1]-h.ChannelWidthHz) <= toleranceHz {
			runs[len(runs)-1].Subbands++
		} else {
			runs = append(runs, Window{i, 1})
		}
	}
	for _, run := range runs {
		if run.Subbands != runs[0].Subbands {
			return singles
		}
	}
	return runs
}
