package nodes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/control"
)

const (
	shortLease = 500 * time.Millisecond
	longLease  = time.Hour // for tests in which none may lapse, however busy the machine is
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func until(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain until", what)
		}
	}
}

// site is a server, and the options that its nodes have in common.
type site struct {
	t       *testing.T
	address string
	options Options
}

func newSite(t *testing.T, shares int, lease time.Duration) *site {
	t.Parallel()
	s := must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, Authorization: "token",
		NoSigs: true, JetStream: true, StoreDir: t.TempDir()}))
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	until(t, "the server is ready", func() bool { return s.ReadyForConnections(time.Second) })
	return &site{t, s.Addr().String(), Options{Name: "a night.*>", Build: "one", Digest: map[string]string{"taps": "16"},
		Nodes: config.Nodes{Shares: shares, Lease: lease, Lead: 100 * time.Millisecond}}}
}

// cable is a node's way to the server.
type cable struct {
	mutex sync.Mutex
	off   bool
	conns []net.Conn
}

func (c *cable) set(off bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, conn := range c.conns {
		_ = conn.Close()
	}
	c.off, c.conns = off, nil
}

func (s *site) dial() (*control.Broker, *cable) {
	c, l := &cable{}, must(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			c.mutex.Lock()
			if c.off {
				_ = near.Close()
			} else if far, err := net.Dial("tcp", s.address); err == nil {
				c.conns = append(c.conns, near, far)
				go func() { _, _ = io.Copy(near, far) }()
				go func() { _, _ = io.Copy(far, near) }()
			}
			c.mutex.Unlock()
		}
	}()
	var broker *control.Broker
	until(s.t, "a node connects", func() bool {
		broker, _ = control.Dial(s.t.Context(), config.Control{NATS: config.Servers("nats://token@" + l.Addr().String())})
		return broker != nil
	})
	s.t.Cleanup(func() { broker.Close(); _ = l.Close(); c.set(true) })
	return broker, c
}

// node works as the engine does, without data.
type node struct {
	*Member
	cable *cable
	kill  func() // returns when it is dead

	mutex    sync.Mutex
	lease    Lease // zero in a spare
	progress Progress
	first    time.Time
	log      []Entry
	notes    []string
	yield    func()
	over     bool
}

func (s *site) join(name string, change func(*Options)) (*node, error) {
	o := s.options
	if o.Node = name; change != nil {
		change(&o)
	}
	broker, cable := s.dial()
	m, err := Join(s.t.Context(), broker, o)
	return &node{Member: m, cable: cable}, err
}

func (s *site) start(name string) *node { return s.run(must(s.join(name, nil))) }

func (s *site) run(n *node) *node {
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			lease, _, _, err := n.Take(ctx)
			holding, yield := context.WithCancel(ctx)
			if n.with(func() { n.lease, n.yield, n.over = lease, yield, errors.Is(err, ErrOver) }); err != nil {
				return
			}
			if n.Hold(holding, n); ctx.Err() == nil {
				n.Release(ctx, false)
				n.with(func() { n.lease = Lease{} })
			}
		}
	})
	n.kill = func() { cancel(); running.Wait() }
	s.t.Cleanup(n.kill)
	return n
}

func (n *node) with(f func()) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	f()
}

func (n *node) is(test func() bool) func() bool {
	return func() (ok bool) { n.with(func() { ok = test() }); return ok }
}

func (n *node) holds() bool { return n.is(func() bool { return n.lease.Term > 0 })() }

func (n *node) noted(kind string) func() bool {
	return n.is(func() bool { return slices.Contains(n.notes, kind) })
}

func (n *node) Progress() (p Progress) { n.with(func() { p = n.progress }); return p }
func (n *node) First() (t time.Time)   { n.with(func() { t = n.first }); return t }
func (n *node) Yield()                 { n.with(n.yield) }
func (n *node) Note(kind, _ string)    { n.with(func() { n.notes = append(n.notes, kind) }) }

func (n *node) Hear(log []Entry, _ int) (heard, late bool) {
	n.with(func() { n.log = log })
	return true, false
}

func (n *node) dump(t *testing.T, seconds float64) int {
	entries, err := n.Append(t.Context(), func([]Entry) (*Entry, error) { return &Entry{Dump: &seconds}, nil })
	if err != nil {
		t.Error(err)
	}
	return entries
}

