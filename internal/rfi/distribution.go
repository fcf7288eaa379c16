package rfi

import (
	"math"
	"sort"
)

// Over n independent spectra of noise, G = S2/S1² is Greenwood's statistic: the sum of the squared shares of the
// total power. It has no closed form, and no fitted curve follows both tails. But if the spectra are split into groups
// of a and b, the first of which has the share x of the power, then
//
//	G(a+b) = x² G(a) + (1-x)² G(b),
//
// with x drawn from Beta(a, b) and all three independent. So each distribution is an integral over a smaller one.
const (
	gridPoints = 160
	gridLogit  = 27 // a grid spans tails down to exp(-gridLogit), far beyond any limit
)

// distribution is that of r = nG. It holds the logit of the probability below each point of an even grid of
// z = log((r-1) / (1-r/n)), which is nearly a straight line towards both ends of r's range, 1 and n.
type distribution struct {
	n          float64
	from, step float64
	logits     [gridPoints]float64
}

// excess is r - 1, which keeps its digits where r is close to 1.
func excess(z, n float64) float64 { return (n - 1) / (1 + n*math.Exp(-z)) }

// tabulate evaluates both tails of a distribution from one z to another.
func tabulate(n, from, to float64, tails func(excess float64) (below, above float64)) *distribution {
	const least = 1e-300
	d := &distribution{n: n, from: from, step: (to - from) / (gridPoints - 1)}
	for i := range d.logits {
		below, above := tails(excess(from+float64(i)*d.step, n))
		d.logits[i] = math.Log(max(below, least) / max(above, least))
	}
	return d
}

// pair is the distribution of two spectra, for which the root of r - 1 is uniform.
func pair() *distribution {
	return tabulate(2, -2*gridLogit, gridLogit, func(excess float64) (below, above float64) {
		return math.Sqrt(excess), 1 - math.Sqrt(excess)
	})
}

// logit interpolates with a cubic, and goes on in a straight line past the grid.
func (d *distribution) logit(z float64) float64 {
	at := (z - d.from) / d.step
	i := int(min(max(at, 0), gridPoints-2))
	t, y := at-float64(i), &d.logits
	line := y[i] + t*(y[i+1]-y[i])
	if i == 0 || i == gridPoints-2 {
		return line
	}
	return line + t*(t-1)/6*((2-t)*(y[i-1]-2*y[i]+y[i+1])+(1+t)*(y[i]-2*y[i+1]+y[i+2]))
}

// tails gives the probabilities that r - 1 is below and above a value.
func (d *distribution) tails(excess float64) (below, above float64) {
	switch room := d.n - 1 - excess; {
	case excess <= 0:
		return 0, 1
	case room <= 0:
		return 1, 0
	default:
		odds := math.Exp(min(d.logit(math.Log(excess*d.n/room)), 4*gridLogit))
		return odds / (1 + odds), 1 / (1 + odds)
	}
}

// solve finds the z on the grid at which a condition, false below, becomes true.
func (d *distribution) solve(reached func(z float64) bool) float64 {
	const parts = 1 << 30
	z := func(i int) float64 { return d.from + d.step*(gridPoints-1)*float64(i)/parts }
	return z(sort.Search(parts, func(i int) bool { return reached(z(i)) }))
}

// span is where the tails are at least exp(-gridLogit). It also covers those of any more spectra.
func (d *distribution) span() (from, to float64) {
	return d.solve(func(z float64) bool { return d.logit(z) > -gridLogit }),
		d.solve(func(z float64) bool { return d.logit(z) > gridLogit })
}

// next is the distribution of one more spectrum.
func (d *distribution) next() *distribution {
	// The nodes crowd towards both ends of the interval, where the far tails come from.
	const nodes, reach = 160, 14.0
	var places, weights [nodes]float64
	for i := range places {
		places[i] = 1 / (1 + math.Exp(reach*(1-(2*float64(i)+1)/nodes)))
		weights[i] = places[i] * (1 - places[i]) * 2 * reach / nodes
	}
	m, n := d.n, d.n+1
	from, to := d.span()
	return tabulate(n, from, to, func(excess float64) (below, above float64) {
		// If the new spectrum's share is further than this from 1/n, it alone makes r too great.
		half := math.Sqrt(excess*m) / n
		low, high := max(1/n-half, 0), 1/n+half
		above = -math.Expm1(m*math.Log1p(-low)) + math.Pow(max(1-high, 0), m)
		for i, place := range places {
			x := low + place*(high-low)
			weight := weights[i] * (high - low) * m * math.Pow(1-x, m-1)
			b, a := d.tails((excess*m/n - n*(x-1/n)*(x-1/n)) / ((1 - x) * (1 - x)))
			below, above = below+weight*b, above+weight*a
		}
		return below, above
	})
}

// doubled is the distribution of twice the spectra. It needs enough of them for a smooth density.
func (d *distribution) doubled() *distribution {
	// The halves are alike, so it is enough to let the first have the greater share.
	const shares, sigmasApart = 20, 0.45
	var xs, weights [shares]float64
	total := 0.0
	for i := range xs {
		xs[i] = 1 / (1 + math.Exp(-(float64(i)+0.5)*sigmasApart*math.Sqrt(2/d.n)))
		weights[i] = math.Pow(4*xs[i]*(1-xs[i]), d.n)
		total += weights[i]
	}
	var firsts, masses [gridPoints]float64 // the first half's r - 1, and its probability
	for i, y := 2, &d.logits; i < gridPoints-2; i++ {
		slope := (8*(y[i+1]-y[i-1]) - (y[i+2] - y[i-2])) / 12
		firsts[i], masses[i] = excess(d.from+float64(i)*d.step, d.n), slope/(2+2*math.Cosh(y[i]))/total
	}
	from, to := d.span()
	return tabulate(2*d.n, from, to, func(excess float64) (below, above float64) {
		for i, x := range xs {
			for j, first := range firsts {
				const negligible = 1e-17
				if weight := weights[i] * masses[j]; weight > negligible {
					b, a := d.tails(((1+excess)/2-x*x*(1+first))/((1-x)*(1-x)) - 1)
					below, above = below+weight*b, above+weight*a
				}
			}
		}
		return below, above
	})
}
