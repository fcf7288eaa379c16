package recording

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// Bin counts the real and imaginary parts, of all streams, that lie from Low to High.
type Bin struct {
	Low   float32 `json:"low"`
	High  float32 `json:"high"`
	Count int64   `json:"count"`
}

// floatCodeShift leaves a float32's sign and exponent, which is its code in a histogram.
const floatCodeShift = 23

// histogram makes at most 256 bins from the counts of codes. Without levels, those are of floats.
func histogram(counts []int64, levels []float32) (bins []Bin) {
	for code, count := range counts {
		if levels != nil {
			bins = append(bins, Bin{levels[code], levels[code], count})
		} else if count > 0 {
			near := math.Float32frombits(uint32(code) << floatCodeShift)
			far := math.Float32frombits(uint32(code+1)<<floatCodeShift - 1)
			bins = append(bins, Bin{min(near, far), max(near, far), count})
		}
	}
	slices.SortFunc(bins, func(a, b Bin) int { return cmp.Compare(a.Low, b.Low) })
	return merged(bins, 256)
}

// merged joins neighbours until there are few enough bins. If it has to, it first drops the empty ones at both ends.
func merged(bins []Bin, most int) []Bin {
	for len(bins) > most && bins[0].Count == 0 {
		bins = bins[1:]
	}
	for len(bins) > most && bins[len(bins)-1].Count == 0 {
		bins = bins[:len(bins)-1]
	}
	joined := []Bin{}
	for group := range slices.Chunk(bins, max(1, (len(bins)+most-1)/most)) {
		bin := Bin{Low: group[0].Low, High: group[len(group)-1].High}
		for _, b := range group {
			bin.Count += b.Count
		}
		joined = append(joined, bin)
	}
	return joined
}

// bars draws a histogram, a line for each bin.
func bars(bins []Bin) (lines []string) {
	const most, width = 16, 40
	bins = merged(bins, most)
	var total, highest float64
	for _, b := range bins {
		total, highest = total+float64(b.Count), max(highest, float64(b.Count))
	}
	for _, b := range bins {
		if total == 0 {
			break
		}
		label := fmt.Sprintf("%.5g", b.Low)
		if b.High != b.Low {
			label += fmt.Sprintf(" to %.5g", b.High)
		}
		lines = append(lines, strings.TrimRight(fmt.Sprintf("%-22s %6.2f%% %s", label, 100*float64(b.Count)/total,
			strings.Repeat("#", int(math.Round(width*float64(b.Count)/highest)))), " "))
	}
	return lines
}
