package engine

import (
	"time"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/stages"
)

// What a large replay does where its config leaves block_duration and queue_depth out.
const (
	// Each time step's visibilities are downloaded and added up, however short it is. From this size on, that
	// takes cores and bandwidth that ingest needs.
	heavyStepBytes = 512 << 20

	longBlock      = 1250 * time.Millisecond // holds an integration of 1 s, however that is rounded
	longBlockBytes = 10 << 30                // of frames and results, so that a card of 12 GiB holds one
	longBuffers    = 4                       // of results: with fewer, shorter blocks overlap better

	// From this size of a time step's input on, the ring holds no more than keeps every stage busy.
	wideStepBytes         = 4 << 30
	busySteps, busyBlocks = 2, 4
)

// fitLong tries blocks of more than the usual spectra, and reports whether it took them. The run's config then
// states them, so that replaying it gives the same bits.
func (r *pipeline) fitLong(usual, available, files int64) bool {
	cfg, o := *r.options.Config, r.observation
	if cfg.Given("block_duration") || cfg.BlockDuration != config.Default().BlockDuration ||
		4*int64(len(o.Subbands))*int64(o.Plan.VisibilityFloats()) < heavyStepBytes {
		return false
	}
	longest := min(o.Rate.Count(longBlock)/o.Timeline.Stride, maxBlockSpectra, o.Timeline.IntegrationSpectra)
	for spectra := longest; spectra > usual; spectra /= 2 {
		cut(o, spectra)
		if _, bytes := o.Plan.Work(); bytes > longBlockBytes || tooLong(&o.Plan) {
			continue
		}
		for _, r.input.Depth = range r.longDepths() {
			if r.fits(available, files) && r.budget.resultBuffers >= longBuffers {
				cfg.BlockDuration, cfg.QueueDepth = blockLength(o), r.input.Depth
				r.options.Config = &cfg
				return true
			}
		}
	}
	return false
}

// longDepths is the time steps that the ring may hold of the present blocks, best first.
func (r *pipeline) longDepths() []int {
	cfg, lanes := r.options.Config, len(r.observation.Lanes)
	if cfg.Given("queue_depth") || r.stepBytes() < wideStepBytes {
		return []int{cfg.QueueDepth}
	}
	least := (busyBlocks + lanes - 1) / lanes
	return []int{min(max(least, busySteps), cfg.QueueDepth), min(least, cfg.QueueDepth)}
}

func (r *pipeline) stepBytes() float64 {
	return r.lanes.bytesPerSecond * blockLength(r.observation).Seconds()
}

// goesByLane reports whether blocks take so long to read that each should be sent without waiting for the rest of
// its step.
func (r *pipeline) goesByLane() bool {
	const largeBlockBytes = 256 << 20
	lanes := len(r.observation.Lanes)
	return lanes > 1 && r.stepBytes() >= float64(lanes)*largeBlockBytes
}

// scale has the backend divide where an integration is one block, and so large that a pass over it on the host
// would count. It goes by the size of a subband, so that runs of only some lanes choose alike.
func scale(o *stages.Observation) float32 {
	const largeSubbandBytes = 1 << 20
	if o.Timeline.IntegrationSteps > 1 || 4*o.Plan.VisibilityFloats() < largeSubbandBytes {
		return 0
	}
	return 1 / float32(o.Timeline.IntegrationSpectra)
}

// mayBorrow reports whether output can keep all but the last of a step's result buffers, and leave the backend busy.
func (r *pipeline) mayBorrow() bool {
	return !r.live && r.results != nil && r.budget.resultBuffers >= len(r.observation.Lanes)-1+longBuffers
}
