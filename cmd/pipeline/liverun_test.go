package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/flagging/report"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/monitor"
)

// The small observation has stations A and B, of one beamlet each, and two blocks in an integration.
const (
	blockPackets       = 640
	integrationPackets = 2 * blockPackets
	packetTime         = 81920 * time.Nanosecond
	chunkPackets       = 64 // a socket's default buffer holds twice as many
	smallObservation   = `name: small
input: {bits: 8, beamlets: 1, nyquist_zone: 2, subbands: [250]}
site: {longitude: 6.87deg, latitude: 52.91deg, height_m: 50}
stations:
  - {name: A, enu_m: [0, 0, 0], sources: [udp://%v]}
  - {name: B, enu_m: [310, 120, 0], sources: [udp://%v]}
pointing: {name: field, ra: 06h00m00s, dec: +80d00m00s}
channels: 16
block_duration: 52.4288ms
correlator: {integration: 104.8576ms}
beamformer: {time_integration: 64, beams: [{name: centre, ra: 06h00m00s, dec: +80d00m00s}]}
`
)

// liveRun is pipeline run in the background, on a loopback address of its own.
type liveRun struct {
	t       *testing.T
	cmd     *exec.Cmd
	out     string
	config  string
	console string // the file that takes its output
	host    netip.Addr
	sources []netip.AddrPort
	http    netip.AddrPort
	ended   chan struct{}
	wrap    func(*exec.Cmd) // or nil: changes the command before it starts
}

// newLiveRun picks addresses, and writes the small observation's config.
func newLiveRun(t *testing.T, sources int) *liveRun {
	t.Helper()
	t.Parallel()
	dir := t.TempDir()
	r := &liveRun{t: t, out: filepath.Join(dir, "out"), console: filepath.Join(dir, "console"),
		host:  netip.AddrFrom4([4]byte{127, byte(1 + rand.N(250)), byte(rand.N(250)), byte(1 + rand.N(250))}),
		ended: make(chan struct{})}
	for range sources {
		c, err := net.ListenUDP("udp4", &net.UDPAddr{IP: r.host.AsSlice()})
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		r.sources = append(r.sources, c.LocalAddr().(*net.UDPAddr).AddrPort())
	}
	l, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: r.host.AsSlice()})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	r.http = l.Addr().(*net.TCPAddr).AddrPort()
	r.config = fileOf(t, "live.yaml", fmt.Appendf(nil, smallObservation, r.sources[0], r.sources[1]))
	return r
}

// start returns once the run listens. Its latency and ring outlast the pauses of a busy machine.
func (r *liveRun) start(args ...string) *liveRun {
	r.t.Helper()
	console, err := os.Create(r.console)
	if err != nil {
		r.t.Fatal(err)
	}
	defer console.Close()
	r.cmd = pipelineCommand(r.t, append([]string{"run", r.config, "--out", r.out, "--backend", "cpu",
		"--set", "http.listen=" + r.http.String(), "--set", "input.latency=3s", "--set", "input.buffer=20s"},
		args...)...)
	r.cmd.Args[0], r.cmd.Stdout, r.cmd.Stderr = r.out, console, console // workers inherit the name
	if r.wrap != nil {
		r.wrap(r.cmd)
	}
	if err := r.cmd.Start(); err != nil {
		r.t.Fatal(err)
	}
	go func() { _ = r.cmd.Wait(); close(r.ended) }() // the exit code tells
	r.t.Cleanup(func() {
		if <-r.ended; r.t.Failed() {
			r.t.Logf("the run printed:\n%s", contentOf(r.t, r.console))
		}
	})
	r.await("it listens", func(monitor.Status) bool {
		return bytes.Contains(contentOf(r.t, r.console), []byte("listening"))
	})
	return r
}

func (r *liveRun) workers() []int { return (&pausedReplay{Cmd: r.cmd, out: r.out}).workers() }

func (r *liveRun) get(path string) (code int, body []byte) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 30 * time.Second}
	answer, err := client.Get("http://" + r.http.String() + path)
	if err != nil {
		return 0, nil
	}
	defer answer.Body.Close()
	body, _ = io.ReadAll(answer.Body)
	return answer.StatusCode, body
}

