// Package arrowvis writes and reads visibilities as an Arrow IPC stream. docs/formats.md describes the format.
package arrowvis

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/skyledger/skyledger/internal/format/arrowstream"
)

// Version is that of the schema.
const Version = "1"

// maxRowFloats is the longest fixed-size list in Arrow.
const maxRowFloats = math.MaxInt32

func format() arrowstream.Format[Header, Row] {
	return arrowstream.Format[Header, Row]{
		Name: "skyledger.visibilities", Version: Version, Noun: "visibilities",
		Describe: Header.describe, Parse: parseHeader, Rows: Header.rows,
	}
}

// Header is what holds for every row of a file.
type Header struct {
	Observation        string
	Telescope          string
	Stations           []string
	Channels           int
	Polarisations      int
	ChannelWidthHz     float64
	IntegrationSeconds float64
}

// WeightFloats is the length of a row's weights: [baseline][channel].
func (h Header) WeightFloats() int { return len(h.Stations) * (len(h.Stations) + 1) / 2 * h.Channels }

// VisFloats is the length of a row's visibilities: [baseline][channel][product][re, im].
func (h Header) VisFloats() int { return h.WeightFloats() * h.Polarisations * h.Polarisations * 2 }

func (h Header) validate() error {
	if len(h.Stations) < 1 || h.Channels < 1 || h.Channels > maxRowFloats ||
		h.Polarisations < 1 || h.Polarisations > 2 {
		return fmt.Errorf("%d stations, %d channels and %d polarisations make no visibilities",
			len(h.Stations), h.Channels, h.Polarisations)
	}
	if h.VisFloats() > maxRowFloats {
		return fmt.Errorf("%d stations and %d channels make %d values in a row, and Arrow's limit is %d: "+
			"use fewer channels", len(h.Stations), h.Channels, h.VisFloats(), maxRowFloats)
	}
	return nil
}

func (h Header) describe() ([]arrow.Field, map[string]string) {
	stations, _ := json.Marshal(h.Stations) // strings always encode
	metadata := map[string]string{
		"observation":      h.Observation,
		"telescope":        h.Telescope,
		"stations":         string(stations),
		"channels":         strconv.Itoa(h.Channels),
		"polarisations":    strconv.Itoa(h.Polarisations),
		"channel_width_hz": strconv.FormatFloat(h.ChannelWidthHz, 'f', -1, 64),
		"integration_s":    strconv.FormatFloat(h.IntegrationSeconds, 'f', -1, 64),
		"vis_axes":         "baseline,channel,product,re_im",
		"weight_axes":      "baseline,channel",
	}
	return []arrow.Field{
		{Name: "time", Type: &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "UTC"}},
		{Name: "subband", Type: arrow.PrimitiveTypes.Int32},
		{Name: "frequency_hz", Type: arrow.PrimitiveTypes.Float64},
		{Name: "vis", Type: arrow.FixedSizeListOf(int32(h.VisFloats()), arrow.PrimitiveTypes.Float32)},
		{Name: "weight", Type: arrow.FixedSizeListOf(int32(h.WeightFloats()), arrow.PrimitiveTypes.Float32)},
	}, metadata
}

func parseHeader(m arrowstream.Metadata) (Header, error) {
	h := Header{Observation: m["observation"], Telescope: m["telescope"]}
	if err := m.Decode(map[string]any{
		"stations": &h.Stations, "channels": &h.Channels, "polarisations": &h.Polarisations,
		"channel_width_hz": &h.ChannelWidthHz, "integration_s": &h.IntegrationSeconds,
	}); err != nil {
		return Header{}, err
	}
	return h, h.validate()
}
