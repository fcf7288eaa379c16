package uvh5

import (
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/skyledger/skyledger/internal/format/uv"
	"github.com/skyledger/skyledger/internal/sky"
)

const degree = math.Pi / 180

// testdata/judge.py holds the same start, source and products.
var (
	start    = time.Date(2020, 1, 1, 0, 10, 0, 123456789, time.UTC)
	source   = sky.Direction{Lon: 123.9 * degree, Lat: 48.4 * degree}
	products = [4]complex128{3, 0.5 + 0.25i, 0.5 - 0.25i, 2}
)

// header has stations within 400 m, and the listed subbands of 200 kHz from 150 MHz.
func header(stations, channels, pols int, subbands ...int) uv.Header {
	h := uv.Header{
		Observation: "test", Telescope: "Test array", Pointing: "3C196",
		Reference: sky.FromGeodetic(6.87*degree, 52.91*degree, 50),
		Earth:     sky.FixedEarth(-0.1772, 0.0766, 0.2823), // IERS, for the start
		Direction: &sky.Direction{Lon: 123.4 * degree, Lat: 48.2 * degree},
		Channels:  channels, ChannelWidthHz: 200e3 / float64(channels), EdgeChannel: channels > 1,
		Pols: pols, IntegrationSeconds: 2,
	}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range stations {
		enu := sky.Vector{random.Float64()*800 - 400, random.Float64()*800 - 400, random.Float64() * 10}
		h.Stations = append(h.Stations, uv.Station{Name: fmt.Sprint("S", i), ITRF: sky.FromENU(h.Reference, enu)})
	}
	for _, s := range subbands {
		for c := range channels {
			h.FrequenciesHz = append(h.FrequenciesHz, 150e6+200e3*float64(s)+float64(c-channels/2)*h.ChannelWidthHz)
		}
	}
	return h
}

// observe is integration n of the source, from the stations' delays and not from uvw.
// Baseline 1 is lost in integration 1, and baseline 2 always has half its samples.
func observe(h uv.Header, n int) uv.Integration {
	centre := start.Add(time.Duration(n) * 2 * time.Second)
	epoch := h.Earth.At(centre)
	offset := epoch.Toward(source, h.Reference)
	if h.Direction != nil {
		offset = offset.Sub(epoch.Toward(*h.Direction, h.Reference))
	}
	return uv.Integration{Centre: centre, Subband: func(i int) (means, weights []float32) {
		for b := range h.Stations {
			for a := range b + 1 {
				early := offset.Dot(h.Stations[b].ITRF.Sub(h.Stations[a].ITRF)) / sky.SpeedOfLight
				weight, gain := float32(1), 1.0
				if baseline := b*(b+1)/2 + a; baseline == 1 && n == 1 {
					weight, gain = 0, 0
				} else if baseline == 2 {
					weight = 0.5
				}
				for _, f := range h.FrequenciesHz[i*h.Channels:][:h.Channels] {
					for _, p := range products[:h.Pols*h.Pols] {
						v := p * cmplx.Rect(gain, 2*math.Pi*f*early)
						means = append(means, float32(real(v)), float32(imag(v)))
					}
					weights = append(weights, weight)
				}
			}
		}
		return means, weights
	}}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write makes a file of the integrations from first up to end.
func write(t testing.TB, path string, h uv.Header, first, end int) string {
	t.Helper()
	w, err := Create(path, h)
	must(t, err)
	for n := first; n < end; n++ {
		must(t, w.Write(observe(h, n)))
	}
	must(t, w.Close())
	return path
}
