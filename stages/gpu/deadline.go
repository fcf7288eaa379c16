package gpu

import (
	"fmt"
	"time"

	"github.com/skyledger/skyledger/kernels"
)

const (
	// reapTimeout is many times what the driver needs to clean up after a worker.
	reapTimeout = 20 * time.Second

	// drillDeadline ends a drill's hang well before it ends by itself, however long real blocks may take.
	drillDeadline = kernels.HangDuration / 2
)

// startTimeout allows for compiling the kernels on a busy machine, and for pinning at a twentieth of its speed.
func startTimeout(sharedBytes int) time.Duration {
	return time.Minute + time.Duration(sharedBytes>>30)*time.Second
}

// blockDeadline is how long a block may take: its work at a small fraction of the slowest hardware's speed. It
// doubles with each attempt, so that a backend which is only slow loses nothing.
func (s *Stage) blockDeadline(backend string, attempts int) time.Duration {
	deadline := s.o.Deadline
	if deadline == 0 {
		operations, bytes := s.o.Plan.Work()
		seconds := 2 + bytes/1e9 + operations/1e12
		if backend == backendCPU {
			seconds = 10 + operations/5e8
		}
		deadline = time.Duration(seconds * float64(time.Second))
	}
	return deadline << min(attempts-1, 4)
}

// allowForSuspension restarts the workers' clocks if this process woke far too late. Their replies may still be
// in the sockets, and every deadline looks missed.
func (s *Stage) allowForSuspension(now time.Time) {
	if !s.wake.IsZero() && now.Sub(s.wake) > time.Second {
		for _, m := range s.members {
			m.progress = now
		}
	}
}

// watch fails the workers that are overdue. A hung kernel gives no error, so only this process can tell.
func (s *Stage) watch(due *agenda) {
	for _, m := range s.members {
		switch {
		case m.state == opening && due.reached(m.progress.Add(s.o.startTimeout)):
			s.fail(m, &kernels.Fault{Name: "WORKER_HUNG",
				Message: fmt.Sprintf("the worker was not ready after %v", s.o.startTimeout)})
			due.next = due.now
		case m.state == dying && due.reached(m.progress.Add(reapTimeout)):
			m.state, due.next = stuck, due.now
			s.wedged(m)
		}
	}
	for _, c := range s.serving() {
		s.watchBlocks(c.active, due)
	}
}

func (s *Stage) watchBlocks(m *member, due *agenda) {
	running := s.running(m)
	if len(running) == 0 {
		return
	}
	since, allowed := m.progress, s.blockDeadline(m.setup.Backend, running[0].attempts())
	if m.drill != nil && m.drill.kind == kernels.DrillHang && allowed > drillDeadline {
		since, allowed = m.drill.time, drillDeadline
	}
	if due.reached(since.Add(allowed)) {
		s.fail(m, &kernels.Fault{Class: kernels.ClassKernel, Name: "WORKER_HUNG",
			Message: fmt.Sprintf("block %d was not done after %v", running[0].number(), allowed.Round(time.Millisecond))})
		due.next = due.now
	}
}
