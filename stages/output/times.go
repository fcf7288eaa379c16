package output

import "time"

// Times say where the stage's time went, by the clock. They leave out the wait after the last product, in which the
// stages upstream close.
type Times struct {
	Waiting time.Duration // for a product
	Summing time.Duration // adding, normalising and joining products, and recording them in the ledger
	Storing time.Duration // in the sinks
}

// Times may be called once Run has returned.
func (s *Stage) Times() Times { return s.watch.Times }

type stopwatch struct {
	Times
	since time.Time
}

func (w *stopwatch) start() { w.since = time.Now() }

// charge adds the time since the last start or charge to one of the times.
func (w *stopwatch) charge(to *time.Duration) {
	now := time.Now()
	*to, w.since = *to+now.Sub(w.since), now
}
