package device

import (
	"math"
	"math/bits"
	"slices"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
)

// These mirror filterbank.cu, fft.cuh and spectra.cuh.
const (
	filterBankKernel  = "filter_bank"
	filterBankThreads = 256
	tilePoints        = 4096
	chunkSpectra      = 8
	chunkBytes        = 32
	stageChunks       = 4
)

// stationEntry and gainEntry are Station and Gain in station.cuh.
type (
	stationEntry struct {
		delay                                  [3]float64
		shift, window, samples, number, odd, _ int32
	}
	gainEntry struct{ size, turns float32 }
)

// bank is one of a plan's filter banks: its kernels, and its constants on the device.
type bank struct {
	kernels.FilterBank
	index    int // 0 for the correlator's and 1 for the beamformer's
	stations []int32
	gain     float64 // the most that it can make of samples whose parts are at most 1

	tile     *tile   // if Hopper's filter bank makes the spectra
	consumer *kernel // if one of Hopper's products reads them
	swizzle  int32

	coefficients, bandpass, numbers cuda.Buffer
}

// banks lists those of a plan, the correlator's first.
func banks(p *kernels.Plan) (list []*bank) {
	if p.Correlates() {
		b := &bank{FilterBank: p.Correlator}
		for station := range int32(p.Stations) {
			b.stations = append(b.stations, station)
		}
		list = append(list, b)
	}
	if f := p.Beamformer; f != nil {
		b := &bank{FilterBank: f.Bank, index: 1}
		for _, station := range f.Stations {
			b.stations = append(b.stations, int32(station))
		}
		list = append(list, b)
	}
	return list
}

// load puts the bank's constants on the device.
func (b *bank) load(constant func([]byte) cuda.Buffer) {
	coefficients, bandpass := b.Coefficients(), b.Bandpass
	if len(bandpass) == 0 {
		bandpass = slices.Repeat([]float32{1}, b.Channels)
	}
	sum := 0.0
	for _, h := range coefficients {
		sum += math.Abs(float64(h))
	}
	b.gain = math.Sqrt2 * sum * float64(slices.Max(bandpass))
	if t := b.tile; t != nil {
		coefficients, bandpass = t.arrange(coefficients, bandpass)
		t.twiddles = constant(asBytes(blockTwiddles(b.Channels)))
	}
	b.coefficients, b.bandpass = constant(asBytes(coefficients)), constant(asBytes(bandpass))
	b.numbers = constant(asBytes(b.stations))
}

// chunks is the number of chunks that hold some spectra: whole stages of the correlator, padded with zeros.
func chunks(spectra int) int { return ceilDiv(spectra, chunkSpectra*stageChunks) * stageChunks }

// maskWords is the length of a mask as the kernels count it.
func maskWords(spectra int) int32 { return int32(2 * kernels.MaskWords(spectra)) }

// spectraBytes is the room for one subband's spectra on the device. The filter banks take turns in it.
func spectraBytes(p *kernels.Plan) (most int) {
	for _, b := range banks(p) {
		most = max(most, b.Channels*chunks(b.MaxSpectra)*len(b.stations)*p.Format.Pols*chunkBytes)
	}
	return most
}

// halfScale is the power of two that brings the largest value that a filter bank could give just under fp16's
// limit. Nothing can overflow, whatever the data, and a signal of one least bit is still a normal number: the
// widest case, 16 bits into 4096 channels, leaves it seven octaves to spare for gains that differ.
func halfScale(peak float64) float32 {
	const largestHalf, mostOctaves = 65504, 40 // the latter keeps the square of the scale a float32
	return float32(math.Exp2(min(math.Floor(math.Log2(largestHalf/peak)), mostOctaves)))
}

func twiddles() []float32 {
	table := make([]float32, 0, 2*tilePoints)
	for k := range tilePoints {
		sin, cos := math.Sincos(-2 * math.Pi * float64(k) / tilePoints)
		table = append(table, float32(cos), float32(sin))
	}
	return table
}

func (s *pass) stationEntries(p *kernels.Plan, block *kernels.Block, cell kernels.DelayCell, pointing int) []stationEntry {
	var first, step float64 // the centre of the first spectrum, and from one to the next, in seconds
	if len(block.Delays) > 0 {
		step = float64(s.Stride()) / p.SampleRateHz
		first = float64(s.First*int64(s.Stride())-cell.From)/p.SampleRateHz + step/2
	}
	entries := make([]stationEntry, len(s.stations))
	for i, station := range s.stations {
		in, d := block.Inputs[station], cell.Stations[pointing*p.Stations+int(station)]
		entries[i] = stationEntry{
			delay:   [3]float64{d.At(first), (d.Seconds[1] + 2*first*d.Seconds[2]) * step, d.Seconds[2] * step * step},
			shift:   int32(d.Shift),
			window:  int32(s.WindowStart(s.First) - d.Shift - in.First),
			samples: int32(min(in.Bytes()/p.FrameBytes(block.Lane)*p.Format.FrameSamples, math.MaxInt32)),
			number:  station,
			odd:     int32(s.WindowStart(s.First)-d.Shift)&1 ^ count(block.OddOrigin),
		}
	}
	return entries
}

// filterBank makes the spectra of a batch, with a launch for each cell of delays.
func (b *backend) filterBank(j *job, s *pass, batch batch) error {
	p, lane := b.plan, b.lanes[j.Lane]
	var centres, gains cuda.Buffer
	if len(j.Delays) > 0 || j.Calibration != nil {
		centres = lane.centresOf(batch)
	}
	if j.Calibration != nil {
		gains = batch.of(j.gains, 8*p.Stations*p.Format.Pols)
	}
	for i, cell := range j.cells {
		from, to := cell.Within(s.First, s.Count, s.Stride())
		if from == to {
			continue
		}
		if to == s.Count {
			to = chunks(s.Count) * chunkSpectra // the padding is invalid, and so becomes zeros
		}
		args := func(twiddles cuda.Buffer, scale float32, own ...any) []any {
			return append([]any{b.spectra, j.frames, s.entries[i][batch.pointing], s.masks[batch.pointing],
				batch.of(lane.starts, 4*p.Stations*p.Format.Pols), s.coefficients, twiddles, s.bandpass, centres, gains,
				j.extraDelays, p.SampleRateHz, int64(stationBytes(p)), int32(p.FrameBytes(j.Lane)),
				log2(p.Format.FrameSamples), int32(p.Stations), int32(len(s.stations)), int32(chunks(s.Count)),
				maskWords(s.Count), s.swizzle, int32(from), int32(to), scale}, own...)
		}
		var err error
		if t := s.tile; t != nil {
			grid, own := t.grid(len(s.stations), batch.count, from, to, b.device.Multiprocessors)
			err = b.launch(t.kernel, grid, t.sharedBytes, args(t.twiddles, s.scale*t.unit, own...)...)
		} else {
			group := max(tilePoints/s.Channels, chunkSpectra) // spectra in a whole number of tiles and of chunks
			tiles := (ceilDiv(to, group) - from/group) * group * s.Channels / tilePoints
			err = b.launch(b.kernels[filterBankKernel], cuda.Dim{X: tiles * len(s.stations) * p.Format.Pols, Y: batch.count}, 0,
				args(b.twiddles, s.scale, int32(p.Format.Bits), int32(p.Format.Pols), log2(s.Channels), int32(s.Taps),
					b.packing, b.levels, j.Peak)...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func count(is bool) int32 {
	if is {
		return 1
	}
	return 0
}

func log2(n int) int32 { return int32(bits.TrailingZeros(uint(n))) }

func ceilDiv(n, by int) int { return (n + by - 1) / by }
