package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format/lofar"
)

// troubledNight is the config of three stations with two lanes, long baselines, every kind of product, and
// recordings with all that can go wrong at a task's edge.
func troubledNight(t *testing.T) string {
	t.Helper()
	path := fileOf(t, "night.yaml", []byte(`
start: 2025-01-15T00:00:00Z
duration: 1500ms
backend: cpu
threads: 1
standby: false
input: {clock_mhz: 200, bits: 8, nyquist_zone: 2, subbands: [250, 251], reorder_window: 2ms, max_gap: 100ms}
site: {longitude: 6.87deg, latitude: 52.91deg}
stations:
  - {name: A, enu_m: [0, 0, 0], sources: [A0.raw, A1.raw]}
  - {name: B, enu_m: [31000, 12000, 0], sources: [B0.raw, B1.raw]}
  - {name: C, enu_m: [-2200, 54000, 0], sources: [C0.raw, C1.raw], clock_offset: 300us}
pointing: {name: field, ra: 08h00m00s, dec: +48d00m00s}
channels: 8
block_duration: 4ms
correlator: {integration: 10ms}
beamformer: {time_integration: 3, bits: 8, beams: [{name: sum, incoherent: true}]}
output: {visibilities: [arrow, uvh5], beams: [filterbank, arrow], rotate_time: 400ms}
simulate:
  sources: [{ra: 08h00m00s, dec: +48d00m00s, power: 8}]
  damage:
    - {loss: 0.002, repeat: 0.01, reorder: 0.02}
    - {stations: [C], loss: 1, from: 300ms, to: 350ms}
    - {loss: 1, from: 703ms, to: 912ms}
`))
	mustPipeline(t, "simulate", path)
	const size = lofar.HeaderBytes + 64
	rewrite := func(name string, change func([]byte) []byte) {
		file := filepath.Join(filepath.Dir(path), name)
		if err := os.WriteFile(file, change(contentOf(t, file)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	rewrite("A0.raw", func(data []byte) []byte {
		for at := 500 * size; at < len(data); at += 499 * size {
			data[at+10] ^= 0x10 // a wild time stamp
		}
		return slices.Insert(data, 3000*size, make([]byte, 333)...)
	})
	rewrite("B0.raw", func(data []byte) []byte { // the clock goes back, and repeats itself with other samples
		again := slices.Clone(data[2000*size : 6500*size])
		for at := lofar.HeaderBytes; at < len(again); at += size {
			again[at] ^= 0x7f
		}
		return slices.Insert(data, 6500*size, again...)
	})
	for _, name := range []string{"A1.raw", "B1.raw", "C1.raw"} { // a lane ends early, inside a packet
		rewrite(name, func(data []byte) []byte { return data[:len(data)-1700*size-5] })
	}
	text := regexp.MustCompile(`(?m)^(start|duration):.*$`).ReplaceAll(contentOf(t, path), nil)
	rewrite("night.yaml", func([]byte) []byte { return text })
	return path
}

// filesOf reads all of a run's files, but for the contents of those that tell how it ran.
func filesOf(t *testing.T, dir string) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if files[name] = nil; err == nil && !entry.IsDir() && !strings.HasPrefix(name, "ledger") &&
			name != "pipeline.log" && name != "config.resolved.yaml" {
			files[name] = contentOf(t, dir, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func recordsOf(t *testing.T, dir string) (blocks []flagging.Block, events map[string]int) {
	t.Helper()
	events = map[string]int{}
	for record, err := range flagging.Read(filepath.Join(dir, "ledger")) {
		switch {
		case err != nil || record.Damage != nil:
			t.Fatalf("%v, %+v", err, record.Damage)
		case record.Block != nil:
			record.Block.Attempts = min(record.Block.Attempts, 1)
			blocks = append(blocks, *record.Block)
		case record.Event != nil:
			events[record.Event.Kind]++
		}
	}
	return blocks, events
}

// sameRun wants the same files, the same bytes in every product, and the same record of every block.
func sameRun(t *testing.T, dir, reference string) {
	t.Helper()
	got, want := filesOf(t, dir), filesOf(t, reference)
	if a, b := slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)); !slices.Equal(a, b) {
		t.Errorf("the folder holds %q, want %q", a, b)
	}
	for name := range want {
		if !bytes.Equal(got[name], want[name]) {
			t.Errorf("%s differs: it has %d bytes, want %d", name, len(got[name]), len(want[name]))
		}
	}
	blocks, events := recordsOf(t, dir)
	wantBlocks, wantEvents := recordsOf(t, reference)
	if len(blocks) != len(wantBlocks) || !balancedReport(t, dir).Complete {
		t.Fatalf("the ledger is incomplete: it has %d records of blocks, want %d", len(blocks), len(wantBlocks))
	}
	for i := range blocks {
		if !reflect.DeepEqual(blocks[i], wantBlocks[i]) {
			t.Fatalf("the ledger has\n%+v, want\n%+v", blocks[i], wantBlocks[i])
		}
	}
	for _, kind := range []string{"junk", "clock_jump", "cut_file", flagging.EventZeros, flagging.EventZeros + flagging.EventEnded} {
		if events[kind] != wantEvents[kind] {
			t.Errorf("%d events of kind %s, want %d", events[kind], kind, wantEvents[kind])
		}
	}
}

// daemon is a command in the background, whose output can be awaited.
type daemon struct {
	*exec.Cmd
	t      *testing.T
	output string // a file
	ended  chan struct{}
}

func startDaemon(t *testing.T, c *exec.Cmd) *daemon {
	t.Helper()
	d := &daemon{c, t, filepath.Join(t.TempDir(), "output"), make(chan struct{})}
	file, err := os.Create(d.output)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	c.Stdout, c.Stderr = file, file
	if err := c.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = c.Wait()
		close(d.ended)
	}()
	t.Cleanup(func() {
		if d.kill(); t.Failed() {
			text := d.text()
			t.Logf("%q:\n%s", c.Args[1:], text[max(0, len(text)-3000):])
		}
	})
	return d
}

func background(t *testing.T, args ...string) *daemon {
	t.Helper()
	return startDaemon(t, pipelineCommand(t, args...))
}

func (d *daemon) text() string { return string(contentOf(d.t, d.output)) }

func (d *daemon) kill() {
	_ = d.Process.Kill()
	<-d.ended
}

// until fails if the command ends first.
func (d *daemon) until(what string, holds func() bool) {
	d.t.Helper()
	for patience := time.After(90 * time.Second); !holds(); {
		select {
		case <-d.ended:
			if !holds() {
				d.t.Fatalf("%q ended before %s", d.Args[1:], what)
			}
		case <-patience:
			d.t.Fatalf("%q never came to %s", d.Args[1:], what)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// says waits until the output has so many matches, and returns the last one's last group.
func (d *daemon) says(times int, pattern string) (last string) {
	d.t.Helper()
	expression := regexp.MustCompile(pattern)
	d.until(fmt.Sprintf("saying %q %d times", pattern, times), func() bool {
		matches := expression.FindAllStringSubmatch(d.text(), times)
		if len(matches) == times {
			last = matches[times-1][expression.NumSubexp()]
		}
		return len(matches) == times
	})
	return last
}

func (d *daemon) exitsWith(code int) {
	d.t.Helper()
	d.until("its end", func() bool {
		select {
		case <-d.ended:
			return true
		default:
			return false
		}
	})
	if got := d.ProcessState.ExitCode(); got != code {
		d.t.Fatalf("%q: exit code %d, want %d", d.Args[1:], got, code)
	}
}

// coordinate starts a distributed replay on its embedded server, and gives the arguments of a worker for it.
func coordinate(t *testing.T, out string, args ...string) (coordinator *daemon, worker []string) {
	t.Helper()
	coordinator = background(t, append([]string{"replay", "--distribute", "--out", out}, args...)...)
	return coordinator, []string{"worker", "--nats", coordinator.says(1, `queued at (\S+)`),
		"--token-file", filepath.Join(out, ".resume", "nats.token"), "--write", out}
}

func checkpointOf(out string) []byte {
	stored, _ := os.ReadFile(filepath.Join(out, ".resume", "checkpoint"))
	return stored
}
