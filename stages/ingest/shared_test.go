package ingest_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/stages/ingest"
)

func never() time.Time { return time.Time{} }

func TestASuccessorStartsWithItsFirstWholeIntegrationAndEndsOnTheAgreedSample(t *testing.T) {
	t.Parallel()
	o := liveOptions(2, 1)
	o.Latency = 10 * time.Second
	// The data begins on a boundary, so that integration lacks the history of its filter.
	const integration, length = 4 * stepSamples, 6*4*stepSamples + 1234
	origin, rate := int64(base-3*integration), o.Observation.Rate
	var asked atomic.Int64
	start := func(time.Time) time.Time {
		if asked.Add(1) < 3 {
			return time.Time{}
		}
		return rate.Time(origin)
	}
	r := startLive(t, o, ingest.Sharing{Start: start, End: func() time.Time { return rate.Time(origin + length) }, Succeeds: true})
	r.stall.Lock()
	r.step, r.length = 16, 4*integration
	r.stall.Unlock()
	r.play(3500, from(base))
	r.wait()
	if r.length != length || r.blocks[0].Origin != origin {
		t.Errorf("it has %d samples from %d, want %d from %d", r.length, r.blocks[0].Origin, length, origin)
	}
	r.wantLost(flagging.Missing, 0, 0)
}

func TestASharedInputKeepsItsOriginWhenClocksGoBack(t *testing.T) {
	t.Parallel()
	o := liveOptions(2, 1)
	o.Start = o.Observation.Rate.Time(base)
	r := startLive(t, o, ingest.Sharing{End: never})
	r.play(8000, from(base))
	r.play(30000, from(base))
	r.finish()
	for _, b := range r.blocks {
		if b.Origin != base || b.Scan != 0 {
			t.Fatalf("step %d has the origin %d, in scan %d", b.Step, b.Origin, b.Scan)
		}
	}
	if good := r.length - r.lost[flagging.Missing][0]; r.length < 16*30000 || good <= 16*8000 {
		t.Errorf("%d of %d samples are good: the input does not go on once the clocks have caught up", good, r.length)
	}
}
