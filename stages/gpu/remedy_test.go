package gpu

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels"
)

func TestTheCheapestRemedyComesFirstAndEscalates(t *testing.T) {
	resource, context := fault(kernels.ClassResource), fault(kernels.ClassContext)
	for name, c := range map[string]struct {
		faults          []*kernels.Fault
		actions         []string
		batch, rebuilds int
	}{
		"resource": {[]*kernels.Fault{resource}, []string{actionRetry}, 4, 0},
		"resource again": {[]*kernels.Fault{resource, resource, resource},
			[]string{actionRetry, actionRebuild, actionReplace}, 4, 1},
		"context":       {[]*kernels.Fault{context}, []string{actionRebuild}, 0, 1},
		"context again": {[]*kernels.Fault{context, context}, []string{actionRebuild, actionReplace}, 0, 1},
		"process":       {[]*kernels.Fault{fault(kernels.ClassProcess)}, []string{actionReplace}, 0, 0},
		"kernel":        {[]*kernels.Fault{fault(kernels.ClassKernel)}, []string{actionReplace}, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.NoStandby, r.Retries = true, 3
				r.failBlock(3, c.faults...)
				r.expect(nil, c.actions...)
				if w := r.workers[0]; w.setup.MaxBatch != c.batch || w.rebuilds != c.rebuilds {
					r.Errorf("batch %d after %d rebuilds", w.setup.MaxBatch, w.rebuilds)
				}
				if f := r.faults[0]; f.Code != 700 || f.Name != "SCRIPTED" || f.Call != "cuCall" || f.Kernel != "k" ||
					f.Device != "scripted" || f.Generation != 1 || !slices.Equal(f.Blocks, []int64{3}) || f.Injected {
					r.Errorf("the ledger has %+v", f)
				}
			})
		})
	}
}

func TestAStandbyTakesOverAtOnceAndAColdStartWaitsForTheReaping(t *testing.T) {
	for _, class := range []kernels.Class{kernels.ClassKernel, kernels.ClassContext} {
		for _, cold := range []bool{false, true} {
			simulate(t, func(r *rig) {
				r.NoStandby = cold
				r.failBlock(3, fault(class))
				r.run()
				want := 2 * blockTime
				if cold {
					want += openTime
				}
				if cold && class == kernels.ClassKernel {
					want += reapTime
				}
				if len(r.faults) != 1 || r.faults[0].Outage != want {
					r.Errorf("class %d, cold %v: %+v, want an outage of %v", class, cold, r.faults, want)
				}
			})
		}
	}
}

func TestADeathIsRecordedWithItsCauseWhichNoBlockWaitsFor(t *testing.T) {
	for _, stuck := range []bool{false, true} {
		simulate(t, func(r *rig) {
			r.blocks = 30
			r.onBlock = func(w *scripted, n int64) *kernels.Fault {
				w.unkillable = stuck && w.number == 1
				return when(w.number == 1 && n == 3, &kernels.Fault{Name: worker.Died, Message: "died"})
			}
			r.expect(nil, actionReplace)
			if f := r.faults[0]; f.Outage != 2*blockTime || (f.Message == "reaped") == stuck {
				r.Errorf("stuck %v: %+v", stuck, f)
			}
		})
	}
}

func TestANewStandbyLeavesTheDriverToARetry(t *testing.T) {
	simulate(t, func(r *rig) {
		r.failBlock(3, fault(kernels.ClassProcess), fault(kernels.ClassProcess)) // the second replacement starts cold
		r.expect(nil, actionReplace, actionReplace)
		last := r.faults[1]
		if done := last.Time.Add(last.Outage - blockTime); len(r.workers) != 4 || r.workers[3].born.Before(done) {
			r.Errorf("%d workers, of which the last began before %v", len(r.workers), done)
		}
	})
}

