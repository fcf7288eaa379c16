package bench

import (
	"cmp"
	"slices"

	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/kernels"
)

// spotCheck compares parts of the last subband with the reference, which would take hours over a whole block that
// keeps a card busy. The block has one pointing, and all of its spectra are valid.
func spotCheck(p *kernels.Plan, b *kernels.Block, tolerance float64) (float64, error) {
	worst, err := checkVisibilities(p, b, tolerance)
	if p.Beamformer == nil {
		return worst, err
	}
	for _, sample := range endsAndMiddle(b.Beamform.Count / p.Beamformer.Average) {
		relative, wrong := checkBeams(p, b, sample, tolerance)
		worst, err = max(worst, relative), cmp.Or(err, wrong)
	}
	return worst, err
}

func endsAndMiddle(count int) []int { return slices.Compact([]int{0, count / 2, count - 1}) }

// lastSubband cuts a plan and a block down to that subband of some stations, with no spectra and no beams.
func lastSubband(p *kernels.Plan, b *kernels.Block, stations []int) (*kernels.Plan, *kernels.Block) {
	lane, few := p.Lanes[b.Lane], *p
	subband := lane.Subbands() - 1
	lane.Slots = pick(lane.Slots, stations)
	for i := range lane.Slots {
		lane.Slots[i] = lane.Slots[i][subband:]
	}
	if len(lane.CentresHz) > 0 {
		lane.CentresHz = lane.CentresHz[subband:]
	}
	few.Stations, few.Lanes, few.Beamformer = len(stations), []kernels.Lane{lane}, nil
	part := &kernels.Block{Inputs: pick(b.Inputs, stations)}
	for _, cell := range b.Delays {
		cell.Stations, cell.Beams = pick(cell.Stations, stations), nil
		part.Delays = append(part.Delays, cell)
	}
	return &few, part
}

// checkVisibilities compares those of the first, middle and last station.
func checkVisibilities(p *kernels.Plan, b *kernels.Block, tolerance float64) (float64, error) {
	stations, size := endsAndMiddle(p.Stations), p.VisibilityFloats()/p.Baselines()
	sums := b.Visibilities[len(b.Visibilities)-p.VisibilityFloats():]
	few, part := lastSubband(p, b, stations)
	part.Correlate = b.Correlate
	part.Correlate.Valid = pick(b.Correlate.Valid, stations)
	for i, station := range stations {
		for _, other := range stations[:i+1] {
			part.Visibilities = append(part.Visibilities, sums[kernels.Baseline(other, station)*size:][:size]...)
		}
	}
	return randomblock.Verify(few, part, tolerance)
}

// checkBeams compares one sample of the first, middle and last beam, which are of Stokes I from all stations.
func checkBeams(p *kernels.Plan, b *kernels.Block, sample int, tolerance float64) (float64, error) {
	f := *p.Beamformer
	count, samples := f.Count(0), b.Beamform.Count/f.Average
	beams, size := endsAndMiddle(count), f.Bank.Channels*samples
	few, part := lastSubband(p, b, f.Stations)
	few.Beamformer, f.Beams = &f, []kernels.Beams{{Coherent: len(beams)}}

	valid := make(kernels.Mask, kernels.MaskWords(f.Average))
	valid.Set(0, f.Average)
	part.Beamform = kernels.Spectra{First: b.Beamform.First + int64(sample*f.Average), Count: f.Average,
		Valid: slices.Repeat([]kernels.Mask{valid}, p.Stations)}
	for i, cell := range b.Delays {
		rows := slices.Collect(slices.Chunk(cell.Beams[0], p.Stations))
		part.Delays[i].Beams = [][]float64{slices.Concat(pick(rows, beams)...)}
	}
	powers := b.Beams[len(b.Beams)-count*size:]
	for _, beam := range beams {
		for channel := range f.Bank.Channels {
			part.Beams = append(part.Beams, powers[beam*size+channel*samples+sample])
		}
	}
	return randomblock.Verify(few, part, tolerance)
}

func pick[T any](all []T, indices []int) (picked []T) {
	for _, i := range indices {
		picked = append(picked, all[i])
	}
	return picked
}
