package output

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

const stepTime = 120 * time.Millisecond // of a beam rig whose steps are integrations

// play sends the queued products to a live stage at their true rate, and checks that it never holds them up.
func (r *rig) play(t *testing.T, o Options, before func(step int64, s *Stage)) error {
	t.Helper()
	o.Observation, o.Live = r.Observation, true
	if o.Ledger == nil {
		o.Ledger = r
	}
	stage, in, done := New(o), make(chan *stages.Product), make(chan error)
	go func() { done <- stage.Run(t.Context(), in) }()
	for _, p := range r.products {
		if p.Record.Lane == 0 {
			time.Sleep(stepTime)
			synctest.Wait()
			before(p.Step, stage)
		}
		sent := time.Now()
		if in <- p; time.Since(sent) > 0 {
			t.Errorf("step %d waited %v", p.Step, time.Since(sent))
		}
	}
	close(in)
	err := <-done
	if r.held != 0 {
		t.Errorf("%d products were not released once", r.held)
	}
	return err
}

func steadyRig(steps int64) *beamRig {
	r := newBeamRig(30, 5, kernels.StokesI)
	for step := range steps {
		r.step(step, 1, flagging.Done, flagging.Done)
	}
	return r
}

// disk is a writer of integrations that does what it is told first, and counts the weight that it then stores.
type disk struct {
	before         func() error
	stored         []int64
	weight, writes int64
}

func (d *disk) Write(in *Integration) error {
	d.writes++
	if err := d.before(); err != nil {
		return err
	}
	d.stored = append(d.stored, in.Index)
	weights := make([]float32, 6*4)
	for subband := range in.Subbands() {
		in.Weights(subband, weights)
		d.weight += spectraIn(weights)
	}
	return nil
}

func (d *disk) Close() error { return nil }

func spectraIn(weights []float32) (total int64) {
	for _, weight := range weights {
		total += int64(30*weight + 0.5)
	}
	return total
}

// checkBalance demands that each integration is either stored or in exactly one loss, and that the weights add up.
func (r *rig) checkBalance(t *testing.T, output string, d *disk, integrations int) {
	t.Helper()
	seen, weight := slices.Clone(d.stored), d.weight
	for _, l := range r.losses {
		for first := l.First; l.Output == output && first < l.First+l.Samples; first += 120 {
			seen = append(seen, first/120)
		}
		if l.Output == output {
			weight += l.Weight
		}
	}
	slices.Sort(seen)
	expected, lost := r.total("visibilities")
	if len(seen) != integrations || len(slices.Compact(seen)) != integrations || weight != expected-lost {
		t.Errorf("%s accounts for the integrations %v, and a weight of %d out of %d",
			output, seen, weight, expected-lost)
	}
}

func TestASlowSinkHoldsUpNothingAndItsLossesAreExact(t *testing.T) {
	for _, queueBytes := range []int64{0, 20000} {
		synctest.Test(t, func(t *testing.T) {
			r, hooked, deepest := steadyRig(100), 0, SinkStats{}
			slow := &disk{before: func() error { time.Sleep(5 * stepTime / 2); return nil }}
			fast := &disk{before: func() error { return nil }}
			err := r.play(t, Options{
				Visibilities: []VisibilitySink{{"s", "slow", nil, slow}, {"f", "fast", nil, fast}},
				QueueBytes:   queueBytes, Integrated: func(*Integration) { hooked++ },
			}, func(_ int64, s *Stage) {
				if stats := s.Stats()[0]; stats.Depth > deepest.Depth {
					deepest = stats
				}
			})
			if err != nil || hooked != 100 || len(fast.stored) != 100 ||
				len(slow.stored) < 30 || len(slow.stored) > 50 {
				t.Fatalf("%v; %d hooked, %d and %d stored", err, hooked, len(fast.stored), len(slow.stored))
			}
			if deepest.Depth != deepest.Capacity || (deepest.Capacity == 1) != (queueBytes == 0) || len(r.events) > 4 {
				t.Errorf("at its deepest %+v; events %v", deepest, r.events)
			}
			r.checkBalance(t, "slow", slow, 100)
			r.checkBalance(t, "fast", fast, 100)
		})
	}
}

