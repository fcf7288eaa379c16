package drilltest

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/internal/shm"
	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/gpu"
)

var (
	outageRing    = flag.Int64("outage.ring", 5, "GiB of shared memory")
	outageBackend = flag.String("outage.backend", "cuda", "cuda, or cpu with small blocks")
	outageKinds   = flag.String("outage.kinds", "trap,crash,illegal-address,oom,invalid-handle,hang", "the drills of a round")
	outageLimit   = flag.Duration("outage.limit", 50*time.Second, "no drill begins after this time")
)

const mapAllVariable = "SKYLEDGER_TEST_MAP_ALL"

// mappingAll lets a CPU worker map every shared page, as pinning does, so that it is as slow to die as a card's.
func mappingAll(open worker.Opener) worker.Opener {
	return func(setup worker.Setup, memory []byte) (worker.Device, error) {
		if setup.Backend == "cpu" && os.Getenv(mapAllVariable) != "" {
			if err := unix.Madvise(memory, unix.MADV_POPULATE_WRITE); err != nil {
				return nil, err
			}
		}
		return open(setup, memory)
	}
}

type faultChannel chan flagging.Fault

func (c faultChannel) Fault(f flagging.Fault) error { c <- f; return nil }
func (c faultChannel) Event(flagging.Event) error   { return nil }

// outageOptions are for 12 stations, 122 subbands of 8 bits and blocks of 0.25 s, with one such block.
func outageOptions(b *testing.B) (gpu.Options, *kernels.Block) {
	shape := randomblock.Shape{Stations: 12, Channels: 64, Spectra: 763, Subbands: []int{122}}
	if *outageBackend == "cuda" {
		cardMemory(b)
	} else {
		shape.Subbands[0] = 1
		b.Setenv(mapAllVariable, "yes")
	}
	plan, err := randomblock.Plan(shape, 1)
	must(b, err)
	arena, parts, err := shm.New(*outageRing<<30, gpu.ResultBuffers*gpu.ResultBytes(plan))
	must(b, err)
	b.Cleanup(func() { must(b, arena.Close()) })
	rest := parts[0]
	work := randomblock.Block(plan, randomblock.Options{}, func(n int) (part []byte) {
		part, rest = rest[:n], rest[(n+7)&^7:]
		return part
	})
	return gpu.Options{Plan: plan, Arena: arena, Backend: *outageBackend, Retries: 2,
		Results: stages.NewPool(parts[1], gpu.ResultBuffers), Drills: map[int64][]kernels.Drill{}}, work
}

// BenchmarkOutage measures, with a standby ready, the time from a faulting launch (for a hang, from its deadline)
// to the next good block, and prints where it went. An iteration is one fault of each kind: use -benchtime 5x or so.
func BenchmarkOutage(b *testing.B) {
	const mostFaults = 10000
	end, kinds := time.Now().Add(*outageLimit), strings.Split(*outageKinds, ",")
	o, work := outageOptions(b)
	for n := range mostFaults {
		o.Drills[int64(n)] = []kernels.Drill{kernels.Drill(kinds[n%len(kinds)])}
	}
	core, log := observer.New(zap.InfoLevel)
	o.Log = zap.New(core)
	stage, err := gpu.Start(b.Context(), o)
	must(b, err)
	in, out, faults := make(chan *stages.Block), make(chan *stages.Product), make(faultChannel, 8)
	done := make(chan error)
	go func() { done <- stage.Run(b.Context(), in, out, faults) }()
	standbyInTime := func() bool {
		for !stage.Status().Standby && time.Now().Before(end) {
			time.Sleep(time.Millisecond)
		}
		return time.Now().Before(end)
	}

	fmt.Printf("\nseconds, with %d GiB shared\n%-16s %7s %9s %11s %7s\n", *outageRing, "kind", "outage", "to notice",
		"to dispatch", "to done")
	outages := map[string][]float64{}
	for work.Number = 0; b.Loop(); {
		for _, kind := range kinds {
			if work.Number == mostFaults || !standbyInTime() {
				break
			}
			in <- &stages.Block{Work: *work, Release: func() {}}
			(<-out).Release()
			fault, deadline := <-faults, time.Duration(0)
			if kernels.Drill(kind) == kernels.DrillHang {
				deadline = kernels.HangDuration / 2
			}
			recoveries := log.FilterFieldKey("to_notice_s").All()
			if work.Number++; !fault.Injected || len(recoveries) != int(work.Number) {
				b.Fatalf("%d drills gave %d recoveries, and the fault %+v", work.Number, len(recoveries), fault)
			}
			phase := func(key string) float64 { return recoveries[work.Number-1].ContextMap()[key].(float64) }
			outage := (fault.Outage - deadline).Seconds()
			fmt.Printf("%-16s %7.3f %9.3f %11.3f %7.3f\n", kind, outage, phase("to_notice_s")-deadline.Seconds(),
				phase("to_dispatch_s"), phase("to_done_s"))
			outages[kind] = append(outages[kind], outage)
		}
	}
	close(in)
	must(b, <-done)
	for _, kind := range kinds {
		if list := slices.Sorted(slices.Values(outages[kind])); len(list) > 0 {
			fmt.Printf("%-16s median %.3f, worst %.3f, of %d\n", kind, list[len(list)/2], list[len(list)-1], len(list))
		}
	}
}
