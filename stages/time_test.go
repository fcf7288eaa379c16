package stages_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/skyledger/skyledger/stages"
)

func TestSampleIndicesAndTimesConvertExactly(t *testing.T) {
	fast, slow := stages.Rate{Samples: 390625, Seconds: 2}, stages.Rate{Samples: 156250, Seconds: 1}
	for _, c := range []struct {
		rate  stages.Rate
		index int64
		time  string
	}{
		{fast, 323528554687526, "2022-06-29T01:30:00.00013312Z"},
		{fast, 323528554882812, "2022-06-29T01:30:00.99999744Z"},
		{fast, 323528554882813, "2022-06-29T01:30:01.00000256Z"},
		{fast, 323528555078124, "2022-06-29T01:30:01.99999488Z"},
		{fast, 323528555078125, "2022-06-29T01:30:02Z"},
		{slow, 258822843750000, "2022-06-29T01:30:00Z"},
		{slow, -1, "1969-12-31T23:59:59.9999936Z"},
	} {
		got := c.rate.Time(c.index)
		if got.Format(time.RFC3339Nano) != c.time || c.rate.Index(got) != c.index {
			t.Errorf("index %d: time %v, and back %d; want %s", c.index, got, c.rate.Index(got), c.time)
		}
	}
	if got := fast.Centre(323528555078125, 323528555078128); got.Nanosecond() != 7680 {
		t.Errorf("the centre of three samples of 5120 ns is at %v", got)
	}
	if got := fast.Count(time.Second); got != 195313 {
		t.Errorf("a second is %d samples, and halves round up", got)
	}
	if got := fast.Duration(196608); got != 1006632960 {
		t.Errorf("196608 samples last %v", got)
	}
}

func TestStepsTileIntegrationsInWholeSpectra(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		stride, most := int64(1)<<random.IntN(13), 1+random.Int64N(50)
		line := stages.NewTimeline(stride, 1+random.Int64N(300), most)
		for step := range 3 * line.IntegrationSteps {
			from, to := line.First(step), line.First(step+1)
			switch {
			case from%stride != 0 || to <= from,
				to-from > line.MaxStepSamples() || line.MaxStepSamples() > most*stride:
				t.Fatalf("%+v: step %d is [%d, %d)", line, step, from, to)
			case line.StepAt(from) != step || line.StepAt(to-1) != step:
				t.Fatalf("%+v: StepAt disagrees with step %d, [%d, %d)", line, step, from, to)
			case line.Integration(step) != (to-1)/line.IntegrationSamples(),
				line.EndsIntegration(step) != (to%line.IntegrationSamples() == 0):
				t.Fatalf("%+v: step %d is in the wrong integration", line, step)
			}
		}
	}
}
