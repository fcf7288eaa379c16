package output

import "time"

// Integration is the visibilities of all subbands over one integration. Subbands are numbered by their position
// in the observation's list.
type Integration struct {
	Index  int64
	Scan   int
	Centre time.Time // of the full integration, even if only part of it was observed

	// It was observed over the samples [From, To), counted from the observation's start.
	From, To int64

	origin      int64
	means       []float32   // [subband][baseline][channel][product][re, im]; in a queue, only its sink's subbands
	rows        [][]float32 // [subband]: its part of means
	counts      [][]int64   // [subband][baseline]: valid spectra; shared within a lane and pointing
	shortfalls  []shortfall // [subband]; nil if nothing is ever flagged
	channels    int
	fullSpectra int64
}

// Subbands is the number of subbands.
func (in *Integration) Subbands() int { return len(in.counts) }

// Means is a subband's visibilities, [baseline][channel][product][re, im]. They are 0 where the weight is.
func (in *Integration) Means(subband int) []float32 { return in.rows[subband] }

// Weights fills dst with a subband's weights, [baseline][channel]: the spectra in each mean, over those in a
// full integration.
func (in *Integration) Weights(subband int, dst []float32) {
	for baseline, count := range in.counts[subband] {
		weight := float32(float64(count) / float64(in.fullSpectra))
		for channel := range in.channels {
			dst[baseline*in.channels+channel] = weight
		}
	}
	if in.shortfalls != nil {
		in.shortfalls[subband].reweigh(dst, in.counts[subband], in.fullSpectra)
	}
}

// row is the i-th of n equal parts.
func row[T any](all []T, i, n int) []T {
	size := len(all) / n
	return all[i*size:][:size:size]
}
