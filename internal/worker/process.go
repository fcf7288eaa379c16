package worker

import (
	"encoding/gob"
	"errors"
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

const (
	// maxUnanswered is more requests than a supervisor ever has outstanding, so that Send never waits.
	maxUnanswered = 64

	// statusPatience is how long news of a worker that was never ready waits for its exit status.
	statusPatience = 2 * time.Second
)

// Process is the main process's end of a worker.
type Process struct {
	cmd      *exec.Cmd
	requests chan Request
	stderr   head
	page     *shm.Arena // holds the lifeline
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
	page, err := newLifelinePage()
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}

	p := &Process{requests: make(chan Request, maxUnanswered), page: page}
	p.cmd = &exec.Cmd{
		Path:       "/proc/self/exe", // still this build if the binary is replaced during the night
		Args:       []string{os.Args[0], argument},
		ExtraFiles: []*os.File{theirs, arena.File(), page.File()},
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
		_, _ = conn.Close(), page.Close()
		return nil, fmt.Errorf("starting a worker: %w", err)
	}
	go p.converse(conn, reaped, reply)
	return p, nil
}

func connect(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	local, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.Join(fmt.Errorf("descriptor %d is no local socket", fd), conn.Close())
	}
	return local, nil
}

func (p *Process) converse(conn *net.UnixConn, reaped <-chan struct{}, reply func(Reply)) {
	var helpers sync.WaitGroup
	helpers.Go(func() { p.forward(conn, reaped) })
	helpers.Go(func() {
		if lifelineIn(p.page).await() {
			_ = conn.CloseRead() // what the worker has written is still read, and then the end
		}
	})
	served := false
	for decoder := gob.NewDecoder(conn); ; {
		var r Reply
		if decoder.Decode(&r) != nil {
			break
		}
		served = served || r.Kind == Ready
		reply(r)
	}
	if !served { // it had no block, and why it died may be all that the user gets
		select {
		case <-reaped:
		case <-time.After(statusPatience):
		}
	}
	reply(Reply{Kind: Failed, Fault: p.death(reaped)})
	p.Kill()
	<-reaped
	lifelineIn(p.page).cut()
	_ = conn.Close()
	helpers.Wait()
	_ = p.page.Close()
	reply(Reply{Kind: Exited, Fault: p.death(reaped)})
}

func (p *Process) forward(conn net.Conn, reaped <-chan struct{}) {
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
}

// death says what is known so far of how the worker ended.
func (p *Process) death(reaped <-chan struct{}) *kernels.Fault {
	message := "the worker died"
	select {
	case <-reaped:
		message += " (" + p.cmd.ProcessState.String() + ")"
	default:
	}
	if said := p.stderr.String(); said != "" {
		message += ", saying: " + said
	}
	return &kernels.Fault{Name: Died, Message: message}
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
