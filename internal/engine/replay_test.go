package engine_test

import (
	"errors"
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/engine"
	"github.com/skyledger/skyledger/internal/format/arrowvis"
)

func (m *model) options(t *testing.T, sets ...string) engine.Options {
	t.Helper()
	cfg, err := config.Load(m.config, sets)
	if err != nil {
		t.Fatal(err)
	}
	return engine.Options{Config: cfg, Out: filepath.Join(t.TempDir(), "out")}
}

// Every setting is held to the same model, so results cannot depend on block length or queue depth.
func TestLossRepetitionAndReorderingAreAccountedForAtAnyBlockLengthAndQueueDepth(t *testing.T) {
	for seed := range uint64(16) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 2))
			m := newModel(t, random)
			for _, samples := range []int{10 + random.IntN(60), 70 + random.IntN(400), 100000} {
				sets := []string{"block_duration=" + m.duration(samples), fmt.Sprint("queue_depth=", pick(random, 1, 2, 9))}
				t.Logf("%v: %d bits, %d channels, %d taps", sets, m.bits, m.channels, m.taps)
				o := m.options(t, sets...)
				r, err := engine.OpenReplay(t.Context(), o)
				if err != nil {
					t.Fatal(err)
				}
				if err := r.Run(t.Context()); err != nil || r.Held() != 0 {
					t.Fatalf("error %v, and %d buffers held", err, r.Held())
				}
				if stored, recorded := m.checkRows(t, o.Out), m.checkLedger(t, o.Out); !slices.Equal(stored, recorded) {
					t.Fatalf("integrations have weights %v, but the ledger says %v", stored, recorded)
				}
			}
		})
	}
}

func (m *model) integrationSamples() int64 { return int64(m.integration * m.channels) }

// integrations leaves out a last one that is shorter than a spectrum, which gives no rows.
func (m *model) integrations() int64 {
	return (m.end-m.first-int64(m.channels))/m.integrationSamples() + 1
}

// checkRows compares the Arrow file with the model, and returns each integration's weight in the ledger's unit.
func (m *model) checkRows(t *testing.T, out string) []int64 {
	t.Helper()
	weights, rows := make([]int64, m.integrations()), 0
	for row, err := range arrowvis.Read(filepath.Join(out, "visibilities.arrows")) {
		integration, subband := rows/len(m.laneOf), rows%len(m.laneOf)
		if rows++; err != nil || row.Subband != subband || row.FrequencyHz != m.rateHz()*float64(612+subband) {
			t.Fatalf("row %d is subband %d at %v Hz: %v", rows, row.Subband, row.FrequencyHz, err)
		}
		sampleNs := int64(1024000 / m.clockMHz)
		centre := time.Unix(0, m.first*sampleNs+int64(2*integration+1)*m.integrationSamples()*sampleNs/2)
		if !row.Time.Equal(centre) {
			t.Fatalf("integration %d is stamped %v, not %v", integration, row.Time, centre.UTC())
		}
		want, counts := m.visibilities(integration, subband)
		var difference, norm float64
		for i, v := range want {
			difference = math.Hypot(difference, cmplx.Abs(v-complex(float64(row.Vis[2*i]), float64(row.Vis[2*i+1]))))
			norm = math.Hypot(norm, cmplx.Abs(v))
		}
		// Sums of up to 1000 float32 products are good to about 1e-6.
		if !(difference <= 1e-5*norm) {
			t.Fatalf("integration %d, subband %d: off by %g in %g", integration, subband, difference, norm)
		}
		for i, weight := range row.Weight {
			// A weight is one float32 division, good to 6e-8.
			spectra := float64(weight) * float64(m.integration)
			if !(math.Abs(spectra-float64(counts[i/m.channels])) <= 2e-7*spectra) {
				t.Fatalf("integration %d, subband %d: weight %d is %v spectra of %v", integration, subband, i, spectra, counts)
			}
			weights[integration] += int64(math.Round(spectra))
		}
	}
	if rows != len(weights)*len(m.laneOf) {
		t.Fatalf("%d rows for %d integrations of %d subbands", rows, len(weights), len(m.laneOf))
	}
	return weights
}

// checkLedger compares every block's record with the model, and returns the weight that each integration kept.
func (m *model) checkLedger(t *testing.T, out string) []int64 {
	t.Helper()
	dir, weights := filepath.Join(out, "ledger"), make([]int64, m.integrations())
	var lanes [][]int
	for record, err := range flagging.Read(dir) {
		switch b := record.Block; {
		case err != nil || record.Damage != nil || record.Fault != nil:
			t.Fatalf("%v, %+v, %+v", err, record.Damage, record.Fault)
		case record.Run != nil:
			lanes = record.Run.Lanes
		case b != nil:
			m.checkFlags(t, b, lanes[b.Lane])
			for _, w := range b.Weights {
				if kept := w.Expected - w.Lost; kept != 0 {
					weights[b.First/m.integrationSamples()] += kept
				}
			}
		}
	}
	summary, err := flagging.Summarize(dir)
	if err != nil || !summary.Complete() {
		t.Fatalf("the ledger is incomplete: %v", err)
	}
	for i, s := range summary.Stations {
		var good int64
		for _, lane := range m.laneOf {
			good += int64(len(m.stations[i].lanes[lane]))
		}
		expected, odd := (m.end-m.first)*int64(len(m.laneOf)), m.stations[i].odd
		odd.Station = s.Packets.Station
		if s.Expected != expected || s.Good != good || s.Flagged[flagging.Missing] != expected-good || s.Packets != odd {
			t.Fatalf("station %d: %+v; want %d expected, %d good, %+v", i, s, expected, good, odd)
		}
	}
	return weights
}

func (m *model) checkFlags(t *testing.T, b *flagging.Block, subbands []int) {
	t.Helper()
	for station := range m.stations {
		var got flagging.Flag
		if i := slices.IndexFunc(b.Flags, func(f flagging.Flag) bool { return f.Station == station }); i >= 0 {
			got = b.Flags[i]
		}
		ranges, steps := m.holes(station, subbands[0], b)
		if got.Samples != steps*int64(len(subbands)) || len(got.Ranges)+int(got.Omitted) != len(ranges) ||
			!slices.Equal(got.Ranges, ranges[:len(got.Ranges)]) {
			t.Fatalf("block %d, station %d: %+v; want %v", b.Number, station, got, ranges)
		}
	}
}

func TestARunThatDoesNotFitInMemoryIsRefusedWithTheFigures(t *testing.T) {
	o := newModel(t, rand.New(rand.NewPCG(1, 1))).options(t)
	o.Memory = 100 << 20
	_, err := engine.OpenReplay(t.Context(), o)
	figures := regexp.MustCompile(`need at least [0-9.]+ MiB \(ring .*\) of memory, and 100.0 MiB is available`)
	if !errors.As(err, new(*config.Error)) || !figures.MatchString(err.Error()) {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(o.Out); err == nil {
		t.Error("the refused run made its folder")
	}
}
