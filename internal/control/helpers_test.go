package control

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/config"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t testing.TB, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Fatalf("%q lacks %q", text, want)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			t.Fatal("timed out waiting for " + what)
		}
	}
}

func fileOf(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// broker is an observatory's own server, which can come back on the same port.
type broker struct {
	*server.Server
	options server.Options
}

func startBroker(t *testing.T, o server.Options) *broker {
	o.Host, o.Port, o.NoSigs, o.JetStream = "127.0.0.1", server.RANDOM_PORT, true, o.TrustedKeys == nil
	b := &broker{options: o}
	b.start(t, t.TempDir())
	b.options.Port = b.Addr().(*net.TCPAddr).Port
	return b
}

func (b *broker) start(t *testing.T, store string) {
	t.Helper()
	b.options.StoreDir = store
	s, err := server.NewServer(b.options.Clone())
	must(t, err)
	b.Server = s
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(20 * time.Second) {
		t.Fatal("the server did not start")
	}
}

func (b *broker) stop() { b.Shutdown(); b.WaitForShutdown() }

func (b *broker) config() config.Control { return config.Control{NATS: config.Servers(b.ClientURL())} }

// fixture is a service with a ledger, and a handler that passes requests on.
type fixture struct {
	*Service
	dir      string
	address  address
	key      key
	ledger   *flagging.Writer
	blocks   int64
	requests chan Request
	events   chan flagging.Event
	log      *observer.ObservedLogs
}

func startRun(t *testing.T, name string, c config.Control, stations ...string) *fixture {
	t.Helper()
	core, log := observer.New(zap.DebugLevel)
	f := &fixture{dir: t.TempDir(), requests: make(chan Request, 99), events: make(chan flagging.Event, 99), log: log}
	var err error
	f.Service, err = Start(t.Context(), Options{
		Dir: f.dir, Config: c, Name: name, Log: zap.New(core), Event: func(e flagging.Event) { f.events <- e },
		Handler: func(ctx context.Context, r Request) (Reply, error) {
			f.requests <- r
			if r.Command == "dump" {
				<-ctx.Done()
			}
			return Reply{Block: 7, Message: r.Gains}, nil
		},
	})
	must(t, err)
	f.ledger, err = flagging.Create(filepath.Join(f.dir, ledgerFolder), flagging.Run{
		Name: name, Stations: append(stations, "A"), Lanes: [][]int{{0}}, RateSamples: 1000, RateSeconds: 1,
	})
	must(t, err)
	t.Cleanup(func() { f.finish(t) })
	f.address, f.key, err = readFiles(f.dir)
	must(t, err)
	return f
}

func (f *fixture) finish(t *testing.T) {
	must(t, f.ledger.Close(nil))
	must(t, f.Close())
}

func (f *fixture) write(t *testing.T, blocks int, flags ...flagging.Flag) {
	for range blocks {
		must(t, f.ledger.Block(flagging.Block{
			Number: f.blocks, Steps: 1, First: 1000 * f.blocks, Samples: 1000, Outcome: flagging.Done, Flags: flags,
		}))
		f.blocks++
	}
}

func (f *fixture) ask(t *testing.T, r Request) Answer {
	t.Helper()
	eventually(t, "a connection", f.Connected)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	a, err := Ask(ctx, f.dir, r)
	must(t, err)
	return a
}

func (f *fixture) event(t *testing.T, kind string) flagging.Event {
	t.Helper()
	eventually(t, kind, func() bool { return len(f.events) > 0 })
	e := <-f.events
	if e.Kind != kind {
		t.Fatalf("got %+v, want %s", e, kind)
	}
	return e
}

func (f *fixture) client(t *testing.T) *nats.Conn {
	conn, err := f.key.connect(t.Context())
	must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// message holds the documented keys, and shares no type with the code that writes them.
type message struct {
	Index  int
	Kind   string
	Record *struct {
		Name                string
		Number, Part, Parts int
		Flags               []struct{ Samples int }
	}
}

// stream reads the run's messages as a subscriber would.
func (f *fixture) stream(t *testing.T) (all []message) {
	conn := f.client(t)
	defer conn.Close()
	js, err := jetstream.New(conn)
	must(t, err)
	stream, err := js.Stream(t.Context(), "SKYLEDGER_V1")
	for sequence := uint64(1); err == nil; {
		var raw *jetstream.RawStreamMsg
		if raw, err = stream.GetMsg(t.Context(), sequence, jetstream.WithGetMsgSubject(f.address.Ledger)); err == nil {
			var m message
			must(t, json.Unmarshal(raw.Data, &m))
			contains(t, raw.Subject, "."+m.Kind)
			all, sequence = append(all, m), raw.Sequence+1
		}
	}
	return all
}

// caughtUp waits until the stream has the run and every block, and checks that each is there once and in order.
func (f *fixture) caughtUp(t *testing.T) (all []message) {
	t.Helper()
	eventually(t, "the stream", func() bool { all = f.stream(t); return len(all) > int(f.blocks) })
	for i, m := range all {
		if m.Index != i+1 || (m.Kind == "run") != (i == 0) || m.Kind == "block" && m.Record.Number != i-1 {
			t.Fatalf("message %d is %+v, %+v", i, m, m.Record)
		}
	}
	return all
}
