package taskfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/skyledger/skyledger/stages"
)

// ErrDamaged is wrapped by the errors of a file that is not as it was written.
var ErrDamaged = errors.New("it is damaged")

// Reader reads a file's products. Their checksum is verified only with the last.
type Reader struct {
	footer footer
	in     *bufio.Reader
	heads  *gob.Decoder
	crc    hash.Hash32
	next   head
}

// Buffer is the memory of one product. It grows as needed.
type Buffer struct {
	visibilities, beams []float32
	flags               []byte
	sums                []float64
}

// NewReader reads the trailer.
func NewReader(file io.ReaderAt, size int64, trailer any) (*Reader, error) {
	r := &Reader{crc: newCRC()}
	f := &r.footer
	end := size - int64(binary.Size(f))
	if end < 0 || binary.Read(io.NewSectionReader(file, end, size-end), binary.LittleEndian, f) != nil ||
		f.Magic != magic() || f.Version != Version || f.EntryBytes < 0 || f.EntryBytes > end {
		return nil, fmt.Errorf("%w, or is not of version %d", ErrDamaged, Version)
	}
	tail, err := io.ReadAll(io.TeeReader(io.NewSectionReader(file, f.EntryBytes, end-f.EntryBytes), r.crc))
	if err != nil {
		return nil, err
	}
	if r.crc.Sum32() != f.TrailerCRC || gob.NewDecoder(bytes.NewReader(tail)).Decode(trailer) != nil {
		return nil, fmt.Errorf("%w in its trailer", ErrDamaged)
	}
	r.crc.Reset()
	r.in = bufio.NewReaderSize(io.TeeReader(io.NewSectionReader(file, 0, f.EntryBytes), r.crc), bufferBytes)
	r.heads = gob.NewDecoder(r.in)
	return r, r.advance()
}

func (r *Reader) advance() error {
	r.next = head{}
	if err := r.heads.Decode(&r.next); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	h := r.next
	if lengths := []int{h.Visibilities, h.Beams, h.Flags, h.Sums}; slices.Min(lengths) < 0 ||
		int64(slices.Max(lengths)) > r.footer.EntryBytes {
		return fmt.Errorf("%w: an array is longer than the file", ErrDamaged)
	}
	if h.Product != nil || h.Sums > 0 {
		return nil
	}
	if _, err := r.in.Peek(1); err == nil || r.crc.Sum32() != r.footer.EntriesCRC {
		return fmt.Errorf("%w: its checksum fails", ErrDamaged)
	}
	return nil
}

// Next returns a product that lies in a buffer, and has no Release. After the last it returns io.EOF.
func (r *Reader) Next(b *Buffer) (*stages.Product, error) {
	h, p := r.next, r.next.Product
	if p == nil {
		return nil, io.EOF
	}
	b.visibilities, b.beams, b.flags = sized(b.visibilities, h.Visibilities), sized(b.beams, h.Beams), sized(b.flags, h.Flags)
	p.Visibilities, p.Beams, p.Flags = b.visibilities, b.beams, b.flags
	err := r.arrays(arrow.Float32Traits.CastToBytes(p.Visibilities), arrow.Float32Traits.CastToBytes(p.Beams), p.Flags)
	if err == nil && r.next.Sums > 0 {
		b.sums = sized(b.sums, r.next.Sums)
		p.Sums, err = b.sums, r.arrays(arrow.Float64Traits.CastToBytes(b.sums))
	}
	return p, err
}

func (r *Reader) arrays(arrays ...[]byte) error {
	for _, array := range arrays {
		if _, err := io.ReadFull(r.in, array); err != nil {
			return fmt.Errorf("%w: %w", ErrDamaged, err)
		}
	}
	return r.advance()
}

func sized[T any](buffer []T, n int) []T { return slices.Grow(buffer[:0], n)[:n] }
