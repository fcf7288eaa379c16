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

// health is what the stage has learnt of the card. Drills leave no mark on it.
type health struct {
	backend  string // of the next active worker; empty while blocks are to be flagged
	portable bool
	aside    bool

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
	record := flagging.Fault{Time: time.Now(), Code: fault.Code, Name: fault.Name, Call: fault.Call, Kernel: fault.Kernel,
		Device: cmp.Or(m.info.Device, m.setup.Backend), Generation: m.generation, Message: fault.Message}
	if m != s.active || m.spare {
		s.failSpare(m, record)
		return
	}
	if !s.started && s.o.Backend == "auto" && s.backend == backendCUDA && fault.Class == kernels.ClassInstallation {
		s.retire(m)
		s.health = health{backend: backendCPU}
		if fault.Name == "NO_DRIVER" || fault.Name == "CUDA_ERROR_NO_DEVICE" {
			s.note("no_gpu", "no NVIDIA driver or card was found, so the CPU does the work")
		} else {
			s.note("gpu_unusable", "the GPU cannot be used, so the CPU does its work: "+fault.Message)
		}
		return
	}

	began := m.progress
	for _, it := range s.running() {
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
	s.recall(m, record)
	record.Action = s.remedy(m, fault, record.Injected)
	s.beginOutage(record, began)
	if s.backend == "" {
		s.endOutage() // the next good block may be hours away, and the ledger should tell now
	}
}

func (s *Stage) count(m *member, fault *kernels.Fault) {
	now := time.Now()
	if s.failures == 0 || fault.Class != kernels.ClassKernel {
		s.kernelRun = 0
	}
	if fault.Class == kernels.ClassKernel {
		s.kernelRun++
		s.kernelFaults = slices.DeleteFunc(append(s.kernelFaults, now),
			func(t time.Time) bool { return now.Sub(t) > kernelWindow })
	}
	m.strikes++
	// With no CPU to take it, a bad block with many retries must not cost the others their card.
	running := s.running()
	badBlock := len(running) == 1 && running[0].attempts() >= maxFailures && s.failures > 0
	if !badBlock || s.o.OnLoss != "flag" && s.o.OnLoss != "stop" {
		s.failures++
	}
	if s.failures > 1 {
		s.notBefore = now.Add(doubled(100*time.Millisecond, s.failures-2, maxBackoff))
	}
}

// remedy applies the cheapest cure that has not just failed, and names it.
func (s *Stage) remedy(m *member, fault *kernels.Fault, drill bool) string {
	onCard := m.setup.Backend == backendCUDA
	hopeless := !drill && (s.failures >= maxFailures || fault.Class == kernels.ClassInstallation)
	switch {
	case hopeless && onCard && s.started:
		return s.setAside(fault)
	case hopeless && m.state == opening && (!s.started || s.failures >= 2*maxFailures):
		s.retire(m)
		s.fatal = fmt.Errorf("the %s backend cannot start: %w", m.setup.Backend, fault)
		return actionStop
	case !drill && onCard && s.distrustsKernels(m, fault):
		s.portable = true
		s.retire(m)
		s.retire(s.standby) // it has the same kernels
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
		if s.standby.isReady() { // the rebuild then costs no time: it makes the next standby
			s.active, s.standby, m.spare = s.standby, m, true
		}
		return actionRebuild
	default:
		s.retire(m)
		s.standbys.next = time.Time{} // what kept a standby from starting may go with this worker
		return actionReplace
	}
}

func (s *Stage) distrustsKernels(m *member, fault *kernels.Fault) bool {
	if fault.Class != kernels.ClassKernel || m.setup.Portable {
		return false
	}
	if m.state == opening { // they failed to load, or failed their self-test
		return true
	}
	return m.info.Tuned && (s.kernelRun >= maxKernelRun || len(s.kernelFaults) >= maxKernelFaults)
}

// setAside stops using the card, until a probe finds that it works again.
func (s *Stage) setAside(cause error) (action string) {
	s.retire(s.active)
	s.retire(s.standby)
	s.aside, s.failures, s.notBefore = true, 0, time.Time{}
	s.probes.postpone(firstProbe)
	switch s.o.OnLoss {
	case "flag":
		s.backend, action = "", actionFlag
	case "stop":
		s.fatal, action = fmt.Errorf("the GPU is lost, and on_gpu_loss is stop: %w", cause), actionStop
	default:
		s.backend, action = backendCPU, actionCPU
	}
	s.note("card_set_aside", fmt.Sprintf("the card is set aside (%s) after: %v", action, cause))
	return action
}

// restoreCard makes a probe the active worker. Until it has done a block, one failure sets the card aside again.
func (s *Stage) restoreCard() {
	s.retire(s.active)
	s.active, s.probe = s.probe, nil
	s.backend, s.aside, s.failures, s.notBefore = backendCUDA, false, maxFailures-1, time.Time{}
	s.standbys = backoff{}
	s.note("card_restored", s.active.info.Device+" passed its self-test, and is in use again")
}

// wedged deals with a killed worker that does not end, which only a stuck driver causes.
func (s *Stage) wedged(m *member) {
	fault := &kernels.Fault{Class: kernels.ClassInstallation, Name: "WORKER_STUCK", Message: fmt.Sprintf(
		"worker %d has not ended %v after it was killed: the driver is stuck, and the card needs an operator",
		m.generation, reapTimeout)}
	s.note("worker_stuck", fault.Message)
	s.explain(m.generation, nil)
	switch {
	case m.setup.Backend != backendCUDA || s.aside || len(s.running()) > 0 || s.active.isReady() && s.failures == 0:
		// Blocks are getting done, or their deadline will tell.
	case s.started:
		if s.setAside(fault) == actionFlag {
			s.endOutage()
		}
	default:
		s.fatal = fault
	}
}

// failSpare deals with the failure of a standby or a probe, which costs no data.
func (s *Stage) failSpare(m *member, record flagging.Fault) {
	probe, wasReady, age := m == s.probe, m.state == ready, time.Since(m.progress)
	s.retire(m)
	switch {
	case probe:
		s.probes.postpone(firstProbe)
		s.log.Warn("the card still fails: " + record.Message)
	case wasReady:
		record.Action = actionStandby
		s.record(record)
		if age >= steadyStandby {
			s.standbys = backoff{}
		}
		s.standbys.postpone(time.Second)
	default:
		if !s.cold {
			s.cold = true
			s.note("no_standby", "there is no standby, so a replacement will start cold: "+record.Message)
		}
		s.standbys.postpone(time.Second)
	}
}
