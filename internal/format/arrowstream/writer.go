package arrowstream

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"os"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/apache/arrow/go/v15/arrow/memory"

	"github.com/skyledger/skyledger/internal/format/resume"
)

// endMarkerBytes is the size of the marker that closes a stream.
const endMarkerBytes = 8

// Writer appends batches to one file.
type Writer struct {
	Out *bufio.Writer // in front of the file; empty between calls

	file      *os.File
	schema    *arrow.Schema
	stream    *ipc.Writer
	prefix    int   // the schema's bytes
	committed int64 // the bytes that a rollback keeps
	dirty     bool  // a write failed, and may have left a part behind
}

// Resume goes on with a file from when it had a size, or with a size of 0 starts one, replacing any other.
// A batch of up to bufferBytes goes out in one write.
func Resume(path string, schema *arrow.Schema, bufferBytes int, size int64) (*Writer, error) {
	// The library holds the schema back until the first batch, so take it from an empty stream.
	var empty bytes.Buffer
	if err := ipc.NewWriter(&empty, ipc.WithSchema(schema)).Close(); err != nil {
		return nil, err
	}
	prefix := empty.Bytes()[:empty.Len()-endMarkerBytes]
	file, err := open(path, prefix, size)
	if err != nil {
		return nil, err
	}
	w := &Writer{
		Out: bufio.NewWriterSize(file, bufferBytes), file: file, schema: schema,
		prefix: len(prefix), committed: cmp.Or(size, int64(len(prefix))),
	}
	w.restart()
	return w, nil
}

func open(path string, prefix []byte, size int64) (*os.File, error) {
	if size > 0 {
		return resume.Open(path, size)
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if _, err := file.Write(prefix); err != nil {
		return nil, cmp.Or(err, file.Close())
	}
	return file, nil
}

// Bytes is the size of the file, between writes.
func (w *Writer) Bytes() int64 { return w.committed }

func (w *Writer) restart() {
	w.stream = ipc.NewWriter(&skipper{w.Out, w.prefix}, ipc.WithSchema(w.schema))
}

// Atomically calls write, and cuts off all its batches if it fails. The writer can then be used again.
func (w *Writer) Atomically(write func() error) error {
	if err := w.rollback(); err != nil {
		return err
	}
	err, end := write(), int64(0)
	if err == nil {
		end, err = w.file.Seek(0, io.SeekCurrent)
	}
	if w.dirty = err != nil; w.dirty {
		return cmp.Or(err, w.rollback())
	}
	w.committed = end
	return nil
}

func (w *Writer) rollback() error {
	if !w.dirty {
		return nil
	}
	if err := w.file.Truncate(w.committed); err != nil {
		return err
	}
	if _, err := w.file.Seek(w.committed, io.SeekStart); err != nil {
		return err
	}
	w.Out.Reset(w.file)
	w.restart()
	w.dirty = false
	return nil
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

// Column is one column of a batch, without nulls. Its bytes are not copied.
type Column struct {
	Scalars []byte    // a value for each row; for a list of varying length, the int32 offsets of its rows and end
	Floats  []float32 // the items of a list
	Ints    []int32   // or these
}

// Write hands a batch to the operating system, so that it outlives the process.
func (w *Writer) Write(rows int, columns ...Column) error {
	arrays := make([]arrow.Array, len(columns))
	for i, column := range columns {
		buffers, items := []*memory.Buffer{nil}, []arrow.ArrayData(nil)
		if column.Scalars != nil {
			buffers = append(buffers, memory.NewBufferBytes(column.Scalars))
		}
		if column.Floats != nil {
			raw := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.Float32Traits.CastToBytes(column.Floats))}
			items = append(items, array.NewData(arrow.PrimitiveTypes.Float32, len(column.Floats), raw, nil, 0, 0))
		}
		if column.Ints != nil {
			raw := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.Int32Traits.CastToBytes(column.Ints))}
			items = append(items, array.NewData(arrow.PrimitiveTypes.Int32, len(column.Ints), raw, nil, 0, 0))
		}
		arrays[i] = array.MakeFromData(array.NewData(w.schema.Field(i).Type, rows, buffers, items, 0, 0))
	}
	err := w.stream.Write(array.NewRecord(w.schema, arrays, int64(rows)))
	return cmp.Or(w.Out.Flush(), err)
}

// Close ends the stream and syncs the file.
func (w *Writer) Close() error {
	// A stream reads as well without its end marker, so a disk with no room for that has lost nothing.
	_ = w.Atomically(func() error { return cmp.Or(w.stream.Close(), w.Out.Flush()) })
	return cmp.Or(w.rollback(), w.file.Sync(), w.file.Close())
}
