// Package beam is the contract between the output stage and beam files, and what those files share: the frequency
// grid and the mask of lost data. docs/beam-files.md describes the files.
package beam

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// The kinds of beam.
const (
	I    = "I"
	IQUV = "IQUV"
	XY   = "XY" // complex voltages
)

// MaxChannels bounds a beam's channels, padding included.
const MaxChannels = 1 << 22

// Header is what holds for a whole beam.
type Header struct {
	Name, Telescope, Observation string
	Kind                         string // I, IQUV or XY

	RA, Dec, Azimuth, Elevation float64 // radians, at the start

	Start         time.Time // the leading edge of sample 0
	SampleSeconds float64

	// SubbandCentresHz may have gaps and any order, on a grid of Channels × ChannelWidthHz.
	SubbandCentresHz []float64
	Channels         int // in a subband
	ChannelWidthHz   float64

	Pols int
	Bits int // of a filterbank: 32 or 8

	Flagging bool // single channels may be flagged
}

// Chunk is consecutive samples of every subband, in the header's order.
type Chunk struct {
	First    int64
	Samples  int
	Subbands []Subband
}

// Subband is one subband of a chunk.
type Subband struct {
	// Data is [channel][sample][component]: I; I Q U V; or Xre Xim, and Yre Yim with two polarisations.
	// It is nil if wholly lost, and then Weights is not read.
	Data []float32
	// Weights is [sample], 0 to 1: the share of the beam's stations and spectra that were valid.
	Weights []float32

	// Flagged lists, rising, the channels that have lower weights of their own: FlaggedWeights is [one of those][sample].
	Flagged        []int32
	FlaggedWeights []float32
}

// Writer appends to one beam's file. Chunks are contiguous from sample 0, of any length, and are neither kept nor
// changed. Each reaches the operating system before Write returns. After an error, only Close may be called,
// and the file ends with the chunk before.
type Writer interface {
	Write(Chunk) error
	Close() error
}

// Components is the number of values in a sample of one channel.
func (h Header) Components() int {
	switch h.Kind {
	case IQUV:
		return 4
	case XY:
		return 2 * h.Pols
	}
	return 1
}

// ChannelHz is the centre of a subband's channel.
func (h Header) ChannelHz(subband, channel int) float64 {
	return h.SubbandCentresHz[subband] + float64(channel-h.Channels/2)*h.ChannelWidthHz
}

// SampleTime is the leading edge of a sample, to the nearest nanosecond.
func (h Header) SampleTime(sample int64) time.Time {
	return h.Start.Add(time.Duration(math.Round(float64(sample) * h.SampleSeconds * 1e9)))
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// Check refuses a header that no format can hold.
func (h Header) Check() error {
	nonFinite := func(x float64) bool { return !finite(x) }
	switch {
	case h.Kind != I && h.Kind != IQUV && h.Kind != XY:
		return fmt.Errorf("beam %q is of kind %q: use I, IQUV or XY", h.Name, h.Kind)
	case h.Pols < 1 || h.Pols > 2 || h.Kind == IQUV && h.Pols != 2:
		return fmt.Errorf("beam %q cannot make %s from %d polarisations", h.Name, h.Kind, h.Pols)
	case h.Channels < 1 || len(h.SubbandCentresHz) < 1 || h.Channels > MaxChannels/len(h.SubbandCentresHz):
		return fmt.Errorf("beam %q has %d subbands of %d channels: a beam holds 1 to %d channels",
			h.Name, len(h.SubbandCentresHz), h.Channels, MaxChannels)
	case !(h.SampleSeconds > 0 && finite(h.SampleSeconds) && h.ChannelWidthHz > 0 && finite(h.ChannelWidthHz)):
		return fmt.Errorf("beam %q has samples of %g s and channels of %g Hz: both must be positive",
			h.Name, h.SampleSeconds, h.ChannelWidthHz)
	case slices.ContainsFunc(h.SubbandCentresHz, nonFinite):
		return fmt.Errorf("beam %q has no frequency for subband %d: give each subband's centre",
			h.Name, slices.IndexFunc(h.SubbandCentresHz, nonFinite))
	case slices.ContainsFunc([]float64{h.RA, h.Dec, h.Azimuth, h.Elevation}, nonFinite):
		return fmt.Errorf("beam %q has a direction that is not a number", h.Name)
	case !time.Unix(0, h.Start.UnixNano()).Equal(h.Start):
		return fmt.Errorf("beam %q starts at %v, outside the years 1678 to 2262", h.Name, h.Start)
	}
	return nil
}

// CheckChunk refuses a chunk of the wrong shape, or one that does not start at the sample next.
func (h Header) CheckChunk(c Chunk, next int64) error {
	if c.First != next || c.Samples < 1 || len(c.Subbands) != len(h.SubbandCentresHz) {
		return fmt.Errorf("a chunk has %d samples from %d in %d subbands, where sample %d of %d subbands is due",
			c.Samples, c.First, len(c.Subbands), next, len(h.SubbandCentresHz))
	}
	values := h.Channels * c.Samples * h.Components()
	for i, s := range c.Subbands {
		if s.Data != nil && (len(s.Data) != values || len(s.Weights) != c.Samples) {
			return fmt.Errorf("subband %d of a chunk has %d values and %d weights, not %d and %d",
				i, len(s.Data), len(s.Weights), values, c.Samples)
		}
		if s.Data != nil && (len(s.Flagged) > 0 && !h.Flagging || !h.FitsFlagged(s.Flagged, len(s.FlaggedWeights), c.Samples)) {
			return fmt.Errorf("subband %d of a chunk has %d weights for %d flagged channels, which do not fit the beam",
				i, len(s.FlaggedWeights), len(s.Flagged))
		}
	}
	return nil
}

// Weight is a sample's weight, 0 if it is lost.
func (s Subband) Weight(sample int) float32 {
	if s.Data == nil || !(s.Weights[sample] > 0) {
		return 0
	}
	return s.Weights[sample]
}

// FitsFlagged reports whether a list of flagged channels rises within a subband, and has so many samples' weights.
func (h Header) FitsFlagged(channels []int32, weights, samples int) bool {
	last := int32(-1)
	for _, channel := range channels {
		if channel <= last {
			return false
		}
		last = channel
	}
	return int(last) < h.Channels && weights == len(channels)*samples
}

// FlaggedWeight is a sample's weight in the ith flagged channel.
func (s Subband) FlaggedWeight(i, sample int) float32 {
	if weight := s.Weight(sample); weight == 0 || !(s.FlaggedWeights[i*len(s.Weights)+sample] > 0) {
		return 0
	}
	return s.FlaggedWeights[i*len(s.Weights)+sample]
}
