package ingest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/klauspost/compress/zstd"

	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/recording/timeguard"
)

const (
	tapeBytes    = 256 << 10 // of packets in one zstd frame, which are copied under one lock
	encoderBytes = 2 << 20
)

var errOverwritten = errors.New("the disk or the compression is too slow for the input")

// RawName is the name of a source's file in a raw recording or a dump.
func RawName(station, lane int) string {
	return fmt.Sprintf("station%03d-lane%d.raw.zst", station, lane)
}

// encoders leaves half of the cores to capture.
func encoders() int { return max(runtime.GOMAXPROCS(0)/2, 1) }

func newEncoder() (*zstd.Encoder, error) {
	return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(encoders()),
		zstd.WithWindowSize(tapeBytes))
}

// tape writes one source's samples from the ring to a file, as packets. It holds no frame: it copies under the
// source's lock, and misses what has been overwritten. So no disk can cost capture anything. The file is whole
// zstd frames of whole packets, also after a write has failed.
type tape struct {
	source  *receiver
	path    string
	encoder *zstd.Encoder

	file          *os.File
	size          int64
	board         lofar.Header // whose name every packet in the file bears
	next          int64        // the first sample index that has not been dealt with
	plain, packed []byte
}

// write adds the packets that start before an index, out of runs of samples. It returns how many it lost, and why.
func (t *tape) write(r *ring, runs []span, before int64) (lost int64, err error) {
	size := lofar.HeaderBytes + r.frameBytes
	indices := t.cut(runs, before)
	if t.plain == nil {
		t.plain = make([]byte, 0, tapeBytes)
	}
	for len(indices) > 0 {
		batch := indices[:min(len(indices), tapeBytes/size)]
		indices = indices[len(batch):]
		t.source.locked(func() {
			for _, index := range batch {
				if r.holds(span{index, index + r.length}) {
					t.plain = t.header(index).Append(t.plain)
					t.plain = t.plain[:len(t.plain)+r.frameBytes]
					r.get(index, t.plain[len(t.plain)-r.frameBytes:])
				}
			}
		})
		copied := len(t.plain) / size
		if failure := t.flush(); failure != nil {
			lost, err = lost+int64(len(batch)), failure
		} else if copied < len(batch) {
			lost, err = lost+int64(len(batch)-copied), errOverwritten
		}
	}
	return lost, err
}

// cut lists the stamps of the packets to write. Where a run does not end on a packet, the last overlaps.
func (t *tape) cut(runs []span, before int64) (indices []int64) {
	for _, run := range runs {
		for index := max(run.from, t.next); index < min(run.to, before) && run.length() >= lofar.PacketSamples; {
			index = min(index, run.to-lofar.PacketSamples)
			indices = append(indices, index)
			index += lofar.PacketSamples
			t.next = index
		}
	}
	return indices
}

// header needs the source locked.
func (t *tape) header(index int64) lofar.Header {
	if t.size == 0 && len(t.plain) == 0 {
		t.board = t.source.board
	}
	mode := t.source.wanted
	h := lofar.NewHeader(index, mode.ClockMHz, mode.Bits, mode.Beamlets)
	h.Board, h.Station = t.board.Board, t.board.Station
	return h
}

// mark makes a file that is still empty a recording, with no sample, that starts at an index. It writes a packet
// marked as damaged, so often that nothing which follows can outvote its stamp.
func (t *tape) mark(index int64) error {
	if t.size > 0 {
		return nil
	}
	var h lofar.Header
	t.source.locked(func() { h = t.header(index) })
	h.PayloadError = true
	for range timeguard.Lookahead + 1 {
		t.plain = append(h.Append(t.plain), make([]byte, h.PayloadBytes())...)
	}
	return t.flush()
}

func (t *tape) flush() (err error) {
	if len(t.plain) == 0 {
		return nil
	}
	t.packed, t.plain = t.encoder.EncodeAll(t.plain, t.packed[:0]), t.plain[:0]
	if t.file == nil {
		if err := os.MkdirAll(filepath.Dir(t.path), 0o777); err != nil {
			return err
		}
		if t.file, err = os.OpenFile(t.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
			return err
		}
	}
	if _, err := t.file.WriteAt(t.packed, t.size); err != nil {
		_ = t.file.Truncate(t.size) // if this fails too, the next frame overwrites the part
		return err
	}
	t.size += int64(len(t.packed))
	return nil
}

func (t *tape) close() error {
	if t.file == nil {
		return nil
	}
	return t.file.Close()
}