func TestNodesThatStartAtOnceShareOneObservationOneStartAndOneLog(t *testing.T) {
	s := newSite(t, 3, longLease)
	all := make([]*node, 5)
	var starting sync.WaitGroup
	for i := range all {
		starting.Go(func() {
			n := must(s.join(fmt.Sprint("n", i), nil))
			n.first, all[i] = time.Unix(int64(1e9+i), 0), n
			s.run(n).dump(t, float64(i))
		})
	}
	starting.Wait()
	var r Roster
	until(t, "every node has its place", func() bool {
		r, _ = all[0].Roster(t.Context())
		return len(r.Spares) == 2 && !slices.ContainsFunc(r.Shares, func(p Post) bool { return p.Heard < 6 })
	})
	places := r.Spares
	for _, p := range r.Shares {
		places = append(places, p.Node)
	}
	if slices.Sort(places); strings.Join(places, " ") != "n0 n1 n2 n3 n4" {
		t.Errorf("the roster is %+v", r)
	}
	want := must(all[0].sync(t.Context()))
	for _, n := range all {
		log := must(n.sync(t.Context()))
		if len(log) != 6 || Agreed(log).Start.IsZero() || !slices.EqualFunc(log, want, func(a, b Entry) bool {
			return a.By == b.By && a.Start.Equal(b.Start)
		}) {
			t.Errorf("the logs are %+v and %+v; want five dumps and one start in one order", log, want)
		}
	}
}

func TestOneSpareTakesADeadNodesShareAndHearsItsPast(t *testing.T) {
	s := newSite(t, 1, shortLease)
	a := s.start("a")
	until(t, "a has the share", a.holds)
	a.dump(t, 7)
	id := []string{a.Head.ID}
	a.kill()
	b := s.run(must(s.join("b", func(o *Options) { o.Parts = id })))
	until(t, "b has taken over", b.is(func() bool { return b.lease.Term == 2 && len(b.log) == 1 && *b.log[0].Dump == 7 }))

	// Without parts of it, a node takes an observation that nobody works on for an old one.
	b.kill()
	if c := must(s.join("c", func(o *Options) { o.Build = "two" })); c.Head.ID == id[0] || len(must(c.sync(t.Context()))) > 0 {
		t.Error("a new observation has the old one's id or log")
	}
	if _, err := s.join("d", func(o *Options) { o.Parts = id }); !errors.Is(err, ErrOtherParts) {
		t.Errorf("with the old one's parts: %v", err)
	}
}

func TestANodeThatWasCutOffHandsOverOnceTheSpareHasCaughtUp(t *testing.T) {
	s := newSite(t, 1, shortLease)
	a := must(s.join("a", nil))
	a.progress.Sealed = time.Unix(100, 0)
	until(t, "a has the share", s.run(a).holds)
	a.cable.set(true)
	until(t, "a notices", a.noted(Unrenewed))
	b := must(s.join("b", func(o *Options) { o.Parts = []string{a.Head.ID} }))
	b.progress.From = time.Unix(101, 0)
	until(t, "b has taken over", s.run(b).holds)
	b.dump(t, 1)
	a.cable.set(false)
	until(t, "a has heard", a.is(func() bool { return len(a.log) == 1 && slices.Contains(a.notes, Lost) }))
	if time.Sleep(shortLease / 2); !a.holds() {
		t.Fatal("a has stopped short of b's first integration")
	}
	a.with(func() { a.progress = Progress{From: time.Unix(101, 0), Sealed: time.Unix(101, 0)} })
	until(t, "the overlap has ended", func() bool { return a.holds() != b.holds() })
}

func TestANodeTakesItsShareBackFromASpareThatDied(t *testing.T) {
	s := newSite(t, 1, shortLease)
	a := must(s.join("a", nil))
	a.progress.Sealed = time.Unix(100, 0)
	until(t, "a has the share", s.run(a).holds)
	a.cable.set(true)
	b := must(s.join("b", func(o *Options) { o.Parts = []string{a.Head.ID} }))
	b.progress.From = time.Unix(50, 0)
	until(t, "b has taken over", s.run(b).holds)
	time.Sleep(shortLease / 2)
	b.kill()
	a.cable.set(false)
	until(t, "a has it back", func() bool {
		r, err := a.Roster(t.Context())
		return err == nil && r.Shares[0].Node == "a" && r.Shares[0].Term == 3
	})
	if !a.is(func() bool { return a.lease.Term == 1 })() {
		t.Error("a stopped its work meanwhile")
	}
}

func TestNoLeaseLapsesWhileTheBrokerIsAway(t *testing.T) {
	s := newSite(t, 1, longLease)
	a := s.start("a")
	until(t, "a has the share", a.holds)
	b := must(s.join("b", nil))
	a.kill()
	if err := b.look(t.Context()); err != nil {
		t.Fatal(err)
	}
	b.sights[0].since = time.Now().Add(-2 * longLease)
	b.cable.set(true)
	until(t, "b is cut off", func() bool { return !b.bucket.broker.IsConnected() })
	s.run(b)
	time.Sleep(shortLease)
	b.cable.set(false)
	until(t, "b waits as a spare", func() bool { r, _ := b.Roster(t.Context()); return len(r.Spares) == 1 || b.holds() })
	if b.holds() {
		t.Error("the outage was counted against the lease")
	}
}

