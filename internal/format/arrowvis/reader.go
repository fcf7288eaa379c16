package arrowvis

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/apache/arrow/go/v15/arrow/memory"
)

// ErrCut means that a file ends inside a batch: its writer was stopped, or is still at work.
var ErrCut = errors.New("the last batch is cut short")

// Row is one subband of one integration. The caller may keep its slices.
type Row struct {
	Time        time.Time
	Subband     int
	FrequencyHz float64
	Vis         []float32 // [baseline][channel][product][re, im]
	Weight      []float32 // [baseline][channel]
}

// ReadHeader reads only a file's header.
func ReadHeader(path string) (Header, error) {
	r, err := open(path)
	if err != nil {
		return Header{}, err
	}
	return r.header, r.file.Close()
}

// Read yields the rows of every whole batch, and then at most one error, which may wrap ErrCut.
func Read(path string) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		r, err := open(path)
		if err != nil {
			yield(Row{}, err)
			return
		}
		defer r.file.Close()
		for {
			offset := r.offset
			rows, err := r.next()
			if errors.Is(err, io.EOF) {
				return
			}
			if err != nil {
				yield(Row{}, fmt.Errorf("%s at byte %d: %w", path, offset, err))
				return
			}
			for _, row := range rows {
				if !yield(row, nil) {
					return
				}
			}
		}
	}
}

// reader is also the library's input and allocator, because the library takes some cuts for a clean end, and
// allocates whatever a damaged length asks for.
type reader struct {
	memory.Allocator
	file         *os.File
	size, offset int64
	exhausted    bool // more was wanted than the file holds
	stream       *ipc.Reader
	header       Header
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.file.Read(p[:min(int64(len(p)), r.size-r.offset)])
	r.offset += int64(n)
	if n == 0 && len(p) > 0 && (err == nil || errors.Is(err, io.EOF)) {
		r.exhausted = true
		return 0, io.EOF
	}
	return n, err
}

func (r *reader) Allocate(size int) []byte {
	const rounding = 64
	if int64(size) > r.size+rounding {
		r.exhausted = true
		panic(ErrCut) // an allocator has no other way out; the library recovers
	}
	return r.Allocator.Allocate(size)
}

func open(path string) (*reader, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	r := &reader{Allocator: memory.NewGoAllocator(), size: info.Size()}
	if r.file, err = os.Open(path); err != nil {
		return nil, err
	}
	if err = r.readHeader(); err != nil {
		_ = r.file.Close()
		return nil, fmt.Errorf("cannot read visibilities from %s: %w", path, err)
	}
	return r, nil
}

// peek checks the marker and the length that open the next message, which the library would trust.
func (r *reader) peek() error {
	var prefix [8]byte
	n, err := io.NewSectionReader(r.file, r.offset, r.size-r.offset).ReadAt(prefix[:], 0)
	switch {
	case n == 0 || err != nil && !errors.Is(err, io.EOF):
		return err
	case !bytes.HasPrefix([]byte{0xff, 0xff, 0xff, 0xff}, prefix[:min(n, 4)]):
		return errors.New("it is damaged, or not an Arrow IPC stream")
	case int64(len(prefix))+int64(binary.LittleEndian.Uint32(prefix[4:])) > r.size-r.offset:
		return ErrCut
	}
	return nil
}

func (r *reader) readHeader() (err error) {
	if r.size == 0 {
		return errors.New("it is empty")
	}
	if err := r.peek(); err != nil {
		return err
	}
	if r.stream, err = ipc.NewReader(r, ipc.WithAllocator(r)); err != nil {
		return err
	}
	r.header, err = parseHeader(r.stream.Schema())
	return err
}

// next returns the rows of one batch, or io.EOF.
func (r *reader) next() ([]Row, error) {
	if err := r.peek(); err != nil {
		return nil, err
	}
	switch {
	case r.stream.Next():
		return r.rows(r.stream.Record())
	case r.exhausted:
		return nil, ErrCut
	case r.stream.Err() != nil:
		return nil, r.stream.Err()
	case r.offset < r.size:
		return nil, errors.New("the stream ends before the file does: it is damaged")
	}
	return nil, io.EOF
}

func (r *reader) rows(batch arrow.Record) ([]Row, error) {
	floats := func(column int) []float32 {
		return batch.Column(column).(*array.FixedSizeList).ListValues().(*array.Float32).Float32Values()
	}
	times := batch.Column(0).(*array.Timestamp).TimestampValues()
	subbands := batch.Column(1).(*array.Int32).Int32Values()
	frequencies := batch.Column(2).(*array.Float64).Float64Values()
	vis, weights := floats(3), floats(4)
	n, v, w := len(times), r.header.VisFloats(), r.header.WeightFloats()
	if len(subbands) != n || len(frequencies) != n || len(vis) != n*v || len(weights) != n*w {
		return nil, errors.New("the columns of a batch differ in length: it is damaged")
	}
	rows := make([]Row, n)
	for i := range rows {
		rows[i] = Row{
			time.Unix(0, int64(times[i])).UTC(), int(subbands[i]), frequencies[i], vis[i*v:][:v:v], weights[i*w:][:w:w],
		}
	}
	return rows, nil
}
