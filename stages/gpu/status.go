package gpu

import (
	"fmt"
	"slices"
	"strings"

	"github.com/skyledger/skyledger/kernels"
)

// Status is a glance at the stage.
type Status struct {
	Info    kernels.Info // of the active worker, or the first of several with all their devices; zero if there is none
	Standby bool         // a replacement is ready, on each card in use
}

// CardStatus is a glance at one of several cards.
type CardStatus struct {
	Name    string       // the driver's number, followed by #2, #3 and so on where that is listed again
	Info    kernels.Info // of its active worker; zero if there is none
	Standby bool         // a replacement is ready
	Aside   bool         // it is out of service, until a probe passes

	Blocks, Faults int64 // done and met, since the start
}

type snapshot struct {
	Status
	cards []CardStatus
}

// Status may be called from any goroutine.
func (s *Stage) Status() Status { return s.status.Load().Status }

// Cards is empty unless the stage has several. It may be called from any goroutine.
func (s *Stage) Cards() []CardStatus { return slices.Clone(s.status.Load().cards) }

func (s *Stage) publish() {
	serving := s.serving()
	now := &snapshot{Status: Status{Standby: len(serving) > 0}}
	var devices []string
	for _, c := range slices.Backward(serving) {
		now.Standby = now.Standby && c.standby.isReady()
		if c.active.isReady() {
			now.Info, devices = c.active.info, slices.Insert(devices, 0, c.active.info.Device)
		}
	}
	if len(devices) > 1 {
		now.Info.Device = strings.Join(devices, " + ")
		if !slices.ContainsFunc(devices, func(d string) bool { return d != devices[0] }) {
			now.Info.Device = fmt.Sprint(len(devices), " x ", devices[0])
		}
	}
	for _, c := range s.cards {
		status := CardStatus{Name: c.name, Standby: c.standby.isReady(), Aside: c.aside, Blocks: c.blocks, Faults: c.faults}
		if c.active.isReady() {
			status.Info = c.active.info
		}
		if len(s.cards) > 1 {
			now.cards = append(now.cards, status)
		}
	}
	s.status.Store(now)
}
