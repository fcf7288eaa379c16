package monitor

import (
	"fmt"
	"io"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// rig is a monitor of one lane, with four steps in an integration.
type rig struct {
	*Monitor
	o      *stages.Observation
	gauges Gauges
}

func observation(stations, subbands, channels int, step time.Duration) *stages.Observation {
	o := &stages.Observation{Name: "night", Rate: stages.Rate{Samples: 200000, Seconds: 1}, Lanes: [][]int{nil}}
	spectra := o.Rate.Count(step) / 16
	o.Timeline = stages.NewTimeline(16, 4*spectra, spectra)
	o.Plan = kernels.Plan{Stations: stations, Format: kernels.Format{Pols: 2}}
	o.Plan.Correlator.Channels = channels
	for i := range stations {
		o.Stations = append(o.Stations, fmt.Sprintf("CS%03d", i))
	}
	for i := range subbands {
		o.Subbands = append(o.Subbands, stages.Subband{CentreHz: 150e6 + 200e3*float64(i)})
		o.Lanes[0] = append(o.Lanes[0], i)
	}
	return o
}

func newRig(o *stages.Observation) *rig {
	r := &rig{o: o, gauges: Gauges{Begun: true, RingHeld: 2, RingDepth: 12, Backend: "cpu", NATSConnected: true}}
	r.Monitor = New(Options{Observation: o, Gauges: func() Gauges { return r.gauges }})
	return r
}

func smallRig() *rig { return newRig(observation(3, 4, 16, 250*time.Millisecond)) }

// block has 1000 time steps.
func block(outcome flagging.Outcome, lost int64, flags ...flagging.Flag) flagging.Block {
	return flagging.Block{
		Steps: 1, Samples: 1000, Outcome: outcome, Backend: "cuda", Flags: flags,
		Weights: []flagging.Weight{{Product: "visibilities", Expected: 100, Lost: lost}},
	}
}

// integrate hands over an integration made from a function, and counts the subbands that were asked for.
func (r *rig) integrate(value func(subband, a, b, channel, product int) (complex128, float32)) (asked []int) {
	channels, products := r.o.Plan.Correlator.Channels, r.o.Plan.Format.Pols*r.o.Plan.Format.Pols
	r.Integration(time.Now(), func(subband int) (means, weights []float32) {
		asked = append(asked, subband)
		means = make([]float32, 0, r.o.Plan.VisibilityFloats())
		for b := range r.o.Stations {
			for a := range b + 1 {
				for i := range channels * products {
					v, weight := value(subband, a, b, i/products, i%products)
					if means = append(means, float32(real(v)), float32(imag(v))); i%products == 0 {
						weights = append(weights, weight)
					}
				}
			}
		}
		return means, weights
	})
	return asked
}

func flat(power float64) func(_, _, _, _, _ int) (complex128, float32) {
	return func(_, _, _, _, _ int) (complex128, float32) { return complex(power, 0), 1 }
}

// sky is a source with a delay on each baseline, under noise and a sloping band.
func sky(channels int) func(subband, a, b, channel, _ int) (complex128, float32) {
	random := rand.New(rand.NewPCG(1, 2))
	return func(subband, a, b, channel, _ int) (complex128, float32) {
		f := float64(subband) + float64(channel)/float64(channels)
		if a == b {
			return complex((200+80*math.Sin(float64(a)*2))*(1+f/5)*(1+0.02*random.NormFloat64()), 0), 1
		}
		return cmplx.Rect(40, f*float64((a+b)%4)+0.2*random.NormFloat64()), 1
	}
}

func (r *rig) request(method, url string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r.handler(true).ServeHTTP(w, httptest.NewRequest(method, url, nil))
	return w
}

func (r *rig) wantHealth(t *testing.T, code int, parts ...string) {
	t.Helper()
	for _, route := range []string{"/healthz", "/health"} {
		w := r.request(http.MethodGet, "http://localhost"+route)
		if w.Code != code {
			t.Fatalf("%s gave %d, not %d: %s", route, w.Code, code, w.Body)
		}
		contains(t, w.Body.String(), parts...)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%.3000s", part, text)
		}
	}
}

func get(t *testing.T, url string) string {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s, %v", url, response.Status, err)
	}
	return string(body)
}
