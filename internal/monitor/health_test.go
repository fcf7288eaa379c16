package monitor

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/skyledger/skyledger/flagging"
)

// observe runs well for some integrations of one second, apart from what the power makes of them.
func (r *rig) observe(seconds int, power float64) {
	for range seconds {
		time.Sleep(time.Second)
		r.Block(block(flagging.Done, 0))
		r.integrate(flat(power))
	}
}

func TestHealthNeedsRecentBlocksWithWeight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := smallRig()
		r.gauges.Begun = false
		r.wantHealth(t, 503, "waiting", "No data has arrived")
		r.gauges.Begun = true
		r.Block(block(flagging.Empty, 100))
		r.wantHealth(t, 503, "failing", "no block has given good output yet")
		r.observe(2, 1)
		r.wantHealth(t, 200, "good")
		for _, outcome := range []flagging.Outcome{flagging.Done, flagging.Empty, flagging.Lost, flagging.Skipped} {
			r.wantHealth(t, 200)
			time.Sleep(1500 * time.Millisecond)
			r.Block(block(outcome, 100))
		}
		r.wantHealth(t, 503, "No block has given good output for 6s")
		r.observe(1, 1)
		r.wantHealth(t, 200)
	})
}

func TestZerosAndNaNsAreNeverHealthy(t *testing.T) {
	for power, reason := range map[float64]string{0: "all zeros", math.NaN(): "not finite", math.Inf(1): "not finite"} {
		synctest.Test(t, func(t *testing.T) {
			r := smallRig()
			r.observe(3, 1)
			good := time.Now()
			r.observe(1, power)
			r.wantHealth(t, 503, reason)
			if got := r.Status().LastGood; !got.Equal(good) {
				t.Errorf("the last good output is put at %v, and was at %v", got, good)
			}
			contains(t, r.request("GET", "http://localhost/plots.json").Body.String(), `"phase_deg":[[`)
			r.observe(1, 1)
			r.wantHealth(t, 200)
		})
	}
}

func TestOneSilentStationIsAWarningAndAnAbsentOneIsNotCalledSilent(t *testing.T) {
	r := smallRig()
	r.Block(block(flagging.Done, 50, flagging.Flag{Station: 2, Cause: flagging.Missing, Samples: 4000}))
	r.integrate(func(_, a, b, _, _ int) (complex128, float32) {
		return complex(truth(b == 0), 0), float32(truth(a != 2 && b != 2))
	})
	r.wantHealth(t, 200, "degraded", `zero at 1 of 3 stations: "CS001".`, `lost at 1 of 3 stations: "CS002" (missing).`)
}

func TestZerosInBeamsAreNoticedWithoutACorrelator(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(observation(3, 4, 0, 250*time.Millisecond))
		r.observe(10, 0)
		r.wantHealth(t, 200, "has not been checked")
		beams := make([]float32, 1<<16)
		r.Beams(beams)
		r.wantHealth(t, 503, "beams is all zeros")
		for i := 1; i < len(beams); i += 4 {
			beams[i] = -1
		}
		r.Beams(beams)
		r.wantHealth(t, 200, "good")
	})
}

func TestPatienceGrowsWithBlocksAndIntegrations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(observation(3, 4, 16, 20*time.Second))
		for range 5 {
			r.Block(block(flagging.Done, 0))
			time.Sleep(45 * time.Second)
			r.wantHealth(t, 200)
		}
		r.Block(block(flagging.Done, 0))
		time.Sleep(16 * time.Second)
		r.wantHealth(t, 503, "no integration has finished in the last 4m0s")
		r.integrate(flat(1))
		r.wantHealth(t, 200)
		time.Sleep(45 * time.Second)
		r.wantHealth(t, 503, "for 1m1s")
	})
}

func TestAFailingOrLosingOutputIsUnhealthyUntilItRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := smallRig()
		r.observe(1, 1)
		r.gauges.Sinks = []SinkGauges{{Name: "arrow", Failure: "no space\x1b[2J"}}
		r.wantHealth(t, 503, `"arrow" is failing: "no space\x1b[2J"`)
		r.gauges.Sinks[0].Failure = ""
		r.wantHealth(t, 200)
		r.Loss(flagging.Loss{Output: "uvh5", Message: "its queue is full"})
		r.wantHealth(t, 503, `"uvh5" lost data`, "its queue is full")
		r.observe(6, 1)
		r.wantHealth(t, 200)
	})
}

func TestTroubleThatCostsNoOutputIsAWarning(t *testing.T) {
	for warning, change := range map[string]func(*rig){
		`fallen back to "cpu"`:     func(r *rig) { r.Block(flagging.Block{Outcome: flagging.Done, Backend: "cpu"}) },
		"net.core.rmem_max=900":    func(r *rig) { r.gauges.Capped = []CappedBuffer{{"udp://a:1", 900, 200}} },
		"3600 s behind":            func(r *rig) { r.gauges.Lag = time.Hour },
		"60 s ahead of":            func(r *rig) { r.gauges.Lag = -time.Minute },
		"NATS is not connected":    func(r *rig) { r.gauges.NATSConnected = false },
		"1 of its 2 cards: 3.":     func(r *rig) { r.gauges.Cards = []CardGauges{{Name: "0"}, {Name: "3", Aside: true}} },
		"holds 11 of 12 steps":     func(r *rig) { r.gauges.RingHeld = 11 },
		"is nearly full":           func(r *rig) { r.gauges.Sinks = []SinkGauges{{Queued: 9, Capacity: 10}} },
		`ago, with "WORKER_DIED".`: func(r *rig) { r.Fault(flagging.Fault{Time: time.Now(), Name: "WORKER_DIED"}) },
	} {
		r := smallRig()
		r.Block(block(flagging.Done, 0))
		change(r)
		r.wantHealth(t, 200, "degraded", warning)
	}
}
