package ingest

import (
	"sync"
	"time"
)

// Times say where a replay's time went, by the clock.
type Times struct {
	Opening time.Duration // in Open, which reads the first packets
	Reading time.Duration // packets into the ring, on all cores
	Sealing time.Duration // making masks, delays and accounts, on one; with ByLane this overlaps the others
	Waiting time.Duration // for room in the ring, or for the next stage to take a block

	Held time.Duration // the next stage had at least one block; this overlaps the others
}

// Times may be called once Run has returned and all blocks have been released.
func (r *Replay) Times() Times { return r.watch.Times }

type stopwatch struct {
	Times
	since time.Time

	mutex     sync.Mutex // for Held and these
	blocks    int
	heldSince time.Time
}

// charge adds the time since the last charge to one of the times.
func (w *stopwatch) charge(to *time.Duration) {
	now := time.Now()
	*to, w.since = *to+now.Sub(w.since), now
}

// hold changes the number of blocks that the next stage has, and returns it. It is safe for concurrent use.
func (w *stopwatch) hold(change int) int {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	now := time.Now()
	if w.blocks > 0 {
		w.Held += now.Sub(w.heldSince)
	}
	w.blocks, w.heldSince = w.blocks+change, now
	return w.blocks
}
