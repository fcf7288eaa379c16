package device

import (
	"cmp"

	"github.com/skyledger/skyledger/cuda"
)

// These mirror correlate.cu.
const (
	correlateKernel     = "correlate"
	correlateThreads    = 512
	correlateTileInputs = 128
	correlateStageBytes = 32 << 10
)

func correlateSharedBytes(variant string) int {
	if variant == "sm75" {
		return 2 * correlateStageBytes
	}
	return 3 * correlateStageBytes
}

// correlate sums the spectra of a batch of subbands into visibilities, undoing the filter bank's scale and
// applying the block's.
func (b *backend) correlate(visibilities cuda.Buffer, s *pass, batch batch, times float32) error {
	scale := cmp.Or(times, 1) / (s.scale * s.scale)
	if s.consumer != nil {
		return b.correlateOnHopper(visibilities, s, batch, scale)
	}
	p := b.plan
	side := ceilDiv(p.Stations*p.Format.Pols, correlateTileInputs)
	grid := cuda.Dim{X: side * (side + 1) / 2, Y: s.Channels, Z: batch.count}
	return b.launch(b.kernels[correlateKernel], grid, correlateSharedBytes(b.variant.Name),
		visibilities, b.spectra, int32(p.Stations), int32(p.Format.Pols), int32(chunks(s.Count)), scale)
}
