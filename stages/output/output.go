// Package output is the pipeline's last stage.
//
// In: one product for each block, in order. Out: a ledger record for each product, and each integration to
// every sink. It never drops: a slow sink holds up the channel. All its large buffers are made at start.
package output

import (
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

	// Failed, if set, hears of the first error as it happens. Run goes on until its input is closed, so this is
	// where to stop the stages upstream.
	Failed func(error)
}

// Stage sums products into integrations, and stores them.
type Stage struct {
	options      Options
	sums         *integrator
	sinks        []VisibilitySink // nil where one has failed
	sinkFailed   bool
	ledgerFailed bool
	err          error
}

// New allocates the stage's buffers. The stage owns the sinks, but not the ledger.
func New(o Options) *Stage {
	return &Stage{options: o, sums: newIntegrator(o.Observation), sinks: slices.Clone(o.Visibilities)}
}

// HeapBytes is the memory that the stage and an Arrow sink keep for an observation.
func HeapBytes(o *stages.Observation) int64 { return integratorBytes(o) + arrowHeader(o).HeapBytes() }

// Run works until in is closed, then writes any partial integration and closes the sinks. Neither cancellation
// nor an error ends it sooner: products on their way must still be released and accounted for.
func (s *Stage) Run(_ context.Context, in <-chan *stages.Product) error {
	for product := range in {
		s.take(product)
	}
	s.finish()
	for i, sink := range s.options.Visibilities {
		// A failed sink would only repeat its error.
		if err := sink.Close(); err != nil && s.sinks[i] != nil {
			s.fail(err)
		}
	}
	return s.err
}

func (s *Stage) take(p *stages.Product) {
	o, record, step := s.options.Observation, p.Record, p.Step
	if err := s.sums.check(p); err != nil {
		p.Release()
		s.fail(fmt.Errorf("the product of block %d does not fit the observation: %w", record.Number, err))
		return
	}
	index := o.Timeline.Integration(step)
	if index > s.sums.result.Index {
		s.finish()
	}
	good := s.sums.add(p)
	p.Release()

	if s.sinkFailed {
		good = 0 // the ledger must not vouch for what a file lacks
	}
	record.Weights = []flagging.Weight{visibilityWeight(o, record, good)}
	if !s.ledgerFailed {
		if err := s.options.Ledger.Block(record); err != nil {
			s.ledgerFailed = true
			s.fail(err)
		}
	}
	if record.Lane == len(o.Lanes)-1 && o.Timeline.Integration(step+max(record.Steps, 1)) > index {
		s.finish()
	}
}

// finish hands the sinks the open integration, if it has anything to show.
func (s *Stage) finish() {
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
