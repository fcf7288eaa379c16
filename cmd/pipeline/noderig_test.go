package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/skyledger/skyledger/internal/control"
	"github.com/skyledger/skyledger/internal/format/uvh5"
)

// The shared observation has stations A and B, each with two lanes of one subband, and two blocks in an integration.
// It is sent far slower than its stamps say, and its latency and ring outlast the pauses of a busy machine.
const (
	sharedIntegration = 320 * packetTime
	slowdown          = 16
	sharedObservation = `name: shared night
backend: cpu
threads: 1
standby: false
input: {bits: 8, beamlets: 1, nyquist_zone: 2, subbands: [250, 251], reorder_window: 5ms, latency: 30s, buffer: 5s}
site: {longitude: 6.87deg, latitude: 52.91deg, height_m: 50}
stations:
  - {name: A, enu_m: [0, 0, 0], sources: [%q, %q]}
  - {name: B, enu_m: [310, 120, 0], sources: [%q, %q]}
pointing: {name: field, ra: 06h00m00s, dec: +80d00m00s}
channels: 16
block_duration: 13.1072ms
block_deadline: 1m
correlator: {integration: 26.2144ms}
beamformer: {time_integration: 32, beams: [{name: centre}]}
nodes: {shares: 2, lease: 4s, lead: 200ms}
http: {listen: "off"}
`
)

// nodeRig is a JetStream server, the stations and the nodes of the shared observation.
type nodeRig struct {
	t                *testing.T
	dir, out, config string
	broker           string
	sources          []*net.UDPAddr // [station][lane], flat
	sent             atomic.Int64   // packets of each
}

func newNodeRig(t *testing.T, brokerHost string, sources []*net.UDPAddr) *nodeRig {
	t.Helper()
	r := &nodeRig{t: t, dir: t.TempDir(), sources: sources}
	s, err := server.NewServer(&server.Options{Host: brokerHost, Port: server.RANDOM_PORT, Authorization: "token",
		NoSigs: true, JetStream: true, StoreDir: filepath.Join(r.dir, "broker")})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("the server does not start")
	}
	var urls []any
	for _, source := range sources {
		urls = append(urls, "udp://"+source.String())
	}
	r.out, r.broker = filepath.Join(r.dir, "out"), "nats://token@"+s.Addr().String()
	r.config = fileOf(t, "shared.yaml", fmt.Appendf(nil, sharedObservation, urls...))
	return r
}

func (r *nodeRig) arguments(name string, more ...string) []string {
	return append([]string{"run", r.config, "--out", r.out, "--nats", r.broker, "--node", name}, more...)
}

type nodeProcess struct {
	*exec.Cmd
	name, console string
	ended         chan struct{}
}

// start has on call the function that starts the process, and returns once the node has joined.
func (r *nodeRig) start(name string, on func(func()), more ...string) *nodeProcess {
	r.t.Helper()
	n := &nodeProcess{pipelineCommand(r.t, r.arguments(name, more...)...), name, filepath.Join(r.dir, name+".log"),
		make(chan struct{})}
	console, err := os.Create(n.console)
	if err != nil {
		r.t.Fatal(err)
	}
	defer console.Close()
	n.Stdout, n.Stderr = console, console
	if on(func() { err = n.Start() }); err != nil {
		r.t.Fatal(err)
	}
	go func() { _ = n.Wait(); close(n.ended) }() // the exit code tells
	r.t.Cleanup(func() {
		if <-n.ended; r.t.Failed() {
			r.t.Logf("%s printed:\n%s", name, contentOf(r.t, n.console))
		}
	})
	r.awaitLog(n, "has joined")
	return n
}

func here(f func()) { f() }

func (r *nodeRig) until(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !done(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatal("waited in vain until", what)
		}
	}
}

func (r *nodeRig) awaitLog(n *nodeProcess, text string) {
	r.t.Helper()
	r.until(n.name+" says "+text, func() bool { return strings.Contains(string(contentOf(r.t, n.console)), text) })
}

func (r *nodeRig) kill(n *nodeProcess) {
	r.t.Helper()
	if err := n.Process.Signal(syscall.SIGKILL); err != nil {
		r.t.Fatal(err)
	}
	<-n.ended
}

func (r *nodeRig) wantEnd(all ...*nodeProcess) {
	r.t.Helper()
	for _, n := range all {
		select {
		case <-n.ended:
		case <-time.After(90 * time.Second):
			r.t.Fatal(n.name, "does not end")
		}
		if code := n.ProcessState.ExitCode(); code != 0 {
			r.t.Fatalf("%s ended with code %d", n.name, code)
		}
	}
}

