// Package control connects a live run to NATS: it answers signed requests, and copies the ledger to a stream.
// Nothing in a run ever waits for it. docs/control.md gives the subjects and messages.
package control

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/config"
)

const (
	embeddedStreamMB = 4
	outsideStreamMB  = 256

	pollInterval  = 250 * time.Millisecond
	retryInterval = 500 * time.Millisecond
	closeTimeout  = 3 * time.Second
)

// Options describes the run to serve.
type Options struct {
	Dir    string // the run's folder, which must exist; its ledger may come later
	Config config.Control
	Name   string // of the observation

	// Handler's error is the reason for a refusal. Changes come one at a time, but a status and a dump may each
	// come beside them. Its context ends with Close.
	Handler func(context.Context, Request) (Reply, error)
	// Event gets nats_lost and nats_restored, from another goroutine, until Close. It is for Event to log them.
	Event func(flagging.Event)
	Log   *zap.Logger
}

// Service is a run's presence on NATS.
type Service struct {
	options   Options
	login     login
	embedded  *embedded // nil with an outside server
	lock      *os.File
	responder *responder
	publisher *publisher

	closing   context.Context
	begin     context.CancelFunc // ends closing
	abandon   context.CancelFunc // gives up on the last records
	done      chan struct{}
	close     func() error
	connected atomic.Bool
	trouble   string // the last that was reported; it belongs to the background goroutine
}

// Start serves a run until Close, even after ctx has ended, so that a run which is draining still reports.
// It does not wait for an outside server.
func Start(ctx context.Context, o Options) (*Service, error) {
	secret, err := siteSecret(o.Config)
	if err != nil {
		return nil, err
	}
	o.Log = cmp.Or(o.Log, zap.NewNop())
	s := &Service{options: o, done: make(chan struct{})}
	if s.login, err = outsideLogin(o.Config); err != nil {
		return nil, err
	}
	stream := jetstream.StreamConfig{
		Name: streamName, Subjects: []string{ledgerPrefix + ">"}, Duplicates: 30 * time.Second,
		MaxBytes: int64(cmp.Or(o.Config.StreamMB, outsideStreamMB)) * 1e6,
	}
	ctx, s.abandon = context.WithCancel(context.WithoutCancel(ctx))
	s.closing, s.begin = context.WithCancel(ctx)
	var conn *nats.Conn
	if s.login.Servers == "" {
		stream.Storage = jetstream.MemoryStorage
		stream.MaxBytes = int64(cmp.Or(o.Config.StreamMB, embeddedStreamMB)) * 1e6
		const connections = 256
		s.embedded, err = startEmbedded(o.Config.Listen, rand.Text(), filepath.Join(o.Dir, storeFolder), stream.MaxBytes,
			connections)
		if err != nil {
			s.abandon()
			return nil, fmt.Errorf("cannot start the embedded NATS server; check control.listen: %w", err)
		}
		s.login = s.embedded.login
	}

	a := address{
		Version: version, Servers: s.login.Servers, Stream: streamName,
		Run: strings.ToLower(rand.Text()[:16]), Node: nodeName(), PID: os.Getpid(),
	}
	run := token(o.Name) + "." + a.Run
	a.Control, a.Ledger = controlPrefix+run, ledgerPrefix+run+"."+a.Node+".*"
	k := key{Version: version, Secret: cmp.Or(secret, rand.Text()+rand.Text()), login: s.login}
	s.responder = newResponder(s.closing, signer{k.Secret, a.Control}, a.Node, o)
	s.publisher = newPublisher(filepath.Join(o.Dir, ledgerFolder), a, stream)
	if s.embedded != nil {
		conn, _ = s.connect(ctx) // so that the run answers as soon as it can be found; a failure is met again below
	}
	s.lock, err = writeFiles(o.Dir, a, k)
	s.close = sync.OnceValue(s.shutDown)
	go s.stayConnected(ctx, conn)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot write the files for control: %w", err), s.Close())
	}
	o.Log.Info("control", zap.String("nats", a.Servers), zap.String("subject", a.Control))
	return s, nil
}

