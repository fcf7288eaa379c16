// Package uvfits exports visibilities as random-groups UVFITS. docs/beam-files.md describes the result.
package uvfits

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"
	"os"
	"slices"
	"time"

	"github.com/skyledger/skyledger/internal/format/fits"
	"github.com/skyledger/skyledger/internal/format/uv"
	"github.com/skyledger/skyledger/internal/sky"
)

const (
	// maxPackedStations is what the BASELINE parameter can number.
	maxPackedStations = 255
	// bufferBytes bounds the subbands held at once, to turn [subband][baseline] into [baseline][subband].
	bufferBytes = 256 << 20
)

type writer struct {
	uv.Header
	start       time.Time // the centre of the first integration
	splitUVW    bool
	bufferBytes int
	buffer      []byte
}

// Check refuses a header that Write would.
func Check(h uv.Header) error {
	if h.Direction == nil || h.Direction.Horizontal {
		return errors.New("UVFITS holds only visibilities phased to a right ascension and declination: " +
			"observe with such a pointing, or export UVH5")
	}
	if len(h.Stations) < 1 || h.Channels < 1 || len(h.FrequenciesHz) < 1 || len(h.FrequenciesHz)%h.Channels != 0 ||
		h.Pols < 1 || h.Pols > 2 {
		return fmt.Errorf("%d stations, %d frequencies in subbands of %d, and %d polarisations make no visibilities",
			len(h.Stations), len(h.FrequenciesHz), h.Channels, h.Pols)
	}
	notPositive := func(x float64) bool { return !(x > 0 && x <= math.MaxFloat32) }
	if slices.ContainsFunc(h.FrequenciesHz, notPositive) || notPositive(h.ChannelWidthHz) ||
		notPositive(h.IntegrationSeconds) {
		return errors.New("UVFITS needs positive frequencies, channel width and integration: " +
			"give each subband's centre on the sky")
	}
	for _, s := range slices.Concat(h.Stations, []uv.Station{{Name: "the reference", ITRF: h.Reference}}) {
		if err := sky.OnEarth(s.ITRF); err != nil {
			return fmt.Errorf("the position of %q: %w", s.Name, err)
		}
	}
	return nil
}

// Write streams integrations to a file, replacing any other only when it has succeeded. It asks once for each
// subband of an integration, in order.
func Write(path string, h uv.Header, integrations iter.Seq2[uv.Integration, error]) error {
	return (&writer{Header: h, bufferBytes: bufferBytes}).write(path, integrations)
}

func (w *writer) write(path string, integrations iter.Seq2[uv.Integration, error]) error {
	if err := Check(w.Header); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	w.splitUVW = needsSplitUVW(w.Header)
	return fits.WriteFile(path, func(file *os.File) error {
		at, groups := int64(len(w.primaryHeader(0))), 0
		for in, err := range integrations {
			if err != nil {
				return err
			}
			if groups == 0 {
				w.start = in.Centre
			}
			if groups += w.Baselines(); groups > math.MaxInt32 {
				return fmt.Errorf("UVFITS holds at most %d baselines × integrations: export UVH5", math.MaxInt32)
			}
			if err := w.writeIntegration(file, at, in); err != nil {
				return err
			}
			at += int64(w.Baselines() * w.groupBytes())
		}
		if groups == 0 {
			return errors.New("there are no integrations to export")
		}
		_, tailErr := file.WriteAt(slices.Concat(fits.Padding(at), w.antennaTable(), w.frequencyTable()), at)
		_, err := file.WriteAt(w.primaryHeader(groups), 0)
		return cmp.Or(tailErr, err)
	})
}

// needsSplitUVW says whether float32 could round a coordinate by more than a degree of phase. If so each is
// stored as two parameters of one name, which FITS readers add.
func needsSplitUVW(h uv.Header) bool {
	longest := 0.0
	for b, s := range h.Stations {
		for _, other := range h.Stations[:b] {
			longest = max(longest, s.ITRF.Sub(other.ITRF).Norm())
		}
	}
	return longest/sky.SpeedOfLight*slices.Max(h.FrequenciesHz)*0x1p-24 > 1.0/360
}

// parameterNames lists what appendParameters appends.
func (w *writer) parameterNames() []string {
	names := []string{"UU", "VV", "WW"}
	if w.splitUVW {
		names = []string{"UU", "UU", "VV", "VV", "WW", "WW"}
	}
	names = append(names, "DATE", "DATE", "BASELINE")
	if len(w.Stations) > maxPackedStations {
		names = append(names[:len(names)-1], "ANTENNA1", "ANTENNA2", "SUBARRAY")
	}
	// LST is pyuvdata's own parameter. Without it, pyuvdata checks uvw with its UT1 in place of the run's.
	return append(names, "INTTIM", "LST", "LST")
}

