package gpu

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

func TestBlocksWithoutWorkKeepTheirPlaceAndReachNoWorker(t *testing.T) {
	simulate(t, func(r *rig) {
		r.pace = 0
		r.prepare = func(b *stages.Block) {
			b.Record.Outcome = []flagging.Outcome{"", flagging.Empty, flagging.Skipped}[b.Step%3]
		}
		r.expect(nil)
		for n, record := range r.records {
			if (record.Attempts == 1) != (n%3 == 0) {
				r.Errorf("%+v", record)
			}
		}
	})
}

func TestALostBlockIsChargedOnlyWhatNoEarlierCauseClaimed(t *testing.T) {
	simulate(t, func(r *rig) {
		missing := flagging.Flag{Station: 1, Cause: flagging.Missing, Samples: 30,
			Ranges: []flagging.Range{{From: 0, To: 10}, {From: 50, To: 70}}}
		r.Retries, r.prepare = 0, func(b *stages.Block) { b.Record.Flags = []flagging.Flag{missing} }
		r.failBlock(2, fault(kernels.ClassProcess))
		r.expect([]int64{2}, actionReplace)
		want := []flagging.Flag{missing,
			{Station: 0, Cause: flagging.GPU, Samples: 100, Ranges: []flagging.Range{{From: 0, To: 100}}},
			{Station: 1, Cause: flagging.GPU, Samples: 70, Ranges: []flagging.Range{{From: 10, To: 50}, {From: 70, To: 100}}}}
		if got := r.records[2].Flags; !reflect.DeepEqual(got, want) {
			r.Errorf("%+v", got)
		}
	})
}

func TestABlockThatExpiresWhileWaitingIsFlaggedOnTime(t *testing.T) {
	simulate(t, func(r *rig) {
		const patience = 200 * time.Millisecond // less than a cold start
		r.NoStandby, r.prepare = true, func(b *stages.Block) { b.Expires = time.Now().Add(patience) }
		r.failBlock(2, fault(kernels.ClassProcess))
		if r.expect([]int64{2}, actionReplace); r.left[2] != 3*r.pace+patience {
			r.Errorf("it left at %v", r.left[2])
		}
	})
}

func TestABlockThatFaultsTwiceIsSavedOnceAndHeldMeanwhile(t *testing.T) {
	simulate(t, func(r *rig) {
		var saved []int64
		r.Save = func(b *kernels.Block, info kernels.Info, f flagging.Fault) {
			time.Sleep(time.Minute)
			if saved = append(saved, b.Number); info.Device != "scripted" || f.Name != "SCRIPTED" {
				r.Errorf("saved with %+v and %+v", info, f)
			}
		}
		r.prepare = func(b *stages.Block) {
			release := b.Release
			b.Release = func() {
				if b.Step == 4 && saved == nil {
					r.Error("the frames were released before they were saved")
				}
				release()
			}
		}
		r.onBlock = func(_ *scripted, n int64) *kernels.Fault { return when(n == 4, fault(kernels.ClassProcess)) }
		r.expect([]int64{4}, actionReplace, actionReplace, actionReplace)
		if !slices.Equal(saved, []int64{4}) || r.left[11] > time.Minute {
			r.Errorf("saved %v, and the last block left at %v", saved, r.left[11])
		}
	})
}

func TestCancellingAtAnyMomentGivesEverythingBack(t *testing.T) {
	for after := time.Millisecond; after < 2*time.Second; after += 37 * time.Millisecond {
		simulate(t, func(r *rig) {
			ctx, cancel := context.WithTimeout(r.ctx, after)
			defer cancel()
			r.ctx, r.pace, r.blocks = ctx, 0, 1000
			r.failBlock(20, fault(kernels.ClassContext), fault(kernels.ClassKernel))
			if r.run(); !errors.Is(r.err, context.DeadlineExceeded) {
				r.Errorf("after %v: %v", after, r.err)
			}
		})
	}
}

// The rig checks order, values, balance, quarantine and buffers, and virtual time finds any deadlock.
func TestRandomFaultsLoseOnlyWhatTheRulesAllow(t *testing.T) {
	for seed := range uint64(600) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			simulate(t, func(r *rig) {
				random := rand.New(rand.NewPCG(seed, 1))
				r.blocks, r.buffers, r.Retries = 60, 1+random.IntN(ResultBuffers), random.IntN(5)
				r.OnLoss, r.NoStandby = []string{"cpu", "cpu", "flag", "stop"}[random.IntN(4)], random.IntN(3) == 0
				r.pace = time.Duration(random.IntN(3)) * 300 * time.Millisecond
				r.Drills = map[int64][]kernels.Drill{random.Int64N(60): {kernels.DrillHang, kernels.DrillInvalidHandle}}
				if seed%2 == 1 {
					r.Devices = []int{0, 1, 1, 2}[:2+random.IntN(3)]
					r.buffers = 1 + random.IntN(ResultBuffers*len(r.Devices))
					r.slowness = func(w *scripted) int { return 1 + w.setup.Device*int(seed%7) }
				}
				rate := random.Float64() / 2
				r.onOpen = func(w *scripted) *kernels.Fault {
					f := fault(kernels.Class(random.IntN(5)))
					if f.Class == kernels.ClassInstallation && (!w.onCard() || random.IntN(4) > 0) {
						f = hang()
					}
					return when(w.number > 1 && random.Float64() < rate, f)
				}
				r.onBlock = func(w *scripted, _ int64) *kernels.Fault { return r.onOpen(w) }
				r.run()
				if (r.err != nil) != slices.Contains(r.actions(), actionStop) {
					r.Errorf("error %v after %v", r.err, r.actions())
				}
				for _, record := range r.records {
					failed := 0
					for _, f := range r.faults {
						if slices.Contains(f.Blocks, record.Number) {
							failed++
						}
					}
					excused := failed > r.Retries || r.err != nil || slices.Contains(r.actions(), actionFlag)
					if record.Outcome == flagging.Done && failed != record.Attempts-1 ||
						record.Outcome == flagging.Lost && (failed != record.Attempts || !excused) {
						r.Errorf("%+v is in %d faults", record, failed)
					}
				}
			})
		})
	}
}

func TestStartAwaitsAStandbyOnlyWhileOneIsOnItsWay(t *testing.T) {
	const patience = 3 * time.Second
	for name, c := range map[string]struct {
		none  bool
		fault *kernels.Fault
		want  time.Duration
	}{
		"ready":    {want: 2 * openTime},
		"unwanted": {none: true, want: openTime},
		"failing":  {fault: fault(kernels.ClassResource), want: 2 * openTime},
		"silent":   {fault: hang(), want: openTime + patience},
	} {
		simulate(t, func(r *rig) {
			var took time.Duration
			began := time.Now()
			r.AwaitStandby, r.NoStandby, r.blocks, r.pace = patience, c.none, 1, 0
			r.onOpen = func(w *scripted) *kernels.Fault { return when(w.number > 1, c.fault) }
			r.prepare = func(*stages.Block) { took = time.Since(began) }
			if r.run(); r.err != nil || took != c.want || len(r.lost()) > 0 {
				r.Errorf("a standby that is %s: Start took %v, want %v; error %v", name, took, c.want, r.err)
			}
		})
	}
}
