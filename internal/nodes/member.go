package nodes

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/skyledger/skyledger/internal/control"
)

// Member is a node's part in one observation. Take, Hold and Release are for one goroutine; the rest is safe for
// concurrent use.
type Member struct {
	Head Head
	ID   string

	options Options
	bucket  bucket
	name    string // the key of the head, and the start of all others

	sights  []sight // [share]
	lease   Lease
	rival   uint64 // the first revision seen of a lease that replaced this one
	trouble bool

	mutex    sync.Mutex // guards these three, and is held while the broker is asked about them
	log      []Entry
	kept     [][]byte  // the same, as stored
	restored time.Time // when the head was written; a later one means that the broker lost its keys
}

// sight is what a node has seen of a lease.
type sight struct {
	Lease
	revision uint64
	written  time.Time // by the server's clock, of the last that was read
	since    time.Time // from which it has been seen unchanged; zero after a failure to look
}

// Join finds the observation of this name that is going on, or else begins one. Where the nodes of an earlier one
// did not take their leave, it takes a lease's length to see that they are gone.
func Join(ctx context.Context, broker *control.Broker, o Options) (*Member, error) {
	o.Log = cmp.Or(o.Log, zap.NewNop())
	m := &Member{ID: rand.Text()[:12], options: o, name: fmt.Sprintf("%.12x", sha256.Sum256([]byte(o.Name)))}
	own := Head{Protocol: Protocol, Build: o.Build, ID: rand.Text()[:12], Founder: o.Node, Shares: o.Nodes.Shares,
		Lease: o.Nodes.Lease, Digest: maps.Clone(o.Digest)}
	if o.Secret != "" {
		own.Digest["control.secret_file"] = fmt.Sprintf("%.2x", signature(o.Secret, m.name, nil)) // too short to tell it
	}
	for {
		var err error
		if m.bucket, err = openBucket(ctx, broker); err == nil {
			err = m.join(ctx, own)
		}
		switch {
		case err == nil:
			m.trouble = false
			return m, nil
		case errors.Is(err, ErrRefused), errors.Is(err, ErrOtherParts):
			return nil, err
		case errors.Is(err, jetstream.ErrJetStreamNotEnabled), errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount),
			broker.IsClosed():
			return nil, fmt.Errorf("nodes need JetStream on the NATS server at %s: %w", broker.Servers, err)
		case !errors.Is(err, errTaken):
			m.complain(ctx, err)
		}
		if !m.pause(ctx) {
			return nil, ctx.Err()
		}
	}
}

func (m *Member) join(ctx context.Context, own Head) error {
	m.Head = Head{}
	found, err := m.bucket.read(ctx, m.name, &m.Head)
	if err != nil {
		return err
	}
	other := func(id string) bool { return id != m.Head.ID }
	ours := len(m.options.Parts) > 0 && !slices.ContainsFunc(m.options.Parts, other)
	if found.revision > 0 {
		switch alive, over, err := m.survey(ctx); {
		case err != nil:
			return err
		case alive && len(m.options.Parts) > 0 && !ours:
			return ErrOtherParts
		case alive, ours && !over:
			return m.Head.admits(own)
		}
	}
	if len(m.options.Parts) > 0 {
		return ErrOtherParts
	}
	own.Founded = time.Now().UTC()
	if _, err := m.bucket.write(ctx, m.name, own, found.revision); err != nil {
		return err
	}
	if found.revision > 0 {
		m.bucket.purge(ctx, m.key(">"))
	}
	m.Head, m.sights = own, make([]sight, own.Shares)
	return nil
}

// survey watches an observation's leases until it knows whether any node is at work on it.
func (m *Member) survey(ctx context.Context) (alive, over bool, err error) {
	m.sights = make([]sight, min(max(m.Head.Shares, 0), maxShares))
	var first []sight
	for began := time.Now(); time.Since(began) <= m.Head.Lease+m.options.tick(); {
		if err := m.look(ctx); err != nil || m.over() {
			return false, true, err
		}
		if first == nil {
			first = slices.Clone(m.sights)
		}
		left := 0
		for share, s := range m.sights {
			if s.State == held && s.revision != first[share].revision {
				return true, false, nil
			}
			if s.State == released && s.revision == first[share].revision {
				left++
			}
		}
		if left == len(m.sights) && !m.hasSpares(ctx) {
			break
		}
		if !m.pause(ctx) {
			return false, false, ctx.Err()
		}
	}
	return false, false, nil
}

func (m *Member) key(parts ...any) string {
	key := m.name + "." + m.Head.ID
	for _, part := range parts {
		key += fmt.Sprint(".", part)
	}
	return key
}

func (m *Member) pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
	case <-time.After(m.options.tick()):
	}
	return ctx.Err() == nil
}

// complain logs the first error of an outage.
func (m *Member) complain(ctx context.Context, err error) {
	if !m.trouble && ctx.Err() == nil {
		m.options.Log.Warn(fmt.Sprintf("cannot use the bucket %s on the NATS server at %s (%v); trying on", bucketName,
			m.bucket.broker.Servers, err))
	}
	m.trouble = true
}

// look reads every lease.
func (m *Member) look(ctx context.Context) error {
	for share := range m.sights {
		if err := m.lookAt(ctx, share); err != nil {
			return err
		}
	}
	return nil
}

func (m *Member) lookAt(ctx context.Context, share int) error {
	var lease Lease
	s := &m.sights[share]
	it, err := m.bucket.read(ctx, m.key("share", share), &lease)
	if err != nil {
		return err
	}
	if it.revision > 0 && it.revision < s.revision && !it.written.After(s.written) {
		return errTaken // a replica that is behind has answered
	}
	if it.revision != s.revision || s.since.IsZero() {
		s.revision, s.since = it.revision, time.Now()
	}
	if it.revision > 0 { // one that the broker has lost is still held
		s.Lease, s.written = lease, it.written
	}
	return nil
}

// forget follows an outage, in which the holders may have been unable to renew.
func (m *Member) forget() {
	for share := range m.sights {
		m.sights[share].since = time.Time{}
	}
}

func (m *Member) lapsed(s sight) bool {
	return s.State == "" || s.State == released || s.State == held && time.Since(s.since) > m.Head.Lease
}

func (m *Member) over() bool {
	return slices.ContainsFunc(m.sights, func(s sight) bool { return s.State == done })
}
