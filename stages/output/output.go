// Package output is the pipeline's last stage.
//
// In: one product for each block, in order. Out: a ledger record for each product, each integration to every
// sink, and each time step to every beam's writers. It never drops: a slow sink holds up the channel. All its large
// buffers are made at start.
package output

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/stages"
)

// VisibilitySink stores integrations. After an error from Write, it is only closed.
type VisibilitySink interface {
	// Write must not change the integration, or use it after returning.
	Write(*Integration) error
	Close() error
}

// Options configures the stage.
type Options struct {
	Observation  *stages.Observation
	Ledger       interface{ Block(flagging.Block) error }
	Visibilities []VisibilitySink
	Beams        OpenBeam // if nil, beams are only accounted for

	// Failed, if set, hears of the first error as it happens. Run goes on until its input is closed, so this is
	// where to stop the stages upstream.
	Failed func(error)
}

// Stage sums products into integrations, joins their beams, and stores both.
type Stage struct {
	options Options
	next    int64 // the least step × lanes + lane that may still come

	sums  *integrator      // nil without a correlator
	sinks []VisibilitySink // nil where one has failed
	beams *beamWriter      // nil without a beamformer

	sinkFailed, beamFailed, ledgerFailed bool
	err                                  error
}

// New allocates the stage's buffers. The stage owns the sinks, but not the ledger.
func New(o Options) *Stage {
	s := &Stage{options: o, sinks: slices.Clone(o.Visibilities)}
	if o.Observation.Plan.Correlates() {
		s.sums = newIntegrator(o.Observation)
	}
	if o.Observation.Plan.Beamformer != nil {
		s.beams = newBeamWriter(o.Observation, o.Beams)
	}
	return s
}

// HeapBytes is the memory that the stage and an Arrow sink keep for an observation. Other sinks and the writers of
// beams come on top.
func HeapBytes(o *stages.Observation) (bytes int64) {
	if o.Plan.Correlates() {
		bytes += integratorBytes(o) + arrowHeader(o).HeapBytes()
	}
	if o.Plan.Beamformer != nil {
		bytes += joinerBytes(o)
	}
	return bytes
}

// Run works until in is closed, then writes any partial integration and closes the sinks. Neither cancellation
// nor an error ends it sooner: products on their way must still be released and accounted for.
func (s *Stage) Run(_ context.Context, in <-chan *stages.Product) error {
	for product := range in {
		s.take(product)
	}
	s.finish()
	s.flushBeams(true)
	for i, sink := range s.options.Visibilities {
		// A failed sink would only repeat its error.
		if err := sink.Close(); err != nil && s.sinks[i] != nil {
			s.fail(err)
		}
	}
	return s.err
}

// check refuses a product that would be stored in the wrong place, or twice.
func (s *Stage) check(p *stages.Product) (err error) {
	lane, lanes := p.Record.Lane, len(s.options.Observation.Lanes)
	if lane < 0 || lane >= lanes {
		return fmt.Errorf("lane %d of %d", lane, lanes)
	}
	position := p.Step*int64(lanes) + int64(lane)
	if position < s.next {
		return fmt.Errorf("step %d of lane %d is out of order", p.Step, lane)
	}
	s.next = position + 1
	if s.sums != nil {
		err = s.sums.check(p)
	}
	if s.beams != nil && err == nil {
		err = s.beams.check(p)
	}
	return err
}

func (s *Stage) take(p *stages.Product) {
	o, record, step := s.options.Observation, p.Record, p.Step
	if err := s.check(p); err != nil {
		p.Release()
		s.fail(fmt.Errorf("the product of block %d does not fit the observation: %w", record.Number, err))
		return
	}
	record.Weights = s.absorb(p)
	p.Release()
	if !s.ledgerFailed {
		if err := s.options.Ledger.Block(record); err != nil {
			s.ledgerFailed = true
			s.fail(err)
		}
	}
	if record.Lane < len(o.Lanes)-1 {
		return
	}
	s.flushBeams(record.Outcome == flagging.Skipped)
	if o.Timeline.Integration(step+max(record.Steps, 1)) > o.Timeline.Integration(step) {
		s.finish()
	}
}

// absorb copies a product's results, and returns their weights. After an output has failed these are all lost:
// the ledger must not vouch for what a file lacks.
func (s *Stage) absorb(p *stages.Product) (weights []flagging.Weight) {
	o := s.options.Observation
	if s.sums != nil {
		if o.Timeline.Integration(p.Step) > s.sums.result.Index {
			s.finish()
		}
		good := s.sums.add(p)
		if s.sinkFailed {
			clear(good)
		}
		weights = append(weights, visibilityWeight(o, p.Record, good))
	}
	if s.beams != nil {
		if p.Step > s.beams.step {
			s.flushBeams(false)
		}
		good := s.beams.add(p)
		if s.beamFailed {
			clear(good)
		}
		weights = append(weights, beamWeight(o, p.Record, int64(p.Beamformed.Count), good))
	}
	return weights
}

// flushBeams writes the joined step, if there is one, and may then end the files.
func (s *Stage) flushBeams(end bool) {
	if s.beams == nil {
		return
	}
	err := s.beams.flush()
	if end {
		err = cmp.Or(err, s.beams.close())
	}
	if err != nil {
		s.beamFailed = true
		s.fail(err)
	}
}

// finish hands the sinks the open integration, if it has anything to show.
func (s *Stage) finish() {
	if s.sums == nil {
		return
	}
	integration := s.sums.finish()
	if integration == nil {
		return
	}
	for i, sink := range s.sinks {
		if sink == nil {
			continue
		}
		if err := sink.Write(integration); err != nil {
			s.sinks[i], s.sinkFailed = nil, true
			s.fail(err)
		}
	}
}

func (s *Stage) fail(err error) {
	if s.err != nil {
		return
	}
	s.err = err
	if s.options.Failed != nil {
		s.options.Failed(err)
	}
}
