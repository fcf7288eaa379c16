package drilltest

import (
	"slices"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/internal/shm"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/gpu"
)

type faultChannel chan flagging.Fault

func (c faultChannel) Fault(f flagging.Fault) error { c <- f; return nil }
func (c faultChannel) Event(flagging.Event) error   { return nil }

// BenchmarkOutage measures, with a standby ready, the time from a faulting launch (for a hang, from its deadline)
// to the next good block: 12 stations, 122 subbands of 8 bits, blocks of 0.25 s, and a ring for four lanes.
// Run it with -benchtime 7x or so.
func BenchmarkOutage(b *testing.B) {
	cardMemory(b)
	plan, err := randomblock.Plan(randomblock.Shape{Stations: 12, Channels: 64, Spectra: 763, Subbands: []int{122}}, 1)
	must(b, err)
	const ringBytes = 5 << 30
	arena, parts, err := shm.New(ringBytes, gpu.ResultBuffers*gpu.ResultBytes(plan))
	must(b, err)
	defer arena.Close()
	rest := parts[0]
	work := randomblock.Block(plan, randomblock.Options{}, func(n int) (part []byte) {
		part, rest = rest[:n], rest[(n+7)&^7:]
		return part
	})
	for _, kind := range append(quickDrills, kernels.DrillHang) {
		b.Run(string(kind), func(b *testing.B) {
			const mostRounds = 1000
			drills := map[int64][]kernels.Drill{}
			for round := range int64(mostRounds) {
				drills[round] = []kernels.Drill{kind}
			}
			stage, err := gpu.Start(b.Context(), gpu.Options{Plan: plan, Arena: arena, Backend: "cuda", Retries: 2,
				Results: stages.NewPool(parts[1], gpu.ResultBuffers), Drills: drills, Log: zap.NewNop()})
			must(b, err)
			in, out, faults := make(chan *stages.Block), make(chan *stages.Product), make(faultChannel, 1)
			done := make(chan error)
			go func() { done <- stage.Run(b.Context(), in, out, faults) }()

			var outages []time.Duration
			for b.Loop() {
				for !stage.Status().Standby {
					time.Sleep(time.Millisecond)
				}
				work.Number = int64(len(outages))
				in <- &stages.Block{Work: *work, Release: func() {}}
				(<-out).Release()
				outage := (<-faults).Outage
				if kind == kernels.DrillHang {
					outage -= kernels.HangDuration / 2
				}
				outages = append(outages, outage.Round(time.Millisecond))
			}
			close(in)
			must(b, <-done)
			b.Log(outages)
			slices.Sort(outages)
			b.ReportMetric(outages[len(outages)/2].Seconds(), "median-s")
			b.ReportMetric(outages[len(outages)-1].Seconds(), "worst-s")
		})
	}
}
