package bench

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Processor is seconds of processor time.
type Processor struct {
	User    float64 `json:"user"` // of the main process
	System  float64 `json:"system"`
	Workers float64 `json:"workers"`
}

func (p Processor) since(before Processor) Processor {
	return Processor{p.User - before.User, p.System - before.System, p.Workers - before.Workers}
}

// meter watches this process and its workers.
type meter struct {
	mutex     sync.Mutex
	peakBytes uint64

	stopping chan struct{}
	running  sync.WaitGroup
}

func startMeter() *meter {
	const every = 500 * time.Millisecond
	m := &meter{stopping: make(chan struct{})}
	m.running.Go(func() {
		for {
			select {
			case <-time.After(every):
				m.read()
			case <-m.stopping:
				return
			}
		}
	})
	return m
}

func (m *meter) stop() {
	close(m.stopping)
	m.running.Wait()
}

func (m *meter) peak() int64 {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return int64(m.peakBytes)
}

// read returns the processor time so far, and notes the memory: what is resident, with page tables, and with
// shared memory counted once. A process that ends meanwhile is left out.
func (m *meter) read() Processor {
	seconds := func(t unix.Timeval) float64 { return time.Duration(t.Nano()).Seconds() }
	var own, reaped unix.Rusage
	_, _ = unix.Getrusage(unix.RUSAGE_SELF, &own), unix.Getrusage(unix.RUSAGE_CHILDREN, &reaped)
	used := Processor{seconds(own.Utime), seconds(own.Stime), seconds(reaped.Utime) + seconds(reaped.Stime)}
	var private, shared uint64
	all, _ := procfs.AllProcs()
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && stat.PPID == os.Getpid() {
			used.Workers += stat.CPUTime()
		} else if p.PID != os.Getpid() {
			continue
		}
		if status, err := p.NewStatus(); err == nil {
			private, shared = private+status.RssAnon+status.RssFile+status.VmPTE, max(shared, status.RssShmem)
		}
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.peakBytes = max(m.peakBytes, private+shared)
	return used
}

// hugeBytes is the memory that this process has in huge pages, or 0 where the system does not say.
func hugeBytes() (bytes int64) {
	text, _ := os.ReadFile("/proc/self/smaps_rollup")
	for line := range strings.Lines(string(text)) {
		var kib int64
		if name, rest, _ := strings.Cut(line, ":"); name == "AnonHugePages" || name == "ShmemPmdMapped" {
			_, _ = fmt.Sscan(rest, &kib)
		}
		bytes += kib << 10
	}
	return bytes
}
