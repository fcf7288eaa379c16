package monitor

import (
	"encoding/json"
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

func TestHistoriesAgreeWithAListOfEveryBlock(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			random, r := rand.New(rand.NewPCG(seed, 1)), smallRig()
			var times []time.Time
			var lost []int64
			for range 300 {
				time.Sleep(time.Duration(random.Int64N(int64(time.Second) << random.IntN(int(seed)/2+1))))
				samples := []int64{0, 1, 3999, 4000, random.Int64N(4000)}[random.IntN(5)]
				r.Block(block(flagging.Done, 0, flagging.Flag{Station: 1, Cause: flagging.RFI, Samples: samples}))
				times, lost = append(times, time.Now()), append(lost, samples)
			}
			p := r.plots()
			if !p.Run.Start.Equal(r.started) {
				t.Errorf("the whole run starts at %v", p.Run.Start)
			}
			for _, h := range []historyPlot{p.Recent, p.Run} {
				width := time.Duration(h.BinSeconds) * time.Second
				if bins := len(h.Margin); bins > historyBins || int(time.Since(h.Start)/width) != bins-1 {
					t.Fatalf("%d bins of %v from %v do not end now", bins, width, h.Start)
				}
				for bin, got := range h.Loss[1] {
					var part, all int64
					for i, at := range times {
						if !at.Before(h.Start) && int(at.Sub(h.Start)/width) == bin {
							part, all = part+lost[i], all+4000
						}
					}
					want := int64(-1)
					if all > 0 {
						want = min((1000*part+all-1)/all, 999+part/all)
					}
					if int64(got) != want || h.Loss[0][bin] != min(got, 0) {
						t.Fatalf("seed %d, bin %d: %d for %d of %d samples", seed, bin, got, part, all)
					}
				}
			}
		})
	}
}

func TestStatusStaysSmallWhateverHappens(t *testing.T) {
	r := newRig(observation(1024, 4, 1, 250*time.Millisecond))
	r.gauges.Capped = make([]CappedBuffer, 4096)
	var flags []flagging.Flag
	for station := range 1024 {
		flags = append(flags, flagging.Flag{Station: station, Cause: flagging.Missing, Samples: 7})
	}
	for i := range 1000 {
		text := fmt.Sprint(i, strings.Repeat("é", 1000))
		r.Block(block(flagging.Done, 1, flags...))
		r.Fault(flagging.Fault{Name: fmt.Sprint(i), Message: text, Blocks: make([]int64, 1000)})
		r.Event(flagging.Event{Kind: fmt.Sprint(i), Message: text})
	}
	s := r.Status()
	// A NATS message holds 1 MiB by default.
	if text, err := json.Marshal(s); err != nil || len(text) > 1<<19 {
		t.Errorf("%d bytes: %v", len(text), err)
	}
	if len(s.RecentEvents) != keptRecords || s.RecentEvents[keptRecords-1].Kind != "999" ||
		s.Faults["other"] != 1000-keptNames || s.Stations[1023].Good != 1000*(4000-7) {
		t.Errorf("%d events, %d other faults, %+v", len(s.RecentEvents), s.Faults["other"], s.Stations[1023])
	}
}

func TestPlotsGiveFrequencyPowerAndTheSignOfThePhase(t *testing.T) {
	r := newRig(observation(3, 2, 512, 250*time.Millisecond))
	r.integrate(func(subband, a, b, channel, product int) (complex128, float32) {
		switch {
		case channel == 0 || channel == 2 || channel == 3:
			return 1e9, 0
		case a == b:
			return complex(float64(100*(a+1)+20*product+subband), 0), 1
		}
		return cmplx.Rect(50, float64(10*a+20*b+100*product)*math.Pi/180), 0.5
	})
	p := r.plots()
	got := p.Subbands[1]
	if !slices.Equal(p.Pairs, [][2]int{{0, 1}, {0, 2}, {1, 2}}) || len(got.MHz) != 256 {
		t.Fatalf("pairs %v, and %d points", p.Pairs, len(got.MHz))
	}
	for name, values := range map[string][2]float64{
		"offset of channels 256 and 257 in Hz": {got.MHz[128]*1e6 - 150.2e6, 200e3 / 512 / 2},
		"power":                                {float64(got.Power[2][0]), (301 + 361) / 2},
		"phase":                                {float64(got.Phase[2][0]), 50},
		"coherence":                            {float64(got.Coherence[2][0]), 50 / math.Sqrt(201*301)},
	} {
		// A few roundings to float32.
		if !(math.Abs(values[0]/values[1]-1) < 1e-6) {
			t.Errorf("%s: %v, not %v", name, values[0], values[1])
		}
	}
	if text, err := json.Marshal([]number{got.Power[0][1], got.Phase[0][1]}); string(text) != "[null,null]" {
		t.Errorf("a point without weight is %s: %v", text, err)
	}
}

func TestALargeArrayIsSampledOneSubbandASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := observation(1024, 488, 1, 250*time.Millisecond)
		o.Plan.Format.Pols = 1
		r := newRig(o)
		var asked []int
		for range 300 {
			asked = append(asked, r.integrate(flat(1))...)
			time.Sleep(10 * time.Millisecond)
		}
		if len(asked) != 4 || len(slices.Compact(asked)) != 4 || len(r.plots().Pairs) != plotBaselines {
			t.Errorf("in 3 s it asked for subbands %v, and plots %v", asked, r.plots().Pairs)
		}
	})
}

func TestZerosInPartOfALargeArraysBandFailOnlyIfTheyLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := smallRig()
		r.sampler.perLook = 1
		r.observe(1, 1)
		r.observe(2, 0)
		r.wantHealth(t, 200, "The power is zero at 3 of 3")
		r.observe(4, 0)
		r.wantHealth(t, 503, "all zeros")
	})
}

func BenchmarkIntegrationOf1024Stations(b *testing.B) {
	r := newRig(observation(1024, 488, 16, 250*time.Millisecond))
	means, weights := make([]float32, r.o.Plan.VisibilityFloats()), make([]float32, 16*r.o.Plan.Baselines())
	for i := range weights {
		weights[i] = 1
	}
	for b.Loop() {
		r.sampler.last = time.Time{}
		r.Integration(time.Time{}, func(int) (_, _ []float32) { return means, weights })
	}
}
