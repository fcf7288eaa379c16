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
	format.Reader

	file    *os.File
	size    int64
	counter countingReader
	decoder *zstd.Decoder // nil for a plain file
	heap    int64
}

// Open opens a recording, plain or compressed with zstd. An error names the file and the cause.
func Open(path string) (*File, error) {
	f := &File{heap: lofar.BufferBytes}
	if err := f.open(path); err != nil {
		f.Close()
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return nil, fmt.Errorf("cannot read %q: %w", path, err)
	}
	return f, nil
}

// Probe describes a recording from its first packets.
func Probe(path string) (format.Info, error) {
	f, err := Open(path)
	if err != nil {
		return format.Info{}, err
	}
	defer f.Close()
	return f.Info(), nil
}

func (f *File) open(path string) error {
	stat, err := os.Stat(path) // first, because opening a pipe would wait for a writer
	switch {
	case err != nil:
		return err
	case stat.IsDir():
		return errors.New("it is a directory: name the recordings in it")
	case !stat.Mode().IsRegular():
		return errors.New("it is not a regular file: save the stream to a file first")
	case stat.Size() == 0:
		return errors.New("it is empty")
	}
	if f.file, err = os.Open(path); err != nil {
		return err
	}
	f.size, f.counter.source = stat.Size(), f.file
	buffered := bufio.NewReader(&f.counter)
	head, _ := buffered.Peek(zstd.HeaderMaxSize) // the format's reader meets any error again
	container := containerName(head)
	stream, err := f.decompress(buffered, head)
	if err != nil {
		return err
	}
	reader, err := lofar.NewReader(stream)
	switch {
	case errors.Is(err, format.ErrUnrecognised) && container != "":
		return fmt.Errorf("%w: it is %s, so unpack it first (only zstd is read directly)",
			format.ErrUnrecognised, container)
	case err != nil:
		return err
	}
	f.Reader = reader
	return nil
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

// Progress is the bytes of the file that have been read, and its size. It is safe for concurrent use.
func (f *File) Progress() (done, total int64) { return min(f.counter.bytes.Load(), f.size), f.size }

// Compressed reports whether the file is a zstd stream.
func (f *File) Compressed() bool { return f.decoder != nil }

// HeapBytes estimates the memory that reading the file takes.
func (f *File) HeapBytes() int64 { return f.heap }

// Close frees the file. It may be called again.
func (f *File) Close() {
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
