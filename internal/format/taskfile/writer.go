// Package taskfile stores the products of one task of a distributed replay, with their ledger records, until the
// coordinator has put them in the run's files. Only the build that wrote one reads it.
//
// A file is its entries, a trailer and a footer. An entry is a head in gob, and then its arrays as they lie in
// memory. The trailer is the caller's, in gob.
package taskfile

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/gob"
	"hash"
	"hash/crc32"
	"io"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/bulk"
	"github.com/skyledger/skyledger/stages"
)

// Version is that of the file's format.
const Version = 1

const (
	bufferBytes = 64 << 10

	// Sums are twice as wide as a block's visibilities, so they pay from this many blocks on.
	summedSteps = 3
)

func magic() [4]byte { return [4]byte{'S', 'K', 'Y', 'T'} }

type footer struct {
	EntryBytes             int64
	EntriesCRC, TrailerCRC uint32
	Version                uint32
	Magic                  [4]byte
}

// head begins an entry: a product, or the sums that belong to the one before, or with neither the end.
type head struct {
	Product                          *stages.Product // without its arrays
	Visibilities, Beams, Flags, Sums int
}

func newCRC() hash.Hash32 { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }

// Writer writes one lane's products, in order.
type Writer struct {
	file     io.Writer
	timeline stages.Timeline
	out      *bufio.Writer // to Write
	heads    *gob.Encoder
	crc      hash.Hash32
	written  int64

	sums        []float64 // empty until an integration has visibilities
	integration int64
}

// Sums is the memory that a Writer may keep, and the next one take over.
func (w *Writer) Sums() []float64 { return w.sums }

// NewWriter starts a file.
func NewWriter(file io.Writer, timeline stages.Timeline, sums []float64) *Writer {
	w := &Writer{file: file, timeline: timeline, crc: newCRC(), sums: sums[:0]}
	w.out = bufio.NewWriterSize((*counted)(w), bufferBytes)
	w.heads = gob.NewEncoder(w.out)
	return w
}

type counted Writer

func (c *counted) Write(p []byte) (int, error) {
	c.crc.Write(p)
	c.written += int64(len(p))
	return c.file.Write(p)
}

// Add neither keeps a product nor releases it.
func (w *Writer) Add(p *stages.Product) error {
	if integration := w.timeline.Integration(p.Step); integration != w.integration {
		if err := w.endIntegration(); err != nil {
			return err
		}
		w.integration = integration
	}
	bare, visibilities := *p, p.Visibilities
	bare.Visibilities, bare.Beams, bare.Flags = nil, nil, nil
	if w.timeline.IntegrationSteps >= summedSteps && p.Record.Outcome == flagging.Done && p.Correlated.Count > 0 {
		if len(w.sums) == 0 {
			w.sums = append(w.sums, make([]float64, len(visibilities))...)
		}
		bulk.Add(w.sums, visibilities)
		bare.Summed, visibilities = true, nil
	}
	return w.entry(head{&bare, len(visibilities), len(p.Beams), len(p.Flags), 0},
		arrow.Float32Traits.CastToBytes(visibilities), arrow.Float32Traits.CastToBytes(p.Beams), p.Flags)
}

func (w *Writer) entry(h head, arrays ...[]byte) error {
	err := w.heads.Encode(h)
	for i := 0; i < len(arrays) && err == nil; i++ {
		_, err = w.out.Write(arrays[i])
	}
	return err
}

func (w *Writer) endIntegration() error {
	sums := w.sums
	if w.sums = sums[:0]; len(sums) == 0 {
		return nil
	}
	return w.entry(head{Sums: len(sums)}, arrow.Float64Traits.CastToBytes(sums))
}

// End writes the trailer. It does not close the file.
func (w *Writer) End(trailer any) error {
	var tail bytes.Buffer
	if err := cmp.Or(w.endIntegration(), w.entry(head{}), w.out.Flush(), gob.NewEncoder(&tail).Encode(trailer)); err != nil {
		return err
	}
	crc := newCRC()
	crc.Write(tail.Bytes())
	if err := binary.Write(&tail, binary.LittleEndian, footer{w.written, w.crc.Sum32(), crc.Sum32(), Version, magic()}); err != nil {
		return err
	}
	_, err := tail.WriteTo(w.file)
	return err
}