// await polls the status of a run that must go on.
func (r *liveRun) await(what string, done func(monitor.Status) bool) (s monitor.Status) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; {
		s = monitor.Status{}
		_, body := r.get("/status.json")
		if json.Unmarshal(body, &s) == nil && done(s) {
			return s
		}
		select {
		case <-r.ended:
			r.t.Fatalf("the run ended before %s", what)
		case <-time.After(25 * time.Millisecond):
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("waited in vain until %s: %s", what, body)
		}
	}
}

// awaitBlocks waits until so many more blocks are done.
func (r *liveRun) awaitBlocks(more int64) {
	r.t.Helper()
	before := r.await("it answers", func(monitor.Status) bool { return true }).Blocks[flagging.Done]
	r.await("blocks are done", func(s monitor.Status) bool { return s.Blocks[flagging.Done] >= before+more })
}

func (r *liveRun) awaitEvent(kind string) {
	r.t.Helper()
	r.await("there is an event "+kind, func(s monitor.Status) bool { return s.Events[kind] > 0 })
}

func (r *liveRun) awaitHealth(code int) {
	r.t.Helper()
	r.await(fmt.Sprint("its health is ", code), func(monitor.Status) bool {
		got, _ := r.get("/healthz")
		return got == code
	})
}

// script gives the datagrams that a station sends in place of its nth packet.
type script func(station, n int) [][]byte

func steady(station, n int) [][]byte { return [][]byte{smallPacket(station, n)} }

func smallPacket(station, n int) []byte {
	h := lofar.NewHeader(noiseFirst+int64(n)*lofar.PacketSamples, 200, 8, 1)
	packet := h.Append(nil)
	for random := rand.NewPCG(uint64(station), uint64(n)); len(packet) < h.PacketBytes(); {
		packet = binary.LittleEndian.AppendUint64(packet, random.Uint64())
	}
	return packet
}

func packetStart(n int) time.Time {
	return lofar.Rate(200).Time(noiseFirst + int64(n)*lofar.PacketSamples)
}

func packetsLong(n int) string { return (time.Duration(n) * packetTime).String() }

// feed plays a script at its true rate until the run ends. It lets the sockets empty between chunks, so that the
// kernel drops nothing however busy the machine is.
func (r *liveRun) feed(s script) *liveRun {
	c, err := net.ListenUDP("udp4", &net.UDPAddr{IP: r.host.AsSlice()})
	if err != nil {
		r.t.Fatal(err)
	}
	var feeding sync.WaitGroup
	feeding.Go(func() {
		defer c.Close()
		for n, began := 0, time.Now(); r.pause(r.t.Context(), time.Until(began.Add(time.Duration(n)*packetTime))); {
			for end := n + chunkPackets; n < end; n++ {
				for station, to := range r.sources {
					for _, datagram := range s(station, n) {
						_, _ = c.WriteToUDPAddrPort(datagram, to) // the ledger shows what came
					}
				}
			}
			for r.queued() && r.pause(r.t.Context(), 2*time.Millisecond) {
			}
		}
	})
	r.t.Cleanup(feeding.Wait)
	return r
}

// pause reports whether the run and the test still go on after it.
func (r *liveRun) pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-r.ended:
	case <-time.After(d):
		return true
	}
	return false
}

// queued reports whether a socket of the run holds more than a chunk.
func (r *liveRun) queued() bool {
	const chunkBytes = chunkPackets << 10 // as the kernel counts them
	table, _ := os.ReadFile("/proc/net/udp")
	local := fmt.Sprintf(": %08X:", binary.LittleEndian.Uint32(r.host.AsSlice()))
	for line := range strings.Lines(string(table)) {
		var sending, receiving int
		if strings.Contains(line, local) {
			_, _ = fmt.Sscanf(strings.Fields(line)[4], "%x:%x", &sending, &receiving)
		}
		if receiving > chunkBytes {
			return true
		}
	}
	return false
}

func (r *liveRun) signal(s os.Signal) {
	r.t.Helper()
	if err := r.cmd.Process.Signal(s); err != nil {
		r.t.Fatal(err)
	}
}

