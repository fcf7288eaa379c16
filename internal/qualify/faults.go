package qualify

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/skyledger/skyledger/flagging/report"
	"github.com/skyledger/skyledger/kernels"
)

// faultSpacing is the blocks from one drill to the next: more than can be in flight, so each is met alone.
const faultSpacing = 6

func drills() []kernels.Drill {
	return []kernels.Drill{kernels.DrillOutOfMemory, kernels.DrillInvalidHandle, kernels.DrillIllegalAddress,
		kernels.DrillTrap, kernels.DrillHang, kernels.DrillCrash}
}

func faults() experiment {
	e := experiment{name: "faults", title: "Injected faults", measure: measureFaults}
	for _, kind := range drills() {
		e.requirements = append(e.requirements,
			Requirement{Name: "fault_" + string(kind), Text: "Values lost or changed by the fault " + string(kind)})
	}
	e.requirements = append(e.requirements,
		Requirement{Name: "fault_ledger", Text: "Samples not good in the ledger after those faults"})
	return e
}

func measureFaults(ctx context.Context, b *bench, c *Check) error {
	c.Method = "The same noise is replayed twice, once with each kind of fault in turn, and the visibilities, weights " +
		"and beam are compared bit for bit. A fault counts only if the ledger records it. On a card, the faults are real."
	step := b.span(1) // a block, an integration and a beam's sample
	t := trial{stations: 3, subbands: 2, bits: 8, samples: len(drills()) * faultSpacing * step, integration: step,
		beams: []object{{"name": "sum"}}, keys: object{"block_duration": "1s"},
		signal: func(station, subband int) stream {
			r := random(4000 + 2*station + subband)
			draw := func() complex128 { return complex(200*r.Float64()-100, 200*r.Float64()-100) }
			return func(int) (x, y complex128) { return draw(), draw() }
		}}
	clean, err := b.observe(ctx, c, t)
	if err != nil {
		return err
	}
	struck := func(drill int) int64 { return int64(drill*faultSpacing + faultSpacing/2) }
	t.drills = map[int64][]kernels.Drill{}
	for i, kind := range drills() {
		t.drills[struck(i)] = []kernels.Drill{kind}
	}
	p, err := b.observe(ctx, c, t)
	if err != nil {
		return err
	}
	var outages []Series
	for i, kind := range drills() {
		at := slices.IndexFunc(p.ledger.Faults, func(f report.Fault) bool {
			return f.Injected && slices.Contains(f.Blocks, struck(i))
		})
		if at < 0 {
			return fmt.Errorf("the ledger has no record of the fault %s", kind)
		}
		changed := 0
		for block := i * faultSpacing; block < (i+1)*faultSpacing; block++ {
			changed += differences(clean.block(block), p.block(block))
		}
		c.set("fault_"+string(kind), float64(changed))
		outages = append(outages, Series{Name: string(kind), Dots: true, X: []float64{float64(struck(i))},
			Y: []float64{p.ledger.Faults[at].OutageSeconds}})
	}
	c.plot("Block", "Outage (s)", nil, outages...)
	if !p.ledger.Complete {
		return errors.New("the ledger is not complete")
	}
	off, all := 0.0, int64(t.samples*t.subbands)
	for _, s := range p.ledger.Stations {
		flagged := int64(0)
		for _, samples := range s.Flagged {
			flagged += samples
		}
		off += max(math.Abs(float64(s.Good-all)), math.Abs(float64(s.Expected-all)), float64(flagged))
	}
	c.set("fault_ledger", off)
	return nil
}

// block is every value of one integration, and the beam's sample beside it.
func (p *products) block(i int) []float32 {
	beam := p.beams["sum"]
	values := slices.Clone(beam.values[i*beam.Channels:][:beam.Channels])
	for _, row := range p.rows[i] {
		values = append(append(values, row.Vis...), row.Weight...)
	}
	return values
}

func differences(a, b []float32) (n int) {
	for i := range a {
		if math.Float32bits(a[i]) != math.Float32bits(b[i]) {
			n++
		}
	}
	return n
}
