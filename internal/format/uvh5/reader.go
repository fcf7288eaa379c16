package uvh5

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"slices"
	"time"

	"github.com/skyledger/skyledger/internal/format/hdf5"
	"github.com/skyledger/skyledger/internal/format/uv"
)

// Reader reads a file that a Writer made, or is still making, as of the checkpoint at which it was opened.
type Reader struct {
	path   string
	file   io.Closer
	header uv.Header

	times, vis, nsamples *hdf5.Dataset
	batch                []byte
	means, weights       []float32
	err                  error
}

// Open reads a file's header.
func Open(path string) (*Reader, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r := &Reader{path: path, file: f}
	info, err := f.Stat()
	if err == nil {
		err = r.open(f, info.Size())
	}
	if err != nil {
		f.Close()
		if errors.Is(err, hdf5.ErrForeign) {
			return nil, fmt.Errorf("%s: %w; if another program saved it, convert it with pyuvdata", path, err)
		}
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

func (r *Reader) open(f io.ReaderAt, size int64) error {
	sets, err := hdf5.Open(f, size)
	if err != nil {
		return err
	}
	version, header := sets["/Header/extra_keywords/"+versionKey], sets["/Skyledger/header"]
	r.times, r.vis, r.nsamples = sets["/Skyledger/time_unix_ns"], sets["/Data/visdata"], sets["/Data/nsamples"]
	if version == nil || version.Type != hdf5.Int64 || len(version.Shape) != 0 {
		return hdf5.ErrForeign
	}
	b, err := version.Bytes()
	if err != nil {
		return err
	}
	if v := le.Uint64(b); v != Version {
		return fmt.Errorf("its format is version %d, and this program reads %d: use a newer one", v, Version)
	}
	if header == nil || r.times == nil || r.vis == nil || r.nsamples == nil {
		return hdf5.ErrForeign
	}
	if b, err = header.Bytes(); err != nil {
		return err
	}
	if err = json.Unmarshal(b, &r.header); err == nil {
		err = Check(r.header)
	}
	if err != nil {
		return fmt.Errorf("/Skyledger/header is damaged: %w", err)
	}
	h := &r.header
	fits := func(d *hdf5.Dataset, t hdf5.Type) bool {
		return d.Type == t && d.Columns() == h.Subbands() && d.Shape[0]%h.Baselines() == 0 &&
			d.Shape[0]/h.Baselines() == r.Len() &&
			slices.Equal(d.Shape[1:], []int{len(h.FrequenciesHz), h.Pols * h.Pols})
	}
	if r.times.Type != hdf5.Int64 || len(r.times.Shape) != 1 ||
		!fits(r.vis, hdf5.Complex64) || !fits(r.nsamples, hdf5.Float32) {
		return errors.New("the file is damaged: the shape of its data does not match its header")
	}
	return nil
}

// Header is the header that the file was created with.
func (r *Reader) Header() uv.Header { return r.header }

// Len is the number of integrations.
func (r *Reader) Len() int { return r.times.Shape[0] }

// Integrations yields the integrations in order, and ends after an error. Subbands are read when asked for: one
// that cannot be read comes with zero weights, and its error is the next thing yielded.
func (r *Reader) Integrations() iter.Seq2[uv.Integration, error] {
	return func(yield func(uv.Integration, error) bool) {
		var stamp [8]byte
		for n := 0; n < r.Len() && r.err == nil; n++ {
			if r.fail(n, r.times.ReadRows(0, n, stamp[:])); r.err != nil {
				break
			}
			in := uv.Integration{
				Centre:  time.Unix(0, int64(le.Uint64(stamp[:]))).UTC(),
				Subband: func(i int) (means, weights []float32) { return r.subband(n, i) },
			}
			if !yield(in, nil) {
				return
			}
		}
		if r.err != nil {
			yield(uv.Integration{}, r.err)
		}
	}
}

func (r *Reader) fail(integration int, err error) {
	if r.err == nil && err != nil {
		r.err = fmt.Errorf("%s: integration %d: %w", r.path, integration, err)
	}
}

func (r *Reader) subband(integration, subband int) (means, weights []float32) {
	h, order := &r.header, fileOrder(r.header.Pols)
	baselines, products := h.Baselines(), len(order)
	if r.batch == nil {
		cells := baselines * h.Channels
		r.batch = make([]byte, batchSize(*h))
		r.means, r.weights = make([]float32, cells*products*2), make([]float32, cells)
	}
	float := func(i int) float32 { return math.Float32frombits(le.Uint32(r.batch[4*i:])) }
	step := len(r.batch) / (h.Channels * products * 8)
	for row := 0; row < baselines && r.err == nil; row += step {
		first, cells := row*h.Channels, min(step, baselines-row)*h.Channels
		r.fail(integration, r.vis.ReadRows(subband, integration*baselines+row, r.batch[:cells*products*8]))
		for cell := range cells {
			for i, product := range order {
				from, to := 2*(cell*products+i), 2*((first+cell)*products+product)
				r.means[to], r.means[to+1] = float(from), float(from+1)
			}
		}
		r.fail(integration, r.nsamples.ReadRows(subband, integration*baselines+row, r.batch[:cells*products*4]))
		for cell := range cells {
			r.weights[first+cell] = float(cell * products)
		}
	}
	if r.err != nil {
		clear(r.means)
		clear(r.weights)
	}
	return r.means, r.weights
}

// Close also returns any error from reading, for callers that stopped before it was yielded.
func (r *Reader) Close() error { return errors.Join(r.err, r.file.Close()) }
