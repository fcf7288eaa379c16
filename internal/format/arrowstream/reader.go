package arrowstream

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/apache/arrow/go/v15/arrow/memory"
)

// ErrCut means that a file ends inside a batch: its writer was stopped, or is still at work.
var ErrCut = errors.New("the last batch is cut short")

// ReadHeader reads only a file's header.
func (f Format[H, R]) ReadHeader(path string) (H, error) {
	r, header, err := f.open(path)
	if err != nil {
		return header, err
	}
	return header, r.file.Close()
}

// Read yields the rows of every whole batch, and then at most one error, which may wrap ErrCut.
func (f Format[H, R]) Read(path string) iter.Seq2[R, error] {
	return func(yield func(R, error) bool) {
		var none R
		r, header, err := f.open(path)
		if err != nil {
			yield(none, err)
			return
		}
		defer r.file.Close()
		for {
			offset := r.offset
			batch, err := r.next()
			if errors.Is(err, io.EOF) {
				return
			}
			var rows []R
			if err == nil {
				rows, err = f.Rows(header, batch)
			}
			if err != nil {
				yield(none, fmt.Errorf("%s at byte %d: %w", path, offset, err))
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

func (f Format[H, R]) open(path string) (*reader, H, error) {
	var header H
	info, err := os.Stat(path)
	if err != nil {
		return nil, header, err
	}
	r := &reader{Allocator: memory.NewGoAllocator(), size: info.Size()}
	if r.file, err = os.Open(path); err != nil {
		return nil, header, err
	}
	if err = r.readSchema(); err == nil {
		header, err = f.header(r.stream.Schema())
	}
	if err != nil {
		_ = r.file.Close()
		return nil, header, fmt.Errorf("cannot read %s from %s: %w", f.Noun, path, err)
	}
	return r, header, nil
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

func (r *reader) readSchema() (err error) {
	if r.size == 0 {
		return errors.New("it is empty")
	}
	if err := r.peek(); err != nil {
		return err
	}
	r.stream, err = ipc.NewReader(r, ipc.WithAllocator(r))
	return err
}

// next returns one batch, or io.EOF.
func (r *reader) next() (arrow.Record, error) {
	if err := r.peek(); err != nil {
		return nil, err
	}
	switch {
	case r.stream.Next():
		return r.stream.Record(), nil
	case r.exhausted:
		return nil, ErrCut
	case r.stream.Err() != nil:
		return nil, r.stream.Err()
	case r.offset < r.size:
		return nil, errors.New("the stream ends before the file does: it is damaged")
	}
	return nil, io.EOF
}
