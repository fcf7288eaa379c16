package gpu

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

func (r *rig) useCards(devices ...int) { r.Devices, r.buffers = devices, ResultBuffers*len(devices) }

// breakCards makes each card fail every block and every start during its span of seconds, [from, to).
func (r *rig) breakCards(spans map[int][2]float64) {
	began := time.Now()
	r.onOpen = func(w *scripted) *kernels.Fault {
		now, span := time.Since(began).Seconds(), spans[w.setup.Device]
		return when(w.onCard() && span[0] <= now && now < span[1], fault(kernels.ClassProcess))
	}
	r.onBlock = func(w *scripted, _ int64) *kernels.Fault { return r.onOpen(w) }
}

func (r *rig) usedCPU() bool {
	return slices.ContainsFunc(r.records, func(b flagging.Block) bool { return b.Backend == backendCPU })
}

func (r *rig) said(kind string) (messages []string) {
	for _, e := range r.events {
		if e.Kind == kind {
			messages = append(messages, e.Message)
		}
	}
	return messages
}

func TestCardsShareTheWorkByTheirSpeed(t *testing.T) {
	for _, slowness := range [][]int{{1, 1}, {1, 1, 1, 1}, {1, 2}, {3, 1}, {1, 2, 4}, {5, 1}, {1, 10}, {100, 1}} {
		simulate(t, func(r *rig) {
			r.useCards([]int{0, 1, 2, 3}[:len(slowness)]...)
			r.pace, r.blocks, r.slowness = 0, 2000, func(w *scripted) int { return slowness[w.setup.Device] }
			r.expect(nil)
			for _, card := range r.cards {
				named := slices.DeleteFunc(slices.Clone(r.records), func(b flagging.Block) bool { return b.Card != card.Name })
				if int64(len(named)) != card.Blocks {
					r.Errorf("%d records name %+v", len(named), card)
				}
			}
			speed := 0.0 // of all together, in blocks for each blockTime
			for _, s := range slowness {
				speed += 1 / float64(s)
			}
			// A card that is too slow for the queue's length adds nothing, and timing it again costs 1 part in 32.
			efficiency := float64(r.blocks) / speed * blockTime.Seconds() / r.left[r.blocks-1].Seconds()
			if efficiency < 0.88 || efficiency < 0.97 && slices.Max(slowness) <= 5 {
				r.Errorf("slowness %v: %.3f of the cards' speed, with %+v", slowness, efficiency, r.cards)
			}
		})
	}
}

func TestACardThatWasSlowForAMomentGetsItsShareAgain(t *testing.T) {
	simulate(t, func(r *rig) {
		r.useCards(0, 1)
		began := time.Now()
		r.pace, r.blocks = 0, 10000
		r.slowness = func(w *scripted) int {
			if w.setup.Device == 1 && time.Since(began) < time.Second {
				return 20
			}
			return 1
		}
		if r.expect(nil); r.cards[1].Blocks < 4500 {
			r.Errorf("%+v", r.cards)
		}
	})
}

func TestAFailingCardsWorkGoesToTheOthersAndItReturns(t *testing.T) {
	for _, policy := range []string{"cpu", "flag", "stop"} {
		for _, pace := range []time.Duration{0, 100 * time.Millisecond} {
			simulate(t, func(r *rig) {
				r.useCards(0, 1)
				r.OnLoss, r.Retries, r.pace, r.blocks = policy, 1, pace, int(45*time.Second/max(pace, blockTime))
				r.breakCards(map[int][2]float64{1: {3, 20}})
				r.expect(nil, actionReplace, actionReplace, actionReplace, actionShare)
				back := r.said("card_restored")
				if r.usedCPU() || len(back) != 1 || !strings.HasPrefix(back[0], "card 1: ") ||
					r.faults[0].Device != "card 1: scripted" || r.cards[0].Faults != 0 || r.cards[1].Faults != 4 ||
					r.faults[0].Outage == 0 || r.faults[3].Outage != 0 || // by then, only its starts fail

					r.cards[1].Aside || r.cards[0].Blocks+r.cards[1].Blocks != int64(r.blocks) {
					r.Errorf("%s at pace %v: %+v, events %v", policy, pace, r.cards, r.events)
				}
			})
		}
	}
}

func TestThePolicyAppliesOnlyWithoutAnyCardAndTheyReturnOneByOne(t *testing.T) {
	for policy, action := range map[string]string{"cpu": actionCPU, "flag": actionFlag, "stop": actionStop} {
		for _, pace := range []time.Duration{0, time.Second} {
			simulate(t, func(r *rig) {
				r.useCards(0, 1, 2)
				r.OnLoss, r.pace, r.blocks = policy, pace, 100
				if pace == 0 && policy == "cpu" {
					r.blocks = 12000
				} else if pace == 0 {
					r.blocks = 1000
				}
				r.breakCards(map[int][2]float64{0: {3, 50}, 1: {3, 10}, 2: {3, 25}})
				r.run()
				aside := slices.DeleteFunc(r.actions(), func(a string) bool { return a == actionReplace })
				if !slices.Equal(aside, []string{actionShare, actionShare, action}) || (r.err != nil) != (policy == "stop") ||
					(r.lost() == nil) != (policy == "cpu") || r.usedCPU() != (policy == "cpu") {
					r.Fatalf("%s at pace %v: error %v, actions %v, lost %v", policy, pace, r.err, r.actions(), r.lost())
				}
				if policy == "stop" || policy == "flag" && pace == 0 { // the run ends before any probe
					return
				}
				var order string
				for _, message := range r.said("card_restored") {
					order += message[len("card "):][:1]
				}
				if order != "120" || r.records[r.blocks/2].Backend != backendCUDA {
					r.Errorf("%s at pace %v: events %v", policy, pace, r.events)
				}
			})
		}
	}
}

