package flagging

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/ipc"
	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/klauspost/compress/zstd"
)

// The kinds of record.
const (
	kindRun     = "run"
	kindBlock   = "block"
	kindTotal   = "total"
	kindFault   = "fault"
	kindEvent   = "event"
	kindLoss    = "loss"
	kindClosing = "closing"
)

// The keys of a schema's metadata.
const (
	keyVersion = "skyledger.ledger.version"
	keyRun     = "skyledger.run"
)

// header describes the run. Each segment holds it twice, so that one damaged stretch does not lose it.
type header struct {
	Run
	Writer string `json:"writer"` // random; tells this ledger's segments from another's
}

// row is a record as stored. Blocks and totals fill the columns. The rare kinds are JSON in detail, since each
// column costs space in every batch; of the block they use only Start, for their time.
type row struct {
	kind   string
	detail string
	block  Block

	packed  [][]byte // when written: nil, or [flag]: its Subbands
	spreads []spread
	index   int // when read: its place in its batch
}

// size is roughly the memory that a row takes, in bytes.
func (r *row) size() int {
	b := &r.block
	n := 256 + len(r.detail) + 48*len(b.Packets)
	for _, f := range b.Flags {
		n += 88 + 16*len(f.Ranges)
	}
	for _, packed := range r.packed {
		n += 24 + len(packed)
	}
	for _, s := range r.spreads {
		n += 40 + len(s.packed)
	}
	for _, w := range b.Weights {
		n += 32 + len(w.Product)
	}
	return n
}

func newSchema(headerJSON string) *arrow.Schema { return schemaOf(revision, headerJSON) }

func schemaOf(rev byte, headerJSON string) *arrow.Schema {
	text := func(name string) arrow.Field {
		return arrow.Field{Name: name, Type: arrow.BinaryTypes.String, Nullable: true}
	}
	number := func(name string) arrow.Field {
		return arrow.Field{Name: name, Type: arrow.PrimitiveTypes.Int64, Nullable: true}
	}
	list := func(name string, fields ...arrow.Field) arrow.Field {
		return arrow.Field{Name: name, Type: arrow.ListOf(arrow.StructOf(fields...)), Nullable: true}
	}
	metadata := arrow.NewMetadata([]string{keyVersion, keyRun}, []string{strconv.Itoa(Version), headerJSON})
	flag := []arrow.Field{
		number("station"), text("cause"), number("samples"), number("omitted"),
		list("ranges", number("offset"), number("length")),
	}
	var added []arrow.Field
	if rev >= 1 {
		packed := arrow.Field{Name: "subbands", Type: arrow.BinaryTypes.Binary, Nullable: true}
		flag, added = append(flag, packed), append(added, list("spreads", text("cause"), packed), text("card"))
	}
	return arrow.NewSchema(append([]arrow.Field{
		text("kind"), {Name: "time", Type: arrow.FixedWidthTypes.Timestamp_ns, Nullable: true}, text("detail"),
		number("number"), number("steps"), number("lane"), number("first"), number("samples"),
		text("outcome"), number("attempts"), text("backend"),
		list("flags", flag...),
		list("packets", number("station"), number("late"), number("repeated"), number("reordered"),
			number("invalid"), number("junk_bytes")),
		list("weights", text("product"), number("expected"), number("lost")),
	}, added...), &metadata)
}

// cursor appends values to the fields of a row or struct, in the schema's order.
type cursor struct {
	field func(int) array.Builder
	at    int
}

func (c *cursor) next() array.Builder {
	c.at++
	return c.field(c.at - 1)
}

func (c *cursor) numbers(values ...int64) {
	for _, v := range values {
		c.next().(*array.Int64Builder).Append(v)
	}
}

func (c *cursor) text(s string) {
	if s == "" {
		c.next().AppendNull()
		return
	}
	c.next().(*array.StringBuilder).Append(strings.ToValidUTF8(s, "\uFFFD"))
}

func (c *cursor) bytes(data []byte) { c.next().(*array.BinaryBuilder).Append(data) }

func appendList[T any](c *cursor, items []T, add func(*cursor, T)) {
	list := c.next().(*array.ListBuilder)
	list.Append(true)
	values := list.ValueBuilder().(*array.StructBuilder)
	inner := cursor{field: values.FieldBuilder}
	for _, item := range items {
		values.Append(true)
		inner.at = 0
		add(&inner, item)
	}
}

func appendRow(builder *array.RecordBuilder, r *row) {
	c, b := &cursor{field: builder.Field}, &r.block
	c.text(r.kind)
	if b.Start.IsZero() {
		c.next().AppendNull()
	} else {
		c.next().(*array.TimestampBuilder).Append(arrow.Timestamp(b.Start.UnixNano()))
	}
	c.text(r.detail)
	if r.kind != kindBlock && r.kind != kindTotal {
		for c.at < len(builder.Fields()) {
			c.next().AppendNull()
		}
		return
	}
	c.numbers(b.Number, b.Steps, int64(b.Lane), b.First, b.Samples)
	c.text(string(b.Outcome))
	c.numbers(int64(b.Attempts))
	c.text(b.Backend)
	packed := r.packed
	appendList(c, b.Flags, func(c *cursor, f Flag) {
		c.numbers(int64(f.Station))
		c.text(string(f.Cause))
		c.numbers(f.Samples, f.Omitted)
		appendList(c, f.Ranges, func(c *cursor, r Range) { c.numbers(r.From, r.To-r.From) })
		var subbands []byte
		if packed != nil {
			subbands, packed = packed[0], packed[1:]
		}
		c.bytes(subbands)
	})
	appendList(c, b.Packets, func(c *cursor, p Packets) {
		c.numbers(int64(p.Station), p.Late, p.Repeated, p.Reordered, p.Invalid, p.JunkBytes)
	})
	appendList(c, b.Weights, func(c *cursor, w Weight) {
		c.text(w.Product)
		c.numbers(w.Expected, w.Lost)
	})
	appendList(c, r.spreads, func(c *cursor, s spread) {
		c.text(string(s.cause))
		c.bytes(s.packed)
	})
	c.text(b.Card)
}

// encoder makes the frames of one ledger.
type encoder struct {
	schemaFrame []byte
	builder     *array.RecordBuilder
	stream      *ipc.Writer
	buffer      bytes.Buffer
	zstd        *zstd.Encoder
}

func newEncoder(schema *arrow.Schema) (*encoder, error) {
	z, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false),
		zstd.WithWindowSize(batchBytes))
	if err != nil {
		return nil, err
	}
	e := &encoder{zstd: z, builder: array.NewRecordBuilder(memory.DefaultAllocator, schema)}
	e.stream = ipc.NewWriter(&e.buffer, ipc.WithSchema(schema))
	// The stream gives its schema only ahead of a first batch, which is dropped here.
	if err := e.write(nil); err != nil {
		return nil, err
	}
	start := e.buffer.Bytes()
	e.schemaFrame = seal(start[:prefixBytes+binary.LittleEndian.Uint32(start[4:])], classSchema)
	return e, nil
}

func (e *encoder) write(rows []row) error {
	for i := range rows {
		appendRow(e.builder, &rows[i])
	}
	record := e.builder.NewRecord()
	defer record.Release()
	e.buffer.Reset()
	return e.stream.Write(record)
}

func (e *encoder) frame(rows []row, c class) ([]byte, error) {
	if err := e.write(rows); err != nil {
		return nil, err
	}
	return seal(compress(e.buffer.Bytes(), e.zstd), c), nil
}
