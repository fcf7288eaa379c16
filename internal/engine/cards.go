package engine

import (
	"fmt"
	"time"

	"github.com/skyledger/skyledger/internal/monitor"
	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages/gpu"
	"github.com/skyledger/skyledger/stages/ingest"
)

const (
	censusPatience = time.Minute
	blocksPerCard  = 4 // that the GPU stage takes in
)

// findCards settles the list of devices. Where the driver shows none, the first worker will say why.
func (r *pipeline) findCards() error {
	cfg := r.options.Config
	if r.devices != nil {
		return nil
	}
	if r.devices = cfg.Cards(); !cfg.AllCards() || cfg.Backend == "cpu" {
		return nil
	}
	count, err := worker.CountCards(censusPatience)
	if err != nil && kernels.AsFault(err).Class != kernels.ClassInstallation {
		return fmt.Errorf("counting the cards for devices: all: %w", err)
	}
	for card := 1; card < count; card++ {
		r.devices = append(r.devices, card)
	}
	return nil
}

// fitCards fits the run as for one card, and then makes room for the others. It never cuts the blocks anew, since
// their length decides the last bits of the products.
func (r *pipeline) fitCards(available int64) error {
	if err := r.fit(available); err != nil {
		return err
	}
	if err := r.findCards(); err != nil || len(r.devices) == 1 {
		return err
	}
	r.moreCards = len(r.devices) - 1
	cfg, alone, lanes := r.options.Config, r.input.Depth, len(r.observation.Lanes)
	fitsAt := func(depth int) bool {
		if r.input.Depth = depth; r.live {
			return r.fits(available-available/liveReserve, 0)
		}
		return r.fits(available, ingest.HeapBytes(r.input.Options))
	}
	depth := alone
	for ; !fitsAt(depth); depth-- {
		if depth <= cfg.QueueDepth {
			return cfg.Errorf("devices", "%d cards need at least %v of memory, and %s is available; use fewer, or a "+
				"shorter block_duration", len(r.devices), r.budget, size(available))
		}
	}
	if depth < alone {
		r.log.Warn(fmt.Sprintf("devices: with %d cards, memory holds only %.3g s of input, so replacing a worker may "+
			"cost data; add memory, or use fewer cards", len(r.devices), r.budget.buffer.Seconds()))
	}
	// A deeper ring keeps every card busy, but is not worth a result buffer.
	buffers := r.budget.resultBuffers
	for depth*lanes < blocksPerCard*len(r.devices) && fitsAt(depth+1) && r.budget.resultBuffers == buffers {
		depth++
	}
	fitsAt(depth)
	return nil
}

// Cards is that of the GPU stage. It is safe for concurrent use.
func (r *pipeline) Cards() []gpu.CardStatus { return r.gpu.Cards() }

func (r *pipeline) cardGauges() (list []monitor.CardGauges) {
	for _, c := range r.Cards() {
		list = append(list, monitor.CardGauges{Name: c.Name, Device: c.Info.Device, Kernels: c.Info.Kernels,
			Standby: c.Standby, Aside: c.Aside, Blocks: c.Blocks, Faults: c.Faults})
	}
	return list
}
