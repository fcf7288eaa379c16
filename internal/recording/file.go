// Package recording opens recorded files, recognises them by their content, and says what they hold.
package recording

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/lofar"
)

const (
	maxZstdWindow = 128 << 20 // what the zstd command decodes without being asked to take more
	zstdOverhead  = 2 << 20   // a decoder's buffers and tables, beside its window
)

// ErrCut is wrapped by the error that ends a compressed stream which stops in the middle.
var ErrCut = errors.New("its zstd stream is cut short")

// File is an open recording. Errors from Next do not name it.
type File struct {
	format.Reader // of LOFAR packets; for any other format it is nil, and these two are set

	Recording format.Recording
	Window    *format.Window

	shift int64 // from its own indices to an observation's
	kept  bool  // it is a pipe that a Library will close

	file    *os.File
	size    int64
	counter countingReader
	decoder *zstd.Decoder // nil for a plain file
	heap    int64
}

// Open is OpenAny for LOFAR packets alone.
func Open(path string) (*File, error) {
	f, err := OpenAny(path, format.Settings{})
	if err == nil && f.Reader == nil {
		f.Close()
		return nil, fmt.Errorf("cannot read %q: it is %s, where LOFAR packets are needed", path, f.Recording.Describe().Name)
	}
	return f, err
}

// OpenAny opens a file or a pipe in any format, plain or compressed with zstd. An error names it and the cause.
func OpenAny(path string, settings format.Settings) (*File, error) {
	f := &File{heap: lofar.BufferBytes}
	if err := f.open(path, settings); err != nil {
		f.Close()
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return nil, fmt.Errorf("cannot read %q: %w", path, err)
	}
	return f, nil
}

func (f *File) open(path string, settings format.Settings) error {
	stat, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case stat.IsDir():
		return errors.New("it is a directory: name the recordings in it")
	case stat.Mode()&fs.ModeDevice != 0:
		return errors.New("it is not a regular file or a pipe")
	case stat.Mode().IsRegular():
		f.size = stat.Size()
	}
	if f.file, err = os.Open(path); err != nil {
		return err
	}
	f.counter.source = f.file
	buffered := bufio.NewReader(&f.counter)
	head, err := buffered.Peek(zstd.HeaderMaxSize) // the format's reader meets any error again
	if len(head) == 0 && errors.Is(err, io.EOF) {
		return errors.New("it is empty")
	}
	container := containerName(head)
	stream, err := f.decompress(buffered, head)
	if err != nil {
		return err
	}
	if err = f.recognise(stream, settings); errors.Is(err, format.ErrUnrecognised) && container != "" {
		return fmt.Errorf("%w: it is %s, so unpack it first (only zstd is read directly)",
			format.ErrUnrecognised, container)
	}
	return err
}

func (f *File) decompress(source io.Reader, head []byte) (io.Reader, error) {
	const usualWindow = 8 << 20 // for a stream that opens with a skippable frame, as pzstd's do
	var header zstd.Header
	if err := header.Decode(head); err != nil && !bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")) {
		return source, nil
	}
	window := header.WindowSize
	switch {
	case header.Skippable:
		window = usualWindow
	case header.SingleSegment:
		window = header.FrameContentSize
	}
	f.heap += int64(min(window, maxZstdWindow)) + zstdOverhead
	var err error
	// With a concurrency of 1 the decoder starts no goroutine.
	f.decoder, err = zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
		zstd.WithDecoderMaxWindow(maxZstdWindow), zstd.WithDecoderMaxMemory(maxZstdWindow))
	return zstdReader{f.decoder}, err
}

// containerName names a kind of file that people keep recordings in, or is empty.
func containerName(head []byte) string {
	for _, kind := range []struct{ magic, name string }{
		{"\x1f\x8b", "compressed with gzip"},
		{"BZh", "compressed with bzip2"},
		{"\xfd7zXZ", "compressed with xz"},
		{"PK\x03\x04", "a zip archive"},
		{"\xd4\xc3\xb2\xa1", "a pcap capture"},
		{"\x4d\x3c\xb2\xa1", "a pcap capture"},
		{"\x0a\x0d\x0d\x0a", "a pcapng capture"},
	} {
		if bytes.HasPrefix(head, []byte(kind.magic)) {
			return kind.name
		}
	}
	return ""
}

// Progress is the bytes of the file that have been read, and its size, which for a pipe is the same. It is safe for
// concurrent use.
func (f *File) Progress() (done, total int64) {
	if done = f.counter.bytes.Load(); f.size == 0 {
		return done, done
	}
	return min(done, f.size), f.size
}

// Compressed reports whether the file is a zstd stream.
func (f *File) Compressed() bool { return f.decoder != nil }

// HeapBytes estimates the memory that reading the file takes.
func (f *File) HeapBytes() int64 { return f.heap }

// Close frees the file. It may be called again.
func (f *File) Close() {
	if f.kept {
		return
	}
	if f.decoder != nil {
		f.decoder.Close()
	}
	if f.file != nil {
		_ = f.file.Close() // nothing was written
	}
}

type countingReader struct {
	source io.Reader
	bytes  atomic.Int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.source.Read(p)
	c.bytes.Add(int64(n))
	return n, err
}

// zstdReader puts the decoder's errors in an operator's words.
type zstdReader struct{ decoder *zstd.Decoder }

func (z zstdReader) Read(p []byte) (int, error) {
	n, err := z.decoder.Read(p)
	_, fromDisk := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil || errors.Is(err, io.EOF) || fromDisk:
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = ErrCut
	case errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded):
		err = fmt.Errorf("its zstd window is over the limit of %d MiB, so unpack it first: %w", maxZstdWindow>>20, err)
	case errors.Is(err, zstd.ErrCRCMismatch):
		err = fmt.Errorf("its zstd stream is corrupt, and samples already read from it may be wrong: %w", err)
	default:
		err = fmt.Errorf("its zstd stream is corrupt: %w", err)
	}
	return n, err
}
