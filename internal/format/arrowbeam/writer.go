package arrowbeam

import (
	"github.com/apache/arrow/go/v15/arrow"

	"github.com/skyledger/skyledger/internal/format/arrowstream"
	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/internal/format/resume"
)

const (
	bufferBytes = 32 << 10
	batchRows   = 512
)

type writer struct {
	header beam.Header
	path   string
	stream *arrowstream.Writer
	next   int64

	// The columns of the batch in hand.
	times, firsts                           []int64
	subbands, samples, dataEnds, weightEnds []int32
	frequencies                             []float64
	data, weights                           []float32

	flagged, flaggedEnds, flaggedWeightEnds []int32
	flaggedWeights                          []float32
}

// batchShape gives the values in one subband's sample, and how many such samples a batch holds.
func batchShape(h beam.Header) (values, samples int) {
	values = h.Channels * h.Components()
	return values, beam.BlockSamples(values + 1)
}

// Check refuses a header that Create would, and otherwise estimates the memory that its writer keeps.
// Subbands need not lie on a grid.
func Check(h beam.Header) (heapBytes int64, err error) {
	if err := h.Check(); err != nil {
		return 0, err
	}
	values, samples := batchShape(h)
	if h.Flagging {
		values += 2 * h.Channels
	}
	return int64(4*(values+1)*samples + bufferBytes + 80*batchRows + 32*len(h.SubbandCentresHz)), nil
}

// Create starts a file, replacing any other. It can be read as soon as Create returns.
func Create(path string, h beam.Header) (beam.Writer, error) { return open(path, h, state{}) }

type state struct{ Bytes, Next int64 }

func (w *writer) State() []byte { return resume.Encode(state{w.stream.Bytes(), w.next}) }

// Resume goes on with a file from a writer's state.
func Resume(path string, h beam.Header, stored []byte) (beam.Writer, error) {
	var s state
	if err := resume.Decode(stored, &s); err != nil {
		return nil, beam.Failed(path, err)
	}
	return open(path, h, s)
}

func open(path string, h beam.Header, s state) (beam.Writer, error) {
	if err := h.Check(); err != nil {
		return nil, beam.Failed(path, err)
	}
	stream, err := arrowstream.Resume(path, format().Schema(h), bufferBytes, s.Bytes)
	if err != nil {
		return nil, beam.Failed(path, err)
	}
	values, samples := batchShape(h)
	return &writer{
		header: h, path: path, stream: stream, next: s.Next, dataEnds: []int32{0}, weightEnds: []int32{0},
		data: make([]float32, 0, values*samples), weights: make([]float32, 0, samples),
		flagged: []int32{}, flaggedWeights: []float32{}, flaggedEnds: []int32{0}, flaggedWeightEnds: []int32{0},
	}, nil
}

func (w *writer) Write(c beam.Chunk) error {
	return beam.Failed(w.path, w.stream.Atomically(func() error { return w.write(c) }))
}

func (w *writer) write(c beam.Chunk) error {
	if err := w.header.CheckChunk(c, w.next); err != nil {
		return err
	}
	room := cap(w.weights)
	for from := 0; from < c.Samples; from += room {
		samples := min(room, c.Samples-from)
		for i := range c.Subbands {
			if len(w.weights)+samples > room || len(w.times) == batchRows {
				if err := w.flush(); err != nil {
					return err
				}
			}
			w.addRow(c, i, from, samples)
		}
	}
	w.next += int64(c.Samples)
	return w.flush()
}

func (w *writer) addRow(c beam.Chunk, i, from, samples int) {
	h, s, components := &w.header, c.Subbands[i], w.header.Components()
	start := len(w.data)
	w.data = w.data[:start+h.Channels*samples*components]
	data := w.data[start:]
	clear(data)
	for t := range samples {
		weight := s.Weight(from + t)
		w.weights = append(w.weights, weight)
		for channel := 0; weight > 0 && channel < h.Channels; channel++ {
			copy(data[(channel*samples+t)*components:][:components], s.Data[(channel*c.Samples+from+t)*components:])
		}
	}
	for j := 0; s.Data != nil && j < len(s.Flagged); j++ {
		w.flagged = append(w.flagged, s.Flagged[j])
		for t := range samples {
			weight := s.FlaggedWeight(j, from+t)
			if w.flaggedWeights = append(w.flaggedWeights, weight); weight == 0 {
				clear(data[(int(s.Flagged[j])*samples+t)*components:][:components])
			}
		}
	}
	w.flaggedEnds = append(w.flaggedEnds, int32(len(w.flagged)))
	w.flaggedWeightEnds = append(w.flaggedWeightEnds, int32(len(w.flaggedWeights)))
	first := c.First + int64(from)
	w.times, w.firsts = append(w.times, h.SampleTime(first).UnixNano()), append(w.firsts, first)
	w.subbands, w.samples = append(w.subbands, int32(i)), append(w.samples, int32(samples))
	w.frequencies = append(w.frequencies, h.SubbandCentresHz[i])
	w.dataEnds, w.weightEnds = append(w.dataEnds, int32(len(w.data))), append(w.weightEnds, int32(len(w.weights)))
}

func (w *writer) flush() error {
	columns := []arrowstream.Column{
		{Scalars: arrow.Int64Traits.CastToBytes(w.times)},
		{Scalars: arrow.Int32Traits.CastToBytes(w.subbands)},
		{Scalars: arrow.Float64Traits.CastToBytes(w.frequencies)},
		{Scalars: arrow.Int32Traits.CastToBytes(w.samples)},
		{Scalars: arrow.Int32Traits.CastToBytes(w.dataEnds), Floats: w.data},
		{Scalars: arrow.Int32Traits.CastToBytes(w.weightEnds), Floats: w.weights},
		{Scalars: arrow.Int64Traits.CastToBytes(w.firsts)},
	}
	if w.header.Flagging {
		columns = append(columns, arrowstream.Column{Scalars: arrow.Int32Traits.CastToBytes(w.flaggedEnds), Ints: w.flagged},
			arrowstream.Column{Scalars: arrow.Int32Traits.CastToBytes(w.flaggedWeightEnds), Floats: w.flaggedWeights})
	}
	err := w.stream.Write(len(w.times), columns...)
	w.flagged, w.flaggedWeights = w.flagged[:0], w.flaggedWeights[:0]
	w.flaggedEnds, w.flaggedWeightEnds = w.flaggedEnds[:1], w.flaggedWeightEnds[:1]
	w.times, w.firsts, w.subbands, w.samples = w.times[:0], w.firsts[:0], w.subbands[:0], w.samples[:0]
	w.frequencies, w.data, w.weights = w.frequencies[:0], w.data[:0], w.weights[:0]
	w.dataEnds, w.weightEnds = w.dataEnds[:1], w.weightEnds[:1]
	return err
}

// Close ends the stream and syncs the file.
func (w *writer) Close() error { return beam.Failed(w.path, w.stream.Close()) }
