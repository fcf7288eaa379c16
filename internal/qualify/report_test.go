package qualify

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"
)

func TestWhatIsNotANumberFailsAndIsStillReported(t *testing.T) {
	for _, value := range []float64{math.NaN(), math.Inf(-1), worst(Series{}), worst(Series{Y: []float64{0, math.NaN()}})} {
		c := Check{Title: "Response", Requirements: response().requirements}
		c.set("leakage", value)
		c.set("channel_width", 1.5)
		c.plot("x", "y", nil, Series{X: []float64{1, 2}, Y: []float64{value, 0}})
		c.judge(errors.New("<script>"))
		if c.Passed || c.Requirements[0].Passed || !c.Requirements[1].Passed {
			t.Errorf("%v: %+v", value, c)
		}
		r := &Report{Checks: []Check{c}}
		var text, page bytes.Buffer
		_, err := json.Marshal(r)
		if err := errors.Join(err, r.WriteText(&text), r.WriteHTML(&page)); err != nil {
			t.Fatal(err)
		}
		for _, out := range []string{text.String(), page.String()} {
			if !strings.Contains(out, "FAILED: 1 of 2") || !strings.Contains(out, "none") || strings.Contains(out, "NaN") {
				t.Errorf("%v gives\n%s", value, out)
			}
		}
		if strings.Contains(page.String(), "<script>") {
			t.Error("an error's text became markup")
		}
	}
}

func TestWidthIsBetweenTheOutermostCrossings(t *testing.T) {
	if got := width([]float64{-80, -40, -70, 0, -20, -100}, -60); got != 4 {
		t.Errorf("got %v, want 4: from 0.5 to 4.5", got)
	}
}
