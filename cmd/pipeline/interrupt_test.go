package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format/arrowvis"
)

// pausedReplay is a replay in the background. A drill hangs it at one block, so that it cannot finish unobserved.
type pausedReplay struct {
	*exec.Cmd
	out    string
	stderr bytes.Buffer
}

// longRecording has 480 blocks of one integration, with the flags that go with it.
func longRecording(t *testing.T) []string {
	t.Helper()
	return []string{fileOf(t, "long.raw", noisePackets(t, noiseFirst, 480*64)), "--integration", "5.24288ms"}
}

func startPaused(t *testing.T, recording []string, block int, pause string) *pausedReplay {
	t.Helper()
	p := &pausedReplay{out: filepath.Join(t.TempDir(), "out")}
	p.Cmd = pipelineCommand(t, append([]string{"replay", "--backend", "cpu", "--out", p.out,
		"--inject", fmt.Sprint("hang@", block), "--set", "block_deadline=" + pause}, recording...)...)
	p.Args[0], p.Stderr = p.out, &p.stderr // workers inherit the name, by which they are found even as orphans
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

func (p *pausedReplay) workers() (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
		if line, _ := os.ReadFile(path); pid != p.Process.Pid && bytes.HasPrefix(line, []byte(p.out+"\x00")) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (p *pausedReplay) hasRows() bool {
	for _, err := range arrowvis.Read(filepath.Join(p.out, "visibilities.arrows")) {
		return err == nil
	}
	return false
}

func (p *pausedReplay) hasLedger() bool {
	_, err := os.Stat(filepath.Join(p.out, "ledger"))
	return err == nil
}

// end waits for the command and its workers, and returns its exit code.
func (p *pausedReplay) end(t *testing.T) int {
	t.Helper()
	_ = p.Wait() // the exit code tells
	waitUntil(t, "no worker is left", func() bool { return len(p.workers()) == 0 })
	return p.ProcessState.ExitCode()
}

// checkRemains wants an incomplete run whose whole records read, and whose rows are those of the full run.
func (p *pausedReplay) checkRemains(t *testing.T, full []arrowvis.Row) (rows int) {
	t.Helper()
	if r := balancedReport(t, p.out); r.Complete {
		t.Errorf("the report calls the run complete: %+v", r)
	}
	if stdout, _ := mustPipeline(t, "report", p.out); !strings.Contains(strings.ToLower(stdout), "incomplete") {
		t.Errorf("the report does not say incomplete:\n%s", stdout)
	}
	for record, err := range flagging.Read(filepath.Join(p.out, "ledger")) {
		if err != nil || record.Damage != nil && !record.Damage.Torn {
			t.Errorf("the ledger is damaged: %v, %+v", err, record.Damage)
		}
	}
	for row, err := range arrowvis.Read(filepath.Join(p.out, "visibilities.arrows")) {
		if errors.Is(err, arrowvis.ErrCut) || errors.Is(err, fs.ErrNotExist) {
			break
		}
		if want := full[rows]; err != nil || !row.Time.Equal(want.Time) ||
			slices.Equal(row.Weight, want.Weight) && !slices.Equal(row.Vis, want.Vis) {
			t.Fatalf("row %d is not the full run's: %v", rows, err)
		}
		rows++
	}
	return rows
}

func waitUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

func sendSignal(t *testing.T, pid int, signal unix.Signal) {
	t.Helper()
	if err := unix.Kill(pid, signal); err != nil {
		t.Fatal(err)
	}
}

func TestKillAtAnyMomentLeavesReadableRecordsAndNoWorker(t *testing.T) {
	recording, random := longRecording(t), rand.New(rand.NewPCG(9, 9))
	full := visibilityRows(t, replayed(t, recording...))
	for round := range 12 {
		p := startPaused(t, recording, 470, "1h")
		// Rounds start from the launch, from the making of the folder, and from the first product.
		waitUntil(t, "the run is under way", []func() bool{func() bool { return true }, p.hasLedger, p.hasRows}[round%3])
		time.Sleep(time.Duration(random.Int64N(int64(time.Millisecond) << (2 * (round / 3)))))
		if round%2 == 1 && round%3 > 0 {
			workers := p.workers()
			if len(workers) == 0 {
				t.Fatal("found no worker to stop")
			}
			for _, pid := range workers {
				sendSignal(t, pid, unix.SIGSTOP)
			}
		}
		sendSignal(t, p.Process.Pid, unix.SIGKILL)
		if code := p.end(t); code != -1 {
			t.Fatalf("the run ended by itself, with exit code %d\n%s", code, &p.stderr)
		}
		if p.hasLedger() && p.checkRemains(t, full) == 0 && round%3 == 2 {
			t.Error("rows that could be read before the kill are gone")
		}
	}
}

func TestALedgerIsReadableDuringItsRunAndKeepsItsBlocksThroughAKill(t *testing.T) {
	recording := longRecording(t)
	p := startPaused(t, recording, 100, "1h")
	waitUntil(t, "the ledger has blocks", func() bool { return p.hasRows() && balancedReport(t, p.out).Blocks.Total > 90 })
	_, stderr, code := pipeline(t, "replay", recording[0], "--backend", "cpu", "--out", p.out, "--overwrite")
	if code != 2 || !strings.Contains(stderr, "still going") {
		t.Errorf("a second run in the folder: exit code %d\n%s", code, stderr)
	}
	sendSignal(t, p.Process.Pid, unix.SIGKILL)
	p.end(t)
	if r := balancedReport(t, p.out); r.Complete || r.Blocks.Total <= 90 || r.Stations[0].Good <= 90*64*noisePacketSamples {
		t.Errorf("%+v", r)
	}
}

func TestInterruptFinishesWhatWasReadAndSaysWhy(t *testing.T) {
	recording := longRecording(t)
	full := visibilityRows(t, replayed(t, recording...))
	p := startPaused(t, recording, 20, "1s")
	waitUntil(t, "there are rows", p.hasRows)
	sendSignal(t, p.Process.Pid, unix.SIGINT)
	if code := p.end(t); code != 1 || !strings.Contains(p.stderr.String(), "interrupt") {
		t.Errorf("exit code %d\n%s", code, &p.stderr)
	}
	p.checkRemains(t, full)
	r := balancedReport(t, p.out)
	if rows := len(visibilityRows(t, p.out)); int64(rows) != 2*r.Blocks.Total || r.Blocks.Lost != 0 {
		t.Errorf("%d rows of 2 subbands, and %+v", rows, r)
	}
}

// A limit on file size fails writes as a full disk does, and needs no privilege.
func TestAFullDiskFailsTheRunAndLeavesReadableRecords(t *testing.T) {
	recording := longRecording(t)
	full := visibilityRows(t, replayed(t, recording...))
	p := startPaused(t, recording, 5, "1s")
	waitUntil(t, "there are rows", p.hasRows)
	if err := unix.Prlimit(p.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 200e3, Max: 200e3}, nil); err != nil {
		t.Fatal(err)
	}
	if code := p.end(t); code != 1 || !strings.Contains(p.stderr.String(), "visibilities.arrows") {
		t.Errorf("exit code %d\n%s", code, &p.stderr)
	}
	if rows := p.checkRemains(t, full); rows == 0 || rows >= len(full) {
		t.Errorf("%d rows of %d", rows, len(full))
	}
}
