package output

import (
	"math"
	"time"

	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/format/geometry"
	"github.com/skyledger/skyledger/internal/format/uv"
	"github.com/skyledger/skyledger/internal/format/uvh5"
	"github.com/skyledger/skyledger/stages"
)

// Geometry describes the visibilities of each pointing that has subbands. The plan must have a correlator.
func Geometry(o *stages.Observation, a *array.Array) (pointings []geometry.Pointing) {
	common := arrowHeader(o)
	var stations []uv.Station
	for _, station := range a.Stations {
		stations = append(stations, uv.Station{Name: station.Name, ITRF: station.ITRF})
	}
	for _, pointing := range a.Pointings {
		h := uv.Header{
			Observation: o.Name, Telescope: o.Telescope, Stations: stations, Reference: a.Reference, Earth: a.Earth,
			Pointing: pointing.Name, Direction: pointing.Direction,
			Channels: common.Channels, ChannelWidthHz: common.ChannelWidthHz, EdgeChannel: common.Channels > 1,
			Pols: common.Polarisations, IntegrationSeconds: common.IntegrationSeconds,
		}
		for _, subband := range pointing.Subbands {
			for channel := range h.Channels {
				offset := float64(channel-h.Channels/2) * h.ChannelWidthHz
				h.FrequenciesHz = append(h.FrequenciesHz, o.Subbands[subband].CentreHz+offset)
			}
		}
		if len(pointing.Subbands) > 0 {
			pointings = append(pointings, geometry.Pointing{Subbands: pointing.Subbands, Header: h})
		}
	}
	return pointings
}

// Rotation says when a file gives way to the next. Zero is never. Every file holds at least one integration.
type Rotation struct {
	Bytes int64         // before an integration that would take it past this size
	Time  time.Duration // of data, to the nearest whole integration
}

type uvh5Sink struct {
	stem     string
	pointing geometry.Pointing
	rotation Rotation
	weights  []float32

	writer *uvh5.Writer // nil until there is something to write
	parts  int
	first  int64 // the file's first integration
	growth int64 // the bytes that the latest integration took
}

// NewUVH5Sink writes one pointing to stem.uvh5, stem.0001.uvh5 and so on.
func NewUVH5Sink(stem string, pointing geometry.Pointing, rotation Rotation) VisibilitySink {
	weights := make([]float32, pointing.Header.Baselines()*pointing.Header.Channels)
	return &uvh5Sink{stem: stem, pointing: pointing, rotation: rotation, weights: weights}
}

// UVH5Bytes is the memory that a sink keeps.
func UVH5Bytes(h uv.Header) int64 { return uvh5.HeapBytes(h) + 4*int64(h.Baselines()*h.Channels) }

func (s *uvh5Sink) Write(in *Integration) (err error) {
	if s.writer != nil && s.full(in.Index) {
		if err := s.Close(); err != nil {
			return err
		}
	}
	if s.writer == nil {
		if s.writer, err = uvh5.Create(partName(s.stem, s.parts)+".uvh5", s.pointing.Header); err != nil {
			return err
		}
		s.parts, s.first = s.parts+1, in.Index
	}
	before := s.writer.Bytes()
	err = s.writer.Write(uv.Integration{Centre: in.Centre, Subband: func(i int) (means, weights []float32) {
		in.Weights(s.pointing.Subbands[i], s.weights)
		return in.Means(s.pointing.Subbands[i]), s.weights
	}})
	s.growth = s.writer.Bytes() - before
	return err
}

// full reports whether an integration belongs in the next file.
func (s *uvh5Sink) full(index int64) bool {
	r := s.rotation
	return r.Bytes > 0 && s.writer.Bytes()+s.growth > r.Bytes ||
		r.Time > 0 && float64(index-s.first) >= math.Round(r.Time.Seconds()/s.pointing.Header.IntegrationSeconds)
}

func (s *uvh5Sink) Close() error {
	writer := s.writer
	if s.writer = nil; writer == nil {
		return nil
	}
	return writer.Close()
}
