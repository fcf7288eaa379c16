package cpu

import (
	"math/bits"

	"github.com/skyledger/skyledger/kernels"
)

// detector turns a run of one channel's spectra into samples of a beam.
type detector struct {
	sums   [4][maxTileSpectra]float64 // [component][spectrum]; zero except between add and flush
	scales [maxTileSpectra]float64    // [spectrum]: what divides it by its valid stations
	pieces [maxTileSpectra]piece
	count  int // of the pieces in use
}

// piece is the part of a sample that lies in a run.
type piece struct {
	sample int
	end    int     // in the run; it starts where the piece before it ends
	opens  bool    // whether the sample starts here
	scale  float64 // 1 until the sample ends, and then what makes its sum a mean
}

// cut divides count spectra, from one of the block's on, among samples. Only filled spectra count in a mean.
func (d *detector) cut(filled kernels.Mask, from, count, average int) {
	d.count = 0
	for sample := from / average; sample*average < from+count; sample++ {
		start, end := sample*average, (sample+1)*average
		p := piece{sample: sample, end: min(end-from, count), opens: start >= from, scale: 1}
		if end <= from+count {
			p.scale = 1 / float64(max(members(filled, start, end), 1))
		}
		d.pieces[d.count] = p
		d.count++
	}
}

// members counts those of a mask in [from, to).
func members(m kernels.Mask, from, to int) (count int) {
	for from < to {
		n := min(64-from%64, to-from)
		count += bits.OnesCount64(m[from/64] >> (from % 64) << (64 - n))
		from += n
	}
	return count
}

// add adds the components of some voltages, [polarisation], to each spectrum's sums.
func (d *detector) add(path path, stokes kernels.Stokes, voltages []row) {
	if stokes == kernels.StokesIQUV {
		d.addIQUV(voltages[0], voltages[1])
		return
	}
	for pol, v := range voltages {
		if stokes == kernels.StokesI {
			path.power(d.sums[0][:], v)
			continue
		}
		im := v.im[:len(v.re)]
		sumRe, sumIm := d.sums[2*pol][:len(v.re)], d.sums[2*pol+1][:len(v.re)]
		for i, re := range v.re {
			sumRe[i] += float64(re)
			sumIm[i] += float64(im[i])
		}
	}
}

func (d *detector) addIQUV(x, y row) {
	n := len(x.re)
	xIm, yRe, yIm := x.im[:n], y.re[:n], y.im[:n]
	sumI, sumQ, sumU, sumV := d.sums[0][:n], d.sums[1][:n], d.sums[2][:n], d.sums[3][:n]
	for i, xr := range x.re {
		xi, yr, yi := xIm[i], yRe[i], yIm[i]
		xx, yy := xr*xr+xi*xi, yr*yr+yi*yi
		sumI[i] += float64(xx + yy)
		sumQ[i] += float64(xx - yy)
		sumU[i] += float64(2 * (xr*yr + xi*yi))
		sumV[i] += float64(2 * (xi*yr - xr*yi))
	}
}

// flush adds the sums to out, [sample][component], and clears them. A sample that is not whole yet waits in totals,
// [component], or in out if there are none.
func (d *detector) flush(out []float32, totals []float64, components int) {
	for component := range components {
		sums, i := &d.sums[component], 0
		for _, p := range d.pieces[:d.count] {
			value, sum := &out[p.sample*components+component], 0.0
			switch {
			case p.opens:
			case totals != nil:
				sum = totals[component]
			default:
				sum = float64(*value)
			}
			for ; i < p.end; i++ {
				sum += sums[i] * d.scales[i]
			}
			if totals != nil {
				totals[component] = sum
			}
			*value = float32(sum * p.scale)
		}
		clear(sums[:i])
	}
}
