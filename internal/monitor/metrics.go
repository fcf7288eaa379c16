package monitor

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/skyledger/skyledger/flagging"
)

func (m *Monitor) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{m}, collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: 8,
	})
}

// collector turns one Status into metrics, so that those of a scrape agree with each other.
type collector struct{ monitor *Monitor }

// Describe sends nothing: the series depend on what has happened.
func (collector) Describe(chan<- *prometheus.Desc) {}

// family sends one series of a metric.
type family func(value float64, labels ...string)

type scrape chan<- prometheus.Metric

func (out scrape) family(kind prometheus.ValueType, name, help string, labels []string) family {
	desc := prometheus.NewDesc("skyledger_"+name, help, labels, nil)
	return func(value float64, labels ...string) {
		for i := range labels {
			labels[i] = clip(labels[i])
		}
		out <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
	}
}

func (out scrape) counter(name, help string, labels ...string) family {
	return out.family(prometheus.CounterValue, name, help, labels)
}

func (out scrape) gauge(name, help string, labels ...string) family {
	return out.family(prometheus.GaugeValue, name, help, labels)
}

func sendEach[K ~string, V int64 | float64](send family, values map[K]V) {
	for label, value := range values {
		send(float64(value), string(label))
	}
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	s, out := c.monitor.Status(), scrape(metrics)
	out.gauge("healthy", "1 if /healthz answers 200.")(truth(s.Healthy))
	out.gauge("warnings", "Warnings that stand now.")(float64(len(s.Warnings)))
	out.gauge("last_good_output_timestamp_seconds", "Wall time of the last good output, or 0.")(unix(s.LastGood))
	out.gauge("data_timestamp_seconds", "Time of the newest data, or 0.")(unix(s.DataTime))
	out.gauge("data_lag_seconds", "The wall clock less the time of the newest data.")(s.LagSeconds)
	out.gauge("realtime_margin_seconds", "How long processing could stall before the ring is full.")(s.MarginSeconds)
	out.gauge("ring_held_steps", "Time steps in the ring.")(float64(s.RingHeld))
	out.gauge("ring_depth_steps", "Time steps that the ring can hold.")(float64(s.RingDepth))
	out.gauge("capped_receive_buffers", "Sockets with less buffer than they asked for.")(float64(s.CappedCount))
	out.gauge("backend_info", "The backend in use.", "backend", "device")(1, s.Backend, s.Device)
	out.gauge("standby_ready", "1 if a spare worker is ready.")(truth(s.Standby))
	out.gauge("nats_connected", "1 if NATS is connected.")(truth(s.NATSConnected))

	sendEach(out.counter("blocks_total", "Blocks, by what became of them.", "outcome"), s.Blocks)
	out.counter("blocks_retried_total", "Blocks given to a backend more than once.")(float64(s.Retried))
	sendEach(out.counter("weight_expected_total", "Weight that blocks should have made.", "product"), s.WeightExpected)
	sendEach(out.counter("weight_lost_total", "Weight that blocks did not make.", "product"), s.WeightLost)
	sendEach(out.counter("output_losses_total", "Records of data that an output lost.", "output"), s.OutputLosses)
	sendEach(out.counter("output_weight_lost_total", "Weight made and then not stored.", "output"), s.OutputWeightLost)
	sendEach(out.counter("faults_total", "Failures of the backend.", "name"), s.Faults)
	out.counter("outage_seconds_total", "Time from faults to the next good block.")(s.OutageSeconds)
	sendEach(out.counter("events_total", "Events in the ledger.", "kind"), s.Events)
	interference := out.counter("rfi_samples_total", "Samples flagged as interference, over all stations.", "subband")
	for subband, samples := range s.Interference {
		interference(float64(samples), strconv.Itoa(subband))
	}
	out.stations(s.Stations)
	out.sinks(s.Sinks)
	out.cards(s.Cards)
}

func (out scrape) cards(cards []CardGauges) {
	aside := out.gauge("card_aside", "1 if a card is set aside.", "card")
	standby := out.gauge("card_standby_ready", "1 if a card has a spare worker ready.", "card")
	blocks := out.counter("card_blocks_total", "Blocks that a card has done.", "card")
	faults := out.counter("card_faults_total", "Failures of a card's workers.", "card")
	for _, c := range cards {
		aside(truth(c.Aside), c.Name)
		standby(truth(c.Standby), c.Name)
		blocks(float64(c.Blocks), c.Name)
		faults(float64(c.Faults), c.Name)
	}
}

func (out scrape) stations(stations []StationStatus) {
	expected := out.counter("samples_expected_total", "Samples that a station should have sent.", "station")
	good := out.counter("samples_good_total", "Samples that were not flagged.", "station")
	flagged := out.counter("samples_flagged_total", "Samples flagged.", "station", "cause")
	packets := out.counter("packets_total", "Packets received.", "station")
	bytes := out.counter("received_bytes_total", "Bytes received.", "station")
	drops := out.counter("kernel_drops_total", "Packets that the kernel dropped.", "station")
	odd := out.counter("odd_packets_total", "Late, repeated, reordered and invalid packets.", "station", "kind")
	for _, s := range stations {
		expected(float64(s.Expected), s.Name)
		good(float64(s.Good), s.Name)
		// Zeros are sent too: a rate misses the first loss of a series that starts with it.
		for _, cause := range []flagging.Cause{
			flagging.Missing, flagging.Invalid, flagging.Overrun, flagging.GPU, flagging.RFI, flagging.Operator,
		} {
			flagged(float64(s.Flagged[cause]), s.Name, string(cause))
		}
		packets(float64(s.Packets), s.Name)
		bytes(float64(s.Bytes), s.Name)
		drops(float64(s.KernelDrops), s.Name)
		odd(float64(s.Late), s.Name, "late")
		odd(float64(s.Repeated), s.Name, "repeated")
		odd(float64(s.Reordered), s.Name, "reordered")
		odd(float64(s.Invalid), s.Name, "invalid")
	}
}

func (out scrape) sinks(sinks []SinkGauges) {
	fill := out.gauge("sink_queue_fill_ratio", "How full an output's queue is, from 0 to 1.", "sink")
	failing := out.gauge("sink_failing", "1 if an output cannot write.", "sink")
	written := out.gauge("sink_last_write_timestamp_seconds", "Wall time of an output's last write, or 0.", "sink")
	for _, s := range sinks {
		fill(float64(s.Queued)/float64(max(s.Capacity, 1)), s.Name)
		failing(truth(s.Failure != ""), s.Name)
		written(unix(s.LastWrite), s.Name)
	}
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func unix(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMicro()) / 1e6
}
