package gpu

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
)

// The actions in the ledger's faults, cheapest first.
const (
	actionRetry    = "retry"
	actionRebuild  = "rebuild_context"
	actionReplace  = "replace_worker"
	actionPortable = "portable_kernels"
	actionShare    = "move_to_other_cards"
	actionCPU      = "move_to_cpu"
	actionFlag     = "flag"
	actionStop     = "stop"
	actionStandby  = "replace_standby"
)

const (
	// maxFailures in a row set a card aside. One bad block, with the default retries, causes one fewer.
	maxFailures = 4

	// Tuned kernels are dropped after this many faults in a row, or in a window.
	maxKernelRun, maxKernelFaults, kernelWindow = 2, 5, 10 * time.Minute

	firstProbe = 10 * time.Second
	maxWait    = 5 * time.Minute // between probes, and between tries for a standby
	maxBackoff = 10 * time.Second

	// A standby that lasted this long did not die of what the one before it did.
	steadyStandby = time.Minute
)

// health is what the stage has learnt of a card. Drills leave no mark on it.
type health struct {
	portable bool

	failures     int // since the last good block
	kernelRun    int // of those, the last so many were the kernels'
	kernelFaults []time.Time
	notBefore    time.Time // of the next start or block

	standbys, probes backoff
	cold             bool // the ledger has been told that there is no standby
}

// backoff spaces out the tries of something that keeps failing.
type backoff struct {
	failures int
	next     time.Time
}

func (b *backoff) postpone(first time.Duration) {
	b.next = time.Now().Add(doubled(first, b.failures, maxWait))
	b.failures++
}

// doubled is first × 2^n, up to a limit.
func doubled(first time.Duration, n int, limit time.Duration) time.Duration {
	return min(first<<min(n, 20), limit)
}

// fail deals with a worker's fault.
func (s *Stage) fail(m *member, fault *kernels.Fault) {
	c := m.card
	record := flagging.Fault{Time: time.Now(), Code: fault.Code, Name: fault.Name, Call: fault.Call, Kernel: fault.Kernel,
		Device: c.about(cmp.Or(m.info.Device, c.backend)), Generation: m.generation, Message: fault.Message}
	if m != c.active || m.spare {
		s.failSpare(m, record)
		return
	}
	if s.cpuMayStandIn(c, fault) {
		s.leaveOut(c, fault)
		return
	}

	began := m.progress
	for _, it := range s.running(m) {
		record.Blocks = append(record.Blocks, it.number())
	}
	if m.state == ready && len(record.Blocks) == 0 {
		began = record.Time // it was idle
	}
	if m.drill != nil {
		record.Injected, began = true, m.drill.time
		if fault.Class == kernels.ClassKernel {
			record.Kernel = "drill"
		}
	} else {
		s.count(m, fault)
	}
	c.faults++
	s.recall(m, record)
	record.Action = s.remedy(m, fault, record.Injected)
	covered := slices.ContainsFunc(s.cards, func(other *card) bool { return other != c && other.active.isReady() })
	if covered && len(record.Blocks) == 0 {
		s.record(record)
		return
	}
	s.beginOutage(record, began)
	if len(s.serving()) == 0 {
		s.endOutage() // the next good block may be hours away, and the ledger should tell now
	}
}

func (s *Stage) count(m *member, fault *kernels.Fault) {
	c, now := m.card, time.Now()
	if c.failures == 0 || fault.Class != kernels.ClassKernel {
		c.kernelRun = 0
	}
	if fault.Class == kernels.ClassKernel {
		c.kernelRun++
		c.kernelFaults = slices.DeleteFunc(append(c.kernelFaults, now),
			func(t time.Time) bool { return now.Sub(t) > kernelWindow })
	}
	m.strikes++
	// With no CPU to take it, a bad block with many retries must not cost the others their card.
	running := s.running(m)
	badBlock := len(running) == 1 && running[0].attempts() >= maxFailures && c.failures > 0
	if !badBlock || s.o.OnLoss != "flag" && s.o.OnLoss != "stop" {
		c.failures++
	}
	if c.failures > 1 {
		c.notBefore = now.Add(doubled(100*time.Millisecond, c.failures-2, maxBackoff))
	}
}

// remedy applies the cheapest cure that has not just failed, and names it.
func (s *Stage) remedy(m *member, fault *kernels.Fault, drill bool) string {
	c := m.card
	onCard := c.backend == backendCUDA
	hopeless := !drill && (c.failures >= maxFailures || fault.Class == kernels.ClassInstallation)
	switch {
	case hopeless && onCard && s.started:
		return s.setAside(c, fault)
	case hopeless && !s.started:
		return s.leaveOut(c, fault)
	case hopeless && m.state == opening && c.failures >= 2*maxFailures:
		m.retire()
		s.fatal = fmt.Errorf("the %s backend cannot start: %w", m.setup.Backend, fault)
		return actionStop
	case !drill && onCard && c.distrustsKernels(m, fault):
		c.portable = true
		m.retire()
		c.standby.retire() // it has the same kernels
		return actionPortable
	case m.state == ready && fault.Class == kernels.ClassResource && m.strikes <= 1:
		if !drill {
			m.setup.MaxBatch = max(m.info.Batch/2, 1)
		}
		m.reopen(false)
		return actionRetry
	case m.state == ready && (fault.Class == kernels.ClassResource && m.strikes == 2 ||
		fault.Class == kernels.ClassContext && m.strikes <= 1):
		m.reopen(true)
		if c.standby.isReady() { // the rebuild then costs no time: it makes the next standby
			c.active, c.standby, m.spare = c.standby, m, true
		}
		return actionRebuild
	default:
		m.retire()
		c.standbys.next = time.Time{} // what kept a standby from starting may go with this worker
		return actionReplace
	}
}

func (c *card) distrustsKernels(m *member, fault *kernels.Fault) bool {
	if fault.Class != kernels.ClassKernel || m.setup.Portable {
		return false
	}
	if m.state == opening { // they failed to load, or failed their self-test
		return true
	}
	return m.info.Tuned && (c.kernelRun >= maxKernelRun || len(c.kernelFaults) >= maxKernelFaults)
}

// failSpare deals with the failure of a standby or a probe, which costs no data.
func (s *Stage) failSpare(m *member, record flagging.Fault) {
	c := m.card
	probe, wasReady, age := m == c.probe, m.state == ready, time.Since(m.progress)
	m.retire()
	switch {
	case probe:
		c.probes.postpone(firstProbe)
		s.log.Warn(c.title() + " still fails: " + record.Message)
	case wasReady:
		record.Action = actionStandby
		c.faults++
		s.record(record)
		if age >= steadyStandby {
			c.standbys = backoff{}
		}
		c.standbys.postpone(time.Second)
	default:
		if !c.cold {
			c.cold = true
			s.note("no_standby", c.about("there is no standby, so a replacement will start cold: "+record.Message))
		}
		c.standbys.postpone(time.Second)
	}
}
