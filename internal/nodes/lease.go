package nodes

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Holder is the work on a share. Its methods are called from Hold, and should be quick.
type Holder interface {
	Progress() Progress
	// First is the time of its first packet while it waits for the observation's start, and otherwise zero.
	First() time.Time
	// Hear gives it the log, whose entries from some number on, if any, are new. It returns false if it cannot act on
	// them yet, and says whether any came too late.
	Hear(log []Entry, from int) (heard, late bool)
	// Yield asks it to stop, because another node has the share and has caught up.
	Yield()
	// Note tells of something for the ledger.
	Note(kind, message string)
}

// Take waits as a spare until a share is free, and takes it. It also returns the lease that it replaces, and the log.
func (m *Member) Take(ctx context.Context) (own, earlier Lease, log []Entry, err error) {
	var presence uint64
	defer func() {
		if presence > 0 {
			m.bucket.purge(context.WithoutCancel(ctx), m.key("spare", m.ID))
		}
	}()
	for announced := false; ; announced = true {
		log, err = m.sync(ctx)
		if err == nil {
			err = m.look(ctx)
		}
		if stop := Agreed(log).Stop; errors.Is(err, errReplaced) || m.over() || stop != nil && stop.Now {
			return own, earlier, nil, ErrOver
		}
		for share := 0; share < len(m.sights) && err == nil; share++ {
			earlier = m.sights[share].Lease
			if only := m.options.Only; only != nil && *only != share ||
				!m.lapsed(m.sights[share]) && (earlier.Member != m.ID || earlier.State != held) {
				continue
			}
			m.lease = Lease{Share: share, State: held, Node: m.options.Node, Member: m.ID}
			if err = m.claim(ctx); err == nil {
				return m.lease, earlier, log, nil
			} else if errors.Is(err, errTaken) {
				err = nil
			}
		}
		if !announced && err == nil {
			m.options.Log.Info("every share that this node may take is held, so it waits as a spare")
		}
		if err == nil {
			presence, err = m.attend(ctx)
		}
		if errors.Is(err, errTaken) {
			err = nil
		} else if err != nil {
			m.forget()
			m.complain(ctx, err)
		}
		if m.trouble = err != nil; !m.pause(ctx) {
			return own, earlier, nil, ctx.Err()
		}
	}
}

// claim writes this node's lease over the one that was last seen.
func (m *Member) claim(ctx context.Context) error {
	s, lease := &m.sights[m.lease.Share], m.lease
	if s.Member != m.ID || s.State != held {
		lease.Term = max(lease.Term, s.Term) + 1
	} else {
		lease.Term = s.Term
	}
	revision, err := m.bucket.write(ctx, m.key("share", lease.Share), lease, s.revision)
	if err == nil {
		m.lease, *s = lease, sight{lease, revision, s.written, time.Now()}
	}
	return err
}

// Hold renews the lease and passes on the log, until ctx ends. No trouble with the broker stops the holder.
func (m *Member) Hold(ctx context.Context, h Holder) {
	for replaced := false; ctx.Err() == nil; m.pause(ctx) {
		err := m.hear(ctx, h)
		if err == nil {
			replaced, err = m.renew(ctx, h, replaced)
		}
		switch {
		case ctx.Err() != nil, errors.Is(err, errTaken):
			continue
		case err != nil && !m.trouble:
			h.Note(Unrenewed, fmt.Sprintf("node %s cannot renew its lease on share %d at %s (%v); it goes on "+
				"observing, and a spare may do so too", m.options.Node, m.lease.Share, m.bucket.broker.Servers, err))
		case err == nil && m.trouble && !replaced:
			h.Note(Renewed, fmt.Sprintf("node %s holds share %d again", m.options.Node, m.lease.Share))
		}
		if m.trouble = err != nil; m.trouble {
			m.forget()
		}
	}
}

// hear also proposes the start, which holds unless another node's came first.
func (m *Member) hear(ctx context.Context, h Holder) error {
	if first := h.First(); !first.IsZero() {
		_, err := m.Append(ctx, func(log []Entry) (*Entry, error) {
			if !Agreed(log).Start.IsZero() {
				return nil, nil //nolint:nilnil // there is nothing to add
			}
			return &Entry{Start: first}, nil
		})
		if err != nil {
			return err
		}
	}
	log, err := m.sync(ctx) // without the broker, it is what was known before
	heard, late := h.Hear(log, m.lease.Heard)
	if heard {
		m.lease.Heard = len(log)
	}
	if late {
		m.lease.Missed = len(log)
	}
	return err
}

// renew reports whether another node has the share. This one then goes on until the other has whole integrations,
// so that the share is covered throughout, and takes the share back if the other's lease lapses first.
func (m *Member) renew(ctx context.Context, h Holder, known bool) (replaced bool, err error) {
	m.lease.Progress = h.Progress()
	if err := m.lookAt(ctx, m.lease.Share); err != nil {
		return known, err
	}
	s := m.sights[m.lease.Share]
	if s.Member == m.ID || s.revision == 0 || m.lapsed(s) {
		if err = m.claim(ctx); err != nil {
			return known, err
		}
		if known {
			h.Note(Renewed, fmt.Sprintf("node %s takes share %d back from %s", m.options.Node, s.Share, s.Node))
		}
		return false, nil
	}
	if !known {
		h.Note(Lost, fmt.Sprintf("node %s finds that %s has taken share %d, and hands it over", m.options.Node,
			s.Node, s.Share))
	}
	// A lease that has been renewed since the outage shows that its holder is alive.
	if !known {
		m.rival = s.revision
	}
	alive := s.revision != m.rival || s.State == done
	if own := m.lease.Sealed; alive && (own.IsZero() || !s.From.IsZero() && !own.Before(s.From)) {
		h.Yield()
	}
	return true, nil
}

// Release gives up the share, if this node still has it. finished says that the observation's end was reached.
// If the broker is away, the lease lapses.
func (m *Member) Release(ctx context.Context, finished bool) {
	for range 3 { // a renewal may still be on its way
		if err := m.lookAt(ctx, m.lease.Share); errors.Is(err, errTaken) {
			continue
		} else if err != nil || m.sights[m.lease.Share].Member != m.ID {
			return
		}
		if m.lease.State = released; finished {
			m.lease.State = done
		}
		if !errors.Is(m.claim(ctx), errTaken) {
			return
		}
	}
}
