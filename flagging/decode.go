package flagging

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"
	"github.com/apache/arrow/go/v15/arrow/ipc"
)

// decodeHeader returns the JSON that describes the run in a schema frame.
func decodeHeader(schema []byte) (string, error) {
	reader, err := ipc.NewReader(bytes.NewReader(schema))
	if err != nil {
		return "", err
	}
	defer reader.Release()
	text, _ := reader.Schema().Metadata().GetValue(keyRun)
	return text, nil
}

// decodeRows decodes one batch, whose checksum must have been verified.
func decodeRows(schema, batch []byte) (rows []row, err error) {
	// A column that is absent or of another type panics, here or in Arrow.
	defer func() {
		if p := recover(); p != nil {
			rows, err = nil, fmt.Errorf("the batch does not have a ledger's columns: %v", p)
		}
	}()
	reader, err := ipc.NewReader(io.MultiReader(bytes.NewReader(schema), bytes.NewReader(batch)))
	if err != nil {
		return nil, err
	}
	defer reader.Release()
	record, err := reader.Read()
	if err != nil {
		return nil, err
	}
	return rowsOf(array.RecordToStructArray(record)), nil
}

// column finds a field by name, so that added ones do not matter.
func column(s *array.Struct, name string) arrow.Array {
	i, ok := s.DataType().(*arrow.StructType).FieldIdx(name)
	if !ok {
		panic(name + " is absent")
	}
	return s.Field(i)
}

func numbers(s *array.Struct, name string) []int64 {
	return column(s, name).(*array.Int64).Int64Values()
}

// texts copies the strings, so that a kept one does not hold the whole batch in memory.
func texts(s *array.Struct, name string) []string {
	values := column(s, name).(*array.String)
	out, previous := make([]string, values.Len()), ""
	for i := range out {
		if v := values.Value(i); v != previous {
			previous = strings.Clone(v)
		}
		out[i] = previous
	}
	return out
}

// lists decodes a column of lists of structs; an empty list is nil.
func lists[T any](s *array.Struct, name string, decode func(*array.Struct) []T) [][]T {
	list := column(s, name).(*array.List)
	items := decode(list.ListValues().(*array.Struct))
	out := make([][]T, list.Len())
	for i := range out {
		if from, to := list.ValueOffsets(i); to > from {
			out[i] = items[from:to:to]
		}
	}
	return out
}

func each[T any](s *array.Struct, item func(i int) T) []T {
	out := make([]T, s.Len())
	for i := range out {
		out[i] = item(i)
	}
	return out
}

func rowsOf(s *array.Struct) []row {
	kind, detail, times := texts(s, "kind"), texts(s, "detail"), column(s, "time").(*array.Timestamp)
	number, steps, lane := numbers(s, "number"), numbers(s, "steps"), numbers(s, "lane")
	first, samples, attempts := numbers(s, "first"), numbers(s, "samples"), numbers(s, "attempts")
	outcome, backend := texts(s, "outcome"), texts(s, "backend")
	flags, packets := lists(s, "flags", flagsOf), lists(s, "packets", packetsOf)
	weights, packed := lists(s, "weights", weightsOf), lists(s, "flags", packedOf)
	return each(s, func(i int) row {
		b := Block{
			Number: number[i], Steps: steps[i], Lane: int(lane[i]), First: first[i], Samples: samples[i],
			Outcome: Outcome(outcome[i]), Attempts: int(attempts[i]), Backend: backend[i],
			Flags: flags[i], Packets: packets[i], Weights: weights[i],
		}
		if times.IsValid(i) {
			b.Start = time.Unix(0, int64(times.Value(i))).UTC()
		}
		return row{kind: kind[i], detail: detail[i], block: b, packed: packed[i]}
	})
}

func flagsOf(s *array.Struct) []Flag {
	station, cause, samples := numbers(s, "station"), texts(s, "cause"), numbers(s, "samples")
	omitted, ranges := numbers(s, "omitted"), lists(s, "ranges", rangesOf)
	return each(s, func(i int) Flag {
		return Flag{
			Station: int(station[i]), Cause: Cause(cause[i]), Samples: samples[i],
			Ranges: ranges[i], Omitted: omitted[i],
		}
	})
}

func packedOf(s *array.Struct) [][]byte {
	i, ok := s.DataType().(*arrow.StructType).FieldIdx("subbands")
	if !ok { // revision 0
		return make([][]byte, s.Len())
	}
	return each(s, s.Field(i).(*array.Binary).Value)
}

func rangesOf(s *array.Struct) []Range {
	offset, length := numbers(s, "offset"), numbers(s, "length")
	return each(s, func(i int) Range { return Range{From: offset[i], To: offset[i] + length[i]} })
}

func packetsOf(s *array.Struct) []Packets {
	station, late, repeated := numbers(s, "station"), numbers(s, "late"), numbers(s, "repeated")
	reordered, invalid, junk := numbers(s, "reordered"), numbers(s, "invalid"), numbers(s, "junk_bytes")
	return each(s, func(i int) Packets {
		return Packets{
			Station: int(station[i]), Late: late[i], Repeated: repeated[i],
			Reordered: reordered[i], Invalid: invalid[i], JunkBytes: junk[i],
		}
	})
}

func weightsOf(s *array.Struct) []Weight {
	product, expected, lost := texts(s, "product"), numbers(s, "expected"), numbers(s, "lost")
	return each(s, func(i int) Weight { return Weight{Product: product[i], Expected: expected[i], Lost: lost[i]} })
}
