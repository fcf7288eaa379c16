package control

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// embedded is a run's own server. It keeps its stream in memory, so a full disk neither harms it nor is its doing.
type embedded struct {
	server *server.Server
	store  string // JetStream needs a folder, though it writes no message there
	login  login
}

// fatalLog passes on why a server could not start. The rest is dropped, since it may quote what clients sent.
type fatalLog chan error

func (fatalLog) Noticef(string, ...any) {}
func (fatalLog) Warnf(string, ...any)   {}
func (fatalLog) Errorf(string, ...any)  {}
func (fatalLog) Debugf(string, ...any)  {}
func (fatalLog) Tracef(string, ...any)  {}

func (l fatalLog) Fatalf(format string, args ...any) {
	select {
	case l <- fmt.Errorf(format, args...):
	default:
	}
}

func startEmbedded(listen, token, store string, streamBytes int64, connections int) (*embedded, error) {
	host, portText, err := net.SplitHostPort(cmp.Or(listen, "127.0.0.1:0"))
	if err != nil {
		return nil, err
	}
	port, err := strconv.Atoi(portText)
	if err != nil {
		return nil, err
	}
	e := &embedded{store: store, login: login{Token: token}}
	e.server, err = server.NewServer(&server.Options{
		Host: cmp.Or(host, "127.0.0.1"), Port: cmp.Or(port, server.RANDOM_PORT), Authorization: e.login.Token,
		NoSigs: true, MaxConn: connections, MaxPayload: 8 << 20, MaxPending: 16 << 20,
		JetStream: true, StoreDir: store, JetStreamMaxMemory: streamBytes + 16<<20, JetStreamMaxStore: 1,
		DisableJetStreamBanner: true,
	})
	if err != nil {
		return nil, err
	}
	failed := make(fatalLog, 1)
	e.server.SetLogger(failed, false, false)
	e.server.Start()
	for deadline := time.Now().Add(10 * time.Second); !e.server.ReadyForConnections(10 * time.Millisecond); {
		if time.Now().After(deadline) {
			failed.Fatalf("it was not ready in time")
		}
		if len(failed) > 0 {
			return nil, errors.Join(<-failed, e.stop())
		}
	}
	address := *e.server.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	e.login.Servers = "nats://" + address.String()
	return e, nil
}

func (e *embedded) stop() error {
	e.server.Shutdown()
	e.server.WaitForShutdown()
	return os.RemoveAll(e.store)
}
