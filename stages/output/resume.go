package output

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/skyledger/skyledger/internal/format/arrowvis"
	"github.com/skyledger/skyledger/internal/format/geometry"
	"github.com/skyledger/skyledger/internal/format/resume"
	"github.com/skyledger/skyledger/internal/format/uvh5"
)

type snapshot struct {
	Visibilities [][]byte       // [sink]
	Tracks       [][]trackState // [sink][beam]
	Beamed       bool
}

type trackState struct {
	Parts, Scan int
	Start, Next int64
	Writer      []byte // nil between parts
}

// resumable is a writer of visibilities that can go on from a state, if its files were opened for that.
type resumable interface {
	resume.Writer
	restore(origin int64, state []byte) error
}

// Snapshot is all that it takes, beside the files, to go on from here. Only a replay's Between may call it. It is nil
// where some output cannot be resumed at this point.
func (s *Stage) Snapshot() []byte {
	state := snapshot{Beamed: s.beamed}
	for _, v := range s.options.Visibilities {
		w, ok := v.Writer.(resumable)
		if !ok {
			return nil
		}
		state.Visibilities = append(state.Visibilities, w.State())
	}
	for _, sink := range s.beamSinks {
		var tracks []trackState
		for _, t := range sink.store.(*beamStore).tracks {
			own := trackState{Parts: t.parts, Scan: t.scan, Start: t.start, Next: t.next}
			if w, ok := t.writer.(resume.Writer); ok {
				own.Writer = w.State()
			}
			if t.writer != nil && own.Writer == nil {
				return nil
			}
			tracks = append(tracks, own)
		}
		state.Tracks = append(state.Tracks, tracks)
	}
	if s.err != nil {
		return nil
	}
	return resume.Encode(state)
}

var errOtherOutputs = errors.New("the stored state is that of other outputs")

// Restore cuts the files back to a snapshot, before Run. The observation's start is a sample index.
func (s *Stage) Restore(origin int64, stored []byte) error {
	var state snapshot
	if err := resume.Decode(stored, &state); err != nil {
		return err
	}
	if len(state.Visibilities) != len(s.options.Visibilities) || len(state.Tracks) != len(s.beamSinks) {
		return errOtherOutputs
	}
	s.beamed = state.Beamed
	for i, v := range s.options.Visibilities {
		w, ok := v.Writer.(resumable)
		if !ok {
			return errOtherOutputs
		}
		if err := w.restore(origin, state.Visibilities[i]); err != nil {
			return err
		}
	}
	for i, sink := range s.beamSinks {
		if err := sink.store.(*beamStore).restore(origin, state.Tracks[i]); err != nil {
			return err
		}
	}
	return nil
}

func (s *beamStore) restore(origin int64, states []trackState) (err error) {
	if len(states) != len(s.tracks) {
		return errOtherOutputs
	}
	for i := 0; i < len(states) && err == nil; i++ {
		t, state := &s.tracks[i], states[i]
		if t.parts, t.scan, t.start, t.next = state.Parts, state.Scan, state.Start, state.Next; state.Writer != nil {
			start := s.observation.Rate.Time(origin + t.start*int64(s.observation.Plan.Beamformer.SampleLength()))
			t.writer, err = s.open(BeamPart{Pointing: t.pointing, Beam: t.index, Number: t.parts - 1, Start: start,
				Scan: t.scan, state: &state.Writer})
		}
	}
	return err
}

func (f *beamFile) State() []byte {
	if w, ok := f.Writer.(resume.Writer); ok {
		return w.State()
	}
	return nil
}

type arrowState struct {
	Bytes, Written int64
	Scan           int
}

func (w *arrowWriter) State() []byte {
	return resume.Encode(arrowState{w.writer.Bytes(), w.written, w.scan})
}

func (w *arrowWriter) restore(_ int64, stored []byte) (err error) {
	var s arrowState
	if err := resume.Decode(stored, &s); err != nil {
		return err
	}
	if w.written, w.scan = s.Written, s.Scan; w.described && w.written > 0 {
		path := filepath.Join(w.files.Dir, geometry.FileName)
		if w.scans, err = geometry.Read(path); err != nil {
			return err
		}
		w.scans = slices.DeleteFunc(w.scans, func(scan geometry.Scan) bool { return scan.First >= w.written })
		if err := geometry.Write(path, w.scans); err != nil {
			return err
		}
	}
	w.writer, err = arrowvis.Resume(w.files.arrowPath(), arrowHeader(w.files.Observation), s.Bytes)
	return err
}

type uvh5State struct {
	Parts, Scan, Integrations int
	First, Growth             int64
}

func (w *uvh5Writer) State() []byte {
	return resume.Encode(uvh5State{w.parts, w.pointing.Header.Scan, w.integrations, w.first, w.growth})
}

func (w *uvh5Writer) restore(origin int64, stored []byte) (err error) {
	var s uvh5State
	if err := resume.Decode(stored, &s); err != nil {
		return err
	}
	w.parts, w.integrations, w.first, w.growth = s.Parts, s.Integrations, s.First, s.Growth
	last := w.parts
	for exists(partName(w.stem, last) + ".uvh5") {
		last++
	}
	for last--; last >= w.parts; last-- { // from the end, so that this can be interrupted too
		if err := os.Remove(partName(w.stem, last) + ".uvh5"); err != nil {
			return err
		}
	}
	if w.parts > 0 {
		w.pointing = w.files.geometry(&Integration{Scan: s.Scan, origin: origin})[w.index]
		w.writer, err = uvh5.Resume(partName(w.stem, w.parts-1)+".uvh5", w.pointing.Header, w.integrations)
	}
	return err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
