package engine_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/control"
	"github.com/skyledger/skyledger/internal/engine"
	"github.com/skyledger/skyledger/internal/send"
	"github.com/skyledger/skyledger/kernels"
)

const liveYAML = `
backend: cpu
input: {nyquist_zone: 2, subbands: [250, 251], beamlets: 2, bits: 8}
stations:
  - {name: A, itrf_m: [3826600.961, 460953.402, 5064881.136], sources: ["udp://%s"]}
  - {name: B, itrf_m: [3829205.598, 469142.533, 5062181.002], sources: ["udp://%s"]}
start: 2022-06-29 13:30:00
duration: 1500ms
pointing: {name: field, ra: 120deg, dec: 48deg}
channels: 16
block_duration: 50ms
correlator: {integration: 100ms}
beamformer:
  time_integration: 16
  beams: [{name: centre}, {name: fixed, ra: 121deg, dec: 48deg}]
http: {listen: "off"}
simulate: {noise: 200}
`

// liveConfig has sources on loopback ports that were free a moment ago.
func liveConfig(t *testing.T, sets ...string) *config.Config {
	t.Helper()
	var addresses []any
	for range 2 {
		socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		succeed(t, err)
		defer socket.Close()
		addresses = append(addresses, socket.LocalAddr())
	}
	path := filepath.Join(t.TempDir(), "live.yaml")
	succeed(t, os.WriteFile(path, fmt.Appendf(nil, liveYAML, addresses...), 0o600))
	cfg, err := config.Load(path, sets)
	succeed(t, err)
	return cfg
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func play(ctx context.Context, t *testing.T, cfg *config.Config) {
	t.Helper()
	to, err := send.Addresses(slices.Concat(cfg.Stations[0].Sources, cfg.Stations[1].Sources), 2)
	if err == nil {
		_, err = send.Play(ctx, send.Simulator(cfg, func(string) {}), send.Options{To: to, Speed: 1})
	}
	if err != nil {
		t.Error(err)
	}
}

func ask(t *testing.T, dir string, r control.Request) control.Reply {
	t.Helper()
	answer, err := control.Ask(t.Context(), dir, r)
	if err != nil || answer.Error != "" {
		t.Fatalf("%s: %v %s", r.Command, err, answer.Error)
	}
	return answer.Reply
}

func replayInto(t *testing.T, path, out string) error {
	t.Helper()
	cfg, err := config.Load(path, nil)
	succeed(t, err)
	r, err := engine.OpenReplay(t.Context(), engine.Options{Config: cfg, Out: out, Overwrite: true})
	if err != nil {
		return err
	}
	return r.Run(t.Context())
}

func TestASteeredLiveRunOutlastsAWorkerAndItsRawRecordingGivesItsProducts(t *testing.T) {
	cfg, out, again := liveConfig(t, "output.raw=true"), t.TempDir(), t.TempDir()
	live, err := engine.OpenLive(t.Context(), engine.Options{Config: cfg, Out: out,
		Drills: map[int64][]kernels.Drill{12: {"crash"}}})
	succeed(t, err)
	ended := make(chan error)
	go func() { ended <- live.Run(t.Context()) }()
	ask(t, out, control.Request{Command: "gains", Gains: "A,,,0,2"})
	ask(t, out, control.Request{Command: "point", RA: "140deg", Dec: "30deg", At: cfg.Start.Add(time.Second)})
	go play(t.Context(), t, cfg)
	var status struct {
		Sealed  time.Time
		Pending []any `json:"pending_changes"`
	}
	for status.Sealed.Before(cfg.Start.Add(100 * time.Millisecond)) {
		time.Sleep(10 * time.Millisecond)
		succeed(t, json.Unmarshal(ask(t, out, control.Request{Command: "status"}).Status, &status))
	}
	flagged := ask(t, out, control.Request{Command: "flag", Stations: []string{"B"}})
	restored := ask(t, out, control.Request{Command: "unflag", Stations: []string{"B"},
		At: flagged.Effective.Add(320 * time.Millisecond)})
	dump := ask(t, out, control.Request{Command: "dump", Seconds: 0.1})
	if err := <-ended; err != nil || live.Held() != 0 {
		t.Fatalf("error %v, and %d buffers held", err, live.Held())
	}

	faults := 0
	for record, err := range flagging.Read(filepath.Join(out, "ledger")) {
		succeed(t, err)
		if record.Fault != nil {
			faults++
		}
		if b := record.Block; b != nil {
			if flaggedByOperator(b) != (b.Number >= flagged.Block && b.Number < restored.Block) || b.Outcome == flagging.Lost ||
				b.Number == flagged.Block && !b.Start.Equal(flagged.Effective) {
				t.Errorf("%+v disagrees with the replies %+v and %+v", b, flagged, restored)
			}
		}
	}
	if faults != 1 {
		t.Errorf("%d faults", faults)
	}
	raw := filepath.Join(out, "raw", "replay.yaml")
	succeed(t, replayInto(t, raw, again))
	beams, _ := filepath.Glob(filepath.Join(out, "beams", "*.fil"))
	if len(beams) != 4 {
		t.Errorf("two beams in two scans are in %v", beams)
	}
	for _, path := range append(beams, filepath.Join(out, "visibilities.arrows")) {
		want, _ := os.ReadFile(path)
		if got, _ := os.ReadFile(again + strings.TrimPrefix(path, out)); len(want) == 0 || !bytes.Equal(got, want) {
			t.Errorf("the replay differs from %s", path)
		}
	}
	succeed(t, replayInto(t, filepath.Join(dump.Path, "replay.yaml"), again))
	if err := replayInto(t, raw, out); err == nil || !strings.Contains(err.Error(), "is an input") {
		t.Errorf("a replay over its own recordings: %v", err)
	}
}

func TestARunWithoutACorrelatorIsHealthyOnlyIfItsBeamsHavePower(t *testing.T) {
	for noise, want := range map[string]string{"200": "", "1e-9": "beams is all zeros"} {
		cfg, out := liveConfig(t, "correlator.enabled=false", "duration=30s", "simulate.noise="+noise), t.TempDir()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		live, err := engine.OpenLive(ctx, engine.Options{Config: cfg, Out: out})
		succeed(t, err)
		ended := make(chan error)
		go func() { ended <- live.Run(ctx) }()
		var playing sync.WaitGroup
		playing.Go(func() { play(ctx, t, cfg) })
		var status engine.LiveStatus
		for status.Blocks[flagging.Done] < 3 {
			time.Sleep(10 * time.Millisecond)
			succeed(t, json.Unmarshal(ask(t, out, control.Request{Command: "status"}).Status, &status))
		}
		stop()
		playing.Wait()
		succeed(t, <-ended)
		if status.Healthy != (want == "") || !strings.Contains(fmt.Sprint(status.Reasons), want) {
			t.Errorf("with noise of %s: %s, for %q", noise, status.Verdict, status.Reasons)
		}
	}
}

func TestZerosFromTheStationsAreAnEventInTheLedger(t *testing.T) {
	cfg, out := liveConfig(t, "duration=60s", "simulate.noise=1e-9"), t.TempDir()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	live, err := engine.OpenLive(ctx, engine.Options{Config: cfg, Out: out})
	succeed(t, err)
	var running sync.WaitGroup
	running.Go(func() { play(ctx, t, cfg) })
	running.Go(func() {
		defer stop()
		if err := live.Run(ctx); err != nil {
			t.Error(err)
		}
	})
	told := false
	for ; !told && ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		for record := range flagging.Read(filepath.Join(out, "ledger")) {
			told = told || record.Event != nil && record.Event.Kind == "unhealthy"
		}
	}
	stop()
	running.Wait()
	if !told {
		t.Error("a minute of zeros left no event")
	}
}

