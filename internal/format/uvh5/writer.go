package uvh5

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"time"

	"github.com/skyledger/skyledger/internal/format/hdf5"
	"github.com/skyledger/skyledger/internal/format/uv"
	"github.com/skyledger/skyledger/internal/sky"
)

const (
	checkpointEvery = time.Second

	// partialSuffix marks a file until its first integration is in: pyuvdata cannot open one without any.
	partialSuffix = ".partial"
)

// Writer writes one file, in memory that does not grow. If the process dies, the file holds all integrations up to
// the last checkpoint. After a failed write nothing more is written, and that checkpoint stands.
type Writer struct {
	path   string
	file   *os.File
	header uv.Header
	h5     *hdf5.Writer
	series series
	batch  []byte

	lastJD       float64
	unsaved      bool
	checkpointed time.Time // zero until the file has its name
	err          error
}

// HeapBytes bounds the memory that a Writer holds.
func HeapBytes(h uv.Header) int64 {
	const indexBytes = 1 << 19
	return int64(indexBytes + batchSize(h) + 8*len(h.FrequenciesHz) + 256*len(h.Stations))
}

// batchSize has room for at least one baseline of one subband.
func batchSize(h uv.Header) int { return max(batchBytes, h.Channels*h.Pols*h.Pols*8) }

// Create starts a file, which appears at path with its first integration. It overwrites none.
func Create(path string, h uv.Header) (*Writer, error) {
	return create(path, h, func(f *os.File) io.WriterAt { return f })
}

func create(path string, h uv.Header, through func(*os.File) io.WriterAt) (*Writer, error) {
	w := &Writer{path: path, header: h}
	if err := Check(h); err != nil {
		return nil, w.fail(err)
	}
	root, s, err := layout(h)
	if err != nil {
		return nil, w.fail(err)
	}
	if _, err := os.Lstat(path); err == nil {
		return nil, w.fail(fs.ErrExist)
	}
	if w.file, err = os.Create(path + partialSuffix); err != nil {
		return nil, err
	}
	if w.h5, err = hdf5.NewWriter(through(w.file), root); w.fail(err) != nil {
		return nil, w.Close()
	}
	w.series, w.batch = s, make([]byte, 0, batchSize(h))
	return w, nil
}

// fail keeps the first error.
func (w *Writer) fail(err error) error {
	if w.err == nil && err != nil {
		w.err = fmt.Errorf("writing %s: %w", w.path, err)
	}
	return w.err
}

// Write adds an integration, which must be later than the last. It makes a checkpoint after the first, and then
// whenever a second has passed.
func (w *Writer) Write(in uv.Integration) error {
	midnight, fraction := uv.JulianDate(in.Centre)
	jd := midnight + fraction
	if jd <= w.lastJD {
		return fmt.Errorf("writing %s: the integration at %s is not later than the one before",
			w.path, in.Centre.UTC().Format(time.RFC3339Nano))
	}
	if w.err != nil || w.fail(w.h5.Step()) != nil {
		return w.err
	}
	w.lastJD, w.unsaved = jd, true
	w.writeGeometry(in.Centre, jd)
	for i := 0; i < w.header.Subbands() && w.err == nil; i++ {
		means, weights := in.Subband(i)
		w.writeSubband(i, means, weights)
	}
	if w.checkpointed.IsZero() || time.Since(w.checkpointed) >= checkpointEvery {
		return w.Checkpoint()
	}
	return w.err
}

// writeRows fills one column of a series for the newest integration, a batch at a time.
func (w *Writer) writeRows(s *hdf5.Series, column int, appendRow func(out []byte, baseline, a, b int) []byte) {
	out, first, a, b := w.batch, 0, 0, 0
	for row := 0; row < s.Rows && w.err == nil; row++ {
		before := len(out)
		out = appendRow(out, row, a, b)
		if rowBytes := len(out) - before; row == s.Rows-1 || len(out)+rowBytes > cap(out) {
			_ = w.fail(w.h5.WriteRows(s, column, first, out))
			out, first = w.batch, row+1
		}
		if a++; a > b {
			a, b = 0, b+1
		}
	}
}

