package gpu

import (
	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// Abandon releases a block that no backend will run, and gives its product, as the stage would.
func Abandon(b *stages.Block, plan *kernels.Plan) *stages.Product {
	p := &stages.Product{Origin: b.Origin, Step: b.Step, Scan: b.Scan, Record: b.Record,
		Correlated: b.Work.Correlate, Beamformed: b.Work.Beamform, Release: func() {}}
	if p.Record.Outcome == "" {
		p.Record.Outcome = flagging.Lost
		chargeRest(&p.Record, plan, flagging.GPU)
	}
	if b.Release != nil {
		b.Release()
	}
	return p
}
