package gpu

import (
	"time"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/flagging"
)

// journal holds what the stage has to tell the ledger. The log hears of a fault at once, and the ledger when its
// outage is known.
type journal struct {
	log    *zap.Logger
	ledger Ledger

	open   []outage
	faults []flagging.Fault
	events []flagging.Event
}

type outage struct {
	fault flagging.Fault
	began time.Time
}

func (j *journal) note(kind, message string) {
	level := zap.WarnLevel
	if kind == "backend" || kind == "no_gpu" || kind == "card_restored" {
		level = zap.InfoLevel
	}
	j.log.Log(level, message)
	j.events = append(j.events, flagging.Event{Time: time.Now(), Kind: kind, Station: -1, Lane: -1, Message: message})
}

// record tells of a fault that caused no outage.
func (j *journal) record(fault flagging.Fault) {
	j.warn(fault)
	j.faults = append(j.faults, fault)
}

func (j *journal) beginOutage(fault flagging.Fault, began time.Time) {
	j.warn(fault)
	j.open = append(j.open, outage{fault, began})
}

func (j *journal) warn(fault flagging.Fault) {
	j.log.Warn("backend fault: "+fault.Message, zap.String("action", fault.Action), zap.Int64s("blocks", fault.Blocks),
		zap.Int("generation", fault.Generation), zap.Bool("injected", fault.Injected))
}

func (j *journal) endOutage() {
	for _, o := range j.open {
		o.fault.Outage = time.Since(o.began)
		j.faults = append(j.faults, o.fault)
	}
	j.open = nil
}

func (j *journal) flush() error {
	for ; len(j.faults) > 0; j.faults = j.faults[1:] {
		if err := j.ledger.Fault(j.faults[0]); err != nil {
			return err
		}
	}
	for ; len(j.events) > 0; j.events = j.events[1:] {
		if err := j.ledger.Event(j.events[0]); err != nil {
			return err
		}
	}
	return nil
}
