package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/skyledger/skyledger/internal/config"
)

// clusterConnections is the most workers that an embedded server takes.
const clusterConnections = 4096

// ErrUnreachable is wrapped where no server answered, so that trying again may help.
var ErrUnreachable = errors.New("cannot reach the NATS server")

// Broker is a connection to a server that lets in only those who log in. It comes back by itself once it is lost,
// and is closed only if the login is then refused.
type Broker struct {
	*nats.Conn
	Servers string // free of secrets

	embedded *embedded
}

// Dial connects to the servers of a config.
func Dial(ctx context.Context, c config.Control) (*Broker, error) {
	l, err := outsideLogin(c)
	if err != nil {
		return nil, err
	}
	return l.broker(ctx)
}

// Listen starts an embedded server that asks for a token, and connects to it. It keeps its streams in memory, but
// needs a folder, which it removes.
func Listen(ctx context.Context, address, token, store string) (*Broker, error) {
	const streamBytes = 256 << 20
	e, err := startEmbedded(address, token, store, streamBytes, clusterConnections)
	if err != nil {
		return nil, fmt.Errorf("cannot start the NATS server: %w", err)
	}
	b, err := e.login.broker(ctx)
	if err != nil {
		return nil, errors.Join(err, e.stop())
	}
	b.embedded = e
	return b, nil
}

func (l login) broker(ctx context.Context) (*Broker, error) {
	// The connection outlasts ctx, so that its user can take its leave.
	conn, err := l.connect(context.WithoutCancel(ctx), nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond),
		nats.ReconnectBufSize(-1), func(o *nats.Options) error {
			o.AllowReconnect = true
			return nil
		})
	if err != nil {
		return nil, err
	}
	b := &Broker{Conn: conn, Servers: l.Servers}
	if err := b.Guarded(); err != nil {
		conn.Close()
		return nil, err
	}
	return b, nil
}

// Guarded refuses a server that takes clients without a login. A reconnection may lead to another server, so ask
// again before acting on a message.
func (b *Broker) Guarded() error {
	if b.AuthRequired() {
		return nil
	}
	return fmt.Errorf("the NATS server at %s lets anyone in, who could then give workers jobs: "+
		"make it ask for a login", b.Servers)
}

// Embedded reports whether the server is this process's own.
func (b *Broker) Embedded() bool { return b.embedded != nil }

// Close also stops an embedded server.
func (b *Broker) Close() {
	if b.Conn.Close(); b.embedded != nil {
		_ = b.embedded.stop() // only its empty folder can be left
	}
}
