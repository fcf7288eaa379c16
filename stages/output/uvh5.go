package output

import (
	"cmp"
	"math"
	"path/filepath"
	"time"

	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/format/geometry"
	"github.com/skyledger/skyledger/internal/format/uv"
	"github.com/skyledger/skyledger/internal/format/uvh5"
	"github.com/skyledger/skyledger/kernels"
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
				h.FrequenciesHz = append(h.FrequenciesHz, middleHz(o, o.Plan.Correlator, subband)+offset)
			}
		}
		if len(pointing.Subbands) > 0 {
			pointings = append(pointings, geometry.Pointing{Subbands: pointing.Subbands, Header: h})
		}
	}
	return pointings
}

// middleHz is the centre of a subband's channel N/2. That is the subband's own, except for a single channel of real
// samples, which lies on its lower edge.
func middleHz(o *stages.Observation, bank kernels.FilterBank, subband int) float64 {
	return o.Subbands[subband].CentreHz + bank.OffsetHz(bank.Channels/2, o.Rate.Hz())
}

// Rotation says when a file gives way to the next. Zero is never. Every file holds at least one integration.
type Rotation struct {
	Bytes int64         // before an integration that would take it past this size
	Time  time.Duration // of data, to the nearest whole integration
}

type uvh5Writer struct {
	files    VisibilityFiles
	stem     string
	index    int               // among the pointings that have subbands
	pointing geometry.Pointing // of the open file's scan
	weights  []float32

	writer *uvh5.Writer // nil until there is something to write
	parts  int          // that hold something
	first  int64        // the file's first integration
	growth int64        // the bytes that the latest integration took

	integrations int // in the file
}

// UVH5 gives a sink for each pointing. It writes STEM.uvh5, STEM.0001.uvh5 and so on.
func (f VisibilityFiles) UVH5() (sinks []VisibilitySink) {
	a := f.Array(0)
	for i, p := range Geometry(f.Observation, a) {
		stem := visibilitiesStem
		if len(a.Pointings) > 1 {
			stem += "-" + p.Header.Pointing
		}
		weights := make([]float32, p.Header.Baselines()*p.Header.Channels)
		sinks = append(sinks, VisibilitySink{Name: stem + ".uvh5", Format: "uvh5", Subbands: p.Subbands,
			Writer: &uvh5Writer{files: f, stem: filepath.Join(f.Dir, stem), index: i, weights: weights}})
	}
	return sinks
}

// UVH5Bytes is the memory that a sink keeps.
func UVH5Bytes(h uv.Header) int64 { return uvh5.HeapBytes(h) + 4*int64(h.Baselines()*h.Channels) }

func (w *uvh5Writer) Write(in *Integration) (err error) {
	if w.writer != nil && w.full(in) {
		if err := w.Close(); err != nil {
			return err
		}
	}
	fresh := w.writer == nil
	if fresh {
		w.pointing, w.first, w.integrations = w.files.geometry(in)[w.index], in.Index, 0
		if w.writer, err = uvh5.Create(partName(w.stem, w.parts)+".uvh5", w.pointing.Header); err != nil {
			return err
		}
	}
	before := w.writer.Bytes()
	err = w.writer.Write(uv.Integration{Centre: in.Centre, Subband: func(i int) (means, weights []float32) {
		in.Weights(w.pointing.Subbands[i], w.weights)
		return in.Means(w.pointing.Subbands[i]), w.weights
	}})
	// With a checkpoint after each integration, a failure takes no earlier one with it.
	if err = cmp.Or(err, w.writer.Checkpoint()); err != nil {
		return cmp.Or(err, w.Close())
	}
	w.integrations++
	if w.growth = w.writer.Bytes() - before; fresh {
		w.parts++
	}
	return nil
}

// full reports whether an integration belongs in the next file.
func (w *uvh5Writer) full(in *Integration) bool {
	r, h := w.files.Rotation, &w.pointing.Header
	return in.Scan != h.Scan || r.Bytes > 0 && w.writer.Bytes()+w.growth > r.Bytes ||
		r.Time > 0 && float64(in.Index-w.first) >= math.Round(r.Time.Seconds()/h.IntegrationSeconds)
}

func (w *uvh5Writer) Close() error {
	writer := w.writer
	if w.writer = nil; writer == nil {
		return nil
	}
	return writer.Close()
}
