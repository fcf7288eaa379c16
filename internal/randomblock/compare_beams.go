package randomblock

import (
	"fmt"
	"math"

	"github.com/skyledger/skyledger/kernels"
)

// CompareBeams returns the worst relative error of a block's beams, or an error for the first one past the
// tolerance. It takes the norm of the difference over each beam of each subband, relative to that beam's norm or,
// if greater, to the norm of the incoherent level, since what is left in a null cannot be accurate relative to
// itself. NaN never passes.
func CompareBeams(p *kernels.Plan, b *kernels.Block, want []float64, tolerance float64) (worst float64, err error) {
	if len(b.Beams) != len(want) {
		return math.Inf(1), fmt.Errorf("%d beam values, and %d in the reference", len(b.Beams), len(want))
	}
	if len(want) == 0 {
		return 0, nil
	}
	f, got := p.Beamformer, b.Beams
	if f.Stokes != kernels.Voltages {
		tolerance *= 2 // detection squares two rounded operands, data and weight
	}
	size := f.Bank.Channels * b.Beamform.Count / f.Average * p.BeamComponents()
	for subband, level := range incoherentSquares(p, b) {
		for beam := range f.Count(p.Lanes[b.Lane].Pointing(subband)) {
			var squares, total float64
			for i, w := range want[:size] {
				difference := float64(got[i]) - w
				squares, total = squares+difference*difference, total+w*w
			}
			relative := relativeNorm(squares, max(total, level))
			if relative > tolerance {
				return relative, fmt.Errorf("subband %d: beam %d is off by %.3g of its level, and the limit is %.3g; "+
					"it starts with %g, and the reference with %g", subband, beam, relative, tolerance, got[0], want[0])
			}
			worst, got, want = max(worst, relative), got[size:], want[size:]
		}
	}
	return worst, nil
}

// incoherentSquares is, for each subband, the squared norm of a beam at the level of the incoherent one.
func incoherentSquares(p *kernels.Plan, b *kernels.Block) []float64 {
	plan, f, block := *p, *p.Beamformer, *b
	plan.Beamformer, f.Stokes, f.Beams = &f, kernels.StokesI, make([]kernels.Beams, len(f.Beams))
	for i := range f.Beams {
		f.Beams[i].Incoherent = true
	}
	block.Delays = nil
	for _, cell := range b.Delays {
		cell.Beams = make([][]float64, len(f.Beams))
		block.Delays = append(block.Delays, cell)
	}
	powers, squares := kernels.ReferenceBeams(&plan, &block), make([]float64, p.Lanes[b.Lane].Subbands())
	size := len(powers) / len(squares)
	for i, power := range powers {
		if p.Beamformer.Stokes != kernels.Voltages {
			power *= power
		}
		squares[i/size] += power
	}
	return squares
}
