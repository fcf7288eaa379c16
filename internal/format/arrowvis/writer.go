package arrowvis

import (
	"fmt"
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

	// Weights fills in one subband's [baseline][channel].
	Weights func(subband int, dst []float32)
}

// Writer appends to one file. A write that fails leaves the file as it was, and the writer usable.
type Writer struct {
	header  Header
	path    string
	stream  *arrowstream.Writer
	weights []float32 // of one batch
}

func (h Header) batchRows() int { return max(1, batchBytes/(4*(h.VisFloats()+h.WeightFloats()))) }

// HeapBytes is the memory that a writer keeps.
func (h Header) HeapBytes() int64 { return bufferBytes + 4*int64(h.batchRows()*h.WeightFloats()) }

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
	if len(in.Vis) != subbands*w.header.VisFloats() {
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

// writeBatch writes the subbands [from, to) without copying their visibilities.
func (w *Writer) writeBatch(in Integration, from, to int) error {
	rows, visFloats, weightFloats := to-from, w.header.VisFloats(), w.header.WeightFloats()
	times, subbands := make([]int64, rows), make([]int32, rows)
	for row := range rows {
		times[row], subbands[row] = in.Time.UnixNano(), int32(from+row)
		in.Weights(from+row, w.weights[row*weightFloats:][:weightFloats])
	}
	return w.stream.Write(rows,
		arrowstream.Column{Scalars: arrow.Int64Traits.CastToBytes(times)},
		arrowstream.Column{Scalars: arrow.Int32Traits.CastToBytes(subbands)},
		arrowstream.Column{Scalars: arrow.Float64Traits.CastToBytes(in.FrequenciesHz[from:to])},
		arrowstream.Column{Floats: in.Vis[from*visFloats : to*visFloats]},
		arrowstream.Column{Floats: w.weights[:rows*weightFloats]})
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
