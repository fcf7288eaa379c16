package output

import (
	"fmt"
	"sync/atomic"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/bulk"
	"github.com/skyledger/skyledger/internal/rfi"
	"github.com/skyledger/skyledger/stages"
)

// parallelFloats is the least work that is worth a goroutine.
const parallelFloats = 1 << 17

// integrator adds up the blocks of one integration at a time.
type integrator struct {
	observation *stages.Observation
	result      Integration
	sums        []float64   // shaped like the means; nil where an integration is one block
	counts      [][][]int64 // [lane][pointing][baseline]; nil for the pointings of other lanes
	summed      []bool      // [lane]: it has had visibilities, so its sums are of this integration
	valid       []int       // [station], scratch

	borrows bool // see Options.Borrow

	open     bool // a block has come since finish
	observed bool // one of those was not skipped and spans a whole spectrum
}

func integratorBytes(o *stages.Observation) int64 {
	perValue := int64(4)
	if o.Timeline.IntegrationSteps > 1 {
		perValue += 8
	}
	counts := min(len(o.Subbands), len(o.Lanes)*o.Plan.PointingCount()) * o.Plan.Baselines()
	return perValue*int64(len(o.Subbands)*o.Plan.VisibilityFloats()) + 8*int64(counts) +
		int64(len(o.Subbands))*shortfallBytes(&o.Plan)
}

func newIntegrator(o *stages.Observation) *integrator {
	g := &integrator{
		observation: o,
		result: Integration{
			means:       bulk.Make[float32](len(o.Subbands) * o.Plan.VisibilityFloats()),
			counts:      make([][]int64, len(o.Subbands)),
			shortfalls:  newShortfalls(o),
			channels:    o.Plan.Correlator.Channels,
			fullSpectra: o.Timeline.IntegrationSpectra,
		},
		counts: make([][][]int64, len(o.Lanes)),
		summed: make([]bool, len(o.Lanes)),
		valid:  make([]int, o.Plan.Stations),
	}
	for subband := range o.Subbands {
		g.result.rows = append(g.result.rows, row(g.result.means, subband, len(o.Subbands)))
	}
	if o.Timeline.IntegrationSteps > 1 {
		g.sums = bulk.Make[float64](len(g.result.means))
	}
	for lane, subbands := range o.Lanes {
		g.counts[lane] = make([][]int64, o.Plan.PointingCount())
		for i, subband := range subbands {
			counts := &g.counts[lane][o.Plan.Lanes[lane].Pointing(i)]
			if *counts == nil {
				*counts = make([]int64, o.Plan.Baselines())
			}
			g.result.counts[subband] = *counts
		}
	}
	return g
}

// check refuses a product whose sums or masks have the wrong shape.
func (g *integrator) check(p *stages.Product) error {
	o, lane, r := g.observation, p.Record.Lane, &g.result
	if g.observed && o.Timeline.Integration(p.Step) == r.Index && p.Record.Outcome == flagging.Done &&
		(p.Scan != r.Scan || p.Origin != r.origin) {
		return fmt.Errorf("scan %d begins inside integration %d", p.Scan, r.Index)
	}
	floats := len(o.Lanes[lane]) * o.Plan.VisibilityFloats()
	if p.Sums != nil && (g.sums == nil || len(p.Sums) != floats) {
		return fmt.Errorf("%d sums for %d subbands", len(p.Sums), len(o.Lanes[lane]))
	}
	if p.Record.Outcome != flagging.Done || p.Correlated.Count == 0 {
		return nil
	}
	if !p.Summed && len(p.Visibilities) != floats {
		return fmt.Errorf("%d values for %d subbands", len(p.Visibilities), len(o.Lanes[lane]))
	}
	return checkMasks(&o.Plan, p.Correlated)
}