func TestTheDeadlineCatchesAHangAndDoubles(t *testing.T) {
	simulate(t, func(r *rig) {
		r.Options.Deadline = 3 * time.Second
		r.failBlock(11, hang(), hang())
		r.expect(nil, actionReplace, actionPortable)
		if got := r.faults[1].Time.Sub(r.faults[0].Time); r.faults[0].Name != "WORKER_HUNG" || got != 2*r.Options.Deadline {
			r.Errorf("%s, and the second deadline was %v", r.faults[0].Name, got)
		}
	})
}

func TestTimeInWhichTheStageWasSuspendedCountsAgainstNoWorker(t *testing.T) {
	simulate(t, func(r *rig) {
		r.pace, r.stall, r.Options.Deadline, r.Retries = 0, time.Hour, 3*time.Second, 0
		r.onBlock = func(_ *scripted, n int64) *kernels.Fault {
			return map[int64]*kernels.Fault{3: fault(kernels.ClassProcess), 5: hang()}[n]
		}
		r.expect([]int64{3, 5}, actionReplace, actionReplace)
		if got := r.faults[1].Time.Sub(r.faults[0].Time); got < r.stall+r.Options.Deadline {
			r.Errorf("the hang was declared after %v", got)
		}
	})
}

func TestAWorkerThatHangsWhileOpeningIsReplaced(t *testing.T) {
	simulate(t, func(r *rig) {
		r.onOpen = func(w *scripted) *kernels.Fault { return when(w.number == 1, hang()) }
		r.expect(nil, actionReplace)
	})
}

func when(condition bool, f *kernels.Fault) *kernels.Fault {
	if condition {
		return f
	}
	return nil
}

func TestRestartsBackOffAndABackendThatNeverStartsIsRefused(t *testing.T) {
	simulate(t, func(r *rig) {
		var tries []time.Duration
		began := time.Now()
		r.onSpawn = func() error {
			tries = append(tries, time.Since(began))
			return errors.New("too many processes")
		}
		r.run()
		want := []time.Duration{0, 0, 100 * time.Millisecond, 300 * time.Millisecond}
		if r.err == nil || !strings.Contains(r.err.Error(), "too many processes") || !slices.Equal(tries, want) {
			r.Errorf("%v after tries at %v", r.err, tries)
		}
	})
}

func TestARunEndsWhenNoWorkerStartsAnyMore(t *testing.T) {
	simulate(t, func(r *rig) {
		r.NoStandby = true
		r.failBlock(3, fault(kernels.ClassProcess))
		r.onOpen = func(w *scripted) *kernels.Fault { return when(w.number > 1, fault(kernels.ClassProcess)) }
		if r.run(); r.err == nil || !slices.Contains(r.actions(), actionCPU) || !slices.Contains(r.actions(), actionStop) {
			r.Errorf("%v after %v", r.err, r.actions())
		}
	})
}

func TestOnlyAutoTakesTheCPUAtStart(t *testing.T) {
	for _, c := range []struct{ backend, name, event string }{
		{"auto", "NO_DRIVER", "no_gpu"}, {"auto", "CARD_UNSUPPORTED", "gpu_unusable"}, {"cuda", "NO_DRIVER", ""},
	} {
		simulate(t, func(r *rig) {
			r.Backend = c.backend
			r.onOpen = func(w *scripted) *kernels.Fault {
				return when(w.onCard(), &kernels.Fault{Class: kernels.ClassInstallation, Name: c.name, Message: "remedy"})
			}
			if c.event == "" {
				if r.run(); r.err == nil || !strings.Contains(r.err.Error(), "remedy") || len(r.workers) != 1 {
					r.Errorf("%v after %d workers", r.err, len(r.workers))
				}
			} else if r.expect(nil); len(r.noted(c.event)) != 1 || r.records[0].Backend != backendCPU {
				r.Errorf("%+v: events %v", c, r.events)
			} else if strings.Contains(fmt.Sprint(r.events), "remedy") != (c.event == "gpu_unusable") {
				r.Errorf("only a card that is there needs a remedy: %v", r.events)
			}
		})
	}
}

