package main

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/flagging/report"
	"github.com/skyledger/skyledger/internal/format/arrowvis"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/monitor"
)

// freeze stops the run's own workers, until the function that it returns is called.
func (r *liveRun) freeze() (thaw func()) {
	r.t.Helper()
	r.await("it has a standby", func(s monitor.Status) bool { return s.Standby })
	var workers []*os.Process
	for _, pid := range r.workers() {
		if p, err := os.FindProcess(pid); err == nil && p.Signal(unix.SIGSTOP) == nil {
			workers = append(workers, p)
		}
	}
	thaw = func() {
		for _, p := range workers {
			_ = p.Signal(unix.SIGCONT) // it may have ended
		}
	}
	r.t.Cleanup(thaw)
	return thaw
}

// awaitLedger waits until the ledger's files hold so many blocks.
func (r *liveRun) awaitLedger(blocks int64) {
	r.t.Helper()
	r.await("the ledger grows", func(monitor.Status) bool {
		all, err := report.Load(r.out)
		return err == nil && all.Blocks.Total >= blocks
	})
}

func TestASlowBackendCostsOverrunAndThenRecovers(t *testing.T) {
	r := newLiveRun(t, 2).start("--set", "input.buffer=500ms", "--set", "input.latency=1s",
		"--set", "block_deadline=5m").feed(steady)
	r.awaitBlocks(2)
	thaw := r.freeze()
	full := r.await("the ring is full", func(s monitor.Status) bool { return s.MarginSeconds <= 0 })
	later := full.DataTime.Add(2 * time.Second)
	last := r.await("more has come", func(s monitor.Status) bool { return s.DataTime.After(later) })
	thaw()
	r.await("it records overrun", func(s monitor.Status) bool { return s.Stations[0].Flagged[flagging.Overrun] > 0 })
	// The backlog has good samples too, so this asks for more than had been sent before the thaw.
	enough := lofar.Rate(200).Count(last.DataTime.Sub(packetStart(0)))
	r.await("good data follows", func(s monitor.Status) bool { return s.Stations[0].Good > enough })
	all := r.stop()
	wantNoLoss(t, all, flagging.Overrun)
	recovered := slices.ContainsFunc(visibilityRows(t, r.out), func(row arrowvis.Row) bool {
		return row.Time.After(last.DataTime) && row.Weight[0] == 1
	})
	if len(all.Faults) != 0 || !recovered {
		t.Errorf("got blocks %+v and faults %+v; recovered: %v", all.Blocks, all.Faults, recovered)
	}
}

// wantOutputResumed checks that the weight in the files is what was made, less what the ledger says was not stored.
func wantOutputResumed(t *testing.T, out string, all *report.Report, spectra int) {
	t.Helper()
	wantNoLoss(t, all)
	var stored float64
	var last time.Time
	paths, _ := filepath.Glob(filepath.Join(out, "visibilities*.arrows"))
	for _, path := range paths {
		for row, err := range arrowvis.Read(path) {
			if err != nil && !errors.Is(err, arrowvis.ErrCut) {
				t.Errorf("%s: %v", path, err)
			}
			for _, weight := range row.Weight {
				stored += float64(weight) * float64(spectra)
			}
			if row.Time.After(last) {
				last = row.Time
			}
		}
	}
	for _, p := range all.Products {
		// Weights are float32, and the least that could go astray is a row, of thousands.
		if want := float64(p.Expected - p.Lost - p.Output["arrow"]); p.Name == "visibilities" &&
			(p.Output["arrow"] == 0 || stored < want-10 || stored > want+10) {
			t.Errorf("the files hold a weight of %.0f, and the ledger has %+v", stored, p)
		}
	}
	if all.End.Sub(last) > integrationPackets*packetTime {
		t.Errorf("the files end at %v, and the run at %v", last, all.End)
	}
}

