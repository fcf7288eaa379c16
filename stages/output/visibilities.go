package output

import (
	"math"
	"time"

	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/format/geometry"
	"github.com/skyledger/skyledger/stages"
)

// VisibilitySink is one output of integrations.
type VisibilitySink struct {
	Name, Format string
	Subbands     []int // the only ones that its writer may read; nil is all
	Writer       VisibilityWriter
}

// VisibilityWriter stores integrations, in calls that never overlap.
type VisibilityWriter interface {
	// Write must not change the integration, or use it after returning. An error means that none of it is stored,
	// and that all earlier ones still are. A live run then tries again with a later one.
	Write(*Integration) error
	Close() error
}

// VisibilityFiles stores an observation's visibilities in a folder. The plan must have a correlator.
type VisibilityFiles struct {
	Dir         string
	Observation *stages.Observation
	Array       func(scan int) *array.Array // as for BeamFiles
	Span        time.Duration               // the most that the observation can last
	Rotation    Rotation                    // of UVH5
	Resume      bool                        // the files are there, and Stage.Restore will open them
}

// visibilitiesStem begins the name of each file.
const visibilitiesStem = "visibilities"

// geometry describes an integration's scan, without decades of Earth orientation.
func (f VisibilityFiles) geometry(in *Integration) []geometry.Pointing {
	o, a := f.Observation, *f.Array(in.Scan)
	start := o.Rate.Time(in.origin)
	// The centre of a last, partial integration can lie after the end.
	a.Earth = a.Earth.Trim(start, start.Add(f.Span+o.Rate.Duration(o.Timeline.IntegrationSamples())))
	pointings := Geometry(o, &a)
	for i := range pointings {
		pointings[i].Header.Scan = in.Scan
	}
	return pointings
}

// KnowsFrequencies reports whether every subband has one.
func KnowsFrequencies(o *stages.Observation) bool {
	for _, subband := range o.Subbands {
		if math.IsNaN(subband.CentreHz) {
			return false
		}
	}
	return true
}

// visibilityStore is the store of a VisibilitySink.
type visibilityStore struct {
	writer   VisibilityWriter
	subbands []int
	err      error // of the latest write
}

func newVisibilityStore(o *stages.Observation, sink VisibilitySink) *visibilityStore {
	s := &visibilityStore{writer: sink.Writer, subbands: sink.Subbands}
	for i := 0; sink.Subbands == nil && i < len(o.Subbands); i++ {
		s.subbands = append(s.subbands, i)
	}
	return s
}

// visibilityQueue sizes the queue of a sink of so many subbands.
func visibilityQueue(o *stages.Observation, subbands int, queueBytes int64) (items int, itemBytes int64) {
	const sliceBytes = 24
	itemBytes = int64(subbands*(4*o.Plan.VisibilityFloats()+8*o.Plan.Baselines()) + 2*sliceBytes*len(o.Subbands))
	itemBytes += int64(subbands) * shortfallBytes(&o.Plan)
	return queueItems(queueBytes, itemBytes, o.Rate.Duration(o.Timeline.IntegrationSamples())), itemBytes
}

// VisibilityQueueBytes is the memory of a full queue, for a sink of so many subbands.
func VisibilityQueueBytes(o *stages.Observation, subbands int, queueBytes int64) int64 {
	items, itemBytes := visibilityQueue(o, subbands, queueBytes)
	return int64(items) * itemBytes
}

func (s *visibilityStore) extent(in *Integration) extent {
	e := extent{first: in.From, samples: in.To - in.From}
	for _, subband := range s.subbands {
		e.weight += in.weight(subband)
	}
	return e
}

func (s *visibilityStore) keep(buffer, in *Integration) *Integration {
	floats := len(s.subbands) * len(in.rows[0])
	if buffer == nil {
		buffer = &Integration{
			means: make([]float32, floats),
			rows:  make([][]float32, len(in.rows)), counts: make([][]int64, len(in.rows)),
		}
		if in.shortfalls != nil {
			buffer.shortfalls = make([]shortfall, len(in.rows))
		}
	}
	means, rows, counts, shortfalls := buffer.means, buffer.rows, buffer.counts, buffer.shortfalls
	inParallel(len(s.subbands), floats/parallelFloats, func(i int) {
		subband := s.subbands[i]
		rows[subband] = row(means, i, len(s.subbands))
		copy(rows[subband], in.rows[subband])
		counts[subband] = append(counts[subband][:0], in.counts[subband]...)
		if shortfalls != nil {
			shortfalls[subband].copy(&in.shortfalls[subband])
		}
	})
	*buffer = *in
	buffer.means, buffer.rows, buffer.counts, buffer.shortfalls = means, rows, counts, shortfalls
	return buffer
}

func (s *visibilityStore) write(in *Integration, retry bool) (lost int64, err error) {
	if s.err == nil || retry {
		s.err = s.writer.Write(in)
	}
	if s.err != nil {
		return s.extent(in).weight, s.err
	}
	return 0, nil
}

func (s *visibilityStore) close() error { return s.writer.Close() }
