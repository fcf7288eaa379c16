package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/internal/control"
	"github.com/skyledger/skyledger/internal/monitor"
	"github.com/skyledger/skyledger/internal/steering"
)

// LiveStatus is the reply to the command status.
type LiveStatus struct {
	monitor.Status
	steering.State
	Folder string     `json:"folder"`
	StopAt *time.Time `json:"stop_at,omitzero"`

	Nodes *NodesStatus `json:"nodes,omitempty"`
}

// handle answers an operator.
func (l *Live) handle(ctx context.Context, r control.Request) (control.Reply, error) {
	if <-l.ready; l.stage == nil {
		return control.Reply{}, errors.New("the run could not start")
	}
	if l.tenure != nil && r.Command != "status" {
		return l.tenure.relay(ctx, l, r)
	}
	switch r.Command {
	case "status":
		folder, _ := filepath.Abs(l.options.Out)
		status, err := json.Marshal(LiveStatus{l.ledger.monitor.Status(), l.steering.State(), folder, l.stopAt.Load(),
			l.tenure.status(ctx)})
		return control.Reply{Status: status}, err
	case "stop":
		return l.stop(r.At)
	case "dump":
		return l.dump(r.Seconds)
	}
	change := changeOf(r)
	l.asking.Lock()
	defer l.asking.Unlock()
	reply, err := l.submit(change)
	if err == nil && reply.Effective.IsZero() {
		l.asked = append(l.asked, change)
	}
	return reply, err
}

func (l *Live) submit(change steering.Change) (control.Reply, error) {
	result, err := l.steering.Submit(change)
	if err != nil {
		return control.Reply{}, err
	}
	reply := replyOf(result)
	l.note(zap.InfoLevel, change.Command, reply.Message)
	return reply, nil
}

// stop replaces any earlier time to stop.
func (l *Live) stop(at time.Time) (control.Reply, error) {
	sealed := l.steering.State().Sealed
	reply := control.Reply{Block: -1, Message: "stopping once the data reaches " + stamp(at)}
	switch {
	case at.IsZero():
		reply.Message = "stopping; what has arrived is still processed"
	case at.Before(sealed):
		return control.Reply{}, fmt.Errorf("%s is past: the data is sealed up to %s; give a later time, or none",
			stamp(at), stamp(sealed))
	}
	if earlier := l.stopAt.Load(); earlier != nil && earlier.IsZero() && !at.IsZero() {
		return control.Reply{}, errors.New("the run is already stopping")
	}
	l.note(zap.InfoLevel, "stop", reply.Message)
	l.stopAt.Store(&at)
	return reply, nil
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
