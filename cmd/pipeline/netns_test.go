package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/internal/testenv"
)

// inNamespaces, in the environment, tells a test that it has been started again in namespaces of its own.
const inNamespaces = "SKYLEDGER_TEST_IN_NAMESPACES"

// isolated reports whether the test is in a user and a network namespace of its own. If not, it has by then run the
// test there, and the caller returns.
func isolated(t *testing.T) bool {
	t.Helper()
	own, err := os.Readlink("/proc/self/ns/net")
	if outer := os.Getenv(inNamespaces); err == nil && outer != "" && outer != own {
		return true
	}
	inside := func(c *exec.Cmd) (string, error) {
		c.Env = append(os.Environ(), asCommand+"=", inNamespaces+"="+own)
		c.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}}
		out, err := c.CombinedOutput()
		return string(out), err
	}
	probe := ipCommand(t)
	probe.Stdin = strings.NewReader("link add name bridge0 type bridge\nlink add name veth0 type veth peer name veth1\n")
	if out, probeErr := inside(probe); errors.Join(err, probeErr) != nil {
		testenv.Lack(t, "namespaces", fmt.Sprintf("ip cannot make a bridge and a veth pair in a new user and network "+
			"namespace: %v %s", errors.Join(err, probeErr), out))
	}
	out, err := inside(pipelineCommand(t, "-test.run=^"+t.Name()+"$", "-test.v", "-test.timeout=8m"))
	if t.Log(out); err != nil || !strings.Contains(out, "--- PASS") {
		t.Fatalf("in its namespaces, the test ended with %v", err)
	}
	return false
}

// ipCommand reads its commands from standard input. Some systems keep the program off a user's path.
func ipCommand(t *testing.T) *exec.Cmd {
	path, _ := exec.LookPath("ip")
	return exec.CommandContext(t.Context(), cmp.Or(path, "/sbin/ip"), "-batch", "-")
}

// ip runs commands in the network namespace of the calling thread.
func ip(t *testing.T, script string, args ...any) {
	t.Helper()
	c := ipCommand(t)
	c.Stdin = strings.NewReader(fmt.Sprintf(script, args...) + "\n")
	if out, err := c.CombinedOutput(); err != nil {
		t.Errorf("ip: %v: %s", err, out)
	}
}

// The test's own namespace has a bridge for the stations' packets, and another for the broker.
const stationsAddress, brokerAddress = "10.1.0.1", "10.2.0.1"

func makeBridges(t *testing.T) {
	t.Helper()
	ip(t, `link set lo up
link add name stations type bridge mcast_snooping 0
link add name broker type bridge
address add %s/24 dev stations
address add %s/24 dev broker
link set stations up
link set broker up
route add 239.0.0.0/8 dev stations`, stationsAddress, brokerAddress)
}

// host is a network namespace, joined to the stations' bridge by its interface data, and to the broker's by another.
type host struct {
	t      *testing.T
	number int
	work   chan func()
}

func newHost(t *testing.T, number int) *host {
	t.Helper()
	h := &host{t, number, make(chan func())}
	t.Cleanup(func() { close(h.work) })
	made := make(chan error)
	go func() {
		runtime.LockOSThread() // for good: the thread ends with the goroutine, and so does its namespace
		made <- unix.Unshare(unix.CLONE_NEWNET)
		for f := range h.work {
			f()
		}
	}()
	if err := <-made; err != nil {
		t.Fatal(err)
	}
	var thread int
	h.do(func() { thread = unix.Gettid() })
	ip(t, `link add name data%[1]d master stations type veth peer name data netns %[2]d
link add name control%[1]d master broker type veth peer name control netns %[2]d
link set data%[1]d up
link set control%[1]d up`, number, thread)
	h.do(func() {
		ip(t, `address add 10.1.0.%[1]d/24 dev data
address add 10.2.0.%[1]d/24 dev control
link set lo up
link set data up
link set control up`, 1+number)
	})
	return h
}

// do calls f on a thread in the namespace. The processes that it starts are there too.
func (h *host) do(f func()) {
	done := make(chan struct{})
	h.work <- func() { defer close(done); f() }
	<-done
}

// cut takes the host off the broker's bridge. Its link stays up, so its packets just vanish.
func (h *host) cut()  { ip(h.t, "link set control%d nomaster", h.number) }
func (h *host) mend() { ip(h.t, "link set control%d master broker", h.number) }

func multicastGroup(source int) *net.UDPAddr {
	return &net.UDPAddr{IP: net.IPv4(239, 255, 44, byte(1+source)), Port: 4346 + source}
}