// end waits for the run and its workers, checks that its ledger balances, and returns the report.
func (r *liveRun) end(code int) *report.Report {
	r.t.Helper()
	if r.pause(r.t.Context(), time.Minute) {
		r.t.Fatal("the run does not end")
	}
	waitUntil(r.t, "no worker is left", func() bool { return len(r.workers()) == 0 })
	if got := r.cmd.ProcessState.ExitCode(); got != code {
		r.t.Fatalf("the exit code is %d, want %d", got, code)
	}
	balancedReport(r.t, r.out)
	all, err := report.Load(r.out)
	if err != nil {
		r.t.Fatal(err)
	}
	if code == 0 && !all.Complete {
		r.t.Errorf("the run is not complete: %+v", all)
	}
	return all
}

func (r *liveRun) stop() *report.Report {
	r.t.Helper()
	r.ctl("stop")
	return r.end(0)
}

// ctlReply holds the documented keys of ctl --json.
type ctlReply struct {
	Effective time.Time
	Block     int64
	Path      string
}

func (r *liveRun) ctl(args ...string) (reply ctlReply) {
	r.t.Helper()
	stdout, _ := mustPipeline(r.t, append([]string{"ctl", r.out, "--json", "--timeout", "1m"}, args...)...)
	if err := json.Unmarshal([]byte(stdout), &reply); err != nil {
		r.t.Fatalf("%v in\n%s", err, stdout)
	}
	return reply
}

// wantSamples checks a station of the small observation, in packets. flagged is nil for no loss.
func wantSamples(t *testing.T, s report.Station, packets int, flagged map[flagging.Cause]int) {
	t.Helper()
	same := s.Expected == int64(packets)*lofar.PacketSamples && len(s.Flagged) == len(flagged)
	for cause, n := range flagged {
		same = same && s.Flagged[cause] == int64(n)*lofar.PacketSamples
	}
	if !same {
		t.Errorf("got %+v, want %d packets of 16 samples, with %v flagged", s, packets, flagged)
	}
}

// wantNoLoss allows other causes if they are named, and the chunk that was on its way when the run was stopped.
func wantNoLoss(t *testing.T, r *report.Report, but ...flagging.Cause) {
	t.Helper()
	for _, s := range r.Stations {
		for cause, n := range s.Flagged {
			if !slices.Contains(but, cause) && (cause != flagging.Missing || n > 2*chunkPackets*lofar.PacketSamples) {
				t.Errorf("%s lost %d samples as %s", s.Name, n, cause)
			}
		}
		if s.Good == 0 {
			t.Errorf("%s has no good sample", s.Name)
		}
	}
}

func countEvents(r *report.Report, kind string) (n int) {
	for _, e := range r.Events {
		if e.Kind == kind {
			n++
		}
	}
	return n
}

// wantSameProducts compares the visibilities and beams of two runs, bit for bit.
func wantSameProducts(t *testing.T, got, want string) {
	t.Helper()
	a, b := visibilityRows(t, got), visibilityRows(t, want)
	if len(a) != len(b) || len(a) == 0 {
		t.Fatalf("there are %d rows of visibilities, want %d", len(a), len(b))
	}
	for i := range a {
		if !a[i].Time.Equal(b[i].Time) || !slices.Equal(a[i].Weight, b[i].Weight) || !slices.Equal(a[i].Vis, b[i].Vis) {
			t.Fatalf("row %d differs: at %v with weights %v, want %v with %v", i, a[i].Time, a[i].Weight, b[i].Time,
				b[i].Weight)
		}
	}
	beams, _ := filepath.Glob(filepath.Join(want, "beams", "*"))
	if others, _ := filepath.Glob(filepath.Join(got, "beams", "*")); len(others) != len(beams) || len(beams) == 0 {
		t.Fatalf("the beams are %v, want %v", others, beams)
	}
	for _, path := range beams {
		if !bytes.Equal(contentOf(t, got, "beams", filepath.Base(path)), contentOf(t, path)) {
			t.Errorf("%s differs", filepath.Base(path))
		}
	}
}
