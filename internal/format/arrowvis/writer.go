package arrowvis

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/apache/arrow/go/v15/arrow/memory"
)

const (
	// batchBytes bounds a batch of several rows, and so what a reader must hold at once.
	batchBytes = 16 << 20
	// bufferBytes is the largest batch that goes out in one write. Larger ones bypass the buffer.
	bufferBytes = 1 << 20
	// endMarkerBytes is the size of the marker that closes a stream.
	endMarkerBytes = 8
)

// Integration is consecutive rows: one for each subband, in order.
type Integration struct {
	Time          time.Time // the centre
	FrequenciesHz []float64 // [subband]
	Vis           []float32 // [subband][baseline][channel][product][re, im]

	// Weights fills in one subband's [baseline][channel].
	Weights func(subband int, dst []float32)
}

// Writer appends to one file. After an error, only Close may be called.
type Writer struct {
	header  Header
	schema  *arrow.Schema
	file    *os.File
	out     *bufio.Writer
	stream  *ipc.Writer
	weights []float32 // of one batch
}

func (h Header) batchRows() int { return max(1, batchBytes/(4*(h.VisFloats()+h.WeightFloats()))) }

// HeapBytes is the memory that a writer keeps.
func (h Header) HeapBytes() int64 { return bufferBytes + 4*int64(h.batchRows()*h.WeightFloats()) }

// Create starts a file, replacing any other. It can be read as soon as Create returns.
func Create(path string, h Header) (*Writer, error) {
	if err := h.validate(); err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, err)
	}
	w := &Writer{header: h, schema: h.schema(), weights: make([]float32, h.batchRows()*h.WeightFloats())}

	// The library holds the schema back until the first batch, so take it from an empty stream.
	var empty bytes.Buffer
	if err := ipc.NewWriter(&empty, ipc.WithSchema(w.schema)).Close(); err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, err)
	}
	schema := empty.Bytes()[:empty.Len()-endMarkerBytes]

	var err error
	if w.file, err = os.Create(path); err != nil {
		return nil, fmt.Errorf("cannot write visibilities: %w", err)
	}
	if _, err := w.file.Write(schema); err != nil {
		_ = w.file.Close()
		return nil, w.failed(err)
	}
	w.out = bufio.NewWriterSize(w.file, bufferBytes)
	w.stream = ipc.NewWriter(&skipper{w.out, len(schema)}, ipc.WithSchema(w.schema))
	return w, nil
}

// skipper drops the first bytes written to it.
type skipper struct {
	out  *bufio.Writer
	skip int
}

func (s *skipper) Write(p []byte) (int, error) {
	skipped := min(s.skip, len(p))
	s.skip -= skipped
	n, err := s.out.Write(p[skipped:])
	return skipped + n, err
}

// Write hands an integration to the operating system, so that it outlives the process.
func (w *Writer) Write(in Integration) error {
	subbands, rows := len(in.FrequenciesHz), w.header.batchRows()
	if len(in.Vis) != subbands*w.header.VisFloats() {
		return fmt.Errorf("cannot write %s: %d values are not %d rows of %d",
			w.file.Name(), len(in.Vis), subbands, w.header.VisFloats())
	}
	if !time.Unix(0, in.Time.UnixNano()).Equal(in.Time) {
		return fmt.Errorf("cannot write %s: Arrow's times end in 2262, and this is %v", w.file.Name(), in.Time)
	}
	for from := 0; from < subbands; from += rows {
		err := w.stream.Write(w.batch(in, from, min(from+rows, subbands)))
		if err := cmp.Or(w.out.Flush(), err); err != nil {
			return w.failed(err)
		}
	}
	return nil
}

// batch wraps the subbands [from, to) without copying their visibilities.
func (w *Writer) batch(in Integration, from, to int) arrow.Record {
	rows, visFloats, weightFloats := to-from, w.header.VisFloats(), w.header.WeightFloats()
	times, subbands := make([]int64, rows), make([]int32, rows)
	for row := range rows {
		times[row], subbands[row] = in.Time.UnixNano(), int32(from+row)
		in.Weights(from+row, w.weights[row*weightFloats:][:weightFloats])
	}
	flat := func(kind arrow.DataType, length int, values []byte) arrow.ArrayData {
		return array.NewData(kind, length, []*memory.Buffer{nil, memory.NewBufferBytes(values)}, nil, 0, 0)
	}
	scalars := func(column int, values []byte) arrow.Array {
		return array.MakeFromData(flat(w.schema.Field(column).Type, rows, values))
	}
	lists := func(column int, values []float32) arrow.Array {
		raw := arrow.Float32Traits.CastToBytes(values)
		child := []arrow.ArrayData{flat(arrow.PrimitiveTypes.Float32, len(values), raw)}
		return array.MakeFromData(array.NewData(w.schema.Field(column).Type, rows, []*memory.Buffer{nil}, child, 0, 0))
	}
	return array.NewRecord(w.schema, []arrow.Array{
		scalars(0, arrow.Int64Traits.CastToBytes(times)),
		scalars(1, arrow.Int32Traits.CastToBytes(subbands)),
		scalars(2, arrow.Float64Traits.CastToBytes(in.FrequenciesHz[from:to])),
		lists(3, in.Vis[from*visFloats:to*visFloats]),
		lists(4, w.weights[:rows*weightFloats]),
	}, int64(rows))
}

// Close ends the stream and syncs the file.
func (w *Writer) Close() error {
	if err := cmp.Or(w.stream.Close(), w.out.Flush(), w.file.Sync(), w.file.Close()); err != nil {
		return w.failed(err)
	}
	return nil
}

func (w *Writer) failed(err error) error {
	return fmt.Errorf("cannot write visibilities to %s (check its disk and free space): %w", w.file.Name(), err)
}