func TestAFailingSinkIsTriedEachSecondAndResumes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, failure := steadyRig(100), error(nil)
		d := &disk{before: func() error { return failure }}
		err := r.play(t, Options{Visibilities: []VisibilitySink{fake(d)}, QueueBytes: 1e6}, func(step int64, s *Stage) {
			if failure = nil; step >= 10 && step < 60 {
				failure = errors.New("full")
			}
			stats := s.Stats()[0]
			if step == 50 && (!stats.Failing || stats.Problem != "full" || time.Since(stats.LastWrite) != 41*stepTime ||
				stats.LostWeight == 0) || step == 90 && (stats.Failing || time.Since(stats.LastWrite) != stepTime) {
				t.Errorf("at step %d: %+v", step, stats)
			}
		})
		// It fails at 10, and then at every ninth, until 64.
		if err != nil || len(d.stored) != 46 || d.writes != 46+6 || len(r.losses) > 4 ||
			!slices.Equal(r.events, []string{"output_failed", "output_resumed"}) {
			t.Errorf("%v; %d writes stored %v; losses %+v; events %v", err, d.writes, d.stored, r.losses, r.events)
		}
		r.checkBalance(t, "fake", d, 100)
	})
}

func TestClosingGivesUpOnADiskThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, hang, began := steadyRig(20), make(chan struct{}), time.Now()
		d := &disk{before: func() error { <-hang; return errors.New("too late") }}
		err := r.play(t, Options{Visibilities: []VisibilitySink{fake(d)}, QueueBytes: 20000}, func(int64, *Stage) {})
		if err == nil || time.Since(began) != 20*stepTime+drainLimit {
			t.Errorf("%v, after %v", err, time.Since(began))
		}
		close(hang)
		synctest.Wait()
		r.checkBalance(t, "fake", d, 20)
	})
}

type hookedTape struct {
	beam.Writer
	before func() error
}

func (h hookedTape) Write(c beam.Chunk) error {
	if err := h.before(); err != nil {
		return err
	}
	return h.Writer.Write(c)
}

func TestBeamsResumeInNewPartsAtTheRightTime(t *testing.T) {
	for name, spoil := range map[string]func(part BeamPart, since time.Duration) error{
		"slow": func(BeamPart, time.Duration) error { time.Sleep(2 * stepTime); return nil },
		"one beam fails": func(part BeamPart, since time.Duration) error {
			if part.Pointing == 1 && part.Beam == 3 && since > time.Second && since < 4*time.Second {
				return errors.New("full")
			}
			return nil
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, began := steadyRig(50), time.Now()
			open := func(part BeamPart) (beam.Writer, error) {
				w, err := r.beams[0].Open(part)
				return hookedTape{w, func() error { return spoil(part, time.Since(began)) }}, err
			}
			must(t, r.play(t, Options{Beams: []BeamSink{{"tape", open}}, QueueBytes: 8000}, func(int64, *Stage) {}))
			var weight int64
			for key, tape := range r.tapes {
				all, lacks := r.checkTape(t, key, func(int, int64) bool { return false })
				if weight += all - lacks; tape.samples == 0 || tape.closed != 1 {
					t.Errorf("%s: part %v has %d samples, and was closed %d times",
						name, key, tape.samples, tape.closed)
				}
			}
			for _, l := range r.losses {
				weight += l.Weight
			}
			expected, lost := r.total("beams")
			if weight != expected-lost || len(r.tapes) < 8 || name != "slow" && len(r.tapes) != 8 {
				t.Errorf("%s: %d parts and the losses have %d of %d", name, len(r.tapes), weight, expected-lost)
			}
		})
	}
}
