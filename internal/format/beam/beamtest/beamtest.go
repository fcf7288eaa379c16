// Package beamtest makes the beam that the tests of every beam format write.
package beamtest

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/skyledger/skyledger/internal/format/beam"
)

// Header has three subbands out of order, and a gap at 100.8 MHz. Its channels run from 99.8 to 101.3 MHz.
func Header(kind string, bits int) beam.Header {
	return beam.Header{
		Name: "B0329+54", Telescope: "LOFAR", Observation: "test", Kind: kind,
		RA: 123.4 * math.Pi / 180, Dec: -0.4 * math.Pi / 180, Azimuth: 1, Elevation: 0.5,
		Start: time.Date(2024, 2, 29, 12, 0, 1, 123456789, time.UTC), SampleSeconds: 0.01,
		SubbandCentresHz: []float64{101.2e6, 100e6, 100.4e6}, Channels: 4, ChannelWidthHz: 1e5, Pols: 2, Bits: bits,
	}
}

// Level is the mean of a column: its frequency in units of 100 kHz, and 10000 more for each component.
func Level(hz float64, component int) float64 { return hz/1e5 + 1e4*float64(component) }

// Value is the level plus seeded noise of unit variance.
func Value(hz float64, component int, sample int64) float32 {
	level := Level(hz, component)
	return float32(level + rand.New(rand.NewPCG(uint64(math.Round(level)), uint64(sample))).NormFloat64())
}

// Weights says what is lost.
type Weights func(subband int, sample int64) float32

// Damage loses samples 0 to 2 everywhere and 200 to 299 of subband 1, and halves 150 to 159 everywhere.
func Damage(subband int, sample int64) float32 {
	switch {
	case sample < 3 || subband == 1 && sample >= 200 && sample < 300:
		return 0
	case sample >= 150 && sample < 160:
		return 0.5
	}
	return 1
}

// Chunk holds rubbish wherever the weight is 0, and no data for a subband that is wholly lost.
func Chunk(h beam.Header, weights Weights, first int64, samples int) beam.Chunk {
	c := beam.Chunk{First: first, Samples: samples, Subbands: make([]beam.Subband, len(h.SubbandCentresHz))}
	for i := range c.Subbands {
		var s beam.Subband
		for t := range int64(samples) {
			s.Weights = append(s.Weights, weights(i, first+t))
		}
		for channel := range h.Channels {
			for t, weight := range s.Weights {
				for component := range h.Components() {
					value := float32(-1e9)
					if weight > 0 {
						value = Value(h.ChannelHz(i, channel), component, first+int64(t))
					}
					s.Data = append(s.Data, value)
				}
			}
		}
		for _, weight := range s.Weights {
			if weight > 0 {
				c.Subbands[i] = s
			}
		}
	}
	return c
}

// Write makes a file of so many samples, in chunks of a length.
func Write(t testing.TB, create func(string, beam.Header) (beam.Writer, error), path string, h beam.Header,
	weights Weights, samples, chunk int) {
	t.Helper()
	w, err := create(path, h)
	for first := 0; first < samples && err == nil; first += chunk {
		err = w.Write(Chunk(h, weights, int64(first), min(chunk, samples-first)))
	}
	if err == nil {
		err = w.Close()
	}
	if err != nil {
		t.Fatal(err)
	}
}
