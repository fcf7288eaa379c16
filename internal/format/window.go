package format

import "io"

const windowBytes = 256 << 10 // small enough to stay in the cache between a read and its use

// Window is a stream that can be looked ahead in. It counts the bytes that its reader cannot use.
type Window struct {
	source io.Reader
	err    error // that ended the source
	buffer []byte
	unread []byte // within buffer
	offset int64  // of unread[0]

	damage  Damage
	junkEnd int64
}

// NewWindow starts at offset 0.
func NewWindow(source io.Reader) *Window { return &Window{source: source, junkEnd: -1} }

// Move goes on with a source that is at another offset of the same stream, and forgets the damage so far.
func (w *Window) Move(source io.Reader, offset int64) {
	*w = Window{source: source, buffer: w.buffer, offset: offset, junkEnd: -1}
}

// View returns the unread bytes: at least n, unless the stream has ended. They last until a View that needs more.
// Memory grows with the bytes that there are, up to about 2n, so the caller bounds n.
func (w *Window) View(n int) []byte {
	if len(w.unread) >= n || w.err != nil {
		return w.unread
	}
	have := copy(w.buffer, w.unread)
	for have < n && w.err == nil {
		if have == len(w.buffer) {
			grown := make([]byte, max(windowBytes, 2*have))
			copy(grown, w.buffer[:have])
			w.buffer = grown
		}
		var got int
		got, w.err = w.source.Read(w.buffer[have:min(len(w.buffer), max(n, have+windowBytes))])
		have += got
	}
	w.unread = w.buffer[:have]
	return w.unread
}

// Advance consumes bytes that are in view.
func (w *Window) Advance(n int) { w.unread, w.offset = w.unread[n:], w.offset+int64(n) }

// Discard consumes bytes that are in view, as junk.
func (w *Window) Discard(n int) {
	w.Advance(n)
	w.Junk(int64(n))
}

// Junk counts the last bytes consumed as junk.
func (w *Window) Junk(n int64) {
	if n == 0 {
		return
	}
	if w.junkEnd != w.offset-n {
		w.damage.JunkOffset = w.offset - n
	}
	w.damage.JunkBytes += n
	w.junkEnd = w.offset
}

// Cut counts bytes, consumed or not, as those of a last frame that the stream ends in.
func (w *Window) Cut(n int64) { w.damage.CutBytes += n }

// Read consumes bytes, and spares those that are not yet in view a copy.
func (w *Window) Read(p []byte) (n int, err error) {
	switch {
	case len(w.unread) > 0:
		n = copy(p, w.unread)
		w.Advance(n)
		return n, nil
	case w.err == nil:
		n, w.err = w.source.Read(p)
		w.offset += int64(n)
	}
	return n, w.err
}

// Offset is that of the first unread byte, in the stream after decompression.
func (w *Window) Offset() int64 { return w.offset }

// Err is what ended the stream, usually io.EOF, once a View or Read has come up short.
func (w *Window) Err() error { return w.err }

// Damage is the total so far.
func (w *Window) Damage() Damage { return w.damage }
