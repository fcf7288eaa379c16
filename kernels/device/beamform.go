package device

import (
	"math"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
)

// These mirror beamform.cu and detect.cu.
const (
	beamformKernel = "beamform"
	detectKernel   = "detect"
	beamThreads    = 256
	tileBeams      = 16
	maxTiles       = 2
	stepStations   = 8

	maxWeightBytes = 64 << 10 // one tile of the most stations, and all that the least card has

	// A thread block takes about this many spectra, which pays for computing its weights.
	runSpectra = 1024
)

func stokesCode(stokes kernels.Stokes) int32 {
	return map[kernels.Stokes]int32{kernels.StokesI: 0, kernels.StokesIQUV: 1, kernels.Voltages: 2}[stokes]
}

// beamUnit undoes the filter bank's scale.
func beamUnit(f *kernels.Beamformer, scale float32) float32 {
	if f.Stokes == kernels.Voltages {
		return 1 / scale
	}
	return 1 / (scale * scale)
}

// beamFactors is what each spectrum's sum over stations counts for in its sample.
func beamFactors(p *kernels.Plan, s kernels.Spectra, pointing int, scale float32) []float32 {
	f, factors := p.Beamformer, make([]float32, s.Count)
	stations, unit := p.ValidStations(s, pointing), beamUnit(f, scale)
	for first := 0; first < s.Count; first += f.Average {
		sample, spectra := stations[first:][:f.Average], int32(0)
		for _, n := range sample {
			spectra += min(n, 1)
		}
		for i, n := range sample {
			switch {
			case n == 0:
			case f.Stokes == kernels.Voltages:
				factors[first+i] = unit / float32(math.Sqrt(float64(n)))
			default:
				factors[first+i] = unit / (float32(n) * float32(spectra))
			}
		}
	}
	return factors
}

// beamform makes all beams of a batch from its spectra.
func (b *backend) beamform(out, flags cuda.Buffer, j *job, s *pass, batch batch) error {
	p, f := b.plan, b.plan.Beamformer
	beams, all, samples := f.Beams[batch.pointing], f.Count(batch.pointing), s.Count/f.Average
	stations, pols := int32(len(f.Stations)), int32(p.Format.Pols)
	stokes, components := stokesCode(f.Stokes), int32(p.BeamComponents())

	factors, factorStride := j.factors[batch.pointing], int32(0)
	if s.windows > 0 {
		if err := b.weigh(flags, factors, s, batch); err != nil {
			return err
		}
		factors, factorStride = b.factors, int32(s.Count)
	}
	for i, cell := range j.cells {
		from, to := cell.Within(s.First/int64(f.Average), samples, f.SampleLength())
		if from == to || beams.Coherent == 0 {
			continue
		}
		l := b.portableBeams(beams.Coherent)
		if s.consumer != nil {
			l = b.hopperBeams(s.consumer, beams.Coherent, to-from, batch.count*s.Channels)
		}
		grid := cuda.Dim{X: ceilDiv(beams.Coherent, l.beams) * ceilDiv(to-from, l.run), Y: s.Channels, Z: batch.count}
		err := b.launch(l.kernel, grid, l.sharedBytes, append([]any{out, b.spectra, j.beamDelays[i][batch.pointing],
			b.lanes[j.Lane].centresOf(batch), factors, p.SampleRateHz / float64(s.Stride()),
			s.OffsetHz(0, p.SampleRateHz), stations, int32(chunks(s.Count)), int32(beams.Coherent), int32(all),
			int32(f.Average), int32(samples), factorStride, int32(from), int32(to), int32(l.run)}, l.args...)...)
		if err != nil {
			return err
		}
	}
	if all == beams.Coherent {
		return nil
	}
	grid := cuda.Dim{X: ceilDiv((all-beams.Coherent)*samples, beamThreads), Y: s.Channels, Z: batch.count}
	return b.launch(b.kernels[detectKernel], grid, 0,
		out, b.spectra, factors, s.masks[batch.pointing], s.numbers, flags, stations, pols, int32(chunks(s.Count)),
		s.swizzle, int32(beams.Coherent), count(beams.Incoherent), int32(all), stokes, components, int32(f.Average),
		int32(samples), factorStride, maskWords(s.Count), int32(s.windows), beamUnit(f, s.scale))
}

// beamLaunch is how one of the coherent beamformers is launched.
type beamLaunch struct {
	kernel      *kernel
	beams, run  int // what a thread block makes: so many beams over so many samples
	sharedBytes int
	args        []any // after those that both take
}

func (b *backend) portableBeams(coherent int) beamLaunch {
	p, f := b.plan, b.plan.Beamformer
	tileBytes := ceilDiv(len(f.Stations), stepStations) * stepStations * tileBeams * 4
	tiles := min(maxTiles, ceilDiv(coherent, tileBeams), maxWeightBytes/tileBytes)
	return beamLaunch{b.kernels[beamformKernel], tiles * tileBeams, max(runSpectra/f.Average, beamThreads/32),
		tiles * tileBytes, []any{int32(p.Format.Pols), int32(tiles), stokesCode(f.Stokes), int32(p.BeamComponents())}}
}