// roster holds the documented keys of a status's "nodes".
type roster struct {
	Spares []string
	Shares []struct {
		Node         string
		From, Sealed time.Time
		Vacant       bool
	}
}

// works reports whether each share is being observed, and has got past a time.
func (s roster) works(past time.Time) bool {
	for _, share := range s.Shares {
		if share.Vacant || share.From.IsZero() || !share.Sealed.After(past) {
			return false
		}
	}
	return len(s.Shares) > 0
}

func (r *nodeRig) await(what string, done func(roster) bool) (last roster) {
	r.t.Helper()
	r.until(what, func() bool {
		ctx, cancel := context.WithTimeout(r.t.Context(), 10*time.Second)
		defer cancel()
		var status struct{ Nodes roster }
		answer, err := control.Ask(ctx, r.out, control.Request{Command: "status"})
		if err != nil || json.Unmarshal(answer.Status, &status) != nil {
			return false
		}
		last = status.Nodes
		return len(last.Shares) > 0 && done(last)
	})
	return last
}

func (r *nodeRig) awaitData(past time.Time) roster {
	r.t.Helper()
	return r.await(fmt.Sprint("every share is past ", past), func(s roster) bool { return s.works(past) })
}

func (r *nodeRig) ctl(args ...string) (reply struct {
	ctlReply
	Message string
}) {
	r.t.Helper()
	stdout, _ := mustPipeline(r.t, append([]string{"ctl", r.out, "--json", "--timeout", "1m"}, args...)...)
	if err := json.Unmarshal([]byte(stdout), &reply); err != nil {
		r.t.Fatalf("%v in\n%s", err, stdout)
	}
	return reply
}

// feed sends until the test ends. It never makes up for lost time, so that it makes no bursts.
func (r *nodeRig) feed(from net.IP) {
	c, err := net.ListenUDP("udp4", &net.UDPAddr{IP: from})
	if err != nil {
		r.t.Fatal(err)
	}
	var feeding sync.WaitGroup
	feeding.Go(func() {
		defer c.Close()
		const chunk = 16
		for n := 0; r.t.Context().Err() == nil; time.Sleep(chunk * slowdown * packetTime) {
			for end := n + chunk; n < end; n++ {
				r.sent.Add(1)
				for source, to := range r.sources {
					_, _ = c.WriteToUDP(smallPacket(source, n), to) // the ledger shows what came
				}
			}
		}
	})
	r.t.Cleanup(feeding.Wait)
}

// replayed is the folder of one process's replay of all that was sent.
func (r *nodeRig) replayed(start time.Time, length time.Duration, more ...string) string {
	r.t.Helper()
	var paths []any
	for source := range r.sources {
		var packets []byte
		for n := range int(r.sent.Load()) {
			packets = append(packets, smallPacket(source, n)...)
		}
		paths = append(paths, fileOf(r.t, fmt.Sprint(source, ".raw"), packets))
	}
	out, config := filepath.Join(r.dir, "replay"), fileOf(r.t, "replay.yaml", fmt.Appendf(nil, sharedObservation, paths...))
	mustPipeline(r.t, append([]string{"replay", config, "--out", out, "--duration", length.String(),
		"--set", "start=" + start.Format(time.RFC3339Nano)}, more...)...)
	return out
}

// cell names one subband of one integration.
type cell struct {
	centre  time.Time
	subband int
}

type cellValue struct {
	file           string
	means, weights []float32
}

func (v cellValue) equal(other cellValue) bool {
	return v.file == other.file && slices.Equal(v.means, other.means) && slices.Equal(v.weights, other.weights)
}

// exportedCells reads what export gives some weight, over all scans, and fails if it has any of that twice.
func exportedCells(t *testing.T, dir string) map[cell]cellValue {
	t.Helper()
	mustPipeline(t, "export", dir, "--format", "uvh5")
	paths, _ := filepath.Glob(filepath.Join(dir, "export", "*.uvh5"))
	cells := map[cell]cellValue{}
	for _, path := range paths {
		in, err := uvh5.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		defer in.Close()
		h := in.Header()
		for integration, err := range in.Integrations() {
			if err != nil {
				t.Fatal(err)
			}
			for i := range len(h.FrequenciesHz) / h.Channels {
				at := cell{integration.Centre.UTC(), int(h.FrequenciesHz[i*h.Channels+h.Channels/2]/195312.5+0.5) - 512 - 250}
				means, weights := integration.Subband(i)
				if _, twice := cells[at]; slices.Max(weights) > 0 && twice {
					t.Errorf("%+v is exported twice", at)
				} else if slices.Max(weights) > 0 {
					cells[at] = cellValue{filepath.Base(path), slices.Clone(means), slices.Clone(weights)}
				}
			}
		}
	}
	return cells
}
