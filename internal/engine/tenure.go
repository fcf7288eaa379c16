package engine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/nodes"
	"github.com/skyledger/skyledger/internal/steering"
	"github.com/skyledger/skyledger/stages/ingest"
)

// tenure is one node's time on one share: a live run of those lanes, into a part. It is a nodes.Holder.
type tenure struct {
	node  *Node
	lease nodes.Lease // as it was taken

	agreed  atomic.Pointer[nodes.Entry] // the start and the stop
	first   atomic.Pointer[time.Time]
	yielded atomic.Bool
	changed atomic.Bool // since the raw recording's config, which has a copy of the changes, was written

	mutex    sync.Mutex // guards the rest, and keeps Hold away from a run that is opening or has ended
	live     *Live
	stop     context.CancelFunc
	caughtUp chan struct{} // closed when the run has been given the log
	heard    bool
	from     time.Time
	packets  int64 // in all, once it has ended
	dumps    sync.WaitGroup
}

func (t *tenure) agree(log []nodes.Entry) {
	agreed := nodes.Agreed(log)
	t.agreed.Store(&agreed)
}

// work runs the share to the observation's end, or until it is handed over.
func (t *tenure) work(ctx context.Context, earlier nodes.Lease) error {
	n, o := t.node, t.node.options.Options
	cfg := *o.Config
	cfg.Start = cmp.Or(cfg.Start, t.agreed.Load().Start)
	o.Config, o.Lanes = &cfg, nodes.Lanes(t.lease.Share, cfg.Nodes.Shares, n.lanes)
	var err error
	if o.Out, err = n.newPart(t.lease); err != nil {
		return err
	}
	l := &Live{pipeline: newPipeline(o, true), settled: true, tenure: t}
	if err := l.open(ctx); err != nil {
		_, _ = os.Remove(filepath.Join(o.Out, leaseFile)), os.Remove(o.Out) // what stays is passed over
		return err
	}
	n.Parts = append(n.Parts, o.Out)
	l.capture.Share(ingest.Sharing{Start: t.start, End: t.end, Succeeds: t.lease.Term > 1})
	t.announce(l, earlier)

	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	t.mutex.Lock()
	t.live, t.stop, t.caughtUp = l, stop, make(chan struct{})
	t.mutex.Unlock()
	// No block may be sealed before the changes so far are in. The ring keeps the packets meanwhile.
	select {
	case <-t.caughtUp:
	case <-ctx.Done():
	}
	defer context.AfterFunc(ctx, func() { t.leave("stopped by a signal; the other nodes go on") })()
	_, err = l.observe(running)
	t.mutex.Lock()
	t.live, t.packets = nil, l.capture.Stats().Packets
	t.mutex.Unlock()
	t.dumps.Wait()
	l.close()
	return err
}

func (t *tenure) announce(l *Live, earlier nodes.Lease) {
	lanes := l.options.Lanes
	share := fmt.Sprintf("share %d (lanes %d to %d)", t.lease.Share, lanes[0], lanes[len(lanes)-1])
	if t.lease.Term == 1 {
		l.log.Info(fmt.Sprintf("node %s takes %s", t.lease.Node, share))
		return
	}
	why := "whose lease has lapsed"
	if !earlier.Sealed.IsZero() {
		why += "; it had reached " + stamp(earlier.Sealed)
	}
	if earlier.Left() {
		why = "which has left"
	}
	message := fmt.Sprintf("node %s takes over %s from %s, %s", t.lease.Node, share, earlier.Node, why)
	l.log.Warn(message)
	l.event(flagging.Event{Time: time.Now(), Kind: "takeover", Station: -1, Message: message}) // on the share's first lane
}

func (t *tenure) start(first time.Time) time.Time {
	t.first.Store(&first)
	return t.agreed.Load().Start
}

func (t *tenure) end() time.Time {
	if stop := t.agreed.Load().Stop; stop != nil {
		return stop.At
	}
	return time.Time{}
}

