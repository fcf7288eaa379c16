package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/internal/format/lofar"
)

// changesOfTheNight fall at the edges of tasks, and between them.
const changesOfTheNight = `{"version":1,"command":"flag","at":"2025-01-15T00:00:00.095Z","stations":["B"]}
{"version":1,"command":"unflag","at":"2025-01-15T00:00:00.1998Z","stations":["B"]}
{"version":1,"command":"point","at":"2025-01-15T00:00:00.003Z","ra":"8h01m","dec":"48"}
{"version":1,"command":"point","at":"2025-01-15T00:00:00.8Z","ra":"8h02m","dec":"47"}
`

func compressed(t *testing.T, path string) string {
	t.Helper()
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		t.Fatal(err)
	}
	return fileOf(t, filepath.Base(path)+".zst", encoder.EncodeAll(contentOf(t, path), nil))
}

func TestADistributedReplayGivesTheFilesOfALocalOne(t *testing.T) {
	night := troubledNight(t)
	source := func(name string) string { return filepath.Join(filepath.Dir(night), name) }
	zeros := contentOf(t, source("B1.raw"))[:8000*(lofar.HeaderBytes+64)]
	for packet := range slices.Chunk(zeros, lofar.HeaderBytes+64) {
		clear(packet[lofar.HeaderBytes:])
	}
	stream := noiseStream()
	threads := fileOf(t, "threads.vdif", slices.Concat(stream.noises(0, 130, 0, 1, 2), stream.noises(130, 170, 0, 2),
		stream.noises(190, 260, 0, 1, 2))...)
	for name, c := range map[string]struct {
		task string
		args []string
	}{
		"with changes": {"100ms", []string{night, "--set", "changes=" + fileOf(t, "changes", []byte(changesOfTheNight))}},
		"over a given span": {"30ms", []string{night, "--set", "start=2025-01-15T00:00:00.6Z", "--duration", "1.3s",
			"--set", "block_duration=1s"}},
		"in tasks shorter than a beam's sample": {"1ms", []string{night, "--duration", "40ms", "--integration", "1ms",
			"--set", "beamformer.time_integration=70"}},
		"with interference flagged": {"100ms", []string{night, "--duration", "400ms",
			"--set", "rfi={spectral_kurtosis: true, window: 32, false_alarm_rate: 0.05}"}},
		"of VDIF threads, of which one stops": {"200ms", []string{threads, "--backend", "cpu", "--set", vdifRate,
			"--integration", "50ms", "--set", "input.reorder_window=20ms"}},
		"of bare and compressed files": {"200ms", []string{compressed(t, source("A0.raw")), source("C1.raw"),
			fileOf(t, "dead.raw", zeros), "--backend", "cpu", "--integration", "50ms"}},
	} {
		t.Run(name, func(t *testing.T) {
			out := filepath.Join(t.TempDir(), "out")
			coordinator, worker := coordinate(t, out, append(c.args, "--task-duration", c.task)...)
			for range 2 {
				background(t, append(worker, "--read", os.TempDir())...)
			}
			coordinator.exitsWith(0)
			sameRun(t, out, replayed(t, c.args...))
		})
	}
}

func TestAFileOfSeveralLanesCountsOnceInTheBytesReplayed(t *testing.T) {
	data, out := slices.Concat(noiseStream().noises(0, 1000, 0, 1, 2)...), filepath.Join(t.TempDir(), "out")
	coordinator, worker := coordinate(t, out, fileOf(t, "threads.vdif", data), "--backend", "cpu", "--set", vdifRate)
	background(t, append(worker, "--read", os.TempDir())...)
	coordinator.exitsWith(0)
	if got, want := coordinator.says(1, `Replayed (\S+) MB`), fmt.Sprintf("%.1f", float64(len(data))/1e6); got != want {
		t.Errorf("%s MB were replayed, of a file of %s", got, want)
	}
}

