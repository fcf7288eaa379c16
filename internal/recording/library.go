package recording

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/skyledger/skyledger/internal/format"
)

// countedBytes is the size up to which a file is read to find its end.
const countedBytes = 4 << 20

// Library opens the recordings of one run. A pipe can be opened only once, so it keeps each and hands it out again.
// It is safe for concurrent use.
type Library struct {
	Settings format.Settings

	mutex   sync.Mutex
	pipes   map[string]*File
	entries map[string]*Entry
}

// Entry describes a file that is not of LOFAR packets.
type Entry struct {
	Path string
	*format.Description

	Samples int64 // from its first to its last; 0 if that is not known
	Counted bool  // and not just estimated from its size
	Void    bool  // it was counted, and none of its frames has samples
	Shift   int64 // from its own indices to the observation's; whoever plans that sets it

	ThreadIDs        []int // see format.Settings
	Bytes, HeapBytes int64 // on disk, which is 0 for a pipe; to read it
	Seekable         bool

	measured bool // Samples is from the stamps at its end
}

// Open is OpenAny.
func (l *Library) Open(path string) (*File, error) { return l.open(path, nil) }

func (l *Library) open(path string, threadIDs []int) (_ *File, err error) {
	l.mutex.Lock()
	f, entry, settings := l.pipes[path], l.entries[path], l.Settings
	l.mutex.Unlock()
	if settings.ThreadIDs = threadIDs; entry != nil {
		settings.ThreadIDs = entry.ThreadIDs
	}
	if f == nil {
		if f, err = OpenAny(path, settings); err != nil {
			return nil, err
		}
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if f.kept = f.size == 0; f.kept {
		if l.pipes == nil {
			l.pipes = map[string]*File{}
		}
		l.pipes[path] = f
	}
	if entry != nil {
		f.shift = entry.Shift
	}
	return f, nil
}

// Describe looks at a file in which a config expects some threads. Its entry is nil if it holds LOFAR packets.
func (l *Library) Describe(path string, threadIDs []int) (*Entry, error) {
	e, late, err := l.describe(path, threadIDs)
	if len(late) > 0 {
		e, _, err = l.describe(path, slices.Concat(threadIDs, late))
	}
	if e == nil {
		return nil, err
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.entries == nil {
		l.entries = map[string]*Entry{}
	}
	l.entries[path] = e
	return e, nil
}

// describe also lists the threads that it met after the file's first frames.
func (l *Library) describe(path string, threadIDs []int) (_ *Entry, late []int, _ error) {
	f, err := l.open(path, threadIDs)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	if f.Recording == nil {
		return nil, nil, nil
	}
	e := &Entry{Path: path, Description: f.Recording.Describe(), ThreadIDs: threadIDs,
		Bytes: f.size, HeapBytes: f.heap, Seekable: f.Seekable()}
	if f.size > 0 && f.size <= countedBytes {
		e.count(f)
	}
	if !e.Counted {
		e.Samples = f.size / int64(len(e.Threads)*e.PayloadBytes) * int64(e.Format.FrameSamples)
		e.sample(f)
	}
	if warning, err := format.CheckRate(f.Recording); err != nil {
		return nil, nil, fmt.Errorf("cannot read %q: %w", path, err)
	} else if warning != "" && f.Seekable() {
		e.Warnings = append(e.Warnings, warning)
	}
	return e, format.LateThreads(f.Recording), nil
}

// count reads a short recording to its end. It passes over stamps that are more than a minute after the first.
func (e *Entry) count(f *File) {
	d, sound := e.Description, false
	for farthest := d.Rate.Count(defaultMaxGap); f.Window.Offset() < 16*countedBytes; {
		frame, err := f.Recording.Next()
		if err != nil {
			e.Counted = errors.Is(err, io.EOF) || errors.Is(err, ErrCut)
			e.Void = e.Counted && !sound
			return
		}
		if frame.Condition != format.Untimed && frame.Index <= d.First+farthest {
			sound = sound || frame.Condition == format.Sound
			e.Samples = max(e.Samples, frame.Index-d.First+d.Length(frame))
		}
	}
}

// Close closes the pipes.
func (l *Library) Close() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for _, f := range l.pipes {
		f.kept = false
		f.Close()
	}
}
