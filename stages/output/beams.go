package output

import (
	"cmp"
	"time"

	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/stages"
)

// BeamPart is a stretch of one beam with no gap in time.
type BeamPart struct {
	Pointing, Beam int       // Beam counts within the pointing, in the kernels' order
	Number         int       // from 0
	Start          time.Time // the leading edge of its first sample
}

// OpenBeam creates the writers of a part. It is called from many goroutines at once. The stage closes whatever it
// returns, even with an error.
type OpenBeam func(BeamPart) ([]beam.Writer, error)

// track is one beam's writers.
type track struct {
	pointing, index int
	subbands        []beam.Subband
	writers         []beam.Writer
	err             error // once set, the beam is written no more
}

// beamWriter hands each joined step to every beam.
type beamWriter struct {
	*joiner
	rate   stages.Rate
	open   OpenBeam
	tracks []track

	parts       int   // begun so far
	inPart      bool  // the latest has not been closed
	start, next int64 // its first sample, and the one that is due
}

func newBeamWriter(o *stages.Observation, open OpenBeam) *beamWriter {
	w := &beamWriter{joiner: newJoiner(o), rate: o.Rate, open: open}
	for pointing, places := range w.places {
		for index := 0; index < o.Plan.Beamformer.Count(pointing) && len(places) > 0 && open != nil; index++ {
			subbands := make([]beam.Subband, len(places))
			w.tracks = append(w.tracks, track{pointing: pointing, index: index, subbands: subbands})
		}
	}
	return w
}

// flush writes the step that has been gathered. One that does not follow the last begins a new part.
func (w *beamWriter) flush() error {
	defer w.reset()
	if w.samples == 0 {
		return nil
	}
	if !w.inPart || w.first != w.next {
		w.begin()
	}
	w.next = w.first + int64(w.samples)
	return w.each(func(t *track) {
		w.gather(t.subbands, t.pointing, t.index)
		for i := 0; i < len(t.writers) && t.err == nil; i++ {
			t.err = t.writers[i].Write(beam.Chunk{First: w.first - w.start, Samples: w.samples, Subbands: t.subbands})
		}
	})
}

// begin opens the next part. Errors stay in the tracks.
func (w *beamWriter) begin() {
	_ = w.close()
	start := w.rate.Time(w.origin + w.first*int64(w.plan.Beamformer.SampleLength()))
	_ = w.each(func(t *track) {
		if t.err == nil {
			t.writers, t.err = w.open(BeamPart{t.pointing, t.index, w.parts, start})
		}
	})
	w.parts, w.inPart, w.start = w.parts+1, true, w.first
}

// close ends the part, if one is open.
func (w *beamWriter) close() error {
	w.inPart = false
	return w.each(func(t *track) {
		for _, writer := range t.writers {
			t.err = cmp.Or(t.err, writer.Close())
		}
		t.writers = nil
	})
}

// each works on all beams in parallel, and returns the error of the first that has ever had one.
func (w *beamWriter) each(work func(*track)) error {
	inParallel(len(w.tracks), len(w.tracks), func(i int) { work(&w.tracks[i]) })
	for _, t := range w.tracks {
		if t.err != nil {
			return t.err
		}
	}
	return nil
}
