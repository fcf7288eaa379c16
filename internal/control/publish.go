package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/skyledger/skyledger/flagging"
)

const streamTimeout = 5 * time.Second // of each call

// publisher copies a ledger's files to the stream, one confirmed message at a time. After any doubt it asks the
// stream how far it came, and reads the files again if need be, so it holds no backlog. It is for one goroutine.
type publisher struct {
	dir     string
	address address
	config  jetstream.StreamConfig

	follower *flagging.Follower
	pending  []entry // what remains of the record in hand
	index    int64   // of the last entry taken from pending

	conn     *nats.Conn
	js       jetstream.JetStream // nil: in doubt
	created  time.Time           // tells the stream from a new one of the same name
	stored   int64               // index of the last entry in the stream
	sequence uint64              // the stream's number for it
}

func newPublisher(dir string, a address, config jetstream.StreamConfig) *publisher {
	return &publisher{dir: dir, address: a, config: config, follower: flagging.Follow(dir)}
}

func (p *publisher) attach(conn *nats.Conn) { p.conn, p.js = conn, nil }

// catchUp publishes all that the files hold by now. It calls working whenever the stream is seen to work.
func (p *publisher) catchUp(ctx context.Context, working func()) (err error) {
	defer func() {
		if err != nil {
			p.js = nil
		}
	}()
	if p.js == nil {
		if err := p.locate(ctx); err != nil {
			return err
		}
	}
	for ctx.Err() == nil {
		if len(p.pending) == 0 {
			record, ok, err := p.follower.Next()
			if err != nil {
				return err
			}
			if !ok {
				working()
				return nil
			}
			p.pending = entriesOf(record)
			continue
		}
		if p.index >= p.stored {
			if err := p.publish(ctx, p.pending[0]); err != nil {
				return err
			}
			working()
		}
		p.pending, p.index = p.pending[1:], p.index+1
	}
	return ctx.Err()
}

// locate finds or makes the stream, and this node's last message in it. A site's own stream is left as it is.
func (p *publisher) locate(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, streamTimeout)
	defer cancel()
	if p.js, err = jetstream.New(p.conn); err != nil {
		return err
	}
	stream, err := p.js.Stream(ctx, p.config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = p.js.CreateStream(ctx, p.config)
	}
	if err != nil {
		return err
	}
	info := stream.CachedInfo()
	switch last, err := stream.GetLastMsgForSubject(ctx, p.address.Ledger); {
	case err == nil:
		var e entry
		if err := json.Unmarshal(last.Data, &e); err != nil || e.Index < 1 {
			return fmt.Errorf("message %d of the stream has this run's subject, and is not its own", last.Sequence)
		}
		p.stored, p.sequence = e.Index, last.Sequence
	case !errors.Is(err, jetstream.ErrMsgNotFound):
		return err
	case info.Created.Equal(p.created) && info.State.LastSeq >= p.sequence:
		p.sequence = 0 // the stream had them, and its limits have dropped them
	default:
		p.stored, p.sequence = 0, 0
	}
	if p.created = info.Created; p.stored < p.index {
		p.follower, p.pending, p.index = flagging.Follow(p.dir), nil, 0
	}
	return nil
}

func (p *publisher) publish(ctx context.Context, e entry) error {
	e.Version, e.Run, e.Node, e.Index = version, p.address.Run, p.address.Node, p.index+1
	data, err := marshal(e)
	if err == nil && int64(len(data)) > p.conn.MaxPayload()-headerRoomBytes {
		e.Record = nil
		data, err = marshal(e)
	}
	if err != nil {
		return err
	}
	options := []jetstream.PublishOpt{jetstream.WithMsgID(fmt.Sprintf("%s.%s.%d", e.Run, e.Node, e.Index))}
	if checksWildcards(p.conn.ConnectedServerVersion()) {
		// Without this, a stream that another run has just made anew would take the message after a gap.
		options = append(options, jetstream.WithExpectLastSequenceForSubject(p.sequence, p.address.Ledger))
	}
	ctx, cancel := context.WithTimeout(ctx, streamTimeout)
	defer cancel()
	ack, err := p.js.Publish(ctx, strings.TrimSuffix(p.address.Ledger, "*")+e.Kind, data, options...)
	if err != nil {
		return err
	}
	p.stored, p.sequence = e.Index, ack.Sequence
	return nil
}

// checksWildcards says whether a server can compare the last sequence over several subjects.
func checksWildcards(serverVersion string) bool {
	var major, minor int
	_, _ = fmt.Sscanf(serverVersion, "%d.%d", &major, &minor)
	return major > 2 || major == 2 && minor >= 11
}
