package monitor

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/skyledger/skyledger/flagging"
)

func TestMetricsAccountForWhatTheMonitorWasTold(t *testing.T) {
	o := observation(3, 4, 16, 250*time.Millisecond)
	o.Stations[2] = "a\"}\n\\\xff"
	r := newRig(o)
	r.gauges.Stations = []StationGauges{{}, {Packets: 5, Bytes: 600, KernelDrops: 7}}
	r.gauges.Sinks = []SinkGauges{{Name: "uvh5", Queued: 1, Capacity: 4, Failure: "full", LastWrite: time.Unix(9, 0)}}
	retried := block(flagging.Done, 30, flagging.Flag{Station: 2, Cause: flagging.Missing, Samples: 11})
	retried.Attempts, retried.Packets = 2, []flagging.Packets{{Station: 1, Late: 3, Repeated: 4}}
	gap := block(flagging.Skipped, 100, flagging.Flag{Station: 1, Cause: flagging.Overrun, Samples: 4000})
	gap.Steps = 6
	r.Block(retried)
	r.Block(gap)
	r.Fault(flagging.Fault{Name: "WORKER_DIED", Outage: 1500 * time.Millisecond})
	r.Event(flagging.Event{Kind: "clock_jump"})
	r.Loss(flagging.Loss{Output: "uvh5", Weight: 42})

	text := r.request(http.MethodGet, "http://localhost/metrics").Body.String()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	if _, err := parser.TextToMetricFamilies(strings.NewReader(text)); err != nil {
		t.Error(err)
	}
	contains(t, text, "\ngo_goroutines ", "\nprocess_resident_memory_bytes ", "\nprocess_open_fds ")
	for _, line := range []string{
		`samples_expected_total{station="CS000"} 8000`, `samples_good_total{station="CS001"} 4000`,
		`samples_flagged_total{cause="missing",station="a\"}\n\\` + "\uFFFD" + `"} 11`,
		`samples_flagged_total{cause="gpu",station="CS000"} 0`, `packets_total{station="CS001"} 5`,
		`received_bytes_total{station="CS001"} 600`, `kernel_drops_total{station="CS001"} 7`,
		`odd_packets_total{kind="late",station="CS001"} 3`, `odd_packets_total{kind="repeated",station="CS001"} 4`,
		`blocks_total{outcome="done"} 1`, `blocks_total{outcome="skipped"} 6`, `blocks_retried_total 1`,
		`weight_lost_total{product="visibilities"} 130`, `output_weight_lost_total{output="uvh5"} 42`,
		`faults_total{name="WORKER_DIED"} 1`, `outage_seconds_total 1.5`, `events_total{kind="clock_jump"} 1`,
		`sink_queue_fill_ratio{sink="uvh5"} 0.25`, `sink_failing{sink="uvh5"} 1`, `healthy 0`,
		`sink_last_write_timestamp_seconds{sink="uvh5"} 9`, `realtime_margin_seconds 2.5`,
	} {
		contains(t, text, "\nskyledger_"+line+"\n")
	}
}

func TestOnlyReadsFromLoopbackNamesAreAnswered(t *testing.T) {
	r := smallRig()
	for _, route := range []string{"/", "/page.js", "/status.json", "/plots.json", "/metrics"} {
		for request, want := range map[string]int{
			"GET localhost:9": 200, "HEAD 127.0.0.1": 200, "GET [::1]:80": 200, "GET LOCALHOST": 200,
			"GET example.test": 403, "GET localhost.example.test": 403, "GET 127.0.0.1.example.test:9": 403,
			"POST localhost": 405, "PUT localhost": 405, "OPTIONS localhost": 405,
		} {
			method, host, _ := strings.Cut(request, " ")
			w := r.request(method, "http://"+host+route)
			if w.Code != want || !strings.HasPrefix(w.Header().Get("Content-Security-Policy"), "default-src 'none'") {
				t.Errorf("%s%s: %d, %v", request, route, w.Code, w.Header())
			}
		}
	}
	w := httptest.NewRecorder()
	r.handler(false).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://example.test/", nil))
	if other := r.request(http.MethodGet, "http://localhost/page/"); w.Code != 200 || other.Code != 404 {
		t.Errorf("%d by name off loopback, and %d for an unknown path", w.Code, other.Code)
	}
}

func TestServerAnswersDuringARunAndLeavesNothingBehind(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	r := smallRig()
	url, stop, err := r.Serve(":0")
	if err != nil || !strings.HasPrefix(url, "http://127.0.0.1:") {
		t.Fatal(url, err)
	}
	defer stop()
	var pipeline sync.WaitGroup
	pipeline.Go(func() {
		for range 1000 {
			r.Block(block(flagging.Done, 0))
			r.integrate(flat(1))
		}
	})
	get(t, url+"metrics")
	get(t, url+"plots.json")
	pipeline.Wait()
	var s Status
	if err := json.Unmarshal([]byte(get(t, url+"status.json")), &s); err != nil || s.Verdict != Good ||
		s.Blocks[flagging.Done] != 1000 || s.Stations[2].Power != "present" {
		t.Errorf("%+v: %v", s, err)
	}
	stop()
	if margin := r.plots().Run.Margin[0]; margin != 2.5 {
		t.Errorf("ten free steps of 0.25 s are a margin of %v", margin)
	}
}

func TestOnlyATakenDefaultAddressMoves(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	r := smallRig()
	core, logs := observer.New(zap.InfoLevel)
	r.options.Log = zap.New(core)
	if _, _, err := r.Serve(taken.Addr().String()); err == nil || !strings.Contains(err.Error(), "http.listen") {
		t.Errorf("an address that was asked for and is taken gives %v", err)
	}
	moved, err := r.listen(taken.Addr().String(), true)
	if err != nil {
		t.Fatal(err)
	}
	defer moved.Close()
	if logs.Len() != 1 || logs.All()[0].ContextMap()["using"] != moved.Addr().String() {
		t.Errorf("moved to %v, and logged %v", moved.Addr(), logs.All())
	}
	url, stop, err := r.Serve("off")
	if url != "" || err != nil {
		t.Fatal(url, err)
	}
	stop()
}

func TestManualListsEveryMetric(t *testing.T) {
	manual, err := os.ReadFile("../../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	r := night(3, 0)
	r.Loss(flagging.Loss{Output: "arrow"})
	text := r.request(http.MethodGet, "http://localhost/metrics").Body.String()
	names := regexp.MustCompile(`# TYPE skyledger_(\w+)`).FindAllStringSubmatch(text, -1)
	for _, name := range names {
		contains(t, string(manual), "`"+name[1]+"`")
	}
	if len(names) == 0 {
		t.Errorf("no metrics in %s", text)
	}
}
