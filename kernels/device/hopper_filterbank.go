package device

import (
	"math"
	"math/bits"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
)

const hopperTaps = 16

// tile is how hopper_filterbank.cu is set up for a filter bank.
type tile struct {
	*kernel
	tileShape
	channels int
	staged   bool
	unit     float32 // undoes the scale at which samples are unpacked
	twiddles cuda.Buffer
}

type tileShape struct{ threads, spectra, pols, lastRadix int }

// tileShapeFor is the shape that was fastest on an H100. Its points must fit in shared memory.
func tileShapeFor(channels int) (tileShape, bool) {
	shape, found := map[int]tileShape{
		16: {64, 64, 2, 16}, 32: {64, 32, 2, 32}, 64: {64, 16, 2, 16}, 128: {128, 16, 2, 16}, 256: {256, 16, 2, 16},
		512: {256, 8, 2, 32}, 1024: {512, 8, 2, 32}, 2048: {512, 8, 1, 16}, 4096: {512, 4, 1, 16},
	}[channels]
	return shape, found
}

// chooseTile gives nil if the portable filter bank is to run.
func (c *Card) chooseTile(f kernels.Format, bank kernels.FilterBank) (*tile, error) {
	shape, found := tileShapeFor(bank.Channels)
	if !found || f.Packing != nil || bank.Taps != hopperTaps || f.FrameSamples > bank.Channels {
		return nil, nil
	}
	t := &tile{tileShape: shape, channels: bank.Channels, unit: 1}
	if f.Bits == 4 {
		t.unit = 1.0 / 16
	}
	rows, pitch := shape.spectra*shape.pols, bank.Channels+1
	if rows < 16 {
		pitch = bank.Channels + bank.Channels/16 + 16/rows
	}
	k := kernel{name: filterBankKernel, threads: shape.threads, sharedBytes: 8 * rows * pitch}
	if t.staged = f.Bits == 8 && shape.pols == 2 && shape.spectra <= hopperTaps; t.staged {
		k.sharedBytes += 4 * (shape.spectra + hopperTaps) * bank.Channels
	}
	if shape.spectra < chunkSpectra {
		k.sharedBytes += 4 * shape.spectra * bank.Channels
	}
	var err error
	t.kernel, err = c.specialise(k, map[string]int{"LOG_N": int(log2(bank.Channels)), "BITS": f.Bits,
		"THREADS": shape.threads, "LOG_SPECTRA": int(log2(shape.spectra)), "POLS": shape.pols,
		"LOG_LAST": int(log2(shape.lastRadix)), "STAGED": int(count(t.staged)),
		"BANDPASS": int(count(len(bank.Bandpass) > 0))})
	return t, err
}

func reversed(i, count int) int { return int(bits.Reverse32(uint32(i)) >> 1 >> (31 - log2(count))) }

// arrange puts tables in the order in which a thread reads them.
func (t *tile) arrange(coefficients, bandpass []float32) (byPhase, byBlock []float32) {
	n, blocks := t.channels, t.channels/t.lastRadix
	for i := range coefficients {
		byPhase = append(byPhase, coefficients[(i/4/n*4+i%4)*n+i/4%n])
	}
	for i := range bandpass {
		byBlock = append(byBlock, bandpass[reversed(i/t.lastRadix, blocks)+i%t.lastRadix*blocks])
	}
	return byPhase, byBlock
}

func blockTwiddles(channels int) (table []float32) {
	for block := range channels / 2 {
		sin, cos := math.Sincos(-2 * math.Pi * float64(reversed(block, channels/2)) / float64(channels))
		table = append(table, float32(cos), float32(sin))
	}
	return table
}

// grid gives a thread block that stages its samples a run of tiles, to pay for the history that it starts with.
// Longer runs let neighbours drift apart, so that the cache no longer joins their stores. It also returns the
// arguments that only this kernel takes.
func (t *tile) grid(stations, subbands, from, to, multiprocessors int) (cuda.Dim, []any) {
	const largestGroup, leastWaves, mostBlocks = 8, 3, 65535
	group := min(largestGroup, 1<<(bits.Len(uint(subbands))-1))
	whole := max(t.spectra, chunkSpectra)
	tiles, columns := ceilDiv(to, whole)-from/whole, stations*2/t.pols
	run := ceilDiv(tiles, mostBlocks)
	if t.staged {
		run = max(run, min(tiles*columns*subbands/(leastWaves*multiprocessors), max(t.channels/32, 8)))
	}
	return cuda.Dim{X: group * columns, Y: ceilDiv(tiles, run), Z: ceilDiv(subbands, group)},
		[]any{int32(subbands), log2(group), int32(run * whole / t.spectra)}
}
