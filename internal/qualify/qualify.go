// Package qualify measures the whole pipeline, from packets to files, against the requirements in
// docs/qualification.md. It makes its own packets and works out what must come of them without the pipeline's
// simulator, geometry or filter, so that no mistake can cancel itself.
package qualify

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/skyledger/skyledger/internal/engine"
	"github.com/skyledger/skyledger/kernels"
)

// MinChannels leaves room for the tones of the test signals.
const MinChannels = 16

// maxAtOnce bounds the recordings that lie on disk together.
const maxAtOnce = 4

// Options say what to qualify.
type Options struct {
	Backend                string
	Device, Channels, Taps int
	Progress               func(Check) // may be nil
}

// experiment measures some requirements. It returns its errors, and records what it measures in the check.
type experiment struct {
	name, title  string
	requirements []Requirement
	measure      func(ctx context.Context, b *bench, c *Check) error
}

func experiments() []experiment {
	return []experiment{response(), phase(), noise(), beamGain(), linearity(), timing(), slots(), side(), loss(), faults()}
}

// bench is the pipeline under test.
type bench struct {
	Options
	dir    string
	replay func(ctx context.Context, o engine.Options) (kernels.Info, error)
	busy   sync.Mutex // one run at a time: a card may allow no more
}

// startError means that nothing can be measured.
type startError struct{ error }

func (e startError) Unwrap() error { return e.error }

// Run measures every requirement. One that is not met is no error: see Report.Passed.
func Run(ctx context.Context, o Options) (*Report, error) {
	dir, err := os.MkdirTemp("", "skyledger-qualify-")
	if err != nil {
		return nil, fmt.Errorf("no folder for the test signals; set TMPDIR: %w", err)
	}
	defer os.RemoveAll(dir)
	return (&bench{Options: o, dir: dir, replay: replay}).run(ctx, experiments())
}

func (b *bench) run(ctx context.Context, all []experiment) (*Report, error) {
	began := time.Now()
	r := &Report{Version: ReportVersion, Time: began.UTC().Truncate(time.Second), Channels: b.Channels, Taps: b.Taps,
		Checks: make([]Check, len(all))}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxAtOnce))
	var telling sync.Mutex
	for i, e := range all {
		group.Go(func() error {
			c := &r.Checks[i]
			*c = Check{Name: e.name, Title: e.title, Requirements: slices.Clone(e.requirements), Plots: []Plot{}}
			err := e.measure(ctx, b, c)
			if errors.As(err, new(startError)) {
				return err
			} else if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			c.judge(err)
			if telling.Lock(); b.Progress != nil {
				b.Progress(*c)
			}
			telling.Unlock()
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	r.Backend, r.Device, r.Seconds = r.Checks[0].info.Backend, r.Checks[0].info.Device, time.Since(began).Seconds()
	r.Passed = !slices.ContainsFunc(r.Checks, func(c Check) bool { return !c.Passed })
	return r, nil
}

// replay does what pipeline replay does.
func replay(ctx context.Context, o engine.Options) (kernels.Info, error) {
	r, err := engine.OpenReplay(ctx, o)
	if err != nil {
		return kernels.Info{}, startError{err}
	}
	info := r.Status().Info
	return info, r.Run(ctx)
}

// window is the samples that a spectrum is made from.
func (b *bench) window() int { return b.Channels * b.Taps }

// span is the fewest samples that hold so many, and are whole samples of a beam.
func (b *bench) span(samples int) int { return roundUp(samples, beamSpectra*b.Channels) }

func roundUp(n, step int) int { return (n + step - 1) / step * step }
