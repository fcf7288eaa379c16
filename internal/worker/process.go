package worker

import (
	"encoding/gob"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/internal/shm"
	"github.com/skyledger/skyledger/kernels"
)

// maxUnanswered is more requests than a supervisor ever has outstanding, so that Send never waits.
const maxUnanswered = 64

// Process is the main process's end of a worker.
type Process struct {
	cmd      *exec.Cmd
	requests chan Request
	stderr   head
}

// Start starts a worker. Its replies go to a function, which may block, and end with Exited.
func Start(arena *shm.Arena, reply func(Reply)) (*Process, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("making a worker's socket: %w", err)
	}
	theirs := os.NewFile(uintptr(pair[1]), "worker's socket")
	defer theirs.Close()
	conn, err := connect(pair[0])
	if err != nil {
		return nil, err
	}

	p := &Process{requests: make(chan Request, maxUnanswered)}
	p.cmd = &exec.Cmd{
		Path:       "/proc/self/exe", // still this build if the binary is replaced during the night
		Args:       []string{os.Args[0], argument},
		ExtraFiles: []*os.File{theirs, arena.File()},
		Stderr:     &p.stderr,
		// A group of its own keeps the terminal's signals from it. The kernel kills it if we die, even while
		// it is stopped or stuck in the driver.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	}
	started, reaped := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread() // the parent-death signal follows the thread that started the child
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // ProcessState has the cause
			close(reaped)
		}
	}()
	if err := <-started; err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("starting a worker: %w", err)
	}
	go p.converse(conn, reaped, reply)
	return p, nil
}

func connect(fd int) (net.Conn, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	return net.FileConn(file)
}

func (p *Process) converse(conn net.Conn, reaped <-chan struct{}, reply func(Reply)) {
	var sending sync.WaitGroup
	sending.Go(func() {
		for encoder := gob.NewEncoder(conn); ; {
			select {
			case request := <-p.requests:
				if encoder.Encode(request) != nil {
					p.Kill()
					return
				}
			case <-reaped:
				return
			}
		}
	})
	for decoder := gob.NewDecoder(conn); ; {
		var r Reply
		if decoder.Decode(&r) != nil {
			break
		}
		reply(r)
	}
	reply(Reply{Kind: Failed, Fault: p.death(reaped)})
	p.Kill()
	<-reaped
	_ = conn.Close()
	sending.Wait()
	reply(Reply{Kind: Exited})
}

// death describes a worker whose socket closed. Tearing down a context can take long, and a standby should not
// wait for that just so that we learn the exit status.
func (p *Process) death(reaped <-chan struct{}) *kernels.Fault {
	message := "the worker died"
	select {
	case <-reaped:
		message += " (" + p.cmd.ProcessState.String() + ")"
	case <-time.After(20 * time.Millisecond):
	}
	if said := p.stderr.String(); said != "" {
		message += ", saying: " + said
	}
	return &kernels.Fault{Name: "WORKER_DIED", Message: message}
}

// Send queues a request.
func (p *Process) Send(request Request) {
	select {
	case p.requests <- request:
	default:
		p.Kill() // it has long stopped reading
	}
}

// Kill ends the worker, which holds nothing worth saving.
func (p *Process) Kill() { _ = p.cmd.Process.Kill() }

// head keeps the start of what a worker writes, which for a panic is the cause.
type head struct {
	mutex sync.Mutex
	text  []byte
}

func (h *head) Write(text []byte) (int, error) {
	const limit = 2000
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.text = append(h.text, text[:min(len(text), limit-len(h.text))]...)
	return len(text), nil
}

func (h *head) String() string {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return strings.ToValidUTF8(strings.TrimSpace(string(h.text)), "")
}
