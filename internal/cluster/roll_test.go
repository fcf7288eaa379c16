package cluster

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
)

func TestATaskIsHopelessOnlyOnceEveryWorkerHasFailedIt(t *testing.T) {
	r, task := newRoll(zap.NewNop(), 0), Task{To: 4}
	r.keep([]Task{task})
	r.call(map[string]bool{"bad": true, "busy": true})
	for range 20 {
		r.hear(report{Kind: taken, Worker: "bad", Task: task.Name()})
		r.hear(report{Kind: failed, Worker: "bad", Task: task.Name(), Message: "no card"})
	}
	if why := r.hopeless(task.Name()); why != "" {
		t.Errorf("given up while a worker has not tried it: %s", why)
	}
	r.call(map[string]bool{"bad": true})
	if why := r.hopeless(task.Name()); !strings.Contains(why, "no card") {
		t.Errorf("%q, after that worker has left", why)
	}
}

func TestABrokenWorkerThatComesFirstCostsNoData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, task := newRoll(zap.NewNop(), 15*time.Second), Task{To: 4}
		r.keep([]Task{task})
		time.Sleep(time.Hour) // as in a batch system's queue
		for second := range 16 {
			r.hear(report{Kind: taken, Worker: "bad", Task: task.Name()})
			r.hear(report{Kind: failed, Worker: "bad", Task: task.Name(), Message: "no card"})
			if why := r.hopeless(task.Name()); (why != "") != (second == 15) {
				t.Fatalf("after %d s: %q", second, why)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestATaskThatKillsItsWorkersIsHopelessAndOneThatIsHandedBackIsNot(t *testing.T) {
	r, poison, returning := newRoll(zap.NewNop(), 0), Task{To: 4}, Task{To: 4, Lane: 1}
	r.keep([]Task{poison, returning})
	for deaths := range enoughSilences + 1 {
		r.hear(report{Kind: taken, Worker: "w", Task: poison.Name()})
		r.hear(report{Kind: taken, Worker: "w", Task: returning.Name()})
		r.hear(report{Kind: returned, Worker: "w", Task: returning.Name()})
		if got := r.hopeless(poison.Name()); (got != "") != (deaths == enoughSilences) || r.hopeless(returning.Name()) != "" {
			t.Fatalf("after %d deaths: %q and %q", deaths, got, r.hopeless(returning.Name()))
		}
	}
}

func TestRefusalsEndAJobOnlyWhileNoWorkerTakesIt(t *testing.T) {
	r := newRoll(zap.NewNop(), 0)
	refuse := func(times int, workers ...string) string {
		for range times {
			for _, worker := range workers {
				r.hear(report{Kind: refused, Worker: worker, Message: "another version"})
			}
		}
		return r.impasse
	}
	if why := refuse(enoughRefusals-1, "a", "b", "c"); why != "" {
		t.Errorf("it ends before the workers have looked again: %s", why)
	}
	r.call(map[string]bool{"willing": true})
	if why := refuse(10, "a"); why != "" {
		t.Errorf("it ends while a worker takes it: %s", why)
	}
	r.call(nil)
	if why := refuse(enoughRefusals-1, "a"); why != "" {
		t.Errorf("refusals from before that worker left are counted: %s", why)
	}
	if why := refuse(1, "a"); !strings.Contains(why, "another version") {
		t.Errorf("%q, when all have kept refusing it", why)
	}
}

func TestAJobOfAnotherCommitIsRefusedWhereBothAreKnown(t *testing.T) {
	for _, c := range []struct {
		job, worker string
		refused     bool
	}{{"a", "a", false}, {"a", "b", true}, {"", "b", false}, {"a", "", false}} {
		if err := (Job{Protocol: Protocol, Build: c.job, Timeout: time.Minute}).compatible(c.worker); (err != nil) != c.refused {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