// with calls f if the run is going.
func (t *tenure) with(f func(*Live)) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.live != nil {
		f(t.live)
	}
}

// leave ends the run with what has arrived.
func (t *tenure) leave(why string) {
	t.with(func(l *Live) {
		l.note(zap.InfoLevel, "stop", why)
		t.stop()
	})
}

func (t *tenure) First() time.Time {
	if first := t.first.Load(); first != nil && t.agreed.Load().Start.IsZero() {
		return *first
	}
	return time.Time{}
}

func (t *tenure) Progress() (p nodes.Progress) {
	t.with(func(l *Live) {
		status, sealed := l.ledger.monitor.Status(), l.steering.State().Sealed
		// Its first blocks may hold no data, or a node that is deaf would seem to have caught up.
		if t.from.IsZero() && status.Blocks[flagging.Done] > 0 {
			t.from = sealed
		}
		p = nodes.Progress{From: t.from, Sealed: sealed, Verdict: string(status.Verdict), Reasons: status.Reasons}
	})
	return p
}

func (t *tenure) Yield() {
	going := false
	if t.with(func(*Live) { going = true }); going && !t.yielded.Swap(true) {
		t.leave("another node has this share, so this one becomes a spare")
	}
}

func (t *tenure) Note(kind, message string) {
	level, noted := zapcore.WarnLevel, false
	if kind == nodes.Renewed {
		level = zap.InfoLevel
	}
	if t.with(func(l *Live) { l.note(level, kind, message); noted = true }); !noted {
		t.node.options.Log.Log(level, message)
	}
}

func (t *tenure) Hear(log []nodes.Entry, from int) (heard, late bool) {
	t.with(func(l *Live) {
		var changes []steering.Change
		for _, e := range log[from:] {
			switch {
			case e.Change != nil:
				changes = append(changes, *e.Change)
			case e.Dump != nil && t.heard && e.By != t.node.member.ID:
				t.dumps.Go(func() {
					if _, err := l.dump(*e.Dump); err != nil {
						l.log.Warn("cannot dump: " + err.Error())
					}
				})
			case e.Stop != nil:
				late = t.hearStop(l, *e.Stop) || late
			}
		}
		slices.SortStableFunc(changes, func(a, b steering.Change) int { return a.At.Compare(b.At) })
		for _, change := range changes {
			late = t.follow(l, change) || late
		}
		if len(changes) > 0 {
			t.changed.Store(true)
		}
		t.agree(log) // after the changes, some of which hold from the start
		if heard = true; !t.heard {
			t.heard = true
			close(t.caughtUp)
		}
	})
	return heard, late
}

func (t *tenure) hearStop(l *Live, stop nodes.Stop) (late bool) {
	sealed := l.steering.State().Sealed
	l.note(zap.InfoLevel, "stop", stopMessage(stop))
	// With data, ingest ends on the very sample. Without, the run's own watch ends it by the clock.
	at := stop.At
	if stop.Now && sealed.IsZero() {
		at = time.Time{}
	}
	l.stopAt.Store(&at)
	return !stop.At.IsZero() && sealed.After(stop.At)
}

func (t *tenure) follow(l *Live, change steering.Change) (late bool) {
	result, late, err := l.steering.Follow(change)
	message := strings.Join(append([]string{result.Message}, result.Warnings...), "; warning: ")
	switch {
	case late && err != nil:
		message = err.Error()
		fallthrough
	case late:
		l.note(zap.WarnLevel, "change_late", fmt.Sprintf("node %s heard too late of the command %s for %s: %s",
			t.lease.Node, change.Command, cmp.Or(stampOf(change.At), "the start"), message))
	case err != nil:
		l.note(zap.ErrorLevel, "change_late", fmt.Sprintf("node %s cannot make a change: %v", t.lease.Node, err))
	}
	return late || err != nil
}

func stampOf(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return stamp(t)
}
