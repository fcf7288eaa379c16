package flagging_test

import (
	"flag"
	"io"
	"syscall"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/flagging/report"
)

var nightMinutes = flag.Int64("night", 20, "minutes of observation in BenchmarkNight")

// usage is the processor time and the peak memory of this process so far.
func usage(b *testing.B) (processor time.Duration, peakMB float64) {
	var u syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &u); err != nil {
		b.Fatal(err)
	}
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()), float64(u.Maxrss) * 1024 / 1e6
}

// BenchmarkNight reports on 76 stations and 488 subbands with 0.1% of packets lost at random, and then with 0.1% of
// false alarms besides. The peak memory includes writing the ledger.
func BenchmarkNight(b *testing.B) {
	for _, name := range []string{"loss", "rfi"} {
		b.Run(name, func(b *testing.B) {
			dir, steps := b.TempDir(), *nightMinutes*60*4
			idle, _ := usage(b)
			size, flagged := flagging.WriteNight(b, dir, steps, name == "rfi")
			written, _ := usage(b)
			var r *report.Report
			for b.Loop() {
				var err error
				if r, err = report.Load(dir); err == nil {
					err = r.WriteText(io.Discard)
				}
				if err != nil {
					b.Fatal(err)
				}
			}
			reported, peak := usage(b)
			for _, s := range r.Stations {
				flagged -= s.Expected - s.Good
			}
			if flagged != 0 || !r.Complete || len(r.Incidents) != 1 || r.Incidents[0].Kind != report.SteadyLoss {
				b.Fatalf("%d samples are not accounted for, and the incidents are %+v", flagged, r.Incidents)
			}
			b.ReportMetric((reported-written).Seconds()/float64(b.N), "processor-s/op")
			b.ReportMetric(peak, "peak-MB")
			b.ReportMetric(float64(size)/1e6, "ledger-MB")
			b.ReportMetric(float64((written-idle).Microseconds())/float64(r.Blocks.Total), "write-µs/block")
		})
	}
}