func appendSplit(row []byte, value float64) []byte {
	return fits.AppendE(row, float32(value), float32(value-float64(float32(value))))
}

// appendParameters stores r[a] - r[b], which is the opposite of our uvw.
func (w *writer) appendParameters(row []byte, uvw []sky.Vector, a, b int, days, lstDegrees float64) []byte {
	for _, metres := range uvw[a].Sub(uvw[b]) {
		if w.splitUVW {
			row = appendSplit(row, metres/sky.SpeedOfLight)
		} else {
			row = fits.AppendE(row, float32(metres/sky.SpeedOfLight))
		}
	}
	row = appendSplit(row, days)
	if len(w.Stations) > maxPackedStations {
		row = fits.AppendE(row, float32(a+1), float32(b+1), 1)
	} else {
		row = fits.AppendE(row, float32(256*(a+1)+b+1))
	}
	return appendSplit(fits.AppendE(row, float32(w.IntegrationSeconds)), lstDegrees)
}

func (w *writer) subbandBytes() int { return 3 * 4 * w.Channels * w.Pols * w.Pols }

func (w *writer) groupBytes() int { return 4*len(w.parameterNames()) + w.Subbands()*w.subbandBytes() }

// writeIntegration writes a group for each baseline, in as many passes over the groups as the buffer demands.
func (w *writer) writeIntegration(file *os.File, at int64, in uv.Integration) error {
	baselines, subbandBytes, groupBytes := w.Baselines(), w.subbandBytes(), w.groupBytes()
	step := max(1, w.bufferBytes/(baselines*subbandBytes))
	for from := 0; from < w.Subbands(); from += step {
		to, lead := min(from+step, w.Subbands()), 0
		if from == 0 {
			lead = 4 * len(w.parameterNames())
		}
		stride := lead + (to-from)*subbandBytes
		w.buffer = slices.Grow(w.buffer[:0], baselines*stride)[:baselines*stride]
		if from == 0 {
			w.putParameters(in.Centre, stride)
		}
		for i := from; i < to; i++ {
			if err := w.putSubband(w.buffer[lead+(i-from)*subbandBytes:], stride, in, i); err != nil {
				return err
			}
		}
		piece := stride
		if stride == groupBytes {
			piece = len(w.buffer)
		}
		for i := range len(w.buffer) / piece {
			if _, err := file.WriteAt(w.buffer[i*piece:][:piece], at+int64(i*groupBytes)); err != nil {
				return err
			}
		}
		at += int64(stride)
	}
	return nil
}

func (w *writer) putParameters(centre time.Time, stride int) {
	first, _ := uv.JulianDate(w.start)
	midnight, fraction := uv.JulianDate(centre)
	uvw, lst := w.UVW(centre), w.Earth.At(centre).SiderealTime(w.Reference)/degree
	for b := range w.Stations {
		for a := range b + 1 {
			w.appendParameters(w.buffer[(b*(b+1)/2+a)*stride:][:0], uvw, a, b, midnight-first+fraction, lst)
		}
	}
}

// putSubband stores X[a] conj(X[b]), which is the conjugate of our visibility. A weight that is not above 0 flags it.
func (w *writer) putSubband(dst []byte, stride int, in uv.Integration, subband int) error {
	products := []int{0, 3, 1, 2}[:w.Pols*w.Pols] // XX YY XY YX, from our XX XY YX YY
	means, weights := in.Subband(subband)
	if len(weights) != w.Baselines()*w.Channels || len(means) != len(weights)*len(products)*2 {
		return fmt.Errorf("subband %d at %v has %d values and %d weights, which do not fit the header",
			subband, in.Centre, len(means), len(weights))
	}
	for b := range w.Stations {
		for a := range b + 1 {
			baseline := b*(b+1)/2 + a
			row := dst[baseline*stride:][:0]
			for channel := range w.Channels {
				cell := baseline*w.Channels + channel
				weight := weights[cell]
				if channel == 0 && w.EdgeChannel {
					weight = -weight
				}
				for i, product := range products {
					v := means[(cell*len(products)+product)*2:]
					imaginary := -v[1]
					if a == b && i < 2 {
						imaginary = 0 // readers refuse even rounding here
					}
					row = fits.AppendE(row, v[0], imaginary, weight)
				}
			}
		}
	}
	return nil
}