func TestATaskGoesFromAFailingWorkerToAnotherAndIsFlaggedIfItFailsOnAll(t *testing.T) {
	args := []string{troubledNight(t), "--duration", "400ms"}
	want, broken := replayed(t, args...), []string{"--read", os.TempDir(), "--backend", "cuda", "--set", "device=63"}
	args = append(args, "--task-duration", "200ms")

	out := filepath.Join(t.TempDir(), "out")
	coordinator, worker := coordinate(t, out, args...)
	good := background(t, append(worker, "--read", os.TempDir())...)
	good.says(1, "taking tasks")
	background(t, append(worker, broken...)...)
	coordinator.exitsWith(0)
	sameRun(t, out, want)

	out = filepath.Join(t.TempDir(), "out")
	coordinator, worker = coordinate(t, out, append(args, "--duration", "200ms", "--task-timeout", "2s")...)
	background(t, append(worker, broken...)...)
	coordinator.exitsWith(exitFailed) // nothing good came out
	local := balancedReport(t, replayed(t, args[0], "--duration", "200ms"))
	for i, s := range balancedReport(t, out).Stations {
		if s.Good != 0 || s.Flagged["gpu"] != local.Stations[i].Good || s.Flagged["missing"] != local.Stations[i].Flagged["missing"] {
			t.Errorf("%+v, where a local replay has %+v", s, local.Stations[i])
		}
	}
	if _, events := recordsOf(t, out); events["task_failed"] != 4 {
		t.Errorf("the events are %v, want one for each task", events)
	}
}

func TestWorkersFinishALocalReplayAndTheirFaultsAreInItsLedger(t *testing.T) {
	args, out := []string{troubledNight(t), "--duration", "700ms"}, filepath.Join(t.TempDir(), "out")
	stalled(t, out, "200", args...).kill()
	coordinator, worker := coordinate(t, out, append(args, "--resume", "--task-duration", "130ms", "--inject", "crash@401")...)
	background(t, append(worker, "--read", os.TempDir())...)
	coordinator.says(1, `resumed at block [1-9]`)
	coordinator.exitsWith(0)
	sameRun(t, out, replayed(t, args...))
	if r := balancedReport(t, out); len(r.Faults) != 1 || r.Blocks.Retried == 0 {
		t.Errorf("%+v, want one fault and its retries", r)
	}
}

func TestAWorkerOutlivesItsCoordinatorsEmbeddedServer(t *testing.T) {
	args, out := []string{troubledNight(t), "--duration", "700ms"}, filepath.Join(t.TempDir(), "out")
	job := append(args, "--resume", "--task-duration", "20ms", "--nats-listen", freeAddresses(t, 1)[0])
	coordinator, worker := coordinate(t, out, job...)
	w := background(t, append(worker, "--read", os.TempDir())...)
	w.says(2, "is done")
	coordinator.kill()
	background(t, append([]string{"replay", "--distribute", "--out", out}, job...)...).exitsWith(0)
	sameRun(t, out, replayed(t, args...))
}

func TestAWorkerFollowsAResumedJobToAnotherLengthOfTasks(t *testing.T) {
	args, out := []string{troubledNight(t), "--duration", "250ms"}, filepath.Join(t.TempDir(), "out")
	job := append(args, "--resume", "--nats-listen", freeAddresses(t, 1)[0], "--task-duration")
	coordinator, worker := coordinate(t, out, append(job, "30ms")...)
	w := background(t, append(worker, "--read", os.TempDir())...)
	w.says(1, "taking tasks")
	coordinator.kill()
	coordinator = background(t, slices.Concat([]string{"replay", "--distribute", "--out", out}, job, []string{"20ms"})...)
	if coordinator.exitsWith(0); strings.Contains(coordinator.text(), "without a seek") {
		t.Error("tasks were done again, though the time stamps are in order there")
	}
	sameRun(t, out, replayed(t, args...))
}

// asServer, in the environment, makes the test binary a NATS server with that config file.
const asServer = "SKYLEDGER_TEST_AS_SERVER"

func init() { //nolint:gochecknoinits // it must come before the binary acts as pipeline
	if path := os.Getenv(asServer); path != "" {
		options, err := server.ProcessConfigFile(path)
		if err != nil {
			panic(err)
		}
		s := server.New(options)
		s.ConfigureLogger()
		s.Start()
		s.WaitForShutdown()
		os.Exit(0)
	}
}

