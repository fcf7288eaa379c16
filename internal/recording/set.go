package recording

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/skyledger/skyledger/internal/format"
)

// Set is the files of one recording, in the order of time.
type Set struct {
	Files   []*Entry
	Threads []format.Thread // of all files
}

// Start is the index of a file's first sample in the observation.
func (e *Entry) Start() int64 { return e.First + e.Shift }

// Sets joins files, whose shifts are set, into the recordings that they are parts of. Those come in the order in which
// one of their files was first given.
func Sets(entries []*Entry) (sets []*Set) {
	byTime := func(a, b *Entry) int { // a file that is only a header comes before one with the same start
		return cmp.Or(cmp.Compare(a.Start(), b.Start()), cmp.Compare(min(a.Samples, 1), min(b.Samples, 1)),
			cmp.Compare(a.Path, b.Path))
	}
	for _, e := range slices.SortedFunc(slices.Values(entries), byTime) {
		var best *Set
		for _, s := range sets { // where headers do not tell stations apart, their files' names may
			if e.follows(s.last()) && (best == nil || alike(e.Path, s.last().Path) > alike(e.Path, best.last().Path)) {
				best = s
			}
		}
		if best == nil {
			best = new(Set)
			sets = append(sets, best)
		}
		best.add(e)
	}
	given := func(s *Set) int {
		return slices.IndexFunc(entries, func(e *Entry) bool { return slices.Contains(s.Files, e) })
	}
	slices.SortFunc(sets, func(a, b *Set) int { return given(a) - given(b) })
	return sets
}

func (s *Set) last() *Entry { return s.Files[len(s.Files)-1] }

func (s *Set) add(e *Entry) {
	s.Files = append(s.Files, e)
	known := len(s.Threads)
	for _, t := range e.Threads {
		if find(s.Threads[:known], t) < 0 {
			s.Threads = append(s.Threads, t)
		}
	}
	if known > 0 && len(s.Threads) > known {
		slices.SortStableFunc(s.Threads, func(a, b format.Thread) int { return a.ID - b.ID })
	}
}

func find(threads []format.Thread, t format.Thread) int {
	return slices.IndexFunc(threads, func(u format.Thread) bool {
		return u.ID == t.ID && u.Station == t.Station && slices.Equal(u.Streams, t.Streams)
	})
}

// follows reports whether a file carries on from another, at once or after a gap.
func (e *Entry) follows(before *Entry) bool {
	overlap, frame := before.Samples/2, int64(e.Format.FrameSamples)
	switch { // threads that run ahead of each other end at different times
	case before.Counted, before.measured && len(e.Threads) == 1:
		overlap = min(before.Samples/4, 16*frame)
	case before.measured:
		overlap = min(before.Samples/4, max(80, aheadBytes/int64(len(e.Threads)*e.PayloadBytes))*frame)
	}
	return (before.Samples > 0 || before.Counted) && e.Start() >= before.Start()+before.Samples-overlap &&
		e.Name == before.Name && e.Observation == before.Observation &&
		slices.ContainsFunc(e.Threads, func(t format.Thread) bool { return find(before.Threads, t) >= 0 })
}

// alike counts the bytes at both ends that two names share.
func alike(a, b string) (n int) {
	for i := 0; i < min(len(a), len(b)) && a[i] == b[i]; i++ {
		n++
	}
	for i := 1; i <= min(len(a), len(b)) && a[len(a)-i] == b[len(b)-i]; i++ {
		n++
	}
	return n
}

// SetReader reads the files of a set in turn. Its frames have the set's threads and the observation's indices.
type SetReader struct {
	set  *Set
	open func(path string) (*File, error)

	// Ended is told of the end of each file: io.EOF or another error, and the bytes of a last frame that is cut.
	Ended func(path string, end error, cut int64)

	next    int // file
	file    *File
	threads []int // of the set, for each of the file

	junk     format.Damage
	current  atomic.Pointer[File]
	finished atomic.Int64 // bytes of earlier files
	total    int64
}

// Read opens the first file.
func (s *Set) Read(open func(path string) (*File, error)) (*SetReader, error) {
	r := &SetReader{set: s, open: open}
	for _, e := range s.Files {
		r.total += e.Bytes
	}
	return r, r.openNext()
}

func (r *SetReader) openNext() (err error) {
	e := r.set.Files[r.next]
	r.next++
	f, err := r.open(e.Path)
	if err != nil {
		return err
	}
	if f.Recording == nil || f.Recording.Describe().PayloadBytes != e.PayloadBytes {
		f.Close()
		return fmt.Errorf("%q has changed since the run was planned", e.Path)
	}
	r.file, r.threads = f, r.threads[:0]
	r.current.Store(f)
	for _, t := range f.Recording.Describe().Threads {
		if r.threads = append(r.threads, find(r.set.Threads, t)); r.threads[len(r.threads)-1] < 0 {
			r.threads[len(r.threads)-1] = format.OtherThread
		}
	}
	return nil
}

// Path is that of the file being read.
func (r *SetReader) Path() string { return r.set.Files[r.next-1].Path }

// Next returns the next frame, whose Samples is set and whose payload lasts until the next call, or io.EOF.
func (r *SetReader) Next() (format.Frame, error) {
	for r.file != nil || r.next < len(r.set.Files) {
		if r.file == nil {
			if err := r.openNext(); err != nil {
				r.Ended(r.Path(), err, 0)
			}
			continue
		}
		frame, err := r.file.Recording.Next()
		if err == nil {
			e := r.set.Files[r.next-1]
			if frame.Index, frame.Samples = frame.Index+e.Shift, int(e.Length(frame)); frame.Thread >= 0 {
				frame.Thread = r.threads[frame.Thread]
			}
			return frame, nil
		}
		_, wrong := format.CheckRate(r.file.Recording)
		r.Ended(r.Path(), cmp.Or(wrong, err), r.file.Window.Damage().CutBytes)
		r.junk = r.Damage()
		r.Close()
	}
	return format.Frame{}, io.EOF
}

// Damage is the junk in all files so far.
func (r *SetReader) Damage() format.Damage {
	if r.file == nil || r.file.Window.Damage().JunkBytes == 0 {
		return r.junk
	}
	own := r.file.Window.Damage()
	return format.Damage{JunkBytes: r.junk.JunkBytes + own.JunkBytes, JunkOffset: own.JunkOffset}
}

// Seekable reports whether the present file can be skipped through.
func (r *SetReader) Seekable() bool { return r.set.Files[r.next-1].Seekable }

// Progress is the bytes read of all files, and their size. It is safe for concurrent use.
func (r *SetReader) Progress() (done, total int64) {
	done = r.finished.Load()
	if f := r.current.Load(); f != nil {
		read, _ := f.Progress()
		done += read
	}
	return done, max(done, r.total)
}

// Close closes the present file.
func (r *SetReader) Close() {
	if r.file != nil {
		read, _ := r.file.Progress()
		r.current.Store(nil)
		r.finished.Add(read)
		r.file.Close()
		r.file = nil
	}
}
