package monitor

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
)

func TestInterferenceIsCountedByTheObservationsSubbands(t *testing.T) {
	o := observation(2, 3, 16, 250*time.Millisecond)
	o.Lanes, o.Plan.Kurtosis = [][]int{{2, 0}, {1}}, &kernels.Kurtosis{}
	r := newRig(o)
	r.Block(block(flagging.Done, 0, flagging.Flag{Cause: flagging.RFI, Samples: 12, Subbands: []int64{5, 7}},
		flagging.Flag{Station: 1, Cause: flagging.RFI, Samples: 30, Subbands: []int64{30, 0}}))
	scraped := httptest.NewRecorder()
	r.metrics().ServeHTTP(scraped, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	for _, want := range []string{`{subband="0"} 7`, `{subband="1"} 0`, `{subband="2"} 35`} {
		if !strings.Contains(scraped.Body.String(), "skyledger_rfi_samples_total"+want+"\n") {
			t.Errorf("no %s in\n%s", want, scraped.Body)
		}
	}
}
