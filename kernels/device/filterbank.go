package device

import (
	"encoding/binary"
	"math"
	"math/bits"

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
	stationEntryBytes = 8
)

// chunks is the number of chunks that hold some spectra: whole stages of the correlator, padded with zeros.
func chunks(spectra int) int { return ceilDiv(spectra, chunkSpectra*stageChunks) * stageChunks }

// spectraBytes is the size of one subband's spectra on the device.
func spectraBytes(p *kernels.Plan, bank kernels.FilterBank) int {
	return bank.Channels * chunks(bank.MaxSpectra) * p.Stations * p.Format.Pols * chunkBytes
}

// halfScale is the power of two that brings the largest value that the filter bank could give just under fp16's
// limit. Nothing can overflow, whatever the data, and a signal of one least bit is still a normal number: the
// widest case, 16 bits into 4096 channels, leaves it seven octaves to spare.
func halfScale(format kernels.Format, bank kernels.FilterBank) float32 {
	gain := 0.0
	for _, h := range bank.Prototype() {
		gain += math.Abs(h)
	}
	const largestHalf = 65504
	peak := math.Ldexp(math.Sqrt2*gain, format.Bits-1)
	return float32(math.Exp2(math.Floor(math.Log2(largestHalf / peak))))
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

func tableBytes(p *kernels.Plan) int {
	return p.Stations * (stationEntryBytes + 8*kernels.MaskWords(p.Correlator.MaxSpectra))
}

// appendTables adds what the kernel needs to know of a block: an entry for each station, and then their masks.
func appendTables(out []byte, p *kernels.Plan, block *kernels.Block) []byte {
	for _, in := range block.Inputs {
		out = binary.LittleEndian.AppendUint32(out, uint32(p.Correlator.WindowStart(block.Correlate.First)-in.First))
		out = binary.LittleEndian.AppendUint32(out, uint32(in.Bytes()/p.FrameBytes(block.Lane)*p.Format.FrameSamples))
	}
	for _, mask := range block.Correlate.Valid {
		for _, word := range mask {
			out = binary.LittleEndian.AppendUint64(out, word)
		}
	}
	return out
}

// filterBank makes the spectra of the subbands [first, first+count) of a block.
func (b *backend) filterBank(in *input, block *kernels.Block, first, count int) error {
	p, bank, spectra := b.plan, b.plan.Correlator, block.Correlate.Count
	tiles := ceilDiv(chunks(spectra)*chunkSpectra*bank.Stride(), tilePoints)
	slots := b.slots[block.Lane].Slice(4*first*p.Stations, 4*(first+count)*p.Stations)
	masks := in.tables.Slice(p.Stations*stationEntryBytes, in.tables.Len())
	return b.launch(filterBankKernel, cuda.Dim{X: tiles * p.Stations * p.Format.Pols, Y: count},
		b.spectra, in.frames, in.tables, masks, slots, b.coefficients, b.twiddles,
		int64(stationBytes(p)), int32(p.FrameBytes(block.Lane)), log2(p.Format.FrameSamples), int32(p.Format.Bits),
		int32(p.Stations), int32(p.Format.Pols), log2(bank.Stride()), int32(bank.Taps), int32(chunks(spectra)),
		int32(2*kernels.MaskWords(spectra)), b.scale)
}

func log2(n int) int32 { return int32(bits.TrailingZeros(uint(n))) }

func ceilDiv(n, by int) int { return (n + by - 1) / by }
