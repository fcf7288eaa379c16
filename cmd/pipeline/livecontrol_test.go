package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/monitor"
	"github.com/skyledger/skyledger/internal/recording"
)

// The changes are timed before any packet comes, so that the test knows where each belongs.
func TestChangesTakeEffectOnTimeSurviveFaultsAndAreReplayed(t *testing.T) {
	const packets, flagAt, unflagAt, gainsAt, pointAt = 12 * integrationPackets, 2, 5, 6, 9 // in integrations
	at := func(integration int) string {
		return "--at=" + packetStart(integration*integrationPackets).Format(time.RFC3339Nano)
	}
	r := newLiveRun(t, 2).start("--duration", packetsLong(packets), "--set", "output.raw=true",
		"--inject", "crash@6,illegal-address@14,trap@20")
	r.ctl("flag", "B", at(flagAt))
	r.ctl("unflag", "B", at(unflagAt))
	r.ctl("gains", fileOf(t, "g.csv", []byte("station,subband,polarisation,real,imaginary\nA,,,2,0\n")), at(gainsAt))
	r.ctl("point", "06h00m00s", "+79d00m00s", at(pointAt))
	all := r.feed(steady).end(0)
	wantSamples(t, all.Stations[0], packets, nil)
	wantSamples(t, all.Stations[1], packets, causes{flagging.Operator: (unflagAt - flagAt) * integrationPackets})
	if len(all.Faults) != 3 {
		t.Errorf("got faults %+v", all.Faults)
	}
	raw := filepath.Join(r.out, "raw", "replay.yaml")
	wantSameProducts(t, replayed(t, raw), r.out)

	// A gain of 2 is exact in floating point, and so is its square.
	plain := visibilityRows(t, replayed(t, raw, "--set", "changes="+fileOf(t, "none.jsonl")))
	const ab = 16 * 8 // where the baseline starts in a row
	for i, row := range visibilityRows(t, r.out) {
		gain := float32(1)
		if i >= gainsAt {
			gain = 2
		}
		switch flagged := i >= flagAt && i < unflagAt; {
		case flagged != (row.Weight[16] == 0):
			t.Errorf("integration %d has a weight of %v", i, row.Weight[16])
		case i < pointAt && row.Vis[0] != gain*gain*plain[i].Vis[0]:
			t.Errorf("integration %d has a power of %v, and %v without gains", i, row.Vis[0], plain[i].Vis[0])
		case !flagged && (i < pointAt) != (row.Vis[ab] == gain*plain[i].Vis[ab]):
			t.Errorf("integration %d has %v, and %v with no change", i, row.Vis[ab], plain[i].Vis[ab])
		}
	}
}

func TestCommandsAnswerWhileDataFlowsAndCostNoneOfIt(t *testing.T) {
	r := newLiveRun(t, 2).start().feed(steady)
	r.awaitBlocks(4)
	if stdout, _ := mustPipeline(t, "ctl", r.out, "status"); !strings.Contains(stdout, "small") {
		t.Errorf("the status is:\n%s", stdout)
	}
	if _, stderr, code := pipeline(t, "ctl", r.out, "flag", "C"); code == 0 || !strings.Contains(stderr, "A, B") {
		t.Errorf("flagging no station gave %d: %s", code, stderr)
	}
	flagged := r.ctl("flag", "B")
	r.await("B is flagged", func(s monitor.Status) bool { return s.Stations[1].Flagged[flagging.Operator] > 0 })
	unflagged := r.ctl("unflag", "B")
	dump := r.ctl("dump", "--seconds", "0.15")
	r.await("B is back", func(s monitor.Status) bool { return s.Blocks[flagging.Done] > unflagged.Block+2 })
	all := r.stop()

	wantNoLoss(t, all, flagging.Operator)
	got := all.Stations[1].Flagged[flagging.Operator]
	want := lofar.Rate(200).Count(unflagged.Effective.Sub(flagged.Effective))
	if got != want || !flagged.Effective.Equal(packetStart(int(flagged.Block)*blockPackets)) {
		t.Errorf("%d samples are flagged, between the replies %+v and %+v", got, flagged, unflagged)
	}
	if s := balancedReport(t, replayed(t, filepath.Join(dump.Path, "replay.yaml"))).Stations[0]; s.Good != s.Expected {
		t.Errorf("the dump replays as %+v", s)
	}
	wantSentPackets(t, filepath.Join(dump.Path, "station000-lane0.raw.zst"), int(150*time.Millisecond/packetTime))
}

