package dada

import (
	"cmp"

	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/internal/format/resume"
)

type state struct {
	Next int64
	Mask beam.MaskState
}

func (w *writer) State() []byte { return resume.Encode(state{w.next, w.mask.State()}) }

// Resume goes on with a file from a writer's state.
func Resume(path string, h beam.Header, stored []byte) (beam.Writer, error) {
	var s state
	w, _, err := newWriter(h)
	if err = cmp.Or(err, resume.Decode(stored, &s)); err != nil {
		return nil, beam.Failed(path, err)
	}
	w.next = s.Next
	if w.file, w.mask, err = beam.ResumeMasked(path, headerBytes+w.dataBytes(), w.next, h, w.grid, s.Mask); err != nil {
		return nil, err
	}
	if err := w.stateSize(); err != nil {
		return nil, cmp.Or(beam.Failed(path, err), w.Close())
	}
	return w, nil
}
