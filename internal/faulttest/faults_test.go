package faulttest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
)

func TestFailingAnyDriverCallLosesNothing(t *testing.T) {
	o, tally := observe(t, 4, 2), filepath.Join(t.TempDir(), "tally")
	o.run(t, card{Tally: tally}, nil, "standby=false")
	calls, err := os.ReadFile(tally)
	if err != nil || len(calls) < 100 {
		t.Fatalf("%d calls: %v", len(calls), err)
	}
	codes := []cuda.Result{cuda.ErrIllegalAddress, cuda.ErrOutOfMemory, cuda.ErrInvalidHandle, 12345,
		cuda.ErrECCUncorrectable, cuda.ErrDeviceUnavailable, cuda.ErrContextIsDestroyed}
	for n := 1; n <= len(calls); n++ {
		c := card{Call: n, Code: codes[n%len(codes)]}
		t.Run(fmt.Sprintf("call %d in one worker", n), func(t *testing.T) {
			t.Parallel()
			c := c
			c.Once = filepath.Join(t.TempDir(), "fired")
			got := o.run(t, c, nil, fmt.Sprint("standby=", n%4 == 0))
			if _, err := os.Stat(c.Once); err != nil || got.Blocks.Lost > 0 {
				t.Fatalf("%d blocks lost; fired: %v", got.Blocks.Lost, err)
			}
			// A failed allocation is met with a smaller batch, and is then no fault.
			if c.Code != cuda.ErrOutOfMemory && (len(got.Faults) == 0 || got.Faults[0].Code != int(c.Code)) {
				t.Errorf("code %d gave the faults %+v", c.Code, got.Faults)
			}
		})
		if n%23 == 0 {
			t.Run(fmt.Sprintf("call %d in all", n), func(t *testing.T) {
				t.Parallel()
				if _, err := o.try(t, c, nil); err != nil && !strings.Contains(err.Error(), c.Code.String()) {
					t.Errorf("the refusal does not name %v: %v", c.Code, err)
				}
			})
		}
	}
}

func TestDrillsLoseNothingOrExactlyTheirBlocks(t *testing.T) {
	o := observe(t, 12, 2)
	drills := map[int64][]kernels.Drill{1: {kernels.DrillOutOfMemory}, 2: {kernels.DrillInvalidHandle},
		3: {kernels.DrillIllegalAddress}, 6: {kernels.DrillTrap}, 8: {kernels.DrillCrash}, 10: {kernels.DrillHang}}
	names := []string{"CUDA_ERROR_OUT_OF_MEMORY", "CUDA_ERROR_INVALID_HANDLE", "CUDA_ERROR_ILLEGAL_ADDRESS",
		"CUDA_ERROR_LAUNCH_FAILED", "WORKER_DIED", "WORKER_HUNG"}
	for _, c := range []struct {
		set       string
		exclusive bool
	}{{"retries=2", false}, {"retries=2", true}, {"retries=0", false}, {"backend=cpu", false}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			var fake card
			if c.exclusive {
				fake.Exclusive = filepath.Join(t.TempDir(), "lock")
			}
			got := o.run(t, fake, drills, c.set)
			var seen []string
			for _, f := range got.Faults {
				if seen = append(seen, f.Name); !f.Injected {
					t.Errorf("%+v is not marked as a drill", f)
				}
			}
			if !slices.Equal(seen, names) {
				t.Errorf("faults %v", seen)
			}
			for i, row := range got.rows {
				first := int64(i / o.subbands * 2)
				lost := len(drills[first]) + len(drills[first+1])
				if c.set != "retries=0" {
					lost = 0
				}
				if w := row.Weight[0]; (w == o.clean[i].Weight[0]) != (lost == 0) || (w == 0) != (lost == 2) {
					t.Errorf("row %d lost %d blocks and has the weight %v", i, lost, w)
				}
			}
		})
	}
}

