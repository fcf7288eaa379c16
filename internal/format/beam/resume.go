package beam

import (
	"cmp"
	"errors"
	"os"

	"github.com/skyledger/skyledger/internal/format/resume"
)

// MaskState is a mask between two chunks.
type MaskState struct {
	Written       int64
	Slots, States []state
	Open          []openRun
}

type openRun struct {
	From, To       int
	State          state
	First, CountAt int64
}

// State shares memory with the mask.
func (m *Mask) State() MaskState {
	s := MaskState{Written: m.written, Slots: m.slots, States: m.states}
	for _, r := range m.open {
		s.Open = append(s.Open, openRun{r.from, r.to, r.state, r.first, r.countAt})
	}
	return s
}

// ResumeMasked is CreateMasked for a beam file that had a size when its next sample was due, and its mask a state.
func ResumeMasked(path string, size, next int64, h Header, g Grid, s MaskState) (*os.File, *Mask, error) {
	if len(s.Slots) != len(g.Slots) || len(s.States) != len(g.Slots)*g.Parts {
		return nil, nil, Failed(path, errors.New("its stored state is that of another beam"))
	}
	m := &Mask{header: h, grid: g, written: s.Written, slots: s.Slots, states: s.States}
	var err error
	if m.file, err = resume.Open(MaskPath(path), s.Written); err != nil {
		return nil, nil, Failed(path, err)
	}
	for i, r := range s.Open {
		m.open = append(m.open, run{from: r.From, to: r.To, state: r.State, first: r.First, countAt: r.CountAt})
		m.extend(m.open[i], next)
	}
	file, err := resume.Open(path, size)
	if err != nil {
		return nil, nil, Failed(path, cmp.Or(err, m.Close()))
	}
	return file, m, nil
}
