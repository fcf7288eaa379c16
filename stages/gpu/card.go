package gpu

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/skyledger/skyledger/kernels"
)

// card is one place that blocks run: an entry of Options.Devices, or the CPU.
type card struct {
	name    string // empty unless there are several
	backend string
	device  int
	threads int

	// Only the active worker is given blocks. A probe tries a card that was set aside.
	active, standby, probe *member

	health
	pace

	blocks, faults int64

	aside     bool
	cause     error // of being aside
	announced bool  // the ledger knows its device and kernels
}

// newCards names a device that is listed again 0#2, 0#3 and so on.
func newCards(o Options) (cards []*card) {
	backend, threads := backendCUDA, o.Threads
	if o.Backend == backendCPU {
		backend = backendCPU
	}
	devices := o.Devices
	if len(devices) == 0 {
		devices = []int{o.Device}
	}
	if len(devices) == 1 {
		return []*card{{backend: backend, device: devices[0], threads: threads}}
	}
	threads = cmp.Or(threads, max(runtime.GOMAXPROCS(0)/len(devices), 1))
	listed := map[int]int{}
	for _, device := range devices {
		c := &card{name: strconv.Itoa(device), backend: backend, device: device, threads: threads}
		if listed[device]++; listed[device] > 1 {
			c.name += "#" + strconv.Itoa(listed[device])
		}
		cards = append(cards, c)
	}
	return cards
}

// title is what messages call the card.
func (c *card) title() string {
	if c.name == "" {
		return "the card"
	}
	return "card " + c.name
}

// about says which card a text is about, if there are several.
func (c *card) about(text string) string {
	if c.name == "" {
		return text
	}
	return c.title() + ": " + text
}

// serving lists where blocks may run, now or once a worker is ready.
func (s *Stage) serving() []*card {
	return slices.DeleteFunc(append(slices.Clone(s.cards), s.fallback), func(c *card) bool { return c.aside })
}

func (c *card) withdraw(cause error) {
	c.active.retire()
	c.standby.retire()
	c.aside, c.cause, c.failures, c.notBefore = true, cause, 0, time.Time{}
	c.probes.postpone(firstProbe)
}

// setAside stops using a card, until a probe finds that it works again. The policy applies only to the last one.
func (s *Stage) setAside(c *card, cause error) (action string) {
	c.withdraw(cause)
	switch {
	case len(s.serving()) > 0:
		action = actionShare
	case s.o.OnLoss == "flag":
		action = actionFlag
	case s.o.OnLoss == "stop":
		s.fatal, action = fmt.Errorf("the GPU is lost, and on_gpu_loss is stop: %w", cause), actionStop
	default:
		s.fallback.aside, s.fallback.health, action = false, health{}, actionCPU
	}
	s.noteAside(c, action)
	return action
}

func (s *Stage) noteAside(c *card, action string) {
	s.note("card_set_aside", fmt.Sprintf("%s is set aside (%s) after: %v", c.title(), action, c.cause))
}

// leaveOut deals with a card that cannot start, before any has. If none can, the run is refused, unless auto may
// take the CPU in the place of each.
func (s *Stage) leaveOut(c *card, fault *kernels.Fault) (action string) {
	c.withdraw(fault)
	if len(s.serving()) > 0 {
		return actionShare
	}
	for _, c := range s.cards {
		if !s.cpuMayStandIn(c, kernels.AsFault(c.cause)) {
			s.fatal = fmt.Errorf("%s: %w", c.about("the "+c.backend+" backend cannot start"), c.cause)
			return actionStop
		}
	}
	s.cards = []*card{{backend: backendCPU, threads: s.o.Threads}}
	if fault.Name == "NO_DRIVER" || fault.Name == "CUDA_ERROR_NO_DEVICE" {
		s.note("no_gpu", "no NVIDIA driver or card was found, so the CPU does the work")
	} else {
		s.note("gpu_unusable", "the GPU cannot be used, so the CPU does its work: "+fault.Message)
	}
	return actionCPU
}

func (s *Stage) cpuMayStandIn(c *card, fault *kernels.Fault) bool {
	return !s.started && s.o.Backend == "auto" && c.backend == backendCUDA && fault.Class == kernels.ClassInstallation
}

// restore makes a probe the active worker. Until it has done a block, one failure sets the card aside again.
func (s *Stage) restore(c *card) {
	s.fallback.active.retire()
	s.fallback.aside = true
	c.active, c.probe = c.probe, nil
	c.aside, c.cause, c.failures, c.notBefore = false, nil, maxFailures-1, time.Time{}
	c.standbys, c.pace = backoff{}, pace{}
	s.note("card_restored", c.about(c.active.info.Device)+" passed its self-test, and is in use again")
}

// wedged deals with a killed worker that does not end, which only a stuck driver causes.
func (s *Stage) wedged(m *member) {
	c := m.card
	fault := &kernels.Fault{Class: kernels.ClassInstallation, Name: "WORKER_STUCK", Message: fmt.Sprintf(
		"worker %d has not ended %v after it was killed: the driver is stuck, and %s needs an operator",
		m.generation, reapTimeout, c.title())}
	s.note("worker_stuck", fault.Message)
	s.explain(m.generation, nil)
	switch {
	case c.backend != backendCUDA || c.aside || len(s.running(c.active)) > 0 || c.active.isReady() && c.failures == 0:
		// Blocks are getting done, or their deadline will tell.
	case s.started:
		if s.setAside(c, fault) == actionFlag {
			s.endOutage()
		}
	default:
		fault.Class = kernels.ClassProcess // which auto does not pass over
		s.leaveOut(c, fault)
	}
}
