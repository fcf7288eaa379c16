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

// shift is one node's time on one share: a live run of those lanes, into a part. It is a nodes.Holder.
type shift struct {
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

func (s *shift) agree(log []nodes.Entry) {
	agreed := nodes.Agreed(log)
	s.agreed.Store(&agreed)
}

// work runs the share to the observation's end, or until it is handed over.
func (s *shift) work(ctx context.Context, earlier nodes.Lease) error {
	n, o := s.node, s.node.options.Options
	cfg := *o.Config
	cfg.Start = cmp.Or(cfg.Start, s.agreed.Load().Start)
	o.Config, o.Lanes = &cfg, nodes.Lanes(s.lease.Share, cfg.Nodes.Shares, n.lanes)
	var err error
	if o.Out, err = n.newPart(s.lease); err != nil {
		return err
	}
	l := &Live{pipeline: newPipeline(o, true), settled: true, shift: s}
	if err := l.open(ctx); err != nil {
		_, _ = os.Remove(filepath.Join(o.Out, leaseFile)), os.Remove(o.Out) // what stays is passed over
		return err
	}
	n.Parts = append(n.Parts, o.Out)
	l.capture.Share(ingest.Sharing{Start: s.start, End: s.end, Succeeds: s.lease.Term > 1})
	s.announce(l, earlier)

	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	s.mutex.Lock()
	s.live, s.stop, s.caughtUp = l, stop, make(chan struct{})
	s.mutex.Unlock()
	// No block may be sealed before the changes so far are in. The ring keeps the packets meanwhile.
	select {
	case <-s.caughtUp:
	case <-ctx.Done():
	}
	defer context.AfterFunc(ctx, func() { s.leave("stopped by a signal; the other nodes go on") })()
	_, err = l.observe(running)
	s.mutex.Lock()
	s.live, s.packets = nil, l.capture.Stats().Packets
	s.mutex.Unlock()
	s.dumps.Wait()
	l.close()
	return err
}

func (s *shift) announce(l *Live, earlier nodes.Lease) {
	lanes := l.options.Lanes
	share := fmt.Sprintf("share %d (lanes %d to %d)", s.lease.Share, lanes[0], lanes[len(lanes)-1])
	if s.lease.Term == 1 {
		l.log.Info(fmt.Sprintf("node %s takes %s", s.lease.Node, share))
		return
	}
	why := "whose lease has lapsed"
	if !earlier.Sealed.IsZero() {
		why += "; it had reached " + stamp(earlier.Sealed)
	}
	if earlier.Left() {
		why = "which has left"
	}
	message := fmt.Sprintf("node %s takes over %s from %s, %s", s.lease.Node, share, earlier.Node, why)
	l.log.Warn(message)
	l.event(flagging.Event{Time: time.Now(), Kind: "takeover", Station: -1, Message: message}) // on the share's first lane
}

func (s *shift) start(first time.Time) time.Time {
	s.first.Store(&first)
	return s.agreed.Load().Start
}

func (s *shift) end() time.Time {
	if stop := s.agreed.Load().Stop; stop != nil {
		return stop.At
	}
	return time.Time{}
}

// with calls f if the run is going.
func (s *shift) with(f func(*Live)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.live != nil {
		f(s.live)
	}
}

// leave ends the run with what has arrived.
func (s *shift) leave(why string) {
	s.with(func(l *Live) {
		l.note(zap.InfoLevel, "stop", why)
		s.stop()
	})
}

func (s *shift) First() time.Time {
	if first := s.first.Load(); first != nil && s.agreed.Load().Start.IsZero() {
		return *first
	}
	return time.Time{}
}

func (s *shift) Progress() (p nodes.Progress) {
	s.with(func(l *Live) {
		status, sealed := l.ledger.monitor.Status(), l.steering.State().Sealed
		// Its first blocks may hold no data, or a node that is deaf would seem to have caught up.
		if s.from.IsZero() && status.Blocks[flagging.Done] > 0 {
			s.from = sealed
		}
		p = nodes.Progress{From: s.from, Sealed: sealed, Verdict: string(status.Verdict), Reasons: status.Reasons}
	})
	return p
}

func (s *shift) Yield() {
	going := false
	if s.with(func(*Live) { going = true }); going && !s.yielded.Swap(true) {
		s.leave("another node has this share, so this one becomes a spare")
	}
}

func (s *shift) Note(kind, message string) {
	level, noted := zapcore.WarnLevel, false
	if kind == nodes.Renewed {
		level = zap.InfoLevel
	}
	if s.with(func(l *Live) { l.note(level, kind, message); noted = true }); !noted {
		s.node.options.Log.Log(level, message)
	}
}

func (s *shift) Hear(log []nodes.Entry, from int) (heard, late bool) {
	s.with(func(l *Live) {
		var changes []steering.Change
		for _, e := range log[from:] {
			switch {
			case e.Change != nil:
				changes = append(changes, *e.Change)
			case e.Dump != nil && s.heard && e.By != s.node.member.ID:
				s.dumps.Go(func() {
					if _, err := l.dump(*e.Dump); err != nil {
						l.log.Warn("cannot dump: " + err.Error())
					}
				})
			case e.Stop != nil:
				late = s.hearStop(l, *e.Stop) || late
			}
		}
		slices.SortStableFunc(changes, func(a, b steering.Change) int { return a.At.Compare(b.At) })
		for _, change := range changes {
			late = s.follow(l, change) || late
		}
		if len(changes) > 0 {
			s.changed.Store(true)
		}
		s.agree(log) // after the changes, some of which hold from the start
		if heard = true; !s.heard {
			s.heard = true
			close(s.caughtUp)
		}
	})
	return heard, late
}

func (s *shift) hearStop(l *Live, stop nodes.Stop) (late bool) {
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

func (s *shift) follow(l *Live, change steering.Change) (late bool) {
	result, late, err := l.steering.Follow(change)
	message := strings.Join(append([]string{result.Message}, result.Warnings...), "; warning: ")
	switch {
	case late && err != nil:
		message = err.Error()
		fallthrough
	case late:
		l.note(zap.WarnLevel, "change_late", fmt.Sprintf("node %s heard too late of the command %s for %s: %s",
			s.lease.Node, change.Command, cmp.Or(stampOf(change.At), "the start"), message))
	case err != nil:
		l.note(zap.ErrorLevel, "change_late", fmt.Sprintf("node %s cannot make a change: %v", s.lease.Node, err))
	}
	return late || err != nil
}

func stampOf(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return stamp(t)
}
