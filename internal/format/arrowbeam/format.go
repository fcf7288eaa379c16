// Package arrowbeam writes and reads a beam as an Arrow IPC stream. docs/beam-files.md describes the format.
package arrowbeam

import (
	"encoding/json"
	"errors"
	"iter"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/skyledger/skyledger/internal/format/arrowstream"
	"github.com/skyledger/skyledger/internal/format/beam"
)

// Version is that of the schema.
const Version = "1"

// Row is consecutive samples of one subband. The caller may keep its slices.
type Row struct {
	Time        time.Time // the leading edge of its first sample
	Subband     int
	FrequencyHz float64
	Samples     int
	Data        []float32 // [channel][sample][component]
	Weight      []float32 // [sample]
	First       int64     // the number of its first sample

	Flagged       []int32   // the channels that have weights of their own
	FlaggedWeight []float32 // [one of those][sample]
}

// ReadHeader reads only a file's header. Bits is 32.
func ReadHeader(path string) (beam.Header, error) { return format().ReadHeader(path) }

// Read yields the rows of every whole batch, and then at most one error, which may wrap arrowstream.ErrCut.
func Read(path string) iter.Seq2[Row, error] { return format().Read(path) }

func format() arrowstream.Format[beam.Header, Row] {
	return arrowstream.Format[beam.Header, Row]{
		Name: "skyledger.beam", Version: Version, Noun: "beams", Describe: describe, Parse: parse, Rows: unpack,
	}
}

// numbers maps the metadata that is JSON to its place in a header.
func numbers(h *beam.Header) map[string]any {
	return map[string]any{
		"ra_rad": &h.RA, "dec_rad": &h.Dec, "azimuth_rad": &h.Azimuth, "elevation_rad": &h.Elevation,
		"sample_s": &h.SampleSeconds, "subband_centres_hz": &h.SubbandCentresHz, "channels": &h.Channels,
		"channel_width_hz": &h.ChannelWidthHz, "polarisations": &h.Pols,
	}
}

func describe(h beam.Header) ([]arrow.Field, map[string]string) {
	metadata := map[string]string{
		"name": h.Name, "telescope": h.Telescope, "observation": h.Observation, "kind": h.Kind,
		"start": h.Start.UTC().Format(time.RFC3339Nano), "data_axes": "channel,sample,component",
	}
	for key, pointer := range numbers(&h) {
		text, _ := json.Marshal(pointer) // a checked header's numbers are finite
		metadata[key] = string(text)
	}
	fields := []arrow.Field{
		{Name: "time", Type: &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "UTC"}},
		{Name: "subband", Type: arrow.PrimitiveTypes.Int32},
		{Name: "frequency_hz", Type: arrow.PrimitiveTypes.Float64},
		{Name: "samples", Type: arrow.PrimitiveTypes.Int32},
		{Name: "data", Type: arrow.ListOf(arrow.PrimitiveTypes.Float32)},
		{Name: "weight", Type: arrow.ListOf(arrow.PrimitiveTypes.Float32)},
		{Name: "first_sample", Type: arrow.PrimitiveTypes.Int64},
	}
	if h.Flagging {
		metadata["flagging"] = "true"
		fields = append(fields, arrow.Field{Name: "flagged_channel", Type: arrow.ListOf(arrow.PrimitiveTypes.Int32)},
			arrow.Field{Name: "flagged_weight", Type: arrow.ListOf(arrow.PrimitiveTypes.Float32)})
	}
	return fields, metadata
}

func parse(m arrowstream.Metadata) (h beam.Header, err error) {
	h = beam.Header{
		Name: m["name"], Telescope: m["telescope"], Observation: m["observation"], Kind: m["kind"], Bits: 32,
		Flagging: m["flagging"] == "true",
	}
	if h.Start, err = time.Parse(time.RFC3339Nano, m["start"]); err != nil {
		return h, err
	}
	if err := m.Decode(numbers(&h)); err != nil {
		return h, err
	}
	return h, h.Check()
}

// list gives a row of a column of lists, or nil if its offsets are out of bounds.
func list(column arrow.Array, row int) []float32 {
	lists := column.(*array.List)
	return part(lists.Offsets(), lists.ListValues().(*array.Float32).Float32Values(), row)
}

func part[T any](offsets []int32, items []T, row int) []T {
	if row+1 >= len(offsets) || offsets[row] < 0 || offsets[row] > offsets[row+1] || int(offsets[row+1]) > len(items) {
		return nil
	}
	return items[offsets[row]:offsets[row+1]:offsets[row+1]]
}

func unpack(h beam.Header, batch arrow.Record) ([]Row, error) {
	times := batch.Column(0).(*array.Timestamp).TimestampValues()
	subbands := batch.Column(1).(*array.Int32).Int32Values()
	frequencies := batch.Column(2).(*array.Float64).Float64Values()
	samples := batch.Column(3).(*array.Int32).Int32Values()
	firsts := batch.Column(6).(*array.Int64).Int64Values()
	n := len(times)
	if len(subbands) != n || len(frequencies) != n || len(samples) != n || len(firsts) != n {
		return nil, errors.New("the columns of a batch differ in length: it is damaged")
	}
	rows := make([]Row, n)
	for i := range rows {
		r := Row{
			time.Unix(0, int64(times[i])).UTC(), int(subbands[i]), frequencies[i], int(samples[i]),
			list(batch.Column(4), i), list(batch.Column(5), i), firsts[i], nil, nil,
		}
		if h.Flagging {
			lists := batch.Column(7).(*array.List)
			r.Flagged = part(lists.Offsets(), lists.ListValues().(*array.Int32).Int32Values(), i)
			r.FlaggedWeight = list(batch.Column(8), i)
		}
		if r.Subband < 0 || r.Subband >= len(h.SubbandCentresHz) || len(r.Weight) != r.Samples ||
			len(r.Data) != r.Samples*h.Channels*h.Components() || !h.FitsFlagged(r.Flagged, len(r.FlaggedWeight), r.Samples) {
			return nil, errors.New("a row does not fit the file's header: it is damaged")
		}
		rows[i] = r
	}
	return rows, nil
}
