package cpu

import "github.com/skyledger/skyledger/kernels"

const (
	// A task is a strip of input pairs against all pairs up to them, over a group of channels. One channel of a
	// strip stays in the first-level cache, and a group's visibilities fill a cache line or more.
	stripPairs    = 8
	groupChannels = 8

	// foldTiles is how many tiles are added in float32 before the sum moves to float64, so that rounding does not
	// grow with the length of a block.
	foldTiles = 64
)

// correlator adds tiles to a block's visibilities.
type correlator struct {
	path    path
	plan    *kernels.Plan
	shape   tileShape
	threads int
	panels  *panelCorrelator // adds tiles in place of addTile, or is nil
	strips  []float32        // [thread][pair of a strip]: products on their way to baselines of one polarisation

	// folded has the float64 sums of as many subbands as a batch can touch, each laid out as its visibilities.
	// It is empty if the plan's blocks are too short to fold.
	folded []float64
}

// correlatorInputs is the multiple of inputs that the correlator's tiles must hold.
func correlatorInputs(path path, plan *kernels.Plan) int {
	if panelPathFor(path, plan) != nil {
		return 2 * panelStations
	}
	return 2
}

func newCorrelator(path path, plan *kernels.Plan, shape tileShape, batchTiles, threads int, h *heap) *correlator {
	c := &correlator{path: path, plan: plan, shape: shape, threads: threads}
	if panels := panelPathFor(path, plan); panels != nil {
		c.panels = newPanelCorrelator(panels, shape, threads, h)
	} else {
		c.strips = allocate[float32](h, threads*stripPairs*len(products{}))
	}
	if plan.Correlator.MaxSpectra > foldTiles*shape.spectra {
		subbands := min(plan.MaxSubbands(), 1+ceilDiv(batchTiles-1, foldTiles))
		c.folded = allocate[float64](h, subbands*plan.VisibilityFloats())
	}
	return c
}

// region is the visibilities that one task owns in a subband.
type region struct{ firstPair, endPair, firstChannel, endChannel int }

// add adds a batch of tiles. Batches must come in the order of subband and time.
func (c *correlator) add(block *kernels.Block, batch []tile) {
	pairs, size := ceilDiv(c.plan.Stations*c.plan.Format.Pols, 2), c.plan.VisibilityFloats()
	width, addTile := stripPairs, c.addTile
	if c.panels != nil {
		width, addTile = panelStrip, c.panels.addTile
	}
	strips, groups := ceilDiv(pairs, width), ceilDiv(c.shape.channels, groupChannels)
	subbands := batch[len(batch)-1].subband - batch[0].subband + 1
	perSubband := ceilDiv(block.Correlate.Count, c.shape.spectra)
	done := batch[0].offset / c.shape.spectra // tiles of the first subband that earlier batches held

	parallel(c.threads, subbands*groups*strips, func(thread, task int) {
		index, group := task/strips/groups, task/strips%groups
		strip := strips - 1 - task%strips // the longest first
		r := region{
			strip * width, min((strip+1)*width, pairs),
			group * groupChannels, min((group+1)*groupChannels, c.shape.channels),
		}
		subband := batch[0].subband + index
		sums := block.Visibilities[subband*size:][:size]
		for i := max(0, index*perSubband-done); i < len(batch) && batch[i].subband == subband; i++ {
			number := batch[i].offset / c.shape.spectra
			addTile(thread, sums, &batch[i], r, number%foldTiles == 0)
			if last := number == perSubband-1; perSubband > foldTiles && (last || (number+1)%foldTiles == 0) {
				c.fold(c.folded[subband*size%len(c.folded):][:size], sums, r, number < foldTiles)
			}
		}
	})
}

// scale multiplies a block's finished sums by its Scale.
func (c *correlator) scale(block *kernels.Block) {
	size, by := c.plan.VisibilityFloats(), block.Scale
	parallel(c.threads, len(block.Visibilities)/size, func(_, subband int) {
		sums := block.Visibilities[subband*size:][:size]
		for i := range sums {
			sums[i] *= by
		}
	})
}

// addTile adds a tile to a region of sums. If fresh, the sums start from zero.
func (c *correlator) addTile(thread int, sums []float32, t *tile, r region, fresh bool) {
	if fresh {
		c.runs(r, func(from, to int) { clear(sums[from:to]) })
	}
	const size = len(products{})
	pair, n, baseline := 4*t.spectra, t.padded(), c.shape.channels*size
	strip := c.strips[thread*stripPairs*size:][:stripPairs*size]
	for channel := r.firstChannel; channel < r.endChannel; channel++ {
		data := t.from(channel, 0)
		for a := range r.endPair {
			first := max(a, r.firstPair)
			out := column{strip, size, 0}
			if c.plan.Format.Pols == 2 { // a pair is a station, and its products can go straight to the baselines
				out = column{sums[kernels.Baseline(a, first)*baseline+channel*size:], (first + 1) * baseline, baseline}
			}
			c.path.correlate(out, data[a*pair:], data[first*pair:r.endPair*pair], t.spectra, n)
			if a == first {
				(*products)(out.sums).makeHermitian()
			}
			if c.plan.Format.Pols == 1 {
				for b := first; b < r.endPair; b++ {
					c.scatter(sums, (*products)(strip[out.at(b-first):]), a, b, channel)
				}
				clear(strip)
			}
		}
	}
}

// scatter adds the products of input pairs a and b to the baselines, up to four, of one polarisation.
func (c *correlator) scatter(sums []float32, v *products, a, b, channel int) {
	for i := range 4 {
		if first, second := 2*a+i/2, 2*b+i%2; first <= second && second < c.plan.Stations {
			at := 2 * (kernels.Baseline(first, second)*c.shape.channels + channel)
			sums[at] += v[2*i]
			sums[at+1] += v[2*i+1]
		}
	}
}

// fold adds a region of sums to totals, or starts the totals if fresh, and leaves the rounded totals in sums.
func (c *correlator) fold(totals []float64, sums []float32, r region, fresh bool) {
	c.runs(r, func(from, to int) {
		if fresh {
			clear(totals[from:to])
		}
		for i := from; i < to; i++ {
			totals[i] += float64(sums[i])
			sums[i] = float32(totals[i])
		}
	})
}

// runs visits each baseline's part of a region, as positions in a subband's visibilities.
func (c *correlator) runs(r region, visit func(from, to int)) {
	pols := c.plan.Format.Pols
	first, end := 2*r.firstPair/pols, min(2*r.endPair/pols, c.plan.Stations)
	for baseline := kernels.Baseline(0, first); baseline < kernels.Baseline(0, end); baseline++ {
		at := baseline * c.shape.channels
		visit((at+r.firstChannel)*2*pols*pols, (at+r.endChannel)*2*pols*pols)
	}
}

// products is the correlation of two pairs of inputs: [input of a][input of b][re, im].
type products [8]float32

// makeHermitian makes a pair's products with itself exact, which fused multiply-adds alone would not.
func (v *products) makeHermitian() {
	v[1], v[7] = 0, 0
	v[4], v[5] = v[2], -v[3]
}
