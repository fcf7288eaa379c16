package nodes

import (
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/control"
)

func TestLeasesAndTheLogOutliveTheLeadingServerOfThree(t *testing.T) {
	t.Parallel()
	var routes []*url.URL
	var reserved []net.Listener
	for range 3 {
		reserved = append(reserved, must(net.Listen("tcp", "127.0.0.1:0")))
		routes = append(routes, &url.URL{Scheme: "nats", Host: reserved[len(routes)].Addr().String()})
	}
	servers, urls := map[string]*server.Server{}, []string{}
	for i, l := range reserved {
		s := must(server.NewServer(&server.Options{ServerName: fmt.Sprint("s", i), Host: "127.0.0.1", Port: server.RANDOM_PORT,
			Authorization: "token", NoSigs: true, JetStream: true, StoreDir: t.TempDir(), Routes: routes,
			Cluster: server.ClusterOpts{Name: "site", Host: "127.0.0.1", Port: l.Addr().(*net.TCPAddr).Port}}))
		_ = l.Close()
		s.Start()
		t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
		until(t, "a server is ready", func() bool { return s.ReadyForConnections(time.Second) })
		servers[s.Name()], urls = s, append(urls, "nats://token@"+s.Addr().String())
	}
	until(t, "the servers have met", func() bool {
		for _, s := range servers {
			if len(s.JetStreamClusterPeers()) == 3 {
				return true
			}
		}
		return false
	})
	start := func(name string) *node {
		broker := must(control.Dial(t.Context(), config.Control{NATS: config.Servers(strings.Join(urls, ","))}))
		t.Cleanup(broker.Close)
		return (&site{t: t}).run(&node{Member: must(Join(t.Context(), broker, Options{Name: "night", Node: name,
			Nodes: config.Nodes{Shares: 1, Lease: longLease, Lead: time.Second}}))})
	}
	a := start("a")
	until(t, "a has the share", a.holds)
	b := start("b")
	a.dump(t, 1)
	info := must(a.bucket.js.Stream(t.Context(), "KV_"+bucketName)).CachedInfo()
	if info.Config.Replicas != 3 {
		t.Fatalf("the bucket has %d replicas", info.Config.Replicas)
	}
	servers[info.Cluster.Leader].Shutdown()
	until(t, "a hears of a second entry", func() bool {
		_, _ = b.Append(t.Context(), func([]Entry) (*Entry, error) { return &Entry{Dump: new(2.0)}, nil })
		return a.is(func() bool { return len(a.log) > 1 && *a.log[0].Dump == 1 })()
	})
	until(t, "a has renewed its lease", func() bool { r, _ := b.Roster(t.Context()); return r.Shares[0].Heard > 1 })
	if b.holds() {
		t.Error("the spare has taken the share")
	}
}