func TestALiveRunThatCannotBindLeavesItsFolderUsable(t *testing.T) {
	cfg, out := liveConfig(t), t.TempDir()
	taken, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", cfg.Stations[1].Sources[0][len("udp://"):])
	succeed(t, err)
	if _, err := engine.OpenLive(t.Context(), engine.Options{Config: cfg, Out: out}); err == nil {
		t.Fatal("it bound a port that is in use")
	}
	succeed(t, taken.Close())
	live, err := engine.OpenLive(t.Context(), engine.Options{Config: cfg, Out: out})
	succeed(t, err)
	ended := make(chan error)
	go func() { ended <- live.Run(t.Context()) }()
	ask(t, out, control.Request{Command: "stop"})
	succeed(t, <-ended)
}

func TestAModeThatTheConfigLeftOpenIsAdoptedAndEarlierChangesHold(t *testing.T) {
	cfg, out := liveConfig(t, "input.bits=0", "duration=200ms"), t.TempDir()
	cfg.Start = time.Time{}
	live, err := engine.OpenLive(t.Context(), engine.Options{Config: cfg, Out: out})
	succeed(t, err)
	ended := make(chan error)
	go func() { ended <- live.Run(t.Context()) }()
	ask(t, out, control.Request{Command: "flag", Stations: []string{"B"}})
	sender := liveConfig(t, "input.bits=16", "duration=30s")
	sender.Stations = cfg.Stations
	sending, stop := context.WithCancel(t.Context())
	var playing sync.WaitGroup
	playing.Go(func() { play(sending, t, sender) })
	err = <-ended
	stop()
	playing.Wait()
	succeed(t, err)
	adopted, done := false, 0
	for record, err := range flagging.Read(filepath.Join(out, "ledger")) {
		succeed(t, err)
		adopted = adopted || record.Event != nil && record.Event.Kind == "mode_adopted"
		if b := record.Block; b != nil && b.Outcome == flagging.Done && flaggedByOperator(b) {
			done++
		}
	}
	if !adopted || done == 0 {
		t.Errorf("adopted: %v, with %d blocks done without B", adopted, done)
	}
}