// Connected says whether the run can be reached through its server now.
func (s *Service) Connected() bool { return s.connected.Load() }

// Close publishes what is left of the ledger, for a few seconds at most, and removes the credential.
// Records that could not be published are a warning, not an error: the files hold them.
func (s *Service) Close() error { return s.close() }

func (s *Service) shutDown() error {
	s.begin()
	timer := time.AfterFunc(closeTimeout, s.abandon)
	defer timer.Stop()
	select {
	case <-s.done:
	case <-time.After(closeTimeout + time.Second): // held by a disk or a handler that hangs
	}
	s.abandon()
	err := removeFiles(s.options.Dir)
	if s.lock != nil {
		err = errors.Join(err, s.lock.Close())
	}
	if s.embedded != nil {
		err = errors.Join(err, s.embedded.stop())
	}
	return err
}

func (s *Service) connect(ctx context.Context) (*nats.Conn, error) {
	conn, err := s.login.connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.responder.subscribe(conn); err != nil {
		conn.Close()
		return nil, fmt.Errorf("cannot listen for requests on the NATS server at %s (%w)", s.login.Servers, err)
	}
	s.connected.Store(true)
	return conn, nil
}

// stayConnected makes each connection itself, so that each begins by asking what the stream holds,
// and no message waits in a buffer for a server that may have forgotten those before it.
func (s *Service) stayConnected(ctx context.Context, conn *nats.Conn) {
	defer close(s.done)
	defer s.responder.wait()
	for {
		var err error
		last := s.closing.Err() != nil
		if conn == nil {
			conn, err = s.connect(ctx)
		}
		if err == nil {
			err = s.serve(ctx, conn)
			s.connected.Store(false)
			conn.Close()
			conn = nil
		}
		if err == nil {
			return
		}
		if last || ctx.Err() != nil {
			s.options.Log.Warn("the stream lacks the end of the ledger, which is in its files", zap.Error(err))
			return
		}
		s.report(err)
		s.pause(retryInterval)
	}
}

// serve returns nil once the service is closing and all is published.
func (s *Service) serve(ctx context.Context, conn *nats.Conn) error {
	s.publisher.attach(conn)
	for {
		last := s.closing.Err() != nil
		working := func() { s.report(nil) }
		err := s.publisher.catchUp(ctx, working)
		if err != nil && !conn.IsClosed() {
			err = s.publisher.catchUp(ctx, working) // a stream that was only purged or made anew is no outage
		}
		if conn.IsClosed() {
			return fmt.Errorf("lost the NATS server at %s (%w)", s.login.Servers,
				cmp.Or(conn.LastError(), nats.ErrConnectionClosed))
		}
		if last {
			s.responder.wait()
			_ = conn.FlushTimeout(time.Second) // the reply to a stop may still be on its way
			return err
		}
		if err != nil {
			s.report(fmt.Errorf("cannot publish the ledger on the NATS server at %s (%w); check its JetStream, "+
				"limits and permissions", s.login.Servers, err))
			s.pause(retryInterval)
		}
		s.pause(pollInterval)
	}
}

func (s *Service) pause(d time.Duration) {
	select {
	case <-s.closing.Done():
	case <-time.After(d):
	}
}

// report makes one event of an outage and one of its end. A new kind of trouble in between is only logged.
func (s *Service) report(err error) {
	e := flagging.Event{Time: time.Now().UTC(), Station: -1, Lane: -1}
	before := s.trouble
	if err == nil {
		s.trouble, e.Kind, e.Message = "", "nats_restored", "the NATS server at "+s.login.Servers+" is in use again"
	} else {
		s.trouble, _, _ = strings.Cut(err.Error(), " (") // the detail has ports and times that change
		e.Kind, e.Message = "nats_lost", err.Error()+"; observing goes on, and the run keeps trying"
	}
	if s.trouble == before || s.closing.Err() != nil {
		return
	}
	if (before == "" || err == nil) && s.options.Event != nil {
		s.options.Event(e)
	} else {
		s.options.Log.Warn(e.Message)
	}
}
