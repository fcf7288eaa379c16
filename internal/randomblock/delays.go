package randomblock

import (
	"cmp"
	"math"
	"math/rand/v2"

	"github.com/skyledger/skyledger/kernels"
)

// The delays are those of baselines as long as the Earth allows, with ten times their acceleration.
const (
	maxDelaySeconds      = 20e-3
	maxRate              = 2e-6
	maxAcceleration      = 1e-9
	maxBeamDelaySeconds  = 50e-6
	maxInputDelaySeconds = 5e-6

	longCellSamples = 1 << 21
)

// shiftRange bounds the difference between two shifts of one station in a block of so many samples.
func shiftRange(p *kernels.Plan, samples int) int {
	if p.MaxCells == 0 {
		return 0
	}
	seconds := float64(samples) / p.SampleRateHz
	drift := seconds * (maxRate + seconds*maxAcceleration)
	if p.PointingCount() > 1 {
		drift = 2 * (drift + maxDelaySeconds)
	}
	return int(drift*p.SampleRateHz) + 4 // for each cell's own step, and the rounding of its shift
}

// edges returns the bounds of cells that cover a block.
func edges(p *kernels.Plan, block span, random *rand.Rand) []int64 {
	if p.MaxCells <= 2 {
		bounds := []int64{max(0, block.from-random.Int64N(longCellSamples))}
		if p.MaxCells == 2 && block.to-block.from > 1 {
			bounds = append(bounds, block.from+1+random.Int64N(block.to-block.from-1))
		}
		return append(bounds, block.to+random.Int64N(longCellSamples))
	}
	samples, _ := longestBlock(p)
	length := int64(ceilDiv(samples, p.MaxCells-1))
	bounds := []int64{block.from / length * length}
	for last := bounds[0]; last < block.to; last += length {
		bounds = append(bounds, last+length)
	}
	return bounds
}

// delays draws a block's cells. Each has a step of its own, so that a spectrum taken from the wrong one shows.
func delays(p *kernels.Plan, block span, random *rand.Rand) []kernels.DelayCell {
	if p.MaxCells == 0 {
		return nil
	}
	tracks := make([]kernels.Delay, p.PointingCount()*p.Stations) // from the start of the block
	for i := range tracks {
		tracks[i].Seconds = [3]float64{
			within(maxDelaySeconds, random), within(maxRate, random), within(maxAcceleration, random),
		}
	}
	bounds := edges(p, block, random)
	cells := make([]kernels.DelayCell, len(bounds)-1)
	for i := range cells {
		cell := &cells[i]
		cell.From, cell.To, cell.Stations = bounds[i], bounds[i+1], make([]kernels.Delay, len(tracks))
		start := float64(cell.From-block.from) / p.SampleRateHz
		for j, track := range tracks {
			track.Seconds[0] += within(0.5/p.SampleRateHz, random)
			cell.Stations[j] = kernels.Delay{
				Shift:   int64(math.Floor(track.At(max(start, 0))*p.SampleRateHz)) + random.Int64N(2),
				Seconds: [3]float64{track.At(start), track.Seconds[1] + 2*start*track.Seconds[2], track.Seconds[2]},
			}
		}
		if f := p.Beamformer; f != nil {
			for _, beams := range f.Beams {
				cell.Beams = append(cell.Beams, drawSeconds(beams.Coherent*len(f.Stations), maxBeamDelaySeconds, random))
			}
		}
	}
	return cells
}

func drawSeconds(n int, limit float64, random *rand.Rand) []float64 {
	seconds := make([]float64, n)
	for i := range seconds {
		seconds[i] = within(limit, random)
	}
	return seconds
}

func calibration(p *kernels.Plan, o Options, random *rand.Rand) *kernels.Calibration {
	inputs, common := p.Stations*p.Format.Pols, cmp.Or(o.Gain, math.Pow(10, within(3, random)))
	c := &kernels.Calibration{DelaysSeconds: drawSeconds(inputs, maxInputDelaySeconds, random)}
	for range p.Lanes[o.Lane].Subbands() * inputs {
		size := common * math.Exp2(within(2, random))
		sin, cos := math.Sincos(within(math.Pi, random))
		c.Gains = append(c.Gains, [2]float32{float32(size * cos), float32(size * sin)})
	}
	return c
}
