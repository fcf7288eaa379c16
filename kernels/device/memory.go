package device

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
)

const (
	maxDepth = 2 // one block uploads while the one before it computes and downloads

	// Batches this large fill the largest card, and let a block's download start well before its last kernel.
	batchSpectraBytes = 4 << 30
	batchResultBytes  = 704 << 20

	reserveBytes = 64 << 20 // left free for the driver, and for rounding each allocation up
)

// layout is how much a backend holds on the device at once. It changes no result.
type layout struct {
	depth int // blocks
	batch int // subbands
}

// stationBytes is the room for one station's frames.
func stationBytes(p *kernels.Plan) int {
	widest := 0
	for lane := range p.Lanes {
		widest = max(widest, p.FrameBytes(lane))
	}
	const alignment = 256
	return ceilDiv(p.MaxFrames*widest, alignment) * alignment
}

// resultBytes is the room for one subband's visibilities or beams, and its flags.
func resultBytes(p *kernels.Plan) int {
	floats := max(p.VisibilityFloats(), 1)
	if f := p.Beamformer; f != nil {
		for pointing := range f.Beams {
			floats = max(floats, f.Count(pointing)*f.Bank.Channels*f.Bank.MaxSpectra/f.Average*p.BeamComponents())
		}
	}
	return 4*floats + p.FlagBytes()/p.MaxSubbands()
}

func (l layout) bytes(p *kernels.Plan) int64 {
	return int64(l.depth*(p.Stations*stationBytes(p)+tableBytes(p)) +
		l.batch*(spectraBytes(p)+factorBytes(p)+2*resultBytes(p)) + reserveBytes)
}

// layouts lists what a plan can run in, fastest first.
func layouts(p *kernels.Plan, maxBatch int) []layout {
	batch := min(p.MaxSubbands(), batchSpectraBytes/spectraBytes(p), batchResultBytes/resultBytes(p))
	if maxBatch > 0 {
		batch = min(batch, maxBatch)
	}
	var list []layout
	for batch = max(batch, 1); batch > 0; batch /= 2 {
		list = append(list, layout{maxDepth, batch})
	}
	return append(list, layout{1, 1})
}

// allocate takes the fastest layout that leaves room for a standby's, or else the fastest that fits.
func (b *backend) allocate(maxBatch int) error {
	free, total, err := b.context.MemoryInfo()
	if err != nil {
		return err
	}
	list := layouts(b.plan, maxBatch)
	least := list[len(list)-1].bytes(b.plan)
	for i, l := range list[:len(list)-1] {
		if l.bytes(b.plan) <= free/2 {
			list = list[i:]
			break
		}
	}
	for _, b.layout = range list {
		if b.layout.bytes(b.plan) > free {
			continue
		}
		// Another process may have taken the memory since we asked.
		if err = b.allocateLayout(); !isOutOfMemory(err) {
			return err
		}
		if err := b.free(); err != nil {
			return err
		}
	}
	if err == nil {
		err = &cuda.Error{Code: cuda.ErrOutOfMemory, Call: "cuMemGetInfo"}
	}
	return fmt.Errorf("the plan wants %d bytes (%.2f GiB) of the card with the smallest batch, and %d (%.2f GiB) of "+
		"its %.1f GiB are free: %w", least, gib(least), free, gib(free), gib(total), err)
}

func gib(bytes int64) float64 { return float64(bytes) / (1 << 30) }

func isOutOfMemory(err error) bool {
	var driver *cuda.Error
	return errors.As(err, &driver) && driver.Code == cuda.ErrOutOfMemory
}

func (b *backend) allocateLayout() (err error) {
	p := b.plan
	alloc := func(bytes int) (buffer cuda.Buffer) {
		if err == nil {
			if buffer, err = b.context.Alloc(bytes); err == nil {
				b.owned = append(b.owned, buffer)
			}
		}
		return buffer
	}
	// A copy from memory that is not pinned has read it all when the call returns.
	constant := func(data []byte) cuda.Buffer {
		buffer := alloc(len(data))
		if err == nil {
			err = b.compute.Upload(buffer, data)
		}
		return buffer
	}
	for i := range b.inputs[:b.layout.depth] {
		b.inputs[i].frames, b.inputs[i].tables.device = alloc(p.Stations*stationBytes(p)), alloc(tableBytes(p))
	}
	b.spectra = alloc(b.layout.batch * spectraBytes(p))
	for i := range b.results {
		b.results[i] = alloc(b.layout.batch * resultBytes(p))
	}
	b.factors = alloc(b.layout.batch * factorBytes(p))
	b.twiddles, b.limits = constant(asBytes(twiddles())), constant(asBytes(kurtosisLimits(p.Kurtosis)))
	if k := p.Format.Packing; k != nil {
		b.packing, b.levels = constant(asBytes(packingEntries(p.Format))), constant(asBytes(k.Levels))
	}
	for _, bank := range []*bank{b.correlator, b.beamformer} {
		if bank != nil {
			bank.load(constant)
		}
	}
	b.lanes = nil
	for _, l := range p.Lanes {
		centres := make([]float64, l.Subbands())
		copy(centres, l.CentresHz)
		b.lanes = append(b.lanes, lane{starts: constant(asBytes(startTable(p, l))), centres: constant(asBytes(centres)),
			blanked: [2]cuda.Buffer{constant(asBytes(l.Blanked[0])), constant(asBytes(l.Blanked[1]))}})
	}
	if err != nil {
		return err
	}
	return b.compute.Synchronize()
}

func (b *backend) free() error {
	for _, buffer := range b.owned {
		if err := b.context.Free(buffer); err != nil {
			return err
		}
	}
	b.owned = nil
	return nil
}

// mapStaging makes the pinned memory from which each block's tables are uploaded.
func (b *backend) mapStaging() (err error) {
	size := tableBytes(b.plan)
	b.staging, err = unix.Mmap(-1, 0, maxDepth*size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return fmt.Errorf("mapping %d bytes: %w", maxDepth*size, err)
	}
	for i := range b.inputs {
		b.inputs[i].tables.host = b.staging[i*size : i*size : (i+1)*size]
	}
	err = b.context.Pin(b.staging)
	b.stagingPinned = err == nil
	return err
}
