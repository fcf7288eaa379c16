package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/skyledger/skyledger/internal/cluster"
)

func TestAWorkerRefusesAJobThatLeavesItsFolders(t *testing.T) {
	given, elsewhere := t.TempDir(), fileOf(t, "A.raw", noisePackets(t, noiseFirst, 200))
	inside, link := filepath.Join(given, "A.raw"), filepath.Join(given, "link.raw")
	sibling := given + "-too"
	if os.Link(elsewhere, inside) != nil || os.Symlink(elsewhere, link) != nil || os.Mkdir(sibling, 0o700) != nil ||
		os.Symlink(sibling, filepath.Join(given, "away")) != nil {
		t.Fatal("cannot make the links")
	}
	dotted, _ := filepath.Rel(given, elsewhere)
	for name, c := range map[string]struct{ source, out, flag string }{
		"a recording elsewhere":             {elsewhere, "out1", "--read"},
		"a link to one":                     {link, "out2", "--read"},
		"dots to one":                       {given + "/" + dotted, "out3", "--read"},
		"an output folder with a like name": {inside, "../" + filepath.Base(sibling) + "/out4", "--write"},
		"a link to one of those":            {inside, "away/out5", "--write"},
	} {
		t.Run(name, func(t *testing.T) {
			out := filepath.Join(given, c.out)
			coordinator, worker := coordinate(t, out, c.source, "--backend", "cpu")
			background(t, append(slices.Clone(worker[:len(worker)-1]), given)...)
			coordinator.says(1, "refuses the job: .* outside the folders .* "+c.flag)
			if results, _ := filepath.Glob(filepath.Join(out, ".resume", "tasks-*", "*")); len(results) > 0 {
				t.Errorf("it wrote %q", results)
			}
			// It has held up no task.
			background(t, append(worker, "--read", filepath.Dir(given))...)
			coordinator.exitsWith(0)
		})
	}
}

func TestAJobThatEveryWorkerRefusesEndsAndCanBeResumed(t *testing.T) {
	t.Parallel() // it waits for the worker to look again
	args, out := []string{fileOf(t, "A.raw", noisePackets(t, noiseFirst, 200)), "--backend", "cpu"}, filepath.Join(t.TempDir(), "out")
	coordinator, worker := coordinate(t, out, args...)
	background(t, worker...)
	coordinator.exitsWith(exitFailed)
	coordinator.says(1, "no worker takes tasks.* outside the folders .*--resume")
	mustPipeline(t, append([]string{"replay", "--resume", "--out", out}, args...)...)
	sameRun(t, out, replayed(t, args...))
}

func TestAWorkerRefusesABrokerWithoutALoginAndAJobOfAnotherVersion(t *testing.T) {
	addresses, dir := freeAddresses(t, 2), t.TempDir()
	startServer(t, fmt.Sprintf("listen: %q, jetstream {store_dir: %q}", addresses[0], t.TempDir()))
	startServer(t, fmt.Sprintf(`listen: %q, jetstream {store_dir: %q}, authorization {token: "sesame"}`,
		addresses[1], t.TempDir()))
	recording, out := fileOf(t, "A.raw", noisePackets(t, noiseFirst, 200)), filepath.Join(dir, "out")
	for url, want := range map[string]string{
		addresses[0]: "lets anyone in", "sesame@" + addresses[0]: "lets anyone in",
		addresses[1]: "refused the credentials", "barley@" + addresses[1]: "refused the credentials",
	} {
		for _, args := range [][]string{{"worker", "--write", dir}, {"replay", recording, "--distribute", "--out", out}} {
			if _, log, code := pipeline(t, append(args, "--nats", url)...); code != exitFailed || !strings.Contains(log, want) {
				t.Errorf("%s at %s: exit code %d and %q, want %q", args[0], url, code, log, want)
			}
		}
	}
	if _, err := os.Stat(out); err == nil {
		t.Error("a coordinator that could not start left its folder")
	}

	conn, err := nats.Connect("sesame@"+addresses[1], nats.Timeout(time.Minute))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	js, _ := jetstream.New(conn)
	bucket, err := js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "SKYLEDGER_CLUSTER"})
	if err != nil {
		t.Fatal(err)
	}
	job, _ := json.Marshal(cluster.Job{Protocol: cluster.Protocol + 1, Dir: dir, Timeout: time.Minute})
	if _, err := bucket.Put(t.Context(), "job.fromthefuture", job); err != nil {
		t.Fatal(err)
	}
	w := background(t, "worker", "--nats", "sesame@"+addresses[1], "--write", dir)
	w.says(1, "refusing the job .* incompatible version")
}
