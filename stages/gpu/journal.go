package gpu

import (
	"time"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels"
)

// journal holds what the stage has to tell the ledger. The log hears of a fault at once, and the ledger when its
// outage is known, and the exit status of a worker that died.
type journal struct {
	log    *zap.Logger
	ledger Ledger

	attempts int64 // at all blocks so far

	open   []outage
	faults []flagging.Fault
	events []flagging.Event

	unreaped map[int]bool // generations that died, and whose faults wait for the cause
}

type outage struct {
	fault      flagging.Fault
	began      time.Time
	attempts   int64     // before the fault
	dispatched time.Time // when a worker first had a block again
}

func (j *journal) note(kind, message string) {
	level := zap.WarnLevel
	if kind == "backend" || kind == "no_gpu" || kind == "card_restored" || kind == "card_work" {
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
	j.open = append(j.open, outage{fault: fault, began: began, attempts: j.attempts})
}

func (j *journal) warn(fault flagging.Fault) {
	if fault.Name == worker.Died {
		j.unreaped[fault.Generation] = true
	}
	j.log.Warn("backend fault: "+fault.Message, zap.String("action", fault.Action), zap.Int64s("blocks", fault.Blocks),
		zap.Int("generation", fault.Generation), zap.Bool("injected", fault.Injected), zap.String("device", fault.Device))
}

// explain completes the fault of a worker that died. cause is nil if it will not be known.
func (j *journal) explain(generation int, cause *kernels.Fault) {
	amend := func(f *flagging.Fault) {
		if cause != nil && f.Generation == generation && f.Name == worker.Died && f.Message != cause.Message {
			f.Message = cause.Message
			j.log.Warn(cause.Message, zap.Int("generation", generation))
		}
	}
	for i := range j.open {
		amend(&j.open[i].fault)
	}
	for i := range j.faults {
		amend(&j.faults[i])
	}
	delete(j.unreaped, generation)
}

// dispatched notes an attempt at a block, and numbers it.
func (j *journal) dispatched() int64 {
	for i := range j.open {
		if j.open[i].dispatched.IsZero() {
			j.open[i].dispatched = time.Now()
		}
	}
	j.attempts++
	return j.attempts
}

// recovered ends the outages that began before a good attempt, and logs where their time went. A block that
// another card already had is no sign of recovery.
func (j *journal) recovered(attempt int64) {
	for len(j.open) > 0 && j.open[0].attempts < attempt {
		o := j.open[0]
		j.log.Info("recovered from "+o.fault.Name, seconds("to_notice_s", o.fault.Time.Sub(o.began)),
			seconds("to_dispatch_s", o.dispatched.Sub(o.fault.Time)), seconds("to_done_s", time.Since(o.dispatched)))
		j.endOldest()
	}
}

func seconds(key string, d time.Duration) zap.Field {
	return zap.Float64(key, float64(d.Microseconds())/1e6)
}

func (j *journal) endOutage() {
	for len(j.open) > 0 {
		j.endOldest()
	}
}

func (j *journal) endOldest() {
	o := j.open[0]
	o.fault.Outage = time.Since(o.began)
	j.faults, j.open = append(j.faults, o.fault), j.open[1:]
}

func (j *journal) flush() error {
	for ; len(j.faults) > 0 && !j.unreaped[j.faults[0].Generation]; j.faults = j.faults[1:] {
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
