package engine

import (
	"sync"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/monitor"
)

// ledger is where the stages' records go. In a live run the monitor hears them too, and no error stops a stage.
type ledger struct {
	file  *flagging.Writer
	share *share // whose numbers the records come with

	monitor *monitor.Monitor // nil in a replay
	log     *zap.Logger
	warned  sync.Once
}

func record[T any](l *ledger, value T, renumber func(T) T, store func(T) error, tell func(*monitor.Monitor, T)) error {
	if l.monitor == nil {
		return store(renumber(value))
	}
	tell(l.monitor, value)
	if err := store(renumber(value)); err != nil {
		l.warned.Do(func() { l.log.Error("the ledger is losing records, and the run goes on: " + err.Error()) })
	}
	return nil
}

func (l *ledger) Block(b flagging.Block) error {
	return record(l, b, l.share.block, l.file.Block, (*monitor.Monitor).Block)
}

func (l *ledger) Fault(f flagging.Fault) error {
	return record(l, f, l.share.fault, l.file.Fault, (*monitor.Monitor).Fault)
}

func (l *ledger) Event(e flagging.Event) error {
	return record(l, e, l.share.event, l.file.Event, (*monitor.Monitor).Event)
}

func (l *ledger) Loss(loss flagging.Loss) error {
	return record(l, loss, l.share.loss, l.file.Loss, (*monitor.Monitor).Loss)
}