// add takes all that it needs from a product, and returns each pointing's valid spectra summed over baselines,
// and the weight that its flags took from those. cells may be nil.
func (g *integrator) add(p *stages.Product, cells *rfi.Cells) (good []int64, flagged int64) {
	g.extend(p)
	lane := p.Record.Lane
	good = make([]int64, len(g.counts[lane]))
	if p.Sums != nil {
		g.summed[lane] = true
		g.eachSubband(lane, func(i, subband int) {
			copy(row(g.sums, subband, g.result.Subbands()), row(p.Sums, i, len(g.observation.Lanes[lane])))
		})
	}
	if p.Record.Outcome != flagging.Done || p.Correlated.Count == 0 {
		return good, 0
	}
	for pointing, counts := range g.counts[lane] {
		if counts != nil {
			masks := row(p.Correlated.Valid, pointing, len(good))
			good[pointing] = countBaselines(counts, masks, p.Correlated.Count, g.valid)
		}
	}
	subbands, first := g.observation.Lanes[lane], !g.summed[lane]
	g.summed[lane] = true
	var taken atomic.Int64
	g.eachSubband(lane, func(i, subband int) {
		block, short := row(p.Visibilities, i, len(subbands)), g.result.shortfall(subband)
		if cells != nil {
			blanked := int64(rfi.CountBlanked(short.blanked)) * good[g.observation.Plan.Lanes[lane].Pointing(i)]
			taken.Add(blanked + short.add(cells, i))
		}
		if p.Summed {
			return
		}
		if g.observation.Scale != 0 {
			g.adopt(subband, p.Visibilities[i*len(block):][:len(block)], short)
			return
		}
		if g.sums == nil {
			divide(g.result.Means(subband), block, g.result.counts[subband], short)
			return
		}
		sums := row(g.sums, subband, g.result.Subbands())[:len(block)]
		if first {
			clear(sums)
		}
		bulk.Add(sums, block)
	})
	return good, taken.Load()
}

// extend opens the product's integration if need be, and stretches its span over the product.
func (g *integrator) extend(p *stages.Product) {
	timeline, r := g.observation.Timeline, &g.result
	if !g.open {
		g.open = true
		r.Index, r.From, r.To = timeline.Integration(p.Step), timeline.First(p.Step), timeline.First(p.Step)
		clear(g.summed)
		for i := range r.shortfalls {
			r.shortfalls[i].reset()
		}
		for _, pointings := range g.counts {
			for _, counts := range pointings {
				clear(counts)
			}
		}
	}
	if !g.observed { // a gap may have begun in an earlier scan
		r.origin, r.Scan = p.Origin, p.Scan
	}
	r.To = max(r.To, min(timeline.First(p.Step)+p.Record.Samples, (r.Index+1)*timeline.IntegrationSamples()))
	g.observed = g.observed || p.Record.Outcome != flagging.Skipped && p.Record.Samples >= timeline.Stride
}

// finish closes the open integration. The result is good until the next add, and nil if it gives no rows.
func (g *integrator) finish() *Integration {
	observed, r := g.observed, &g.result
	g.open, g.observed = false, false
	if !observed {
		return nil
	}
	length := g.observation.Timeline.IntegrationSamples()
	r.Centre = g.observation.Rate.Centre(r.origin+r.Index*length, r.origin+(r.Index+1)*length)
	for lane, summed := range g.summed {
		switch {
		case !summed:
			g.eachSubband(lane, func(_, subband int) { clear(r.Means(subband)) })
		case g.sums != nil:
			g.eachSubband(lane, func(_, subband int) {
				divide(r.Means(subband), row(g.sums, subband, r.Subbands()), r.counts[subband], r.shortfall(subband))
			})
		}
	}
	return r
}

// divide turns one subband's sums into means. A flagged cell added zeros to them. It is divided again while its
// baseline is still in the cache. short may be nil.
func divide[T float32 | float64](means []float32, sums []T, counts []int64, short *shortfall) {
	size, a, b := len(means)/len(counts), 0, 0
	scale := func(at, values int, count int64) {
		if count == 0 {
			clear(means[at:][:values])
		} else {
			bulk.Scale(means[at:][:values], sums[at:], 1/float64(count))
		}
	}
	for baseline, count := range counts {
		scale(baseline*size, size, count)
		short.each(a, b, func(channel int, lacking int64) {
			values := size / short.channels
			scale(baseline*size+channel*values, values, count-lacking)
		})
		if a++; a > b {
			a, b = 0, b+1
		}
	}
}

// eachSubband calls work with each subband's position in the lane and in the observation. Subbands share no
// values, so the number of goroutines cannot change a result.
func (g *integrator) eachSubband(lane int, work func(i, subband int)) {
	subbands := g.observation.Lanes[lane]
	floats := len(subbands) * g.observation.Plan.VisibilityFloats()
	inParallel(len(subbands), floats/parallelFloats, func(i int) { work(i, subbands[i]) })
}
