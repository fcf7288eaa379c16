package output

import (
	"cmp"
	"time"

	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/stages"
)

// BeamPart is a stretch of one beam, within one scan and with no gap in time.
type BeamPart struct {
	Pointing, Beam int       // Beam counts within the pointing, in the kernels' order
	Number         int       // from 0; a part that took no chunk leaves its number to the next
	Start          time.Time // the leading edge of its first sample
	Scan           int

	state *[]byte // of its writer, if it is to be resumed; a pointer keeps the type comparable
}

// BeamSink is one output of all beams.
type BeamSink struct {
	Format string
	// Open creates the writer of a part. It is called from many goroutines at once.
	Open func(BeamPart) (beam.Writer, error)
}

// track is one beam of one sink.
type track struct {
	pointing, index int
	subbands        []beam.Subband

	writer      beam.Writer // nil between parts
	parts       int         // that hold something
	scan        int
	start, next int64 // the part's first sample, and the one that is due
	err         error // of the latest write
}

// beamStore hands each joined step to every beam. Each beam fails and resumes on its own.
type beamStore struct {
	observation *stages.Observation
	open        func(BeamPart) (beam.Writer, error)
	tracks      []track
}

func newBeamStore(o *stages.Observation, j *joiner, sink BeamSink) *beamStore {
	s := &beamStore{observation: o, open: sink.Open}
	for pointing, places := range j.places {
		for index := 0; index < o.Plan.Beamformer.Count(pointing) && len(places) > 0; index++ {
			subbands := make([]beam.Subband, len(places))
			s.tracks = append(s.tracks, track{pointing: pointing, index: index, subbands: subbands})
		}
	}
	return s
}

func beamQueue(o *stages.Observation, queueBytes int64) (items int, itemBytes int64) {
	itemBytes = joinerBytes(o)
	return queueItems(queueBytes, itemBytes, o.Rate.Duration(o.Timeline.MaxStepSamples())), itemBytes
}

// BeamQueueBytes is the memory of a full queue, for one sink of beams.
func BeamQueueBytes(o *stages.Observation, queueBytes int64) int64 {
	items, itemBytes := beamQueue(o, queueBytes)
	return int64(items) * itemBytes
}

func (s *beamStore) extent(j *joiner) extent {
	length := int64(j.plan.Beamformer.SampleLength())
	e := extent{first: j.first * length, samples: int64(j.samples) * length}
	for i := range s.tracks {
		e.weight += j.weight(s.tracks[i].pointing, s.tracks[i].index)
	}
	return e
}

func (s *beamStore) keep(buffer, j *joiner) *joiner {
	if buffer == nil {
		buffer = newJoiner(s.observation)
	}
	buffer.copy(j)
	return buffer
}

func (s *beamStore) write(j *joiner, retry bool) (lost int64, err error) {
	s.each(func(t *track) {
		if t.err == nil || retry {
			t.err = s.append(t, j)
		}
	})
	for _, t := range s.tracks {
		if t.err != nil {
			lost, err = lost+j.weight(t.pointing, t.index), cmp.Or(err, t.err)
		}
	}
	return lost, err
}

// append writes a step, in a new part unless it follows the last within a scan.
func (s *beamStore) append(t *track, j *joiner) error {
	if j.first != t.next || j.scan != t.scan {
		if err := t.end(); err != nil {
			return err
		}
	}
	fresh := t.writer == nil
	if fresh {
		start := s.observation.Rate.Time(j.origin + j.first*int64(j.plan.Beamformer.SampleLength()))
		writer, err := s.open(BeamPart{Pointing: t.pointing, Beam: t.index, Number: t.parts, Start: start, Scan: j.scan})
		if err != nil {
			return err
		}
		t.writer, t.scan, t.start = writer, j.scan, j.first
	}
	j.gather(t.subbands, t.pointing, t.index)
	chunk := beam.Chunk{First: j.first - t.start, Samples: j.samples, Subbands: t.subbands}
	if err := t.writer.Write(chunk); err != nil {
		return cmp.Or(err, t.end())
	}
	if t.next = j.first + int64(j.samples); fresh {
		t.parts++
	}
	return nil
}

func (t *track) end() error {
	writer := t.writer
	if t.writer = nil; writer == nil {
		return nil
	}
	return writer.Close()
}

func (s *beamStore) close() (err error) {
	s.each(func(t *track) { t.err = t.end() })
	for _, t := range s.tracks {
		err = cmp.Or(err, t.err)
	}
	return err
}

func (s *beamStore) each(work func(*track)) {
	inParallel(len(s.tracks), len(s.tracks), func(i int) { work(&s.tracks[i]) })
}
