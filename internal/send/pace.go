package send

import (
	"context"
	"time"

	"golang.org/x/sys/unix"
)

const (
	catchUp  = 1.5 // times the set speed, after a stall
	longWait = 20 * time.Millisecond
)

// pacer says when each burst may go: on schedule, or when late, as soon as a receiver can be expected to take it.
type pacer struct {
	slack    time.Duration // of bursts that may go back to back
	earliest time.Duration
	behind   time.Duration // the most so far
}

// schedule returns when to send a burst of some length that is due. All times count from the start.
func (p *pacer) schedule(now, due, length time.Duration) time.Duration {
	p.earliest = max(p.earliest+time.Duration(float64(length)/catchUp), max(now, due)-p.slack)
	at := max(now, due, p.earliest)
	p.behind = max(p.behind, at-due)
	return at
}

// sleep is finer than the runtime's timers, which round up to a millisecond. It may end early.
func sleep(ctx context.Context, d time.Duration) {
	switch {
	case d > longWait:
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	case d > 0:
		length := unix.NsecToTimespec(int64(d))
		_ = unix.Nanosleep(&length, nil)
	}
}
