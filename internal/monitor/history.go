package monitor

import (
	"math"
	"slices"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

const historyBins = 90 // even, so that bins merge in pairs

// history is a fixed number of bins of wall time. When they run out it either forgets the oldest or, to keep the
// whole run, doubles their width.
type history struct {
	width time.Duration
	whole bool
	first int64 // the number of bins[0], counted from the monitor's start
	bins  []bin
}

type bin struct {
	expected float64   // samples of each station
	flagged  []float64 // [station]
	margin   float64   // the least seen, in seconds; +Inf if none was
}

func newHistory(stations int, width time.Duration, whole bool) *history {
	h := &history{width: width, whole: whole, bins: make([]bin, historyBins)}
	for i := range h.bins {
		h.bins[i] = bin{flagged: make([]float64, stations), margin: math.Inf(1)}
	}
	return h
}

// at makes room for a time since the monitor's start, and returns its bin. Times must not go back.
func (h *history) at(elapsed time.Duration) *bin {
	for h.whole && elapsed/h.width >= historyBins {
		for i := 1; i < historyBins; i++ {
			h.bins[i].moveTo(&h.bins[i/2])
		}
		h.width *= 2
	}
	number := int64(elapsed / h.width)
	if excess := number - h.first - (historyBins - 1); excess > 0 {
		for range min(excess, historyBins) {
			oldest := h.bins[0]
			oldest.reset()
			h.bins = append(slices.Delete(h.bins, 0, 1), oldest)
		}
		h.first += excess
	}
	return &h.bins[number-h.first]
}

func (b *bin) add(expected int64, flags []flagging.Flag) {
	b.expected += float64(expected)
	for _, f := range flags {
		b.flagged[f.Station] += float64(f.Samples)
	}
}

func (b *bin) moveTo(to *bin) {
	to.expected, to.margin = to.expected+b.expected, min(to.margin, b.margin)
	for i, samples := range b.flagged {
		to.flagged[i] += samples
	}
	b.reset()
}

func (b *bin) reset() {
	b.expected, b.margin = 0, math.Inf(1)
	clear(b.flagged)
}

// historyPlot is a history as the page draws it, up to the present bin.
type historyPlot struct {
	Start      time.Time `json:"start"`
	BinSeconds float64   `json:"bin_s"`
	// [station][bin]: thousandths flagged, 0 or 1000 only if exactly so; -1 where no block came.
	Loss   [][]int16 `json:"loss"`
	Margin []number  `json:"margin_s"` // [bin]
}

func (h *history) plot(started, now time.Time) historyPlot {
	elapsed := now.Sub(started)
	h.at(elapsed)
	bins := h.bins[:int64(elapsed/h.width)-h.first+1]
	p := historyPlot{
		Start: started.Add(time.Duration(h.first) * h.width).UTC(), BinSeconds: h.width.Seconds(),
		Loss: make([][]int16, len(bins[0].flagged)),
	}
	for station := range p.Loss {
		p.Loss[station] = make([]int16, len(bins))
	}
	for i, b := range bins {
		p.Margin = append(p.Margin, number(b.margin))
		for station, flagged := range b.flagged {
			switch cell := &p.Loss[station][i]; {
			case b.expected == 0:
				*cell = -1
			case flagged >= b.expected:
				*cell = 1000
			default:
				*cell = int16(min(math.Ceil(1000*flagged/b.expected), 999))
			}
		}
	}
	return p
}
