// Package dada writes a beam's complex voltages as a PSRDADA file. docs/beam-files.md describes it.
package dada

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/skyledger/skyledger/internal/format/beam"
)

const (
	headerBytes  = 4096
	maxWordBytes = 63
	// sizeFormat has a fixed width, so that FILE_SIZE can follow the file.
	sizeFormat = "%-20d"
)

type writer struct {
	header beam.Header
	grid   beam.Grid
	file   *os.File
	mask   *beam.Mask
	sizeAt int64
	next   int64
	rows   []float32 // [sample][channel][polarisation][re, im]
}

func layout(h beam.Header) (beam.Grid, error) {
	if h.Kind != beam.XY {
		return beam.Grid{}, fmt.Errorf("beam %q is of kind %q, and DADA holds voltages (XY): "+
			"write it as a filterbank or as Arrow", h.Name, h.Kind)
	}
	return h.Grid()
}

// Check refuses a header that Create would, and otherwise estimates the memory that its writer keeps.
func Check(h beam.Header) (heapBytes int64, err error) {
	g, err := layout(h)
	if err != nil {
		return 0, err
	}
	values := g.Channels * h.Components()
	return 4*int64(values*beam.BlockSamples(values)) + beam.MaskHeapBytes(g), nil
}

// word makes users' text one value: readers end one at a space, a # or a backslash.
func word(text string) string {
	text = strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' || r == '#' || r == '\\' {
			return '_'
		}
		return r
	}, text)
	return cmp.Or(text[:min(len(text), maxWordBytes)], "unknown")
}

func encodeHeader(h beam.Header, g beam.Grid) (header []byte, sizeAt int64) {
	line := func(key string, value any) { header = fmt.Appendf(header, "%-16s %v\n", key, value) }
	decimal := func(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }
	day, since := beam.MJD(h.Start)
	sampleBytes := 4 * g.Channels * h.Components()
	line("HEADER", "DADA")
	line("HDR_VERSION", "1.0")
	line("HDR_SIZE", headerBytes)
	line("DADA_VERSION", "1.0")
	size := fmt.Sprintf(sizeFormat, 0)
	line("FILE_SIZE", size)
	sizeAt = int64(len(header) - len(size) - 1)
	line("FILE_NUMBER", 0)
	line("UTC_START", h.Start.UTC().Format("2006-01-02-15:04:05"))
	line("PICOSECONDS", int64(h.Start.Nanosecond())*1000)
	// baseband ignores PICOSECONDS, but reads this in two parts.
	line("MJD_START", fmt.Sprint(day)+fmt.Sprintf("%.16f", float64(since)/float64(24*time.Hour))[1:])
	line("OBS_OFFSET", 0)
	line("OBS_OVERLAP", 0)
	line("MODE", "PSR")
	line("RA", beam.FormatRA(h.RA))
	line("DEC", beam.FormatDec(h.Dec))
	line("FREQ", decimal((g.LowHz+g.HighHz)/2e6))
	line("BW", decimal(float64(g.Channels)*h.ChannelWidthHz/1e6))
	line("TSAMP", decimal(h.SampleSeconds*1e6))
	line("NBIT", 32)
	line("NDIM", 2)
	line("NPOL", h.Pols)
	line("NCHAN", g.Channels)
	line("ORDER", "TFP")
	line("STATE", "Analytic")
	line("RESOLUTION", sampleBytes)
	line("BYTES_PER_SECOND", decimal(float64(sampleBytes)/h.SampleSeconds))
	line("INSTRUMENT", "Skyledger")
	line("TELESCOPE", word(h.Telescope))
	line("SOURCE", word(h.Name))
	line("OBS_ID", word(h.Observation))
	header = append(header, "# end of header\n"...)
	return append(header, make([]byte, headerBytes-len(header))...), sizeAt
}

func newWriter(h beam.Header) (w *writer, prefix []byte, err error) {
	g, err := layout(h)
	if err != nil {
		return nil, nil, err
	}
	values := g.Channels * h.Components()
	prefix, sizeAt := encodeHeader(h, g)
	return &writer{header: h, grid: g, sizeAt: sizeAt, rows: make([]float32, values*beam.BlockSamples(values))}, prefix, nil
}

// Create starts a file and its mask, replacing any others.
func Create(path string, h beam.Header) (beam.Writer, error) {
	w, prefix, err := newWriter(h)
	if err != nil {
		return nil, beam.Failed(path, err)
	}
	if w.file, w.mask, err = beam.CreateMasked(path, prefix, h, w.grid); err != nil {
		return nil, err
	}
	return w, nil
}

func (w *writer) dataBytes() int64 { return 4 * int64(w.grid.Channels*w.header.Components()) * w.next }

func (w *writer) Write(c beam.Chunk) error {
	size := headerBytes + w.dataBytes()
	err := w.write(c)
	if err != nil {
		err = cmp.Or(err, w.file.Truncate(size))
	}
	return beam.Failed(w.file.Name(), err)
}

func (w *writer) write(c beam.Chunk) error {
	if err := w.header.CheckChunk(c, w.next); err != nil {
		return err
	}
	if err := w.mask.Write(c); err != nil {
		return err
	}
	values := w.grid.Channels * w.header.Components()
	for from := 0; from < c.Samples; from += len(w.rows) / values {
		rows := w.rows[:min(len(w.rows), (c.Samples-from)*values)]
		clear(rows)
		for t := range len(rows) / values {
			w.arrange(rows[t*values:], c, from+t)
		}
		if _, err := w.file.Write(arrow.Float32Traits.CastToBytes(rows)); err != nil {
			return err
		}
	}
	w.next += int64(c.Samples)
	return w.stateSize()
}

// stateSize makes FILE_SIZE that of the samples so far.
func (w *writer) stateSize() error {
	_, err := w.file.WriteAt(fmt.Appendf(nil, sizeFormat, w.dataBytes()), w.sizeAt)
	return err
}

func (w *writer) arrange(row []float32, c beam.Chunk, t int) {
	n, components := w.header.Channels, w.header.Components()
	for slot, i := range w.grid.Slots {
		if i == beam.Gap || c.Subbands[i].Weight(t) == 0 {
			continue
		}
		for channel := range n {
			copy(row[(slot*n+channel)*components:][:components], c.Subbands[i].Data[(channel*c.Samples+t)*components:])
		}
		for j, channel := range c.Subbands[i].Flagged {
			if c.Subbands[i].FlaggedWeight(j, t) == 0 {
				clear(row[(slot*n+int(channel))*components:][:components])
			}
		}
	}
}

// Close syncs the files.
func (w *writer) Close() error {
	return beam.Failed(w.file.Name(), cmp.Or(w.mask.Close(), w.file.Sync(), w.file.Close()))
}
