package flagging

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	flatbuffers "github.com/google/flatbuffers/go"
	"github.com/klauspost/compress/zstd"
)

// Arrow's own reader and writer set up zstd afresh for each batch, and its reader expands every column. A night has
// 60,000 small batches, so this file and compress.go handle the buffers themselves.

// The fields of Arrow's flatbuffer tables Message and RecordBatch.
const (
	messageVersion, messageKind, messageHeader, messageBodyBytes = 0, 1, 2, 3
	batchRows, batchNodes, batchBuffers, batchCompression        = 0, 1, 2, 3

	pairBytes    = 16 // a node is a length and a count of nulls; a buffer is an offset and a length
	uncompressed = -1 // in place of a buffer's expanded length
)

// message is one record batch in the IPC format. Its methods panic if it is not.
type message struct {
	rows           int64
	nodes, buffers []byte // pairs of int64
	compressed     bool
	body           []byte
}

func parseMessage(data []byte) message {
	bodyAt := prefixBytes + binary.LittleEndian.Uint32(data[4:])
	t := flatbuffers.Table{Bytes: data[prefixBytes:bodyAt], Pos: flatbuffers.GetUOffsetT(data[prefixBytes:])}
	field := func(i flatbuffers.VOffsetT) flatbuffers.UOffsetT { return flatbuffers.UOffsetT(t.Offset(4 + 2*i)) }
	t.Pos = t.Indirect(t.Pos + field(messageHeader))
	pairs := func(at flatbuffers.UOffsetT) []byte { return t.Bytes[t.Vector(at):][:pairBytes*t.VectorLen(at)] }
	m := message{
		nodes: pairs(field(batchNodes)), buffers: pairs(field(batchBuffers)),
		compressed: field(batchCompression) != 0, body: data[bodyAt:],
	}
	if at := field(batchRows); at != 0 {
		m.rows = t.GetInt64(t.Pos + at)
	}
	return m
}

func pair(pairs []byte, i int) (a, b int64) {
	return flatbuffers.GetInt64(pairs[pairBytes*i:]), flatbuffers.GetInt64(pairs[pairBytes*i+8:])
}

func (m *message) buffer(i int) []byte {
	offset, length := pair(m.buffers, i)
	return m.body[offset:][:length]
}

// column is the place of a field in each batch. Its first buffer says which values are null.
type column struct {
	kind         arrow.Type
	node, buffer int
}

// columns reads the columns of a batch by path, such as flags.station, and expands only those asked for. What it
// returns holds until the next batch. Its methods panic if a column is absent, of another type or malformed.
type columns struct {
	schema []byte
	byPath map[string]column
	zstd   *zstd.Decoder

	message
	expanded [][]byte // [buffer]
	ready    []bool
}

func (c *columns) open(schema, batch []byte) (err error) {
	if c.zstd == nil {
		c.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.IgnoreChecksum(true),
			zstd.WithDecoderMaxMemory(maxSegmentBytes))
		if err != nil {
			return err
		}
	}
	if !bytes.Equal(schema, c.schema) {
		reader, err := ipc.NewReader(bytes.NewReader(schema))
		if err != nil {
			return err
		}
		defer reader.Release()
		var next column
		c.byPath = map[string]column{}
		c.place("", reader.Schema().Fields(), &next)
		c.schema, c.expanded, c.ready = bytes.Clone(schema), make([][]byte, next.buffer), make([]bool, next.buffer)
	}
	clear(c.ready)
	c.message = parseMessage(batch)
	return nil
}

// place numbers nodes and buffers depth first, as the format does. The items of a list take the list's path.
func (c *columns) place(prefix string, fields []arrow.Field, next *column) {
	for _, f := range fields {
		c.byPath[prefix+f.Name] = column{f.Type.ID(), next.node, next.buffer}
		c.pass(prefix+f.Name+".", f.Type, next)
	}
}

func (c *columns) pass(prefix string, t arrow.DataType, next *column) {
	next.node++
	for _, b := range t.Layout().Buffers {
		if b.Kind != arrow.KindAlwaysNull {
			next.buffer++
		}
	}
	switch t := t.(type) {
	case arrow.ListLikeType:
		c.pass(prefix, t.Elem(), next)
	case arrow.NestedType:
		c.place(prefix, t.Fields(), next)
	}
}

func (c *columns) has(path string) bool {
	_, ok := c.byPath[path]
	return ok
}

func (c *columns) find(path string, kind arrow.Type) (first, length int) {
	found, ok := c.byPath[path]
	if !ok || found.kind != kind {
		panic(path + " is absent, or of another type")
	}
	n, _ := pair(c.nodes, found.node)
	return found.buffer, int(n)
}

func (c *columns) expand(i int) []byte {
	if !c.ready[i] {
		data, out := c.buffer(i), c.expanded[i][:0]
		switch {
		case !c.compressed || len(data) == 0:
			out = append(out, data...)
		case flatbuffers.GetInt64(data) == uncompressed:
			out = append(out, data[8:]...)
		default:
			const slack = 64 // lets zstd copy in whole words
			var err error
			out = slices.Grow(out, int(min(flatbuffers.GetInt64(data), maxSegmentBytes))+slack)
			if out, err = c.zstd.DecodeAll(data[8:], out); err != nil {
				panic(err)
			}
		}
		c.expanded[i], c.ready[i] = out, true
	}
	return slices.Clip(c.expanded[i])
}

func (c *columns) numbers(path string) []int64 {
	first, n := c.find(path, arrow.INT64)
	return arrow.Int64Traits.CastFromBytes(c.expand(first + 1))[:n]
}

// times also gives the bitmap of those that are not null, which is empty if none is.
func (c *columns) times(path string) (nanoseconds []int64, valid []byte) {
	first, n := c.find(path, arrow.TIMESTAMP)
	return arrow.Int64Traits.CastFromBytes(c.expand(first + 1))[:n], c.expand(first)
}

// offsets says where each list's items begin, and where the last one's end.
func (c *columns) offsets(path string) []int32 {
	first, _ := c.find(path, arrow.LIST)
	return arrow.Int32Traits.CastFromBytes(c.expand(first + 1))
}

// blobs is a column of strings or of binary values.
type blobs struct {
	offsets []int32
	data    []byte
}

func (c *columns) blobs(path string, kind arrow.Type) blobs {
	first, _ := c.find(path, kind)
	return blobs{arrow.Int32Traits.CastFromBytes(c.expand(first + 1)), c.expand(first + 2)}
}

func (b *blobs) at(i int) []byte { return b.data[b.offsets[i]:b.offsets[i+1]] }