func flaggedByOperator(b *flagging.Block) bool {
	return slices.ContainsFunc(b.Flags, func(f flagging.Flag) bool { return f.Cause == flagging.Operator })
}

func TestALiveRingIsShortenedBeforeItsBlocksWhereMemoryIsShort(t *testing.T) {
	wide := []string{"input.beamlets=0", "input.subbands=[100..221]", "input.buffer=10m", "output.queue_mb=1"}
	core, logs := observer.New(zap.InfoLevel)
	live, err := engine.OpenLive(t.Context(), engine.Options{Config: liveConfig(t, wide...), Out: t.TempDir(),
		Memory: 1 << 30, Log: zap.New(core)})
	succeed(t, err)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	succeed(t, live.Run(stopped))
	if logs.FilterMessageSnippet("memory holds only").Len() != 1 || logs.FilterMessageSnippet("blocks of 33.").Len() != 1 {
		t.Errorf("the log: %v", logs.All())
	}
}

func TestCheckGivesRatesAndRefusesWhatARunWould(t *testing.T) {
	needs, err := engine.Check(liveConfig(t))
	succeed(t, err)
	const rate = 195312.5
	// Two stations send 16 + 2 x 64 bytes for 16 samples. Two beams of two subbands average 16 spectra into float32.
	input, beams := 2*144*rate/16, 2*2*rate/16*4
	visibilities := 2 * 3 * 16 * (4*8 + 4) / needs.IntegrationSeconds
	if needs.InputRate != input || needs.BufferSeconds < 4 ||
		math.Abs(needs.OutputRate-beams-visibilities) > 1e-3 { // the integration is given to a nanosecond
		t.Errorf("%+v", needs)
	}
	for set, want := range map[string]string{
		"stations.1.sources=[b.raw]": "use pipeline replay",
		"input.beamlets=123":         "at most 122",
		"input.beamlets=1":           "carry only 1",
		"changes=absent.jsonl":       "absent.jsonl",
		"stations=[{name: A, sources: ['udp://127.0.0.1:9']}, {name: B, sources: ['udp://127.0.0.1:9']}]": "its own port",
	} {
		if _, err := engine.Check(liveConfig(t, set)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", set, err, want)
		}
	}
}
