package arrowvis

import (
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/skyledger/skyledger/internal/format/arrowstream"
)

const (
	// batchBytes bounds a batch of several rows, and so what a reader must hold at once.
	batchBytes = 16 << 20
	// bufferBytes is the largest batch that goes out in one write. Larger ones bypass the buffer.
	bufferBytes = 1 << 20
)

// Integration is consecutive rows: one for each subband, in order.
type Integration struct {
	Time          time.Time // the centre
	FrequenciesHz []float64 // [subband]
	Vis           []float32 // [subband][baseline][channel][product][re, im]

	// Row, unless nil, takes the place of Vis, and gives one subband's part of it.
	Row func(subband int) []float32

	// Weights fills in one subband's [baseline][channel].
	Weights func(subband int, dst []float32)
}

// Writer appends to one file. A write that fails leaves the file as it was, and the writer usable.
type Writer struct {
	header  Header
	path    string
	stream  *arrowstream.Writer
	weights []float32 // of one batch
	joined  []float32 // a batch whose rows lie apart
}

func (h Header) batchRows() int { return max(1, batchBytes/(4*(h.VisFloats()+h.WeightFloats()))) }

// HeapBytes is the memory that a writer keeps.
func (h Header) HeapBytes() int64 {
	return bufferBytes + batchBytes + 4*int64(h.batchRows()*h.WeightFloats())
}

// Create starts a file, replacing any other. It can be read as soon as Create returns.
func Create(path string, h Header) (*Writer, error) { return Resume(path, h, 0) }

// Bytes is the size of the file.
func (w *Writer) Bytes() int64 { return w.stream.Bytes() }

// Resume goes on with a file from when it had a size, or with a size of 0 starts one.
func Resume(path string, h Header, size int64) (*Writer, error) {
	if err := h.validate(); err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, err)
	}
	w := &Writer{header: h, path: path, weights: make([]float32, h.batchRows()*h.WeightFloats())}
	var err error
	if w.stream, err = arrowstream.Resume(path, format().Schema(h), bufferBytes, size); err != nil {
		return nil, w.failed(err)
	}
	return w, nil
}

// Write hands an integration to the operating system, so that it outlives the process.
func (w *Writer) Write(in Integration) error {
	subbands, rows := len(in.FrequenciesHz), w.header.batchRows()
	if in.Row == nil && len(in.Vis) != subbands*w.header.VisFloats() {
		return fmt.Errorf("cannot write %s: %d values are not %d rows of %d",
			w.path, len(in.Vis), subbands, w.header.VisFloats())
	}
	if !time.Unix(0, in.Time.UnixNano()).Equal(in.Time) {
		return fmt.Errorf("cannot write %s: Arrow's times end in 2262, and this is %v", w.path, in.Time)
	}
	err := w.stream.Atomically(func() (err error) {
		for from := 0; from < subbands && err == nil; from += rows {
			err = w.writeBatch(in, from, min(from+rows, subbands))
		}
		return err
	})
	if err != nil {
		return w.failed(err)
	}
	return nil
}

// writeBatch writes the subbands [from, to).
func (w *Writer) writeBatch(in Integration, from, to int) error {
	rows, weightFloats := to-from, w.header.WeightFloats()
	times, subbands := make([]int64, rows), make([]int32, rows)
	for row := range rows {
		times[row], subbands[row] = in.Time.UnixNano(), int32(from+row)
		in.Weights(from+row, w.weights[row*weightFloats:][:weightFloats])
	}
	return w.stream.Write(rows,
		arrowstream.Column{Scalars: arrow.Int64Traits.CastToBytes(times)},
		arrowstream.Column{Scalars: arrow.Int32Traits.CastToBytes(subbands)},
		arrowstream.Column{Scalars: arrow.Float64Traits.CastToBytes(in.FrequenciesHz[from:to])},
		arrowstream.Column{Floats: w.vis(in, from, to)},
		arrowstream.Column{Floats: w.weights[:rows*weightFloats]})
}

// vis is the visibilities of the subbands [from, to). It copies them only if they lie apart.
func (w *Writer) vis(in Integration, from, to int) []float32 {
	size := w.header.VisFloats()
	if in.Row == nil {
		return in.Vis[from*size : to*size]
	}
	all := in.Row(from)
	adjacent := cap(all) >= (to-from)*size
	for subband := from + 1; subband < to && adjacent; subband++ {
		adjacent = &all[:cap(all)][(subband-from)*size] == &in.Row(subband)[0]
	}
	if adjacent {
		return all[:(to-from)*size]
	}
	w.joined = slices.Grow(w.joined[:0], (to-from)*size)
	for subband := from; subband < to; subband++ {
		w.joined = append(w.joined, in.Row(subband)...)
	}
	return w.joined
}

// Close ends the stream and syncs the file.
func (w *Writer) Close() error {
	if err := w.stream.Close(); err != nil {
		return w.failed(err)
	}
	return nil
}

func (w *Writer) failed(err error) error {
	return fmt.Errorf("cannot write visibilities to %s (check its disk and free space): %w", w.path, err)
}
