package device

import (
	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
)

// These mirror flags.cu.
const (
	kurtosisKernel = "kurtosis"
	weighKernel    = "weigh_beams"
	flagThreads    = 256
)

func kurtosisLimits(k *kernels.Kurtosis) (pairs []float32) {
	for n := 0; k != nil && n < len(k.Lower); n++ {
		pairs = append(pairs, k.Lower[n], k.Upper[n])
	}
	return pairs
}

// factorBytes is the room for one subband's beam factors, where flags make them differ by channel.
func factorBytes(p *kernels.Plan) int {
	if f := p.Beamformer; f != nil && p.Flagging() {
		return 4 * f.Bank.Channels * f.Bank.MaxSpectra
	}
	return 0
}

func (s *pass) flagsOf(b batch) []byte {
	size := s.Channels * s.windows * len(s.stations)
	return s.flags[b.first*size:][:b.count*size]
}

// flag finds the interference in a batch's spectra, and removes it.
func (b *backend) flag(flags cuda.Buffer, j *job, s *pass, batch batch) error {
	pols, blanked := b.plan.Format.Pols, b.lanes[j.Lane].blanked[s.index]
	if blanked.Len() > 0 {
		blanked = batch.of(blanked, s.Channels)
	}
	grid := cuda.Dim{X: ceilDiv(s.windows*len(s.stations)*pols, flagThreads), Y: s.Channels, Z: batch.count}
	return b.launch(b.kernels[kurtosisKernel], grid, 0,
		flags, b.spectra, b.limits, blanked, s.masks[batch.pointing], s.numbers, int32(len(s.stations)), int32(pols),
		int32(chunks(s.Count)), s.swizzle, int32(s.Count), int32(s.windows), maskWords(s.Count), count(s.Real))
}

// weigh does on the device what beamFactors does, for each channel of a batch.
func (b *backend) weigh(flags, validStations cuda.Buffer, s *pass, batch batch) error {
	f := b.plan.Beamformer
	samples := s.Count / f.Average
	return b.launch(b.kernels[weighKernel], cuda.Dim{X: ceilDiv(samples, flagThreads), Y: s.Channels, Z: batch.count}, 0,
		b.factors, flags, s.masks[batch.pointing], s.numbers, validStations, int32(len(s.stations)), int32(f.Average),
		int32(samples), int32(s.windows), maskWords(s.Count), count(f.Stokes == kernels.Voltages), beamUnit(f, s.scale))
}
