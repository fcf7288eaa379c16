package sigproc

import (
	"cmp"
	"fmt"
	"math"
	"os"

	"github.com/apache/arrow/go/v15/arrow"

	"github.com/skyledger/skyledger/internal/format/beam"
)

// A subband's first level and its scale come from its first second of good data, within these counts of samples.
const minWarmSamples, maxWarmSamples = 32, 1024

// The running level forgets over two seconds, but no faster than minMemorySamples: a level from n samples, held
// for m, stands sqrt(m/n) sigma off in a search.
const memorySeconds, minMemorySamples = 2, 256

// span is the samples [from, to).
type span struct{ from, to int64 }

// subband is the state of one subband's columns.
type subband struct {
	column int     // of its highest channel
	good   int64   // samples so far
	missed []int64 // [channel]: those of them in which it was flagged; nil in a beam without flagging
	// warm holds the good samples that came before it settled, until the file has been rewritten up to settledAt.
	warm      []span
	settledAt int64 // 0 while it has not settled
}

// writer keeps its arrays in the order of a row of the file: [component][channel, descending].
type writer struct {
	header       beam.Header
	channels     int // in the file
	file         *os.File
	mask         *beam.Mask
	dataAt       int64
	next         int64
	warm, memory int64 // samples
	subbands     []subband
	level        []float64 // the running mean
	firstLevel   []float32 // the mean when the subband settled
	rows         []float32 // a block of samples
	eight        *quantiser
	gone         []int // scratch, for flaggedChannels
}

