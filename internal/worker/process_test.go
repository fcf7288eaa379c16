package worker

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/internal/shm"
	"github.com/skyledger/skyledger/kernels"
)

const earlyDeathVariable = "SKYLEDGER_TEST_DIE_EARLY"

// TestMain makes workers whose socket outlives them, as it does while Linux tears down a large mapping: a cat holds
// it until the other end closes.
func TestMain(m *testing.M) {
	if !Invoked() {
		goleak.VerifyTestMain(m)
		return
	}
	if words := os.Getenv(earlyDeathVariable); words != "" {
		panic(words)
	}
	socket, err := unix.Dup(socketFD)
	if err != nil {
		panic(err)
	}
	panic(Serve(func(Setup, []byte) (Device, error) { return idle{socket: os.NewFile(uintptr(socket), "socket")}, nil }))
}

// idle is a device and its backend. Its drill starts the cat, and then dies.
type idle struct {
	kernels.Backend
	socket *os.File
}

func (d idle) Open(*kernels.Plan, int) (kernels.Backend, error) { return d, nil }
func (d idle) Info() kernels.Info                               { return kernels.Info{} }
func (d idle) Close() error                                     { return nil }

func (d idle) Drill(kernels.Drill) error {
	holder := exec.Command("cat")
	holder.Stdin = d.socket
	if err := holder.Start(); err != nil {
		return err
	}
	panic("last words")
}

func start(t *testing.T) (*Process, func(Kind) Reply) {
	arena, _, err := shm.New(1)
	if err != nil {
		t.Fatal(err)
	}
	replies := make(chan Reply, 8)
	p, err := Start(arena, func(r Reply) { replies <- r })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Kill(); _ = arena.Close() })
	return p, func(want Kind) (r Reply) {
		t.Helper()
		select {
		case r = <-replies:
		case <-time.After(time.Minute):
			t.Fatalf("no reply of kind %d", want)
		}
		if r.Kind != want {
			t.Fatalf("%+v (%v), want kind %d", r, r.Fault, want)
		}
		return r
	}
}

func TestADeathIsNoticedWhileTheSocketIsOpenAndLosesNoReply(t *testing.T) {
	p, expect := start(t)
	p.Send(Request{Open: &Setup{}})
	p.Send(Request{Job: &Job{Drill: kernels.DrillTrap}})
	expect(Ready)
	expect(Firing)
	if fault := expect(Failed).Fault; fault.Name != Died {
		t.Errorf("%+v", fault)
	}
	if cause := expect(Exited).Fault.Message; !strings.Contains(cause, "(exit status 2), saying: panic: last words") {
		t.Error(cause)
	}
}

func TestAWorkerThatDiesBeforeItHoldsItsLifelineIsReapedAndExplained(t *testing.T) {
	t.Setenv(earlyDeathVariable, "too early")
	_, expect := start(t)
	expect(Failed)
	if cause := expect(Exited).Fault.Message; !strings.Contains(cause, "(exit status 2), saying: panic: too early") {
		t.Error(cause)
	}
}
