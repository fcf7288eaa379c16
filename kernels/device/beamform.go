package device

import (
	"math"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
)

// These mirror beamform.cu.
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
func (b *backend) beamform(out cuda.Buffer, j *job, s *pass, batch batch) error {
	p, f := b.plan, b.plan.Beamformer
	beams, all, samples := f.Beams[batch.pointing], f.Count(batch.pointing), s.Count/f.Average
	stations, pols := int32(len(f.Stations)), int32(p.Format.Pols)
	stokes, components := stokesCode(f.Stokes), int32(p.BeamComponents())

	tileBytes := ceilDiv(len(f.Stations), stepStations) * stepStations * tileBeams * 4
	tiles := min(maxTiles, ceilDiv(beams.Coherent, tileBeams), maxWeightBytes/tileBytes)
	run := max(runSpectra/f.Average, beamThreads/32)
	for i, cell := range j.cells {
		from, to := cell.Within(s.First/int64(f.Average), samples, f.SampleLength())
		if from == to || beams.Coherent == 0 {
			continue
		}
		grid := cuda.Dim{X: ceilDiv(beams.Coherent, tiles*tileBeams) * ceilDiv(to-from, run), Y: f.Bank.Channels, Z: batch.count}
		err := b.launch(beamformKernel, grid, tiles*tileBytes,
			out, b.spectra, j.beamDelays[i][batch.pointing], b.lanes[j.Lane].centresOf(batch), j.factors[batch.pointing],
			p.SampleRateHz/float64(f.Bank.Stride()), stations, pols, int32(chunks(s.Count)), int32(beams.Coherent),
			int32(all), int32(tiles), stokes, components, int32(f.Average), int32(samples), int32(from), int32(to), int32(run))
		if err != nil {
			return err
		}
	}
	if all == beams.Coherent {
		return nil
	}
	incoherent := int32(0)
	if beams.Incoherent {
		incoherent = 1
	}
	grid := cuda.Dim{X: ceilDiv((all-beams.Coherent)*samples, beamThreads), Y: f.Bank.Channels, Z: batch.count}
	return b.launch(detectKernel, grid, 0,
		out, b.spectra, j.factors[batch.pointing], s.masks[batch.pointing], s.numbers, stations, pols,
		int32(chunks(s.Count)), int32(beams.Coherent), incoherent, int32(all), stokes, components, int32(f.Average),
		int32(samples), maskWords(s.Count), beamUnit(f, s.scale))
}