// observatoryServer is an outside NATS server, which keeps its stream when it is started again.
func observatoryServer(t *testing.T, o server.Options) *server.Server {
	t.Helper()
	s, err := server.NewServer(&o)
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(30 * time.Second) {
		t.Fatal("the NATS server does not start")
	}
	return s
}

func TestALostNATSServerCostsNoDataCatchesUpAndLeaksNoSecret(t *testing.T) {
	const password = "correct-horse-battery"
	r := newLiveRun(t, 2)
	options := server.Options{Host: r.host.String(), Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(),
		Username: "operator", Password: password, NoSigs: true, NoLog: true}
	s := observatoryServer(t, options)
	options.Port = s.Addr().(*net.TCPAddr).Port
	url := fmt.Sprintf("nats://operator:%s@%v", password, s.Addr())
	r.start("--nats", url, "--set", "output.raw=true").feed(steady).awaitBlocks(4)
	s.Shutdown()
	s.WaitForShutdown()
	r.awaitEvent("nats_lost")
	r.awaitBlocks(10)
	observatoryServer(t, options)
	r.awaitEvent("nats_restored")
	_, status := r.get("/status.json")
	_, metrics := r.get("/metrics")
	key := bytes.TrimSpace(contentOf(t, r.out, "control.key"))
	all := r.stop()
	wantNoLoss(t, all)

	var blocks []int64
	messages := streamMessages(t, url)
	for i, data := range messages {
		var m struct {
			Index  int
			Kind   string
			Record struct{ Number int64 }
		}
		err := json.Unmarshal(data, &m)
		if err != nil || m.Index != i+1 || (m.Kind == "closing") != (i+1 == len(messages)) {
			t.Fatalf("message %d of %d is %s: %v", i+1, len(messages), data, err)
		}
		if m.Kind == "block" {
			blocks = append(blocks, m.Record.Number)
		}
	}
	if int64(len(blocks)) != all.Blocks.Total || !slices.IsSorted(blocks) {
		t.Errorf("the stream has blocks %v, of %d", blocks, all.Blocks.Total)
	}

	shown := map[string][]byte{"status": status, "metrics": metrics, "console": contentOf(t, r.console),
		"stream": slices.Concat(messages...)}
	_ = filepath.WalkDir(r.out, func(path string, entry fs.DirEntry, _ error) error {
		if info, _ := entry.Info(); !entry.IsDir() && (entry.Name() != "control.key" || info.Mode().Perm()&0o077 != 0) {
			shown[path], _ = os.ReadFile(path)
		}
		return nil
	})
	if !bytes.Contains(shown[filepath.Join(r.out, "config.resolved.yaml")], []byte(r.host.String())) {
		t.Error("the stored config was not read")
	}
	for where, text := range shown {
		if bytes.Contains(text, []byte(password)) || bytes.Contains(text, key) {
			t.Errorf("a secret is in %s", where)
		}
	}
}

func streamMessages(t *testing.T, url string) (messages [][]byte) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	conn, err := nats.Connect(url)
	check(err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	check(err)
	stream, err := js.Stream(t.Context(), "SKYLEDGER_V1")
	check(err)
	for sequence := range stream.CachedInfo().State.LastSeq {
		m, err := stream.GetMsg(t.Context(), sequence+1)
		check(err)
		messages = append(messages, m.Data)
	}
	return messages
}

// wantSentPackets checks that a recording of station A holds at least some packets in a row, as they were sent.
func wantSentPackets(t *testing.T, path string, least int) {
	t.Helper()
	file, err := recording.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var starts []int
	for p, err := file.Next(); err == nil; p, err = file.Next() {
		// A dump is cut at a sample, and so its packets may straddle those that were sent.
		start := int(p.Index - noiseFirst)
		n, sampleBytes := start/lofar.PacketSamples, len(p.Payload)/lofar.PacketSamples
		sent := slices.Concat(smallPacket(0, n)[lofar.HeaderBytes:], smallPacket(0, n+1)[lofar.HeaderBytes:])
		if sampleBytes == 0 || !bytes.HasPrefix(sent[start%lofar.PacketSamples*sampleBytes:], p.Payload) {
			t.Fatalf("the samples from %d are not those that were sent", start)
		}
		starts = append(starts, start)
	}
	if len(starts) < least || starts[len(starts)-1]-starts[0] > (len(starts)-1)*lofar.PacketSamples {
		t.Errorf("%s has packets at %v, want at least %d in a row", path, starts, least)
	}
}
