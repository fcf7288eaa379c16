// Package output is the pipeline's last stage.
//
// In: one product for each block, in order. Out: a ledger record for each product, each integration to every
// visibility sink, and each time step to every beam sink. In a replay, a slow sink holds up the channel, and one that
// fails ends the run. In a live run each sink has a goroutine and a bounded queue: what does not fit is dropped, and
// one that fails is tried again. Either way, what a sink lacks is recorded as a loss.
package output

import (
	"cmp"
	"context"
	"fmt"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/rfi"
	"github.com/skyledger/skyledger/stages"
)

// Ledger must be safe for concurrent use, and in a live run must not wait: see flagging.CreateLive.
type Ledger interface {
	Block(flagging.Block) error
	Loss(flagging.Loss) error
	Event(flagging.Event) error
}

// Options configures the stage.
type Options struct {
	Observation  *stages.Observation
	Ledger       Ledger
	Visibilities []VisibilitySink
	Beams        []BeamSink // without any, beams are only accounted for

	Live       bool
	QueueBytes int64       // of each sink in a live run; a queue holds at least one item
	Log        *zap.Logger // for the events output_failed and output_resumed, and summaries of losses; may be nil

	// Borrow lets the stage keep the products of a step until the sinks have seen it, in place of copying them, where
	// the observation has a Scale. It may then change their values.
	Borrow bool

	// Integrated, if set, sees each integration before the sinks. It must be quick, and neither change nor keep it.
	Integrated func(*Integration)
	// Beamed, if set, sees the beams of each block that has some weight, on the same terms.
	Beamed func([]float32)

	// Between, if set, is called when the sinks of a replay hold all before a time step, and an integration ends there.
	Between func(step int64)

	// Failed, if set, hears of the first error as it happens. Run goes on until its input is closed, so this is
	// where to stop the stages upstream. In a live run, a sink that cannot write is no error.
	Failed func(error)
}

// Stage sums products into integrations, joins their beams, and stores both.
type Stage struct {
	options Options
	next    int64 // the least step × lanes + lane that may still come

	sums  *integrator // nil without a correlator
	beams *joiner     // nil without a beamformer

	visibilitySinks []*sink[*Integration]
	beamSinks       []*sink[*joiner]
	sinks           []anySink // both kinds

	begun, beamed bool // a product has come; a beam's sample has

	borrowed []*stages.Product // of one step
	watch    stopwatch

	ledgerFailed bool
	err          error
}

// New allocates the stage's buffers, but for those of queues, which are made when first needed. The stage owns the
// sinks, but not the ledger.
func New(o Options) *Stage {
	s, observation := &Stage{options: o}, o.Observation
	newAccount := func(name, product, format string) *account {
		return &account{ledger: o.Ledger, log: cmp.Or(o.Log, zap.NewNop()), rate: observation.Rate,
			stats: SinkStats{Name: name, Product: product, Output: format}}
	}
	capacity := func(items int, _ int64) int {
		if !o.Live {
			return 0
		}
		return items
	}
	if observation.Plan.Correlates() {
		s.sums = newIntegrator(observation)
		s.sums.borrows = o.borrows()
	}
	for _, v := range o.Visibilities {
		store := newVisibilityStore(observation, v)
		sink := newSink(store, newAccount(v.Name, visibilitiesProduct, v.Format),
			capacity(visibilityQueue(observation, len(store.subbands), o.QueueBytes)))
		s.visibilitySinks, s.sinks = append(s.visibilitySinks, sink), append(s.sinks, sink)
	}
	if observation.Plan.Beamformer == nil {
		return s
	}
	s.beams = newJoiner(observation)
	s.beams.borrows = o.borrows()
	for _, b := range o.Beams {
		sink := newSink(newBeamStore(observation, s.beams, b), newAccount("beams/"+b.Format, beamsProduct, b.Format),
			capacity(beamQueue(observation, o.QueueBytes)))
		s.beamSinks, s.sinks = append(s.beamSinks, sink), append(s.sinks, sink)
	}
	return s
}