func TestStandbysThatKeepFailingBackOff(t *testing.T) {
	for _, whenReady := range []bool{false, true} {
		simulate(t, func(r *rig) {
			r.blocks = 120
			r.onOpen = func(w *scripted) *kernels.Fault {
				if w.number > 1 {
					w.lifetime = time.Millisecond
				}
				return when(w.number > 1 && !whenReady, fault(kernels.ClassResource))
			}
			r.run()
			// Waits of 1, 2 ... 32 s leave room for seven standbys in two minutes.
			if len(r.workers) != 8 || r.lost() != nil || whenReady != (len(r.faults) == 7) ||
				whenReady == (len(r.noted("no_standby")) == 1) {
				r.Errorf("%d workers, actions %v, events %v", len(r.workers), r.actions(), r.events)
			}
		})
	}
}

func TestPortableKernelsReplaceTunedOnesThatFail(t *testing.T) {
	bad := fault(kernels.ClassKernel)
	for name, script := range map[string]func(*rig){
		"self-test": func(r *rig) {
			r.onOpen = func(w *scripted) *kernels.Fault { return when(!w.setup.Portable, bad) }
			r.expect(nil, actionPortable)
		},
		"in a row": func(r *rig) {
			r.onBlock = func(w *scripted, _ int64) *kernels.Fault { return when(!w.setup.Portable, bad) }
			r.expect(nil, actionReplace, actionPortable)
		},
		"now and then": func(r *rig) {
			calls := 0
			r.onBlock = func(w *scripted, _ int64) *kernels.Fault {
				calls++
				return when(calls%2 == 0 && !w.setup.Portable, bad)
			}
			r.expect(nil, actionReplace, actionReplace, actionReplace, actionReplace, actionPortable)
		},
	} {
		t.Run(name, func(t *testing.T) { simulate(t, script) })
	}
}

// breakCard makes the card fail every block and every start during spans of seconds, [from, to).
func (r *rig) breakCard(spans ...[2]float64) {
	began := time.Now()
	r.onOpen = func(w *scripted) *kernels.Fault {
		now := time.Since(began).Seconds()
		broken := slices.ContainsFunc(spans, func(s [2]float64) bool { return s[0] <= now && now < s[1] })
		return when(broken && w.onCard(), fault(kernels.ClassProcess))
	}
	r.onBlock = func(w *scripted, _ int64) *kernels.Fault { return r.onOpen(w) }
}

func TestALostCardFollowsThePolicy(t *testing.T) {
	for policy, action := range map[string]string{"cpu": actionCPU, "flag": actionFlag, "stop": actionStop} {
		simulate(t, func(r *rig) {
			r.OnLoss, r.blocks = policy, 60
			r.breakCard([2]float64{3, 20})
			r.run()
			if !slices.Equal(r.actions(), []string{actionReplace, actionReplace, actionReplace, action}) ||
				(r.err != nil) != (policy == "stop") || (r.lost() == nil) != (policy == "cpu") {
				r.Fatalf("%s: error %v, actions %v, lost %v", policy, r.err, r.actions(), r.lost())
			}
			if policy == "stop" {
				return
			}
			// The probe after 10 s fails, and the one 20 s later does not.
			away := r.noted("card_restored")[0].Sub(r.noted("card_set_aside")[0])
			if away != 3*firstProbe+2*openTime || r.records[59].Backend != backendCUDA ||
				(r.records[10].Backend == backendCPU) != (policy == "cpu") {
				r.Errorf("%s: away for %v, records %+v", policy, away, r.records)
			}
		})
	}
}

func TestProbesStartAfreshOnceTheCardHasWorked(t *testing.T) {
	simulate(t, func(r *rig) {
		r.NoStandby, r.blocks = true, 150
		r.breakCard([2]float64{3, 50}, [2]float64{100, 105})
		r.run()
		aside, back := r.noted("card_set_aside"), r.noted("card_restored")
		if len(back) != 2 || back[1].Sub(aside[1]) != firstProbe+openTime || r.lost() != nil {
			r.Errorf("set aside at %v, back at %v, lost %v", aside, back, r.lost())
		}
	})
}