// harass kills and stops this process's workers until done is closed.
func harass(seed uint64, done <-chan struct{}) {
	var stopped sync.WaitGroup
	defer stopped.Wait()
	for random := rand.New(rand.NewPCG(seed, 1)); ; {
		select {
		case <-done:
			return
		case <-time.After(time.Duration(20+random.IntN(200)) * time.Millisecond):
		}
		pids, pick, kill := children(), random.Int(), random.IntN(3) > 0
		if len(pids) == 0 {
			continue
		}
		pid := pids[pick%len(pids)]
		victim, _ := os.FindProcess(pid) // holds on to the process, so its number cannot come to mean another
		// Stopping a child before its exec would stop the thread that starts it.
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		stopped.Go(func() {
			defer func() { _ = victim.Release() }()
			if !isChild(pid) || !bytes.Contains(command, []byte("__backend")) {
				return
			}
			if kill {
				_ = victim.Kill() // it may have ended
			} else if victim.Signal(syscall.SIGSTOP) == nil {
				time.Sleep(400 * time.Millisecond) // past a block's deadline; one that is starting has a minute
				_ = victim.Signal(syscall.SIGCONT)
			}
		})
	}
}

func TestKillingAndStoppingWorkersKeepsTheLedgerBalanced(t *testing.T) {
	o, faults := observe(t, 60, 2), 0
	for seed := range uint64(4) {
		func() {
			done := make(chan struct{})
			var harassing sync.WaitGroup
			harassing.Go(func() { harass(seed, done) })
			defer harassing.Wait()
			defer close(done)
			got, err := o.try(t, card{BlockTime: 8 * time.Millisecond}, nil, "block_deadline=150ms",
				fmt.Sprint("retries=", seed%3), fmt.Sprint("standby=", seed != 1))
			if err == nil {
				faults += len(got.Faults)
			} else if !strings.Contains(err.Error(), "the worker died") { // as every one did, while starting
				t.Error(err)
			}
		}()
	}
	if faults == 0 {
		t.Error("no worker was hit")
	}
}

func TestACardShortOfMemoryTakesSmallerBatchesOrRefusesWithTheFigures(t *testing.T) {
	const reserve = 64 << 20 // what the backend leaves to the driver
	o := observe(t, 2, 61)
	var batches []int
	for spare := 4 << 20; spare > 0; spare = spare * 2 / 3 {
		got, err := o.try(t, card{FreeBytes: reserve + spare}, nil, "standby=false")
		if err == nil {
			batches = append(batches, got.info.Batch)
			continue
		}
		var wanted, free int
		var gib float64
		_, figures, _ := strings.Cut(err.Error(), "the plan wants ")
		_, _ = fmt.Sscanf(figures, "%d bytes (%f GiB) of the card with the smallest batch, and %d", &wanted, &gib, &free)
		if free != reserve+spare || wanted <= free || len(batches) == 0 || batches[0] != 61 || slices.Min(batches) > 30 {
			t.Errorf("batches of %v, and then: %v", batches, err)
		}
		return
	}
	t.Errorf("never refused: batches of %v", batches)
}

func TestALoadFailureGivesItsCauseLogAndRemedy(t *testing.T) {
	o := observe(t, 2, 2)
	for _, c := range []struct {
		call string
		code cuda.Result
		want []string
	}{
		{"cuModuleLoadDataEx", cuda.ErrUnsupportedPTXVersion, []string{compilerLog, "the driver is too old"}},
		{"cuModuleLoadDataEx", cuda.ErrInvalidPTX, []string{compilerLog, "sm75", "--backend cpu"}},
		{"cuModuleGetFunction", cuda.ErrNotFound, []string{"kernel ", "update it"}},
		{"cuInit", cuda.ErrSystemDriverMismatch, []string{"reboot"}},
	} {
		fake := card{Named: c.call, Code: c.code}
		_, err := o.try(t, fake, nil)
		for _, want := range append(c.want, c.call, c.code.String()) {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%v does not say %q", err, want)
			}
		}
		if got := o.run(t, fake, nil, "backend=auto"); got.info.Backend != "cpu" {
			t.Errorf("after %v, auto took %+v", c.code, got.info)
		}
	}
}

func TestTunedKernelsThatDoNotLoadGiveWayToPortableOnes(t *testing.T) {
	fake := card{Named: "cuModuleLoadDataEx", Code: cuda.ErrInvalidPTX, Once: filepath.Join(t.TempDir(), "fired")}
	got := observe(t, 2, 2).run(t, fake, nil)
	if len(got.Faults) != 1 || got.Faults[0].Action != "portable_kernels" || got.info.Kernels != "sm75" {
		t.Errorf("%+v after %+v", got.info, got.Faults)
	}
}