// Stats gives the state of each sink. It is safe for concurrent use, and never waits for a disk in a live run.
func (s *Stage) Stats() (sinks []SinkStats) {
	for _, sink := range s.sinks {
		sinks = append(sinks, sink.stats())
	}
	return sinks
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

// Run works until in is closed, then writes any partial integration, drains the queues and closes the sinks. Neither
// cancellation nor an error ends it sooner: products on their way must still be released and accounted for.
func (s *Stage) Run(_ context.Context, in <-chan *stages.Product) error {
	for _, sink := range s.sinks {
		sink.start()
	}
	s.watch.start()
	for product, open := s.receive(in); open; product, open = s.receive(in) {
		s.watch.charge(&s.watch.Waiting)
		s.begun, s.beamed = true, s.beamed || product.Beamformed.Count > 0
		s.take(product)
		s.watch.charge(&s.watch.Summing)
	}
	s.watch.start()
	s.finish()
	s.flushBeams()
	if o := s.options; s.begun && !s.beamed && s.beams != nil && o.Log != nil {
		o.Log.Warn(fmt.Sprintf("there are no beams: the data ended before their first sample of %v; lower "+
			"beamformer.time_integration", o.Observation.Rate.Duration(int64(o.Observation.Plan.Beamformer.SampleLength()))))
	}
	s.fail(drain(s.sinks))
	s.watch.charge(&s.watch.Storing)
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
	return cmp.Or(err, checkFlags(&s.options.Observation.Plan, p))
}

func (s *Stage) take(p *stages.Product) {
	o, record, step := s.options.Observation, p.Record, p.Step
	if err := s.check(p); err != nil {
		p.Release()
		s.fail(fmt.Errorf("the product of block %d does not fit the observation: %w", record.Number, err))
		return
	}
	correlated, beamformed := rfi.Read(&o.Plan, p)
	record.Weights = s.absorb(p, correlated, beamformed)
	// A sample is charged once, so where there is a correlator, the beams' own flags show only in their weight.
	if s.sums == nil {
		correlated = beamformed
	}
	if correlated != nil {
		correlated.Charge(&record)
	}
	s.release(p)
	if !s.ledgerFailed {
		if err := s.options.Ledger.Block(record); err != nil {
			s.ledgerFailed = true
			s.fail(err)
		}
	}
	if record.Lane < len(o.Lanes)-1 {
		return
	}
	defer s.giveBack(false)
	s.flushBeams()
	if next := step + max(record.Steps, 1); o.Timeline.Integration(next) > o.Timeline.Integration(step) {
		if s.finish(); s.options.Between != nil {
			s.options.Between(next)
		}
	}
}

// absorb copies a product's results, and returns their weights.
func (s *Stage) absorb(p *stages.Product, correlated, beamformed *rfi.Cells) (weights []flagging.Weight) {
	o := s.options.Observation
	if s.sums != nil {
		if o.Timeline.Integration(p.Step) > s.sums.result.Index {
			s.finish()
		}
		good, flagged := s.sums.add(p, correlated)
		weight := visibilityWeight(o, p.Record, good)
		weight.Lost += flagged
		weights = append(weights, weight)
	}
	if s.beams != nil {
		if p.Step > s.beams.step {
			s.flushBeams()
		}
		weight := beamWeight(o, p.Record, int64(p.Beamformed.Count), s.beams.add(p))
		weight.Lost += s.beams.flag(beamformed, p.Record.Lane)
		if weights = append(weights, weight); s.options.Beamed != nil && weight.Lost < weight.Expected {
			s.options.Beamed(p.Beams)
		}
	}
	return weights
}

// flushBeams hands the sinks the joined step, if there is one.
func (s *Stage) flushBeams() {
	if s.beams == nil {
		return
	}
	s.watch.charge(&s.watch.Summing)
	defer s.watch.charge(&s.watch.Storing)
	for i := 0; i < len(s.beamSinks) && s.beams.samples > 0; i++ {
		s.fail(s.beamSinks[i].put(s.beams))
	}
	s.beams.reset()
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
	s.watch.charge(&s.watch.Summing)
	defer s.watch.charge(&s.watch.Storing)
	if s.options.Integrated != nil {
		s.options.Integrated(integration)
	}
	for _, sink := range s.visibilitySinks {
		s.fail(sink.put(integration))
	}
}

// fail keeps the first error, if this is one.
func (s *Stage) fail(err error) {
	if s.err != nil || err == nil {
		return
	}
	s.err = err
	if s.options.Failed != nil {
		s.options.Failed(err)
	}
}
