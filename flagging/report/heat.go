package report

import "github.com/skyledger/skyledger/flagging"

const heatColumns = 256

// heat sums flagged samples in columns of time. A run's length is not known ahead, so the columns double in width
// whenever they run out.
type heat struct {
	stations, subbands, lanes int

	origin, width int64
	seen          plane       // by lane: the time steps that count
	causes        []heatCause // [cause]

	shares  []heatShare // of the block at hand
	scratch []float64   // [station]
}

type heatCause struct {
	stations, subbands plane
	lanes              plane // what each chosen subband of a lane lost alike
}

type heatShare struct {
	column int
	share  float64
}

// plane is [column][row]. A column is nil until it has something.
type plane [heatColumns][]float64

func (p *plane) column(i, rows int) []float64 {
	if p[i] == nil {
		p[i] = make([]float64, rows)
	}
	return p[i]
}

func (p *plane) at(column, row int) float64 {
	if p[column] == nil {
		return 0
	}
	return p[column][row]
}

func (p *plane) halve() {
	var halved plane
	for i, column := range p {
		for row, n := range column {
			halved.column(i/2, len(column))[row] += n
		}
	}
	*p = halved
}

// open begins a block.
func (h *heat) open(l *lane, b *flagging.Block) {
	if h.width == 0 {
		h.origin, h.width, h.scratch = b.First, max(1, b.Samples/max(1, b.Steps)), make([]float64, h.stations)
	}
	at := span{max(0, b.First-h.origin), max(1, b.First+b.Samples-h.origin)}
	for (at.to-1)/h.width >= heatColumns {
		h.width *= 2
		h.seen.halve()
		for i := range h.causes {
			c := &h.causes[i]
			c.stations.halve()
			c.subbands.halve()
			c.lanes.halve()
		}
	}
	h.shares = h.shares[:0]
	for i := at.from / h.width; i <= (at.to-1)/h.width; i++ {
		share := float64(at.shared(span{i * h.width, plus(i*h.width, h.width)})) / float64(at.length())
		h.shares = append(h.shares, heatShare{int(i), share})
		h.seen.column(int(i), h.lanes)[l.index] += share * float64(b.Samples)
	}
}

// pending is where the open block's samples of a cause are added by station, ahead of commit.
func (h *heat) pending(cause int) []float64 {
	for len(h.causes) <= cause {
		h.causes = append(h.causes, heatCause{})
	}
	if len(h.shares) == 1 {
		return h.causes[cause].stations.column(h.shares[0].column, h.stations)
	}
	clear(h.scratch)
	return h.scratch
}

func (h *heat) commit(cause int, l *lane, v *view) {
	c := &h.causes[cause]
	for _, s := range h.shares {
		if len(h.shares) > 1 {
			column := c.stations.column(s.column, h.stations)
			for station, n := range h.scratch {
				column[station] += s.share * n
			}
		}
		c.lanes.column(s.column, h.lanes)[l.index] += s.share * float64(v.even) / float64(l.chosenCount)
		for slot, n := range v.sums {
			if n > 0 {
				c.subbands.column(s.column, h.subbands)[l.subbands[slot]] += s.share * float64(n)
			}
		}
	}
}
