package flagging_test

import (
	"flag"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/flagging/report"
)

var nightMinutes = flag.Int64("night", 20, "minutes of observation in BenchmarkNight")

func must(b *testing.B, err error) {
	if b.Helper(); err != nil {
		b.Fatal(err)
	}
}

func processorTime(b *testing.B) time.Duration {
	var u syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &u))
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}

// watchMemory returns a function that gives the most that the process has had since, in MB.
func watchMemory(b *testing.B) func() float64 {
	debug.FreeOSMemory()
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
		b.Log("the peak memory includes writing the ledger:", err)
	}
	return func() (kB float64) {
		status, err := os.ReadFile("/proc/self/status")
		must(b, err)
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		if _, err := fmt.Sscan(peak, &kB); err != nil {
			var u syscall.Rusage
			must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &u))
			kB = float64(u.Maxrss)
		}
		return kB * 1024 / 1e6
	}
}

// BenchmarkNight reports on 76 stations and 488 subbands with 0.1% of packets lost at random, and then with 0.1% of
// false alarms besides.
func BenchmarkNight(b *testing.B) {
	for _, name := range []string{"loss", "rfi"} {
		b.Run(name, func(b *testing.B) {
			dir, steps := b.TempDir(), *nightMinutes*60*4
			idle := processorTime(b)
			size, flagged := flagging.WriteNight(b, dir, steps, name == "rfi")
			peak, written := watchMemory(b), processorTime(b)
			var r *report.Report
			for b.Loop() {
				var err error
				r, err = report.Load(dir)
				must(b, err)
				must(b, r.WriteText(io.Discard))
			}
			reported := processorTime(b)
			for _, s := range r.Stations {
				flagged -= s.Expected - s.Good
			}
			if flagged != 0 || !r.Complete || len(r.Incidents) != 1 || r.Incidents[0].Kind != report.SteadyLoss {
				b.Fatalf("%d samples are not accounted for, and the incidents are %+v", flagged, r.Incidents)
			}
			b.ReportMetric((reported-written).Seconds()/float64(b.N), "processor-s/op")
			b.ReportMetric(peak(), "peak-MB")
			b.ReportMetric(float64(size)/1e6, "ledger-MB")
			b.ReportMetric(float64((written-idle).Microseconds())/float64(r.Blocks.Total), "write-µs/block")
		})
	}
}