func TestNodesPutBackWhatTheBrokerLost(t *testing.T) {
	s := newSite(t, 1, longLease)
	a := s.start("a")
	until(t, "a has the share", a.holds)
	b := s.start("b")
	a.dump(t, 1)
	until(t, "b waits as a spare", func() bool { r, _ := a.Roster(t.Context()); return len(r.Spares) == 1 })
	if err := a.bucket.js.DeleteKeyValue(t.Context(), bucketName); err != nil {
		t.Fatal(err)
	}
	until(t, "the lease is back", func() bool { r, _ := b.Roster(t.Context()); return r.Shares[0].Node == "a" })
	c := must(s.join("c", nil))
	if log := must(c.sync(t.Context())); c.Head.ID != a.Head.ID || len(log) != 1 || b.holds() {
		t.Errorf("a newcomer finds %+v with %+v", c.Head, log)
	}
}

func TestALeavingNodeIsReplacedAtOnceAndTheEndSendsSparesHome(t *testing.T) {
	s := newSite(t, 2, longLease)
	a := s.run(must(s.join("a", func(o *Options) { o.Only = new(1) })))
	until(t, "a has its share", a.is(func() bool { return a.lease.Share == 1 }))
	b := s.run(must(s.join("b", func(o *Options) { o.Only = new(1) })))
	c := must(s.join("c", func(o *Options) { o.Only = new(1) }))
	a.kill()
	a.Release(t.Context(), false)
	until(t, "b has taken over", b.is(func() bool { return b.lease.Share == 1 && b.lease.Term == 2 }))
	entries := b.dump(t, 1)
	until(t, "only the vacant share lacks the entry", func() bool {
		behind, err := b.Confirm(t.Context(), entries)
		return err == nil && len(behind) == 1 && behind[0].Share == 0 && behind[0].Vacant
	})
	s.run(c)
	b.kill()
	b.Release(t.Context(), true)
	until(t, "c has gone home", c.is(func() bool { return c.over }))
	if d := must(s.join("d", nil)); d.Head.ID == a.Head.ID {
		t.Error("the next night's node has joined an observation that is over")
	}
}

func TestANodeThatDoesNotFitIsRefused(t *testing.T) {
	s := newSite(t, 1, longLease)
	a := s.start("a")
	for want, change := range map[string]func(*Options){
		"differs in channels, taps;":      func(o *Options) { o.Digest = map[string]string{"taps": "8", "channels": "4"} },
		"differs in control.secret_file;": func(o *Options) { o.Secret = "longer than sixteen bytes" },
		`commit "one", and this one`:      func(o *Options) { o.Build = "two" },
	} {
		if _, err := s.join("b", change); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	later := a.Head
	later.Protocol++
	if err := later.admits(a.Head); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), "protocol 2") {
		t.Errorf("a later protocol: %v", err)
	}
}

func TestAnEntryWithoutTheSecretIsPassedOver(t *testing.T) {
	s := newSite(t, 1, longLease)
	s.options.Secret = "longer than sixteen bytes"
	a := must(s.join("a", nil))
	must(a.bucket.swap(t.Context(), a.key("log", 0), must(seal("", a.key("log", 0), Entry{Stop: &Stop{Now: true}})), 0))
	if a.dump(t, 1) != 2 || Agreed(must(a.sync(t.Context()))).Stop != nil {
		t.Errorf("the log is %+v", a.log)
	}
}

func TestSharesHaveEveryLaneOnceAndTheLastIsLargest(t *testing.T) {
	for lanes := 1; lanes <= 40; lanes++ {
		for shares := 1; shares <= lanes; shares++ {
			next, most := 0, len(Lanes(shares-1, shares, lanes))
			for share := range shares {
				own := Lanes(share, shares, lanes)
				if len(own) > most || len(own) < max(1, most-1) || own[0] != next {
					t.Fatalf("share %d of %d has %v of %d lanes", share, shares, own, lanes)
				}
				next += len(own)
			}
			if next != lanes {
				t.Fatalf("%d shares have %d of %d lanes", shares, next, lanes)
			}
		}
	}
}

func FuzzUnseal(f *testing.F) {
	f.Add(must(seal("s", "k", Entry{Stop: &Stop{Now: true}}))[32:])
	f.Fuzz(func(t *testing.T, packed []byte) {
		sealed := append(signature("s", "k", packed), packed...)
		_, _ = unseal("s", "k", sealed)
		if _, err := unseal("s", "other", sealed); err == nil {
			t.Error("an entry holds under another key")
		}
	})
}
