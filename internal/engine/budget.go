package engine

import (
	"cmp"
	"fmt"
	"time"

	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/kernels/cpu"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/gpu"
	"github.com/skyledger/skyledger/stages/ingest"
	"github.com/skyledger/skyledger/stages/output"
)

const (
	// maxBlockSpectra bounds a sum on tensor cores, which round towards zero: at this length they lose 2e-4.
	maxBlockSpectra = 1 << 16

	// baseBytes covers the runtime, the ledger's queue and the driver in one card's workers.
	baseBytes = 512 << 20

	// To fit in memory, blocks are cut down to this fraction of block_duration and no further: shorter ones
	// would save little and run slowly.
	shortestBlock = 16

	// A live run leaves this fraction of memory: it touches all of its ring, and cannot wait for the page cache.
	liveReserve = 10

	// By default a live ring holds a block's deadline, which on a card is about usualDeadline, and a cold start.
	usualDeadline, coldStart = 2 * time.Second, 2 * time.Second
)

// budget is the host memory of a run, in bytes.
type budget struct {
	ring, result  int64 // shared with the workers
	resultBuffers int
	private       int64

	buffer time.Duration // the data time that the ring holds
}

func (b budget) results() int64 { return b.result * int64(b.resultBuffers) }

func (b budget) total() int64 { return b.ring + b.results() + b.private }

func (b budget) String() string {
	return fmt.Sprintf("%s (ring %s for %.3g s, results %d x %s, sums and other buffers %s)",
		size(b.total()), size(b.ring), b.buffer.Seconds(), b.resultBuffers, size(b.result), size(b.private))
}

func size(bytes int64) string {
	if bytes < 1<<30 {
		return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
	}
	return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
}

func blockLength(o *stages.Observation) time.Duration {
	return o.Rate.Duration(o.Timeline.MaxStepSamples())
}

// fit cuts the observation into the longest blocks that the config allows and memory holds. Fewer result buffers
// and a shorter ring come before shorter blocks, because they change no result.
func (r *pipeline) fit(available int64) error {
	cfg, o := r.options.Config, r.observation
	longest := min(max(o.Rate.Count(cfg.BlockDuration)/o.Timeline.Stride, 1), maxBlockSpectra,
		o.Timeline.IntegrationSpectra)
	longest = cmp.Or(r.stepSpectra, longest)
	for cut(o, longest); longest > 1 && tooLong(&o.Plan); cut(o, longest) {
		longest /= 2
	}
	if err := o.Plan.Validate(); err != nil {
		return cfg.Errorf("channels", "%v", err)
	}
	shortest, fixed := max(longest/shortestBlock, 1), r.stepSpectra > 0 || r.options.Lanes != nil
	if fixed { // other runs must number the same blocks
		shortest = longest
	}
	var buffer time.Duration
	var files int64
	if r.live {
		buffer = cmp.Or(cfg.Input.Buffer, cmp.Or(cfg.BlockDeadline, usualDeadline)+coldStart)
		available -= available / liveReserve
	} else {
		files = ingest.HeapBytes(r.input.Options)
		if !fixed && r.fitLong(longest, available, files) {
			return nil
		}
	}
	for spectra := longest; spectra >= shortest; spectra /= 2 {
		cut(o, spectra)
		wanted := max(int((buffer+blockLength(o)-1)/blockLength(o)), cfg.QueueDepth)
		for depth := wanted; depth >= cfg.QueueDepth; depth -= max(depth/16, 1) {
			if r.input.Depth = depth; !r.fits(available, files) {
				continue
			}
			if depth < wanted {
				r.log.Warn(fmt.Sprintf("input.buffer: memory holds only %.3g s of the %v wanted, so replacing a worker "+
					"may cost data; add memory, or use fewer stations or subbands", r.budget.buffer.Seconds(), buffer))
			}
			return nil
		}
		r.input.Depth = cfg.QueueDepth
	}
	if o.Plan.Beamformer != nil {
		return cfg.Errorf("beamformer", "with these beams, %d stations and %d subbands need at least %v of memory, and "+
			"%s is available; use fewer beams or subbands, a greater time_integration, or a shorter block_duration",
			len(o.Stations), len(o.Subbands), r.budget, size(available))
	}
	return cfg.Errorf("channels", "%d stations, %d subbands and %d channels need at least %v of memory, and %s is "+
		"available; use fewer of those, or a smaller queue_depth or input.reorder_window",
		len(o.Stations), len(o.Subbands), cfg.Channels, r.budget, size(available))
}

// fits makes the budget for the present blocks and depth, with as many result buffers as there is room for.
func (r *pipeline) fits(available, files int64) bool {
	cfg, o, in, b := r.options.Config, r.observation, r.input.Options, &r.budget
	workers := 2 * cpu.HeapBytes(&o.Plan, cpu.Options{Threads: cfg.Threads})
	cards := 1 + r.moreCards
	if cfg.Backend == "cpu" {
		workers *= int64(cards)
	}
	*b = budget{ring: ingest.RingBytes(in), result: gpu.ResultBytes(&o.Plan),
		private: int64(cards)*baseBytes + files + workers + output.HeapBytes(o) + sinkBytes(cfg, o, r.array) +
			cellBytes(in, cards),
		buffer: time.Duration(in.Depth) * blockLength(o)}
	if r.live {
		b.ring, b.private = ingest.LiveRingBytes(r.input), b.private+ingest.LiveHeapBytes(r.input)+queueBytes(cfg, o, r.array)
	}
	for _, b.resultBuffers = range []int{gpu.ResultBuffers * cards, 4 * cards, 2 * cards, cards + 1} {
		if b.total() <= available {
			return true
		}
	}
	return false
}

// cellBytes is the delays of the steps in the pipeline, which lanes share, and the copies on their way to a worker.
func cellBytes(in ingest.Options, cards int) int64 {
	model, ok := in.Observation.Delays.(*array.Model)
	if !ok {
		return 0
	}
	return model.CellBytes() * int64(in.Observation.Plan.MaxCells) * int64(in.Depth+2*gpu.ResultBuffers*cards)
}

func tooLong(p *kernels.Plan) bool {
	for lane := range p.Lanes {
		if p.MaxFrames*p.FrameBytes(lane) > kernels.MaxStationBytes {
			return true
		}
	}
	return false
}
