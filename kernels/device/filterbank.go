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

// stationEntry is filterbank::Station.
type stationEntry struct {
	delay                          [3]float64
	shift, window, samples, number int32
}

// bank is one of a plan's filter banks, and its constants on the device.
type bank struct {
	kernels.FilterBank
	stations []int32
	peak     float64 // the largest value that it could give, before any gain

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
		b := &bank{FilterBank: f.Bank}
		for _, station := range f.Stations {
			b.stations = append(b.stations, int32(station))
		}
		list = append(list, b)
	}
	return list
}

// load puts the bank's constants on the device.
func (b *bank) load(format kernels.Format, constant func([]byte) cuda.Buffer) {
	bandpass := b.Bandpass
	if len(bandpass) == 0 {
		bandpass = slices.Repeat([]float32{1}, b.Channels)
	}
	gain := 0.0
	for _, h := range b.Prototype() {
		gain += math.Abs(h)
	}
	b.peak = math.Ldexp(math.Sqrt2*gain*float64(slices.Max(bandpass)), format.Bits-1)
	b.coefficients, b.bandpass = constant(asBytes(b.Coefficients())), constant(asBytes(bandpass))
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

// slotTable is a lane's slots as [subband][station], so that a batch is a run of it.
func slotTable(lane kernels.Lane) []int32 {
	var table []int32
	for subband := range lane.Subbands() {
		for _, slots := range lane.Slots {
			table = append(table, int32(slots[subband]))
		}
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
			samples: int32(in.Bytes() / p.FrameBytes(block.Lane) * p.Format.FrameSamples),
			number:  station,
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
	group := max(tilePoints/s.Stride(), chunkSpectra) // spectra in a whole number of tiles and of chunks
	for i, cell := range j.cells {
		from, to := cell.Within(s.First, s.Count, s.Stride())
		if from == to {
			continue
		}
		if to == s.Count {
			to = chunks(s.Count) * chunkSpectra // the padding is invalid, and so becomes zeros
		}
		tiles := (ceilDiv(to, group) - from/group) * group * s.Stride() / tilePoints
		err := b.launch(filterBankKernel, cuda.Dim{X: tiles * len(s.stations) * p.Format.Pols, Y: batch.count}, 0,
			b.spectra, j.frames, s.entries[i][batch.pointing], s.masks[batch.pointing], batch.of(lane.slots, 4*p.Stations),
			s.coefficients, b.twiddles, s.bandpass, centres, gains, j.extraDelays, p.SampleRateHz,
			int64(stationBytes(p)), int32(p.FrameBytes(j.Lane)), log2(p.Format.FrameSamples), int32(p.Format.Bits),
			int32(p.Stations), int32(len(s.stations)), int32(p.Format.Pols), log2(s.Stride()), int32(s.Taps),
			int32(chunks(s.Count)), maskWords(s.Count), int32(from), int32(to), s.scale)
		if err != nil {
			return err
		}
	}
	return nil
}

func log2(n int) int32 { return int32(bits.TrailingZeros(uint(n))) }

func ceilDiv(n, by int) int { return (n + by - 1) / by }
