package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/internal/control"
	"github.com/skyledger/skyledger/internal/nodes"
	"github.com/skyledger/skyledger/internal/steering"
)

// NodesStatus is what the status of one node says of all.
type NodesStatus struct {
	Node string `json:"node"` // that answers
	nodes.Roster
	Error string `json:"error,omitempty"` // why the roster is not whole
}

func (t *tenure) status(ctx context.Context) *NodesStatus {
	if t == nil {
		return nil
	}
	roster, err := t.node.member.Roster(ctx)
	for i := range roster.Shares {
		roster.Shares[i].Lanes = nodes.Lanes(i, len(roster.Shares), t.node.lanes)
	}
	status := &NodesStatus{Node: t.lease.Node, Roster: roster}
	if err != nil {
		status.Error = err.Error()
	}
	return status
}

// relay puts an operator's command in the log, from which every node takes it.
func (t *tenure) relay(ctx context.Context, l *Live, r control.Request) (reply control.Reply, err error) {
	member := t.node.member
	roster, err := member.Roster(ctx)
	if err != nil {
		return reply, err
	}
	entries, err := member.Append(ctx, func(log []nodes.Entry) (e *nodes.Entry, err error) {
		e, reply, err = t.entry(l, r, log, roster)
		return e, err
	})
	if err != nil {
		return reply, err
	}
	switch r.Command {
	case "stop": // each node records it
	case "dump":
		if reply, err = l.dump(r.Seconds); err != nil {
			return reply, err
		}
		reply.Message += "; each node dumps its lanes in its own part"
	default:
		l.note(zap.InfoLevel, r.Command, reply.Message)
	}
	// A node that is stopping must still answer.
	behind, err := member.Confirm(context.WithoutCancel(ctx), entries)
	if err != nil {
		reply.Message += "; warning: " + err.Error()
	}
	for _, p := range behind {
		reply.Message += "; warning: " + unconfirmed(p, entries)
	}
	return reply, nil
}

func unconfirmed(p nodes.Post, entries int) string {
	switch {
	case p.Missed >= entries:
		return fmt.Sprintf("node %s, of share %d, heard too late: raise nodes.lead", p.Node, p.Share)
	case p.Node == "" || p.Left():
		return fmt.Sprintf("share %d has no node, and the next to take it will obey", p.Share)
	default:
		return fmt.Sprintf("node %s, of share %d, has not confirmed: if it is cut off, it obeys once it is back", p.Node,
			p.Share)
	}
}

// entry gives a command its time. That must be one which no node has reached when it hears of it.
func (t *tenure) entry(l *Live, r control.Request, log []nodes.Entry, roster nodes.Roster) (*nodes.Entry, control.Reply, error) {
	agreed, sealed, lead := nodes.Agreed(log), l.steering.State().Sealed, l.options.Config.Nodes.Lead
	for _, p := range roster.Shares {
		if p.Sealed.After(sealed) {
			sealed = p.Sealed
		}
	}
	if sealed.IsZero() {
		sealed = agreed.Start
	}
	at := r.At
	switch {
	case r.Command == "dump":
		return &nodes.Entry{Dump: &r.Seconds}, control.Reply{}, nil
	case agreed.Stop != nil && agreed.Stop.Now && r.Command == "stop" && at.IsZero():
		return nil, control.Reply{Block: -1, Message: stopMessage(*agreed.Stop)}, nil
	case agreed.Stop != nil && (agreed.Stop.Now || !sealed.IsZero() && agreed.Stop.At.Before(sealed.Add(lead))):
		return nil, control.Reply{}, errors.New("the run is already stopping")
	case sealed.IsZero():
	case at.IsZero():
		at = sealed.Add(lead)
	case at.Before(sealed.Add(lead)):
		return nil, control.Reply{}, fmt.Errorf("%s is too soon: the data is sealed up to %s, and the nodes need %v "+
			"more (nodes.lead); give a later time, or none", stamp(at), stamp(sealed), lead)
	}
	if r.Command == "stop" {
		stop := nodes.Stop{At: at, Now: r.At.IsZero()}
		return &nodes.Entry{Stop: &stop}, control.Reply{Block: -1, Message: stopMessage(stop)}, nil
	}
	change := changeOf(r)
	change.At = at
	change, result, err := l.steering.Plan(change)
	return &nodes.Entry{Change: &change}, replyOf(result), err
}

func stopMessage(stop nodes.Stop) string {
	if stop.At.IsZero() {
		return "all nodes are stopping"
	}
	return "all nodes stop once the data reaches " + stamp(stop.At)
}

func changeOf(r control.Request) steering.Change {
	return steering.Change{Command: r.Command, At: r.At, Pointing: r.Pointing, RA: r.RA, Dec: r.Dec,
		Azimuth: r.Azimuth, Elevation: r.Elevation, Stations: r.Stations, Gains: r.Gains}
}

func replyOf(result steering.Result) control.Reply {
	message := strings.Join(append([]string{result.Message}, result.Warnings...), "; warning: ")
	return control.Reply{Effective: result.Time, Block: result.Block, Message: message}
}