func TestAFullDiskCostsOnlyOutputUntilSpaceReturns(t *testing.T) {
	r, disk := newLiveRun(t, 2), t.TempDir()
	if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=16m"); err != nil {
		t.Skipf("cannot mount a small disk: %v", err)
	}
	t.Cleanup(func() { _ = unix.Unmount(disk, unix.MNT_DETACH) }) // removing the folder reports a failure
	r.out = filepath.Join(disk, "out")
	r.start("--set", "output.visibilities=[arrow, uvh5]", "--set", "output.raw=true").feed(steady)
	r.awaitBlocks(4)
	filler := filepath.Join(disk, "filler")
	if err := os.WriteFile(filler, make([]byte, 16<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	r.await("visibilities are lost", func(s monitor.Status) bool { return s.OutputLosses["arrow"] > 0 })
	r.awaitHealth(http.StatusServiceUnavailable)
	r.awaitLedger(balancedReport(t, r.out).Blocks.Total + 20)
	if err := os.Remove(filler); err != nil {
		t.Fatal(err)
	}
	r.awaitEvent("output_resumed")
	r.await("no output fails", noSinkFails)
	r.awaitBlocks(4)
	wantOutputResumed(t, r.out, r.stop(), integrationPackets)
}

func noSinkFails(s monitor.Status) bool {
	for _, sink := range s.Sinks {
		if sink.Failure != "" {
			return false
		}
	}
	return true
}

// A new pointing makes the Arrow output write its geometry again. A lease on that file holds up its opening.
func TestASlowDiskCostsOnlyTheOutputThatWaitsForIt(t *testing.T) {
	const channels = 1024 // a queue of 1 MB holds a second
	r := newLiveRun(t, 2).start("--channels", "1024", "--set", "beamformer.channels=16", "--set", "output.queue_mb=1")
	r.feed(steady).awaitBlocks(4)
	held, err := os.OpenFile(filepath.Join(r.out, "geometry.json.tmp"), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	if _, err := unix.FcntlInt(held.Fd(), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		t.Skipf("cannot take a lease: %v", err)
	}
	r.ctl("point", "06h00m00s", "+80d01m00s")
	r.awaitEvent("output_failed")
	r.awaitHealth(http.StatusServiceUnavailable)
	r.awaitBlocks(4)
	held.Close()
	r.awaitEvent("output_resumed")
	r.awaitBlocks(4)
	all := r.stop()
	wantOutputResumed(t, r.out, all, integrationPackets*16/channels)
	for _, p := range all.Products {
		if p.Name != "visibilities" && len(p.Output) > 0 {
			t.Errorf("another output lost data too: %+v", p)
		}
	}
}

func TestASignalDrainsAndClosesEveryFile(t *testing.T) {
	for _, signal := range []os.Signal{unix.SIGINT, unix.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			r := newLiveRun(t, 2).start("--set", "output.visibilities=[arrow, uvh5]", "--set", "output.raw=true")
			r.feed(steady).awaitBlocks(5)
			r.signal(signal)
			wantNoLoss(t, r.end(0))
			contentOf(t, r.out, "visibilities.uvh5") // it has this name only once it is closed
			wantSameProducts(t, replayed(t, filepath.Join(r.out, "raw", "replay.yaml")), r.out)
		})
	}
}

func TestASecondSignalEndsARunThatCannotDrain(t *testing.T) {
	wantASecondSignalToEnd(t, newLiveRun(t, 2))
}

func TestASecondSignalEndsARunThatWasStartedWithItIgnored(t *testing.T) {
	bash, err := exec.LookPath("bash")
	if err != nil {
		t.Skip("needs bash")
	}
	r := newLiveRun(t, 2)
	r.wrap = func(c *exec.Cmd) {
		c.Args = append([]string{bash, "-c", `trap "" INT; exec -a "$0" "$@"`, c.Args[0], c.Path}, c.Args[1:]...)
		c.Path = bash
	}
	wantASecondSignalToEnd(t, r)
}

func wantASecondSignalToEnd(t *testing.T, r *liveRun) {
	r.start("--set", "block_deadline=5m").feed(steady)
	r.awaitLedger(1)
	r.freeze()
	r.await("blocks wait", func(s monitor.Status) bool { return s.RingHeld > 8 })
	r.signal(unix.SIGINT)
	if !r.pause(t.Context(), 300*time.Millisecond) {
		t.Fatal("the first signal did not wait for the blocks")
	}
	for began := time.Now(); r.cmd.Process.Signal(unix.SIGINT) == nil && r.pause(t.Context(), 100*time.Millisecond); {
		if time.Since(began) > time.Minute {
			t.Fatal("further signals do not end the run")
		}
	}
	if all := r.end(-1); all.Complete || all.Stations[0].Good == 0 {
		t.Errorf("got %+v", all)
	}
}
