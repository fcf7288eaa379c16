package cpu

import "github.com/skyledger/skyledger/kernels"

const (
	// vector is the multiple of spectra that inner loops are given, so that none needs a remainder loop.
	vector = 16

	// maxTileSpectra bounds a float32 running sum. Even if every step rounds the same way, 128 stay within 4e-6.
	maxTileSpectra = 128

	// maxFFTValues keeps the spectra of one station, 8 bytes for each value of an input, in the second-level cache.
	maxFFTValues = 1 << 15
)

// tileShape is the layout of a tile: [channel][input][re, im][spectrum], with input = station × pols + pol.
//
// Time is innermost, so every inner loop runs along it with one coefficient or twiddle throughout, and is as long
// for one station or channel as for thousands.
type tileShape struct {
	channels int
	inputs   int // padded to the multiple that its reader takes; those added stay zero
	spectra  int // a multiple of vector
}

func newTileShape(bank kernels.FilterBank, inputs int) tileShape {
	spectra := min(maxTileSpectra, maxFFTValues/bank.Stride(), bank.MaxSpectra)
	return tileShape{bank.Channels, inputs, roundUp(spectra, vector)}
}

// channelFloats leaves a cache line between channels, or they would all compete for the same few sets of a cache.
func (s tileShape) channelFloats() int { return s.inputs*2*s.spectra + vector }

func (s tileShape) floats() int { return s.channels * s.channelFloats() }

// compact says whether the filter bank's passes may run in a tile itself. Each passes over every channel, so with
// too many pages in between they would miss the TLB, and are faster in a scratch that is then copied.
func (s tileShape) compact() bool {
	const fewChannels, fewBytes = 256, 3 << 20
	return s.channels <= fewChannels || 4*s.floats() <= fewBytes
}

// tile is a run of one subband's spectra from all of a pass's stations. Invalid spectra are zeros, as is the padding.
type tile struct {
	tileShape
	data []float32

	subband int
	rank    int // of its subband, among those that the pass takes
	offset  int // of its first spectrum in the block
	count   int
}

// padded is the number of spectra that inner loops process.
func (t *tile) padded() int { return roundUp(t.count, vector) }

// from is the tile's data, from one channel of one input on.
func (t *tile) from(channel, input int) []float32 {
	return t.data[channel*t.channelFloats()+input*2*t.spectra:]
}

// row is one channel of one input.
func (t *tile) row(channel, input int) row {
	return rowAt(t.from(channel, input), 0, t.spectra, t.padded())
}

// row is a planar series of complex values. Both parts have the same length.
type row struct{ re, im []float32 }

// rowAt returns the first n values of a row of data, which is [row][re, im][pitch].
func rowAt(data []float32, index, pitch, n int) row {
	data = data[2*index*pitch:]
	return row{data[:n], data[pitch:][:n]}
}

func (r row) part(from, to int) row { return row{r.re[from:to], r.im[from:to]} }

func (r row) clear() {
	clear(r.re)
	clear(r.im)
}