func TestACardThatPassesSelfTestsAndFailsBlocksLosesNothing(t *testing.T) {
	simulate(t, func(r *rig) {
		r.pace, r.blocks = 0, 5000
		r.onBlock = func(w *scripted, n int64) *kernels.Fault {
			return when(w.onCard() && n > 2, fault(kernels.ClassProcess))
		}
		// Each return costs one fault, after 10 and 20 s.
		r.expect(nil, actionReplace, actionReplace, actionReplace, actionCPU, actionCPU, actionCPU)
	})
}

func TestABlockThatKillsEveryWorkerSparesItsNeighbours(t *testing.T) {
	for _, policy := range []string{"flag", "stop"} {
		for _, retries := range []int{0, 1, 2, 8} {
			for _, buffers := range []int{1, 2, ResultBuffers} {
				simulate(t, func(r *rig) {
					r.pace, r.Retries, r.OnLoss, r.buffers = 0, retries, policy, buffers
					r.onBlock = func(_ *scripted, n int64) *kernels.Fault { return when(n == 5, fault(kernels.ClassProcess)) }
					r.expect([]int64{5}, slices.Repeat([]string{actionReplace}, retries+1)...)
				})
			}
		}
	}
}

func TestDrillsNeverCountAgainstTheCardOrItsKernels(t *testing.T) {
	kinds := []kernels.Drill{kernels.DrillTrap, kernels.DrillIllegalAddress, kernels.DrillHang, kernels.DrillCrash,
		kernels.DrillOutOfMemory, kernels.DrillInvalidHandle}
	for _, exclusive := range []bool{false, true} {
		simulate(t, func(r *rig) {
			r.pace, r.blocks, r.OnLoss, r.Drills = 0, 60, "stop", map[int64][]kernels.Drill{99: {kernels.DrillTrap}}
			for n := range int64(r.blocks) {
				r.Drills[n] = []kernels.Drill{kinds[n%6], kinds[n/6%6]}
			}
			r.onOpen = func(w *scripted) *kernels.Fault {
				shared := slices.ContainsFunc(r.workers[:w.number-1], func(o *scripted) bool { return !o.reaped })
				return when(exclusive && shared, fault(kernels.ClassResource))
			}
			r.run()
			if r.err != nil || r.lost() != nil || len(r.faults) != 120 || len(r.noted("drill_unfired")) != 1 {
				r.Fatalf("error %v, lost %v, %d faults, events %v", r.err, r.lost(), len(r.faults), r.events)
			}
			for _, f := range r.faults {
				if w := r.workers[f.Generation-1]; !f.Injected || w.setup.Portable || w.setup.MaxBatch != 0 {
					r.Fatalf("%+v in a worker with %+v", f, w.setup)
				}
			}
		})
	}
}

func TestAStuckWorkerNeverHangsTheRun(t *testing.T) {
	for _, buffers := range []int{1, 2, 3, 4, ResultBuffers} {
		for _, retries := range []int{0, 2} {
			simulate(t, func(r *rig) {
				r.buffers, r.Retries, r.blocks = buffers, retries, 40
				r.onBlock = func(w *scripted, n int64) *kernels.Fault {
					w.unkillable = w.number == 1
					return when(w.unkillable && n == 3, hang())
				}
				r.run()
				holdsAll := len(r.writers) == buffers
				if (r.err != nil) != holdsAll || len(r.noted("worker_stuck")) == 0 || !holdsAll && len(r.lost()) > 1 {
					r.Errorf("%d buffers: error %v, lost %v, events %v", buffers, r.err, r.lost(), r.events)
				}
			})
		}
	}
}

func TestTheCPUDoesNotWaitForACardsWorkerToEnd(t *testing.T) {
	simulate(t, func(r *rig) {
		r.onBlock = func(w *scripted, _ int64) *kernels.Fault {
			w.unkillable = w.onCard()
			return when(w.onCard(), fault(kernels.ClassInstallation))
		}
		if r.expect(nil, actionCPU); r.faults[0].Outage != openTime+2*blockTime {
			r.Errorf("an outage of %v", r.faults[0].Outage)
		}
	})
}
