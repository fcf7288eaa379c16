package nodes

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Roster is who has each share, and who waits.
type Roster struct {
	Shares []Post   `json:"shares"`
	Spares []string `json:"spares"`
}

// Post is a share, with its last lease if it has had one.
type Post struct {
	Lease
	Lanes         []int   `json:"lanes"`
	SilentSeconds float64 `json:"silent_s"` // since it was renewed
	Vacant        bool    `json:"vacant"`   // no node is known to be working on it
}

// attend says that a spare is there.
func (m *Member) attend(ctx context.Context) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	return m.bucket.kv.PutString(ctx, m.key("spare", m.ID), m.options.Node)
}

func (m *Member) hasSpares(ctx context.Context) bool {
	keys, err := m.bucket.has(ctx, m.key("spare", "*"))
	return err != nil || len(keys) > 0
}

// has lists the keys that match a pattern.
func (b bucket) has(ctx context.Context, pattern string) (keys []string, err error) {
	const prefix = "$KV." + bucketName + "."
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	s, err := b.js.Stream(ctx, "KV_"+bucketName)
	if err != nil {
		return nil, err
	}
	info, err := s.Info(ctx, jetstream.WithSubjectFilter(prefix+pattern))
	if err != nil {
		return nil, err
	}
	for _, subject := range slices.Sorted(maps.Keys(info.State.Subjects)) {
		keys = append(keys, strings.TrimPrefix(subject, prefix))
	}
	return keys, nil
}

// Roster is for a node that holds a share. It measures silence from the latest renewal, by the server's clock.
func (m *Member) Roster(ctx context.Context) (r Roster, err error) {
	r = Roster{Shares: make([]Post, m.Head.Shares), Spares: []string{}}
	written := make([]time.Time, len(r.Shares))
	for share := range r.Shares {
		r.Shares[share].Share = share
		it, err := m.bucket.read(ctx, m.key("share", share), &r.Shares[share].Lease)
		if err != nil {
			return r, fmt.Errorf("cannot reach the other nodes through the NATS server at %s: %w", m.bucket.broker.Servers, err)
		}
		written[share] = it.written
	}
	now := slices.MaxFunc(written, time.Time.Compare)
	for share := range r.Shares {
		p := &r.Shares[share]
		if p.State != "" {
			p.SilentSeconds = now.Sub(written[share]).Seconds()
		}
		p.Vacant = p.State != held || p.SilentSeconds > m.Head.Lease.Seconds()
	}
	spares, err := m.bucket.has(ctx, m.key("spare", "*"))
	for _, key := range spares {
		if it, _ := m.bucket.get(ctx, key); now.Sub(it.written) <= m.Head.Lease {
			r.Spares = append(r.Spares, string(it.value))
		}
	}
	slices.Sort(r.Spares)
	return r, err
}

// Confirm waits a while for every share's node to act on so many entries of the log. It returns the shares whose
// nodes have not, or were too late for the last.
func (m *Member) Confirm(ctx context.Context, entries int) (behind []Post, err error) {
	const patience = 4 * time.Second // a command has ten
	for deadline := time.Now().Add(min(m.Head.Lease, patience)); ; {
		r, err := m.Roster(ctx)
		behind = slices.DeleteFunc(r.Shares, func(p Post) bool { return p.Heard >= entries && p.Missed < entries })
		awaited := slices.ContainsFunc(behind, func(p Post) bool { return !p.Vacant && p.Heard < entries })
		if err != nil || !awaited || time.Now().After(deadline) || !m.pause(ctx) {
			return behind, err
		}
	}
}