func TestABlockThatKillsEveryWorkerCostsNoCardAndNoNeighbour(t *testing.T) {
	for _, retries := range []int{0, 1, 2, 8} {
		for _, pace := range []time.Duration{0, time.Second} {
			simulate(t, func(r *rig) {
				r.useCards(0, 1, 2)
				r.pace, r.blocks, r.Retries, r.OnLoss = pace, 60, retries, "stop"
				r.onBlock = func(_ *scripted, n int64) *kernels.Fault { return when(n == 25, fault(kernels.ClassProcess)) }
				r.expect([]int64{25}, slices.Repeat([]string{actionReplace}, retries+1)...)
			})
		}
	}
}

func TestAHungCardsOutageLastsUntilWorkIsDoneAgain(t *testing.T) {
	simulate(t, func(r *rig) {
		r.useCards(0, 1)
		r.pace, r.blocks, r.Options.Deadline = 0, 400, 3*time.Second
		r.failBlock(200, hang())
		if r.expect(nil, actionReplace); r.faults[0].Outage != r.Options.Deadline+blockTime {
			r.Errorf("%+v", r.faults[0])
		}
	})
}

func TestOnlyTheCardWhoseTunedKernelsFailTakesPortableOnes(t *testing.T) {
	simulate(t, func(r *rig) {
		r.useCards(0, 1)
		r.onOpen = func(w *scripted) *kernels.Fault {
			return when(w.setup.Device == 1 && !w.setup.Portable, fault(kernels.ClassKernel))
		}
		if r.expect(nil, actionPortable); !r.cards[0].Info.Tuned || r.cards[1].Info.Tuned {
			r.Errorf("%+v", r.cards)
		}
	})
}

func TestARunStartsWithTheCardsThatCan(t *testing.T) {
	absent := &kernels.Fault{Class: kernels.ClassInstallation, Name: "NO_DRIVER", Message: "absent"}
	full := &kernels.Fault{Class: kernels.ClassResource, Name: "FULL", Message: "full"}
	for _, c := range []struct {
		backend string
		faults  [2]*kernels.Fault
		want    string
	}{
		{"cuda", [2]*kernels.Fault{absent, nil}, "[backend card_set_aside] on cuda"},
		{"auto", [2]*kernels.Fault{nil, absent}, "[backend card_set_aside] on cuda"},
		{"auto", [2]*kernels.Fault{full, nil}, "[backend card_set_aside] on cuda"},
		{"auto", [2]*kernels.Fault{absent, absent}, "[backend no_gpu] on cpu"},
		{"cuda", [2]*kernels.Fault{absent, absent}, "card 4: the cuda backend cannot start: absent"},
		{"auto", [2]*kernels.Fault{absent, full}, "card 7: the cuda backend cannot start: full"},
		{"cpu", [2]*kernels.Fault{absent, absent}, "[backend backend] on cpu"},
	} {
		simulate(t, func(r *rig) {
			r.useCards(4, 7)
			r.Backend = c.backend
			r.onOpen = func(w *scripted) *kernels.Fault { return when(w.onCard(), c.faults[w.setup.Device/7]) }
			r.run()
			got := fmt.Sprint(r.err)
			if r.err == nil {
				var kinds []string
				for _, e := range r.events {
					if e.Kind != "card_work" {
						kinds = append(kinds, e.Kind)
					}
				}
				got = fmt.Sprint(slices.Sorted(slices.Values(kinds)), " on ", r.records[0].Backend)
			}
			if got != c.want || r.lost() != nil {
				r.Errorf("%s: got %q, want %q; lost %v", c.backend, got, c.want, r.lost())
			}
		})
	}
}

func TestASilentCardDelaysTheStartOnlyBriefly(t *testing.T) {
	simulate(t, func(r *rig) {
		r.useCards(0, 0, 1)
		var took time.Duration
		began := time.Now()
		r.blocks, r.pace, r.prepare = 1, 0, func(*stages.Block) { took = time.Since(began) }
		r.onOpen = func(w *scripted) *kernels.Fault { return when(w.setup.Device == 1, hang()) }
		if r.expect(nil); took != openTime+cardPatience || r.cards[1].Name != "0#2" {
			r.Errorf("Start took %v, with %+v", took, r.cards)
		}
	})
}
