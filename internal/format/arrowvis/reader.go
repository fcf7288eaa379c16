package arrowvis

import (
	"errors"
	"iter"
	"time"

	"github.com/apache/arrow/go/v15/arrow"
	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/skyledger/skyledger/internal/format/arrowstream"
)

// ErrCut means that a file ends inside a batch: its writer was stopped, or is still at work.
var ErrCut = arrowstream.ErrCut

// Row is one subband of one integration. The caller may keep its slices.
type Row struct {
	Time        time.Time
	Subband     int
	FrequencyHz float64
	Vis         []float32 // [baseline][channel][product][re, im]
	Weight      []float32 // [baseline][channel]
}

// ReadHeader reads only a file's header.
func ReadHeader(path string) (Header, error) { return format().ReadHeader(path) }

// Read yields the rows of every whole batch, and then at most one error, which may wrap ErrCut.
func Read(path string) iter.Seq2[Row, error] { return format().Read(path) }

func (h Header) rows(batch arrow.Record) ([]Row, error) {
	floats := func(column int) []float32 {
		return batch.Column(column).(*array.FixedSizeList).ListValues().(*array.Float32).Float32Values()
	}
	times := batch.Column(0).(*array.Timestamp).TimestampValues()
	subbands := batch.Column(1).(*array.Int32).Int32Values()
	frequencies := batch.Column(2).(*array.Float64).Float64Values()
	vis, weights := floats(3), floats(4)
	n, v, w := len(times), h.VisFloats(), h.WeightFloats()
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
