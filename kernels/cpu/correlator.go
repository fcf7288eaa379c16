package cpu

import "github.com/skyledger/skyledger/kernels"

const (
	// A task is a strip of input pairs against all pairs up to them, over a group of channels. One channel of a
	// strip stays in the first-level cache, and a group's visibilities fill a cache line or more.
	stripPairs    = 4
	groupChannels = 8

	// foldTiles is how many tiles are added in float32 before the sum moves to float64, so that rounding does not
	// grow with the length of a block.
	foldTiles = 64
)

// correlator adds tiles to a block's visibilities.
type correlator struct {
	plan    *kernels.Plan
	shape   tileShape
	threads int

	// folded has the float64 sums of as many subbands as a batch can touch, each laid out as its visibilities.
	// It is empty if the plan's blocks are too short to fold.
	folded []float64
}

func newCorrelator(plan *kernels.Plan, shape tileShape, batchTiles, threads int, h *heap) *correlator {
	c := &correlator{plan: plan, shape: shape, threads: threads}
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
	pairs, size := c.shape.inputs/2, c.plan.VisibilityFloats()
	strips, groups := ceilDiv(pairs, stripPairs), ceilDiv(c.shape.channels, groupChannels)
	subbands := batch[len(batch)-1].subband - batch[0].subband + 1
	perSubband := ceilDiv(block.Correlate.Count, c.shape.spectra)
	done := batch[0].offset / c.shape.spectra // tiles of the first subband that earlier batches held

	parallel(c.threads, subbands*groups*strips, func(_, task int) {
		index, group := task/strips/groups, task/strips%groups
		strip := strips - 1 - task%strips // the longest first
		r := region{
			strip * stripPairs, min((strip+1)*stripPairs, pairs),
			group * groupChannels, min((group+1)*groupChannels, c.shape.channels),
		}
		subband := batch[0].subband + index
		sums := block.Visibilities[subband*size:][:size]
		for i := max(0, index*perSubband-done); i < len(batch) && batch[i].subband == subband; i++ {
			number := batch[i].offset / c.shape.spectra
			c.addTile(sums, &batch[i], r, number%foldTiles == 0)
			if last := number == perSubband-1; perSubband > foldTiles && (last || (number+1)%foldTiles == 0) {
				c.fold(c.folded[subband*size%len(c.folded):][:size], sums, r, number < foldTiles)
			}
		}
	})
}

// addTile adds a tile to a region of sums. If fresh, the sums start from zero.
func (c *correlator) addTile(sums []float32, t *tile, r region, fresh bool) {
	if fresh {
		c.runs(r, func(from, to int) { clear(sums[from:to]) })
	}
	pair, n := 4*t.spectra, t.padded()
	var v products
	for channel := r.firstChannel; channel < r.endChannel; channel++ {
		data := t.data[channel*t.inputs*2*t.spectra:]
		for a := range r.endPair {
			for b := max(a, r.firstPair); b < r.endPair; b++ {
				correlate(&v, data[a*pair:], data[b*pair:], t.spectra, n)
				if a == b {
					v.makeHermitian()
				}
				c.scatter(sums, &v, a, b, channel)
			}
		}
	}
}

// scatter adds the products of input pairs a and b: one baseline with two polarisations, up to four with one.
func (c *correlator) scatter(sums []float32, v *products, a, b, channel int) {
	if c.plan.Format.Pols == 2 {
		out := (*products)(sums[(kernels.Baseline(a, b)*c.shape.channels+channel)*len(v):])
		for i := range out {
			out[i] += v[i]
		}
		return
	}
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

// correlate sums conj(a) × b over n spectra. Each of a and b starts with a pair: [input][re, im][pitch].
func correlate(v *products, a, b []float32, pitch, n int) {
	v[0], v[1], v[2], v[3] = correlateInput(a, b, pitch, n)
	v[4], v[5], v[6], v[7] = correlateInput(a[2*pitch:], b, pitch, n)
}

// correlateInput takes one input against a pair. Two against two spill amd64's scalar registers, and run slower.
func correlateInput(a, b []float32, pitch, n int) (xr, xi, yr, yi float32) {
	ar, ai := a[:n], a[pitch:][:n]
	bxr, bxi, byr, byi := b[:n], b[pitch:][:n], b[2*pitch:][:n], b[3*pitch:][:n]
	for i, re := range ar {
		im := ai[i]
		xr += re*bxr[i] + im*bxi[i]
		xi += re*bxi[i] - im*bxr[i]
		yr += re*byr[i] + im*byi[i]
		yi += re*byi[i] - im*byr[i]
	}
	return xr, xi, yr, yi
}