func (w *Writer) writeGeometry(t time.Time, jd float64) {
	h, s := &w.header, &w.series
	epoch := h.Earth.At(t)
	lst := epoch.SiderealTime(h.Reference)
	_, dec, _ := sky.Geodetic(h.Reference)
	ra, angle := lst, 0.0
	if h.Direction != nil {
		ra, dec, angle = epoch.Apparent(*h.Direction, h.Reference)
	}
	constant := func(s *hdf5.Series, bits uint64) {
		w.writeRows(s, 0, func(out []byte, _, _, _ int) []byte { return le.AppendUint64(out, bits) })
	}
	constant(s.exactUnixNano, uint64(t.UnixNano()))
	constant(s.jd, math.Float64bits(jd))
	constant(s.seconds, math.Float64bits(h.IntegrationSeconds))
	constant(s.lst, math.Float64bits(lst))
	constant(s.ra, math.Float64bits(ra))
	constant(s.dec, math.Float64bits(dec))
	constant(s.angle, math.Float64bits(angle))
	w.writeRows(s.centreID, 0, func(out []byte, _, _, _ int) []byte { return le.AppendUint32(out, 0) })
	w.writeRows(s.ant1, 0, func(out []byte, _, a, _ int) []byte { return le.AppendUint32(out, uint32(a)) })
	w.writeRows(s.ant2, 0, func(out []byte, _, _, b int) []byte { return le.AppendUint32(out, uint32(b)) })
	uvw := h.UVW(t)
	w.writeRows(s.uvw, 0, func(out []byte, _, a, b int) []byte {
		for _, metres := range uvw[b].Sub(uvw[a]) {
			out = le.AppendUint64(out, math.Float64bits(metres))
		}
		return out
	})
}

func (w *Writer) writeSubband(subband int, means, weights []float32) {
	h, order := &w.header, fileOrder(w.header.Pols)
	cells, floats := h.Baselines()*h.Channels, 2*len(order)
	if len(weights) != cells || len(means) != cells*floats {
		_ = w.fail(fmt.Errorf("subband %d has %d values and %d weights, where the header asks for %d and %d",
			subband, len(means), len(weights), cells*floats, cells))
		return
	}
	w.writeRows(w.series.vis, subband, func(out []byte, baseline, a, b int) []byte {
		for cell := baseline * h.Channels; cell < (baseline+1)*h.Channels; cell++ {
			values := means[cell*floats:][:floats]
			for i, product := range order {
				re, im := values[2*product], values[2*product+1]
				if a == b && i < h.Pols {
					im = 0 // pyuvdata refuses even a rounding error here
				}
				out = le.AppendUint64(out, uint64(math.Float32bits(re))|uint64(math.Float32bits(im))<<32)
			}
		}
		return out
	})
	w.writeRows(w.series.nsamples, subband, func(out []byte, baseline, _, _ int) []byte {
		for _, weight := range weights[baseline*h.Channels:][:h.Channels] {
			for range order {
				out = le.AppendUint32(out, math.Float32bits(weight))
			}
		}
		return out
	})
	w.writeRows(w.series.flags, subband, func(out []byte, baseline, _, _ int) []byte {
		for channel, weight := range weights[baseline*h.Channels:][:h.Channels] {
			var flag byte
			if !(weight > 0) || channel == 0 && h.EdgeChannel {
				flag = 1
			}
			for range order {
				out = append(out, flag)
			}
		}
		return out
	})
}

// Checkpoint makes all integrations so far visible to readers, and safe from the death of this process.
func (w *Writer) Checkpoint() error {
	if w.err != nil || !w.unsaved || w.fail(w.h5.Checkpoint()) != nil {
		return w.err
	}
	if w.checkpointed.IsZero() && w.fail(os.Rename(w.file.Name(), w.path)) != nil {
		return w.err
	}
	w.unsaved, w.checkpointed = false, time.Now()
	return nil
}

// Bytes is the size of the file so far.
func (w *Writer) Bytes() int64 { return w.h5.Bytes() }

// Close makes a last checkpoint and waits for the disk. A file without an integration is removed.
func (w *Writer) Close() error {
	err := w.Checkpoint()
	_ = w.fail(fs.ErrClosed)
	if w.checkpointed.IsZero() {
		return errors.Join(err, w.file.Close(), os.Remove(w.file.Name()))
	}
	return errors.Join(err, w.file.Sync(), w.file.Close())
}
