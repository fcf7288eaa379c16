package nodes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
)

const (
	maxShares  = 256
	maxEntries = 100_000
)

var errReplaced = errors.New("another observation of this name has begun there")

// sync reads what is new in the log, and returns all of it.
func (m *Member) sync(ctx context.Context) ([]Entry, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	err := m.catchUp(ctx)
	return slices.Clip(m.log), err
}

func (m *Member) catchUp(ctx context.Context) error {
	var head Head
	found, err := m.bucket.read(ctx, m.name, &head)
	switch {
	case err != nil:
		return err
	case found.revision == 0:
		if _, err := m.bucket.write(ctx, m.name, m.Head, 0); err != nil && !errors.Is(err, errTaken) {
			return err
		}
	case head.ID != m.Head.ID:
		return errReplaced
	}
	if found.revision == 0 || !found.written.Equal(m.restored) {
		if err := m.restore(ctx); err != nil {
			return err
		}
		m.restored = found.written
	}
	for {
		key := m.key("log", len(m.log))
		it, err := m.bucket.get(ctx, key)
		if err != nil || it.revision == 0 {
			return err
		}
		e, err := unseal(m.options.Secret, key, it.value)
		if err != nil {
			m.options.Log.Warn(fmt.Sprintf("the entry %s of the bucket %s is passed over: %v", key, bucketName, err))
			e = Entry{}
		}
		m.log, m.kept = append(m.log, e), append(m.kept, it.value)
	}
}

// restore puts back what the broker has lost of the log.
func (m *Member) restore(ctx context.Context) error {
	for i, sealed := range m.kept {
		if _, err := m.bucket.swap(ctx, m.key("log", i), sealed, 0); err != nil && !errors.Is(err, errTaken) {
			return err
		}
	}
	return nil
}

// Append adds the entry that next makes of the log so far, and returns their number. next is asked again if another
// node was quicker. It may give nil, to add nothing.
func (m *Member) Append(ctx context.Context, next func([]Entry) (*Entry, error)) (int, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for {
		if err := m.catchUp(ctx); err != nil {
			return 0, fmt.Errorf("cannot reach the other nodes through the NATS server at %s: %w", m.bucket.broker.Servers, err)
		}
		e, err := next(m.log)
		if err != nil || e == nil {
			return len(m.log), err
		}
		if len(m.log) >= maxEntries && e.Stop == nil {
			return 0, fmt.Errorf("the observation has had %d commands, which is the limit", maxEntries)
		}
		key := m.key("log", len(m.log))
		e.By = m.ID
		sealed, err := seal(m.options.Secret, key, *e)
		if limit := int(m.bucket.broker.MaxPayload()) - headerRoom; err == nil && len(sealed) > limit {
			err = fmt.Errorf("the change takes %d bytes even when packed, and the NATS server passes %d; raise its "+
				"max_payload", len(sealed), limit)
		}
		if err != nil {
			return 0, err
		}
		if _, err = m.bucket.swap(ctx, key, sealed, 0); errors.Is(err, errTaken) {
			continue
		} else if err != nil {
			if it, _ := m.bucket.get(ctx, key); !bytes.Equal(it.value, sealed) { // only the answer may be lost
				return 0, fmt.Errorf("the NATS server at %s did not confirm it (%w); it may yet hold, so see the status",
					m.bucket.broker.Servers, err)
			}
		}
		m.log, m.kept = append(m.log, *e), append(m.kept, sealed)
		return len(m.log), nil
	}
}

// Agreed is the start in a log, and its last stop. Either may be zero.
func Agreed(log []Entry) (first Entry) {
	for _, e := range log {
		if first.Start.IsZero() {
			first.Start = e.Start
		}
		if e.Stop != nil {
			first.Stop = e.Stop
		}
	}
	return first
}
