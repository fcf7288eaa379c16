package sigproc

import (
	"cmp"
	"errors"

	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/internal/format/resume"
)

type state struct {
	Next              int64
	Mask              beam.MaskState
	Subbands          []subbandState
	Level             []float64
	FirstLevel, Scale []float32
}

type subbandState struct {
	Good, SettledAt int64
	Missed          []int64
}

// State is nil during a subband's warm-up, whose samples are not yet in their final form.
func (w *writer) State() []byte {
	s := state{Next: w.next, Mask: w.mask.State(), Level: w.level, FirstLevel: w.firstLevel}
	for _, own := range w.subbands {
		if own.warm != nil {
			return nil
		}
		s.Subbands = append(s.Subbands, subbandState{own.good, own.settledAt, own.missed})
	}
	if w.eight != nil {
		s.Scale = w.eight.scale
	}
	return resume.Encode(s)
}

// Resume goes on with a file from a writer's state.
func Resume(path string, h beam.Header, stored []byte) (beam.Writer, error) {
	var s state
	w, g, err := newWriter(h)
	if err = cmp.Or(err, resume.Decode(stored, &s)); err != nil {
		return nil, beam.Failed(path, err)
	}
	if len(s.Subbands) != len(w.subbands) || len(s.Level) != len(w.level) {
		return nil, beam.Failed(path, errors.New("its stored state is that of another beam"))
	}
	w.next, w.level = s.Next, s.Level
	copy(w.firstLevel, s.FirstLevel)
	for i, own := range s.Subbands {
		w.subbands[i].good, w.subbands[i].settledAt = own.Good, own.SettledAt
		copy(w.subbands[i].missed, own.Missed)
	}
	if w.file, w.mask, err = beam.ResumeMasked(path, w.offset(w.next), w.next, h, g, s.Mask); err != nil {
		return nil, err
	}
	return w.withScale(path, g, s.Scale)
}