// freeAddresses are on loopback.
func freeAddresses(t *testing.T, n int) (addresses []string) {
	t.Helper()
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		addresses = append(addresses, l.Addr().String())
	}
	return addresses
}

func startServer(t *testing.T, config string) *daemon {
	t.Helper()
	c := pipelineCommand(t)
	c.Env = append(os.Environ(), asServer+"="+fileOf(t, "nats.conf", []byte(config)))
	d := startDaemon(t, c)
	d.says(1, "Server is ready")
	return d
}

// startCluster starts three servers, and gives their URLs with a login.
func startCluster(t *testing.T) (servers []*daemon, urls string) {
	t.Helper()
	addresses := freeAddresses(t, 6)
	for i := range 3 {
		servers = append(servers, startServer(t, fmt.Sprintf(`server_name: s%d, listen: %q, authorization {token: "sesame"}
			jetstream {store_dir: %q}
			cluster {name: test, listen: %q, routes: ["nats://%s"]}`,
			i, addresses[i], t.TempDir(), addresses[3+i], strings.Join(addresses[3:], `", "nats://`))))
	}
	return servers, "nats://sesame@" + strings.Join(addresses[:3], ",nats://sesame@")
}

func TestADistributedReplaySurvivesItsWorkersAServerAndItsCoordinator(t *testing.T) {
	night, out := troubledNight(t), filepath.Join(t.TempDir(), "out")
	servers, urls := startCluster(t)
	replay := []string{"replay", night, "--out", out, "--distribute", "--nats", urls, "--resume",
		"--task-duration", "20ms", "--task-timeout", "2s"}
	worker := []string{"worker", "--nats", urls, "--read", filepath.Dir(night), "--write", filepath.Dir(out)}
	coordinator := background(t, replay...)
	coordinator.says(1, "queued at")
	// holding gives a new worker, frozen in the middle of a task after it has done some. Only one works at a time.
	partials := func() []string {
		paths, _ := filepath.Glob(filepath.Join(out, ".resume", "tasks-*", "*.partial"))
		return paths
	}
	holding := func(tasks int) *daemon {
		t.Helper()
		before, w := len(partials()), background(t, worker...)
		w.says(tasks, "is done")
		w.until("being frozen in a task", func() bool {
			if len(partials()) == before {
				return false
			}
			sendSignal(t, w.Process.Pid, unix.SIGSTOP)
			var status unix.Siginfo
			_ = unix.Waitid(unix.P_PID, w.Process.Pid, &status, unix.WSTOPPED|unix.WNOWAIT, nil)
			if len(partials()) == before {
				sendSignal(t, w.Process.Pid, unix.SIGCONT)
			}
			return len(partials()) > before
		})
		return w
	}
	holding(2).kill()
	frozen, frozenToTheEnd := holding(2), holding(2)

	leader := slices.IndexFunc(servers, func(s *daemon) bool {
		return strings.Contains(s.text(), "new consumer leader") // each says so of itself
	})
	servers[max(leader, 0)].kill()
	steady := background(t, worker...)
	// The first comes after the filterbank's warm-up, and so after the tasks of those three have been done again.
	coordinator.until("a checkpoint", func() bool { return checkpointOf(out) != nil })
	coordinator.kill()
	late := strings.Count(frozen.text(), "is done") + 1
	sendSignal(t, frozen.Process.Pid, unix.SIGCONT)
	frozen.says(late, "is done")
	sendSignal(t, steady.Process.Pid, unix.SIGTERM)
	steady.exitsWith(0)

	coordinator = background(t, replay...)
	coordinator.says(1, `resumed at block [1-9]`)
	coordinator.exitsWith(0)
	sendSignal(t, frozenToTheEnd.Process.Pid, unix.SIGCONT)
	frozenToTheEnd.says(1, "no longer taking tasks")
	sameRun(t, out, replayed(t, night))
	if strings.Contains(coordinator.text()+frozen.text()+string(contentOf(t, out, "config.resolved.yaml")), "sesame") {
		t.Error("the token was logged or stored")
	}
}
