package steering_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/skyledger/skyledger/internal/steering"
)

// One node plans, one hears in time, one is cut off for a while, and a spare comes at the end of that.
func TestNodesAgreeOnceTheyHaveHeardTheSameChanges(t *testing.T) {
	const cut, back, end = 10, 40, 80
	for seed := range uint64(200) {
		random, o := rand.New(rand.NewPCG(seed, 9)), options(t)
		planner, absent, spare := steering.New(o), steering.New(o), steering.New(o)
		follow := func(s *steering.Steering, changes ...steering.Change) (anyLate bool) {
			for _, c := range changes {
				_, late, err := s.Follow(c)
				if anyLate = anyLate || late; err != nil {
					t.Fatal(err)
				}
			}
			return anyLate
		}
		var log, missed []steering.Change
		for step := range int64(end) {
			if step == back {
				slices.SortStableFunc(missed, func(a, b steering.Change) int { return a.At.Compare(b.At) })
				if follow(absent, missed...); follow(spare, log...) {
					t.Fatalf("seed %d: a change is late for a node that has not begun", seed)
				}
			}
			want, got := observe(planner, step), observe(absent, step)
			if step >= back && observe(spare, step) != want || (step <= cut || step >= back) && got != want {
				t.Fatalf("seed %d, step %d: the planner has %+v, the node that was cut off %+v and the spare %+v", seed, step,
					want, got, observe(spare, step))
			}
			if step >= back || random.IntN(3) > 0 {
				continue
			}
			c, _ := randomChange(random)
			c.At = o.Observation.Rate.Time(origin + o.Observation.Timeline.First(step+1) + random.Int64N(8000))
			c, _, err := planner.Plan(c)
			if err != nil || follow(planner, c) {
				t.Fatalf("seed %d: %+v is late, or %v", seed, c, err)
			}
			if log = append(log, c); step < cut {
				follow(absent, c)
			} else {
				missed = append(missed, c)
			}
		}
	}
}
