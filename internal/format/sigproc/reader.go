package sigproc

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/skyledger/skyledger/internal/format/beam"
)

// Reader streams the samples that a file held when it was opened. It also reads other programs' files of 8 or 32
// bits, which have no mask or scale.
type Reader struct {
	Header Header
	Scales []Scale // [component][channel]; nil where values are stored as they are

	file  *os.File
	mask  *beam.MaskReader
	left  int64
	codes []byte
}

// Open opens a file and its companions.
func Open(path string) (*Reader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r := &Reader{file: file}
	if err := r.open(path); err != nil {
		_ = r.Close()
		return nil, fmt.Errorf("cannot read the beam %s: %w", path, err)
	}
	return r, nil
}

func (r *Reader) open(path string) (err error) {
	h := &r.Header
	if *h, err = decodeHeader(r.file); err != nil {
		return err
	}
	dataAt, err := r.file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	info, err := r.file.Stat()
	if err != nil {
		return err
	}
	h.Samples = (info.Size() - dataAt) / int64(h.Channels*h.Components*h.Bits/8)
	r.left = h.Samples

	if r.mask, err = beam.OpenMask(path); err == nil {
		origin := r.mask.Origin
		if origin.Start.Sub(h.Start).Abs() > 2*time.Microsecond { // a float64 MJD has steps of 0.6 µs
			return fmt.Errorf("it starts at %v, so %s, from %v, is another beam's", h.Start, beam.MaskPath(path),
				origin.Start)
		}
		h.Start, h.Telescope, h.Observation = origin.Start, origin.Telescope, origin.Observation
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if h.Bits == 8 {
		r.Scales, err = readScales(path, *h)
		if err != nil && (r.mask != nil || !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
	}
	return nil
}

// Read fills dst with as many whole samples as fit, [sample][component][channel], restored to their own units.
// It returns their number, or 0 and io.EOF.
func (r *Reader) Read(dst []float32) (samples int, err error) {
	values := r.Header.Channels * r.Header.Components
	if r.left == 0 {
		return 0, io.EOF
	}
	if len(dst) < values {
		return 0, io.ErrShortBuffer
	}
	samples = int(min(int64(len(dst)/values), r.left))
	dst = dst[:samples*values]
	raw := arrow.Float32Traits.CastToBytes(dst)
	if r.Header.Bits == 8 {
		if len(r.codes) < len(dst) {
			r.codes = make([]byte, len(dst))
		}
		raw = r.codes[:len(dst)]
	}
	if _, err := io.ReadFull(r.file, raw); errors.Is(err, io.EOF) {
		return 0, fmt.Errorf("%s shrank while it was read", r.file.Name())
	} else if err != nil {
		return 0, fmt.Errorf("cannot read the beam %s: %w", r.file.Name(), err)
	}
	r.left -= int64(samples)
	if r.Header.Bits == 8 {
		for i, code := range raw {
			scale := Scale{Step: 1}
			if r.Scales != nil {
				scale = r.Scales[i%values]
			}
			dst[i] = float32(scale.Offset + scale.Step*float64(code))
		}
	}
	return samples, nil
}

// NextStretch returns the mask's rows in order of their first sample, and then io.EOF. They may run past the
// last sample.
func (r *Reader) NextStretch() (beam.Stretch, error) {
	if r.mask == nil {
		return beam.Stretch{}, io.EOF
	}
	return r.mask.Next()
}

// ChannelsOf gives the channels [from, to) that a stretch covers.
func (h Header) ChannelsOf(s beam.Stretch) (from, to int) {
	edge := func(hz float64) int {
		return int(min(max(math.Round((hz-h.FirstHz)/h.StepHz+0.5), 0), float64(h.Channels)))
	}
	return min(edge(s.LowHz), edge(s.HighHz)), max(edge(s.LowHz), edge(s.HighHz))
}

// Close releases the files.
func (r *Reader) Close() error {
	if r.mask != nil {
		_ = r.mask.Close() // it was only read
	}
	return r.file.Close()
}