func layout(h beam.Header) (beam.Grid, error) {
	if h.Kind == beam.XY {
		return beam.Grid{}, fmt.Errorf("beam %q holds voltages, and a filterbank cannot: write it as DADA", h.Name)
	}
	if h.Bits != 8 && h.Bits != 32 {
		return beam.Grid{}, fmt.Errorf("beam %q asks for %d bits: a filterbank has 8 or 32", h.Name, h.Bits)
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
	block := values * beam.BlockSamples(values)
	bytes := 12*values + 4*block + (120+8*g.Parts)*len(g.Slots)
	if h.Bits == 8 {
		bytes += 12*values + block
	}
	return int64(bytes) + beam.MaskHeapBytes(g), nil
}

func newWriter(h beam.Header) (*writer, beam.Grid, error) {
	g, err := layout(h)
	if err != nil {
		return nil, g, err
	}
	values := g.Channels * h.Components()
	w := &writer{
		header: h, channels: g.Channels, dataAt: int64(len(encodeHeader(h, g))),
		warm:     int64(min(max(1/h.SampleSeconds, minWarmSamples), maxWarmSamples)),
		memory:   int64(min(max(memorySeconds/h.SampleSeconds, minMemorySamples), math.MaxInt32)),
		subbands: make([]subband, len(h.SubbandCentresHz)),
		level:    make([]float64, values), firstLevel: make([]float32, values),
		rows: make([]float32, values*beam.BlockSamples(values)),
	}
	for slot, i := range g.Slots {
		if i != beam.Gap {
			w.subbands[i].column = g.Channels - (slot+1)*h.Channels
		}
		if i != beam.Gap && h.Flagging {
			w.subbands[i].missed = make([]int64, h.Channels)
		}
	}
	return w, g, nil
}

// Create starts a file and its companions, replacing any others.
func Create(path string, h beam.Header) (beam.Writer, error) {
	w, g, err := newWriter(h)
	if err != nil {
		return nil, beam.Failed(path, err)
	}
	if w.file, w.mask, err = beam.CreateMasked(path, encodeHeader(h, g), h, g); err != nil {
		return nil, err
	}
	return w.withScale(path, g, nil)
}

// withScale completes a writer whose files are open, with the scales that are fixed so far.
func (w *writer) withScale(path string, g beam.Grid, scale []float32) (beam.Writer, error) {
	if w.header.Bits == 8 {
		w.eight = newQuantiser(path, w.header, g, w.firstLevel, len(w.rows))
		copy(w.eight.scale, scale)
		if err := w.eight.save(); err != nil {
			return nil, beam.Failed(path, cmp.Or(err, w.mask.Close(), w.file.Close()))
		}
	}
	return w, nil
}

func (w *writer) Write(c beam.Chunk) error {
	before := w.next
	err := w.write(c)
	if err != nil {
		w.next = before
		err = cmp.Or(err, w.file.Truncate(w.offset(before)))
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
	values := len(w.level)
	for from := 0; from < c.Samples; from += len(w.rows) / values {
		rows, warming := w.rows[:min(len(w.rows), (c.Samples-from)*values)], false
		for i := range w.subbands {
			for t := range len(rows) / values {
				warming = w.arrange(rows[t*values:][:values], c, i, from+t) || warming
			}
		}
		if err := w.store(rows, warming); err != nil {
			return err
		}
	}
	return w.rewrite()
}

// arrange puts one sample of a subband in its row, and says whether it is a good one of the warm-up.
func (w *writer) arrange(row []float32, c beam.Chunk, i, t int) (warming bool) {
	s, data := &w.subbands[i], c.Subbands[i].Data
	n, components := w.header.Channels, w.header.Components()
	gone := w.flaggedChannels(&c.Subbands[i], t)
	if c.Subbands[i].Weight(t) == 0 || len(gone) == n {
		w.eachColumn(s, func(at int) { row[at] = float32(w.level[at]) })
		return false
	}
	s.good++
	warming = s.settledAt == 0
	common, measure := 1/float64(min(s.good, w.memory)), warming && w.eight != nil
	for channel := range n {
		at, gain := s.column+n-1-channel, common
		if len(gone) > 0 && gone[0] == channel {
			w.fillFlagged(row, at, warming)
			s.missed[channel], gone = s.missed[channel]+1, gone[1:]
			continue
		}
		if s.missed != nil && s.missed[channel] > 0 {
			gain = 1 / float64(min(s.good-s.missed[channel], w.memory))
		}
		for _, value := range data[(channel*c.Samples+t)*components:][:components] {
			if row[at] = value; warming && s.missed != nil && value == 0 {
				row[at] = 0 // and not the mark of a flagged cell
			}
			if step := float64(value) - w.level[at]; math.Abs(step) <= math.MaxFloat64 { // a NaN would last for ever
				w.level[at] += gain * step
				if measure {
					w.eight.squares[at] += step * step * (1 - gain)
				}
			}
			at += w.channels
		}
	}
	if warming {
		sample := c.First + int64(t)
		if last := len(s.warm) - 1; last >= 0 && s.warm[last].to == sample {
			s.warm[last].to++
		} else {
			s.warm = append(s.warm, span{sample, sample + 1})
		}
		if s.good == w.warm {
			w.settle(s, sample+1)
		}
	}
	return warming
}

func (w *writer) eachColumn(s *subband, do func(at int)) {
	for base := s.column; base < len(w.level); base += w.channels {
		for at := base; at < base+w.header.Channels; at++ {
			do(at)
		}
	}
}

func (w *writer) offset(sample int64) int64 {
	return w.dataAt + sample*int64(len(w.level)*w.header.Bits/8)
}

// store appends whole samples.
func (w *writer) store(rows []float32, warming bool) error {
	raw := arrow.Float32Traits.CastToBytes(rows)
	if w.eight != nil {
		if warming {
			if err := w.eight.keep(raw, w.next); err != nil {
				return err
			}
		}
		raw = w.eight.encode(rows)
	}
	_, err := w.file.WriteAt(raw, w.offset(w.next))
	w.next += int64(len(rows) / len(w.level))
	return err
}

// Close settles the subbands that had little data, and syncs the files. That needs no new room on the disk, so it is
// done after a failed write too.
func (w *writer) Close() error {
	for i := range w.subbands {
		if s := &w.subbands[i]; s.settledAt == 0 && s.good > 0 {
			w.settle(s, w.next)
		}
	}
	err := w.rewrite()
	if w.eight != nil {
		w.eight.release()
	}
	return beam.Failed(w.file.Name(), cmp.Or(err, w.mask.Close(), w.file.Sync(), w.file.Close()))
}
