package output

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/array"
	"github.com/skyledger/skyledger/internal/format/arrowvis"
	"github.com/skyledger/skyledger/internal/testenv"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// At 1000 samples a second, origin is 2023-11-14T22:13:20Z.
const origin = 1_700_000_000_000

// rig is an observation of three stations and two lanes, with a ledger in memory.
type rig struct {
	*stages.Observation
	random    *rand.Rand
	products  []*stages.Product
	records   []flagging.Block
	ledgerErr error
	failures  []error
	held      int
	beams     []BeamSink
	borrow    bool

	notes  sync.Mutex
	losses []flagging.Loss
	events []string // their kinds
}

func newRig(seed uint64, channels int, integrationSpectra, blockSpectra int64) *rig {
	return &rig{random: rand.New(rand.NewPCG(seed, 0)), Observation: &stages.Observation{
		Stations: []string{"A", "B", `Onsala "ö"`},
		Subbands: []stages.Subband{{CentreHz: 1e8}, {CentreHz: 2e8}, {CentreHz: 3e8}},
		Lanes:    [][]int{{2, 0}, {1}},
		Rate:     stages.Rate{Samples: 1000, Seconds: 1},
		Timeline: stages.NewTimeline(int64(channels), integrationSpectra, blockSpectra),
		Plan: kernels.Plan{
			Stations: 3, Format: kernels.Format{Pols: 2}, Correlator: kernels.FilterBank{Channels: channels},
			Lanes: []kernels.Lane{{Slots: [][]int{{0, 1}}}, {Slots: [][]int{{0}}}},
		},
	}}
}

func (r *rig) Block(record flagging.Block) error {
	r.records = append(r.records, record)
	return r.ledgerErr
}

func (r *rig) Loss(l flagging.Loss) error {
	r.notes.Lock()
	defer r.notes.Unlock()
	r.losses = append(r.losses, l)
	return nil
}

func (r *rig) Event(e flagging.Event) error {
	r.notes.Lock()
	defer r.notes.Unlock()
	r.events = append(r.events, e.Kind)
	return nil
}

func fake(w VisibilityWriter) VisibilitySink {
	return VisibilitySink{Name: "fake", Format: "fake", Writer: w}
}

func fixed(a *array.Array) func(int) *array.Array { return func(int) *array.Array { return a } }

// add queues a product over steps. If it is Done, it has random sums, and whole, empty and ragged stations.
func (r *rig) add(step, steps int64, lane int, outcome flagging.Outcome) *stages.Product {
	first := r.Timeline.First(step)
	p := &stages.Product{Origin: origin, Step: step, Record: flagging.Block{
		Number: 2*step + int64(lane), Steps: steps, Lane: lane, Outcome: outcome,
		First: first, Samples: r.Timeline.First(step+steps) - first,
	}}
	p.Release = func() { r.held--; clear(p.Visibilities); clear(p.Correlated.Valid) }
	r.products, r.held = append(r.products, p), r.held+1
	if outcome != flagging.Done {
		return p
	}
	p.Correlated.Count = int(p.Record.Samples / r.Timeline.Stride)
	for range r.Stations {
		mask, chance := kernels.NewMask(p.Correlated.Count), r.random.IntN(4)
		for i := range p.Correlated.Count {
			if r.random.IntN(3) < chance {
				mask.Set(i, i+1)
			}
		}
		p.Correlated.Valid = append(p.Correlated.Valid, mask)
	}
	for range len(r.Lanes[lane]) * r.Plan.VisibilityFloats() {
		p.Visibilities = append(p.Visibilities, float32(r.random.NormFloat64()))
	}
	return p
}

func (r *rig) step(step, steps int64, outcome flagging.Outcome) []*stages.Product {
	return []*stages.Product{r.add(step, steps, 0, outcome), r.add(step, steps, 1, outcome)}
}

// run runs the stage, cancelled from the start, and checks that every product came back.
func (r *rig) run(t *testing.T, sinks ...VisibilitySink) error {
	t.Helper()
	in := make(chan *stages.Product, len(r.products))
	for _, p := range r.products {
		in <- p
	}
	close(in)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	failed := func(err error) { r.failures = append(r.failures, err) }
	o := Options{Observation: r.Observation, Ledger: r, Visibilities: sinks, Beams: r.beams, Failed: failed,
		Borrow: r.borrow}
	err := New(o).Run(ctx, in)
	if r.held != 0 {
		t.Errorf("%d products were not released once", r.held)
	}
	return err
}

func (r *rig) store(t *testing.T, dir string) (rows []arrowvis.Row) {
	t.Helper()
	path := filepath.Join(dir, "visibilities.arrows")
	sink, err := VisibilityFiles{Dir: dir, Observation: r.Observation, Array: fixed(&array.Array{})}.Arrow()
	if err == nil {
		err = r.run(t, sink)
	}
	if err != nil {
		t.Fatal(err)
	}
	for row, err := range arrowvis.Read(path) {
		if err != nil {
			t.Fatal(err)
		}
		rows = append(rows, row)
	}
	return rows
}

// reference sums the queued products one spectrum and one value at a time: [integration × 3 + subband][...].
func (r *rig) reference() (sums map[[2]int]float64, counts map[[2]int]int64, lost []int64) {
	sums, counts = map[[2]int]float64{}, map[[2]int]int64{}
	size := r.Plan.VisibilityFloats()
	for n, p := range r.products {
		lost = append(lost, 0)
		for i, subband := range r.Lanes[p.Record.Lane] {
			row := int(p.Step/r.Timeline.IntegrationSteps)*3 + subband
			for baseline, pair := range [][2]int{{0, 0}, {0, 1}, {1, 1}, {0, 2}, {1, 2}, {2, 2}} {
				for m := range int(p.Record.Samples / r.Timeline.Stride) {
					if valid := p.Correlated.Valid; valid != nil && valid[pair[0]].Has(m) && valid[pair[1]].Has(m) {
						counts[[2]int{row, baseline}]++
					} else {
						lost[n] += r.Timeline.Stride
					}
				}
			}
			for j := range min(size, len(p.Visibilities)) {
				sums[[2]int{row, j}] += float64(p.Visibilities[i*size+j])
			}
		}
	}
	return sums, counts, lost
}

func TestMeansWeightsAndLedgerMatchAPlainSum(t *testing.T) {
	outcomes := []flagging.Outcome{flagging.Done, flagging.Done, flagging.Done, flagging.Empty, flagging.Lost}
	for seed := range uint64(60) {
		channels, spectra := 1<<(seed%3), int64(1+seed*7%150)
		if seed == 1 {
			channels = 4096 // large enough to be summed in parallel
		}
		r := newRig(seed, channels, spectra, 1+spectra/int64(1+seed%4))
		steps := 1 + r.random.Int64N(2*r.Timeline.IntegrationSteps+1)
		for n := range 2 * steps {
			r.add(n/2, 1, int(n%2), outcomes[r.random.IntN(len(outcomes))])
		}
		sums, counts, lost := r.reference()
		rows := r.store(t, t.TempDir())
		if want := 3 * (r.Timeline.Integration(steps-1) + 1); int64(len(rows)) != want || len(r.records) != len(lost) {
			t.Fatalf("seed %d: %d rows, want %d; %d records", seed, len(rows), want, len(r.records))
		}
		for n, row := range rows {
			length := time.Duration(int64(channels)*spectra) * time.Millisecond
			centre := time.UnixMilli(origin).Add(time.Duration(n/3)*length + length/2)
			if !row.Time.Equal(centre) || row.Subband != n%3 || row.FrequencyHz != float64(n%3+1)*1e8 {
				t.Fatalf("seed %d: row %d is at %v, subband %d, %g Hz", seed, n, row.Time, row.Subband, row.FrequencyHz)
			}
			for j, got := range row.Vis {
				count, want := float64(counts[[2]int{n, j / (8 * channels)}]), 0.0
				if count > 0 {
					want = sums[[2]int{n, j}] / count
				}
				// The mean is rounded once, to a float32.
				if math.Abs(float64(got)-want) > 0x1p-23*math.Abs(want) ||
					row.Weight[j/8] != float32(count/float64(spectra)) {
					t.Fatalf("seed %d, row %d, value %d: %g of weight %g, want %g of %g spectra",
						seed, n, j, got, row.Weight[j/8], want, count)
				}
			}
		}
		for n, record := range r.records {
			want := flagging.Weight{Product: "visibilities", Expected: record.Samples * 6 * int64(2-n%2), Lost: lost[n]}
			if !slices.Equal(record.Weights, []flagging.Weight{want}) {
				t.Fatalf("seed %d: block %d has %v, want %v", seed, n, record.Weights, want)
			}
		}
	}
}

// spy notes each integration's index and span, and how many records the ledger had by then.
type spy struct {
	rig    *rig
	seen   [][4]int64
	err    error
	closed int
}

func (s *spy) Write(in *Integration) error {
	s.seen = append(s.seen, [4]int64{in.Index, in.From, in.To, int64(len(s.rig.records))})
	return s.err
}

func (s *spy) Close() error { s.closed++; return nil }

func TestIntegrationsEndPromptlyAndGapsGiveNoRows(t *testing.T) {
	r := newRig(1, 4, 10, 5)
	r.step(0, 1, flagging.Done)
	r.step(1, 6, flagging.Skipped)
	r.step(7, 1, flagging.Empty)
	r.step(8, 2, flagging.Skipped)
	for _, p := range r.step(10, 1, flagging.Empty) {
		p.Record.Samples = 3 // less than a spectrum
	}
	sink := &spy{rig: r}
	err := r.run(t, fake(sink))
	if want := [][4]int64{{0, 0, 40, 4}, {3, 140, 160, 6}}; err != nil || !slices.Equal(sink.seen, want) {
		t.Errorf("saw %v, want %v; %v", sink.seen, want, err)
	}
	if got := r.records[2].Weights[0]; got.Expected != 30*4*6*2 || got.Lost != got.Expected {
		t.Errorf("the gap has %+v", got)
	}
}

func TestTheWeightOfAHugeGapSaturates(t *testing.T) {
	r := newRig(1, 4, 10, 5)
	r.step(0, 1<<57, flagging.Skipped)
	if err := r.run(t); err != nil || r.records[0].Weights[0].Lost != math.MaxInt64 {
		t.Errorf("%+v, %v", r.records[0].Weights, err)
	}
}

func TestAfterAnErrorProductsAreReleasedAndSinksClosed(t *testing.T) {
	broken := errors.New("broken")
	for want, spoil := range map[string]func(*rig, *spy){
		"broken":       func(_ *rig, s *spy) { s.err = broken },
		"ledger":       func(r *rig, _ *spy) { r.ledgerErr = errors.New("ledger") },
		"out of order": func(r *rig, _ *spy) { r.products[2].Step = 0 },
		"0 values":     func(r *rig, _ *spy) { r.products[1].Visibilities = nil },
	} {
		r := newRig(1, 4, 10, 10)
		for step := range int64(3) {
			r.step(step, 1, flagging.Done)
		}
		sink := &spy{rig: r}
		spoil(r, sink)
		err := r.run(t, fake(sink))
		if err == nil || !strings.Contains(err.Error(), want) || sink.closed != 1 || len(r.failures) != 1 {
			t.Errorf("%s: got %v, %d closes, failures %v", want, err, sink.closed, r.failures)
		}
		if !errors.Is(err, broken) {
			continue
		}
		expected, lost := r.total("visibilities")
		if len(sink.seen) != 1 || len(r.records) != 6 || len(r.losses) != 1 || r.losses[0].First != 0 ||
			r.losses[0].Samples != 120 || r.losses[0].Weight != expected-lost {
			t.Errorf("after a sink failed: %d writes, %d records, and the losses %+v of %d",
				len(sink.seen), len(r.records), r.losses, expected-lost)
		}
	}
}

func TestTheManualsPyarrowSnippetReadsTheFile(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "formats.md"))
	if err != nil {
		t.Fatal(err)
	}
	python := testenv.Python(t, "-c", string(regexp.MustCompile("(?s)```python\n(.*?)```").FindSubmatch(manual)[1]))
	python.Dir = t.TempDir()
	r := newRig(1, 4, 8, 4)
	p := r.add(0, 1, 0, flagging.Done)
	for _, mask := range p.Correlated.Valid {
		mask.Set(0, 4)
	}
	copy(p.Visibilities[3*4*8:], []float32{6, -8})
	copy(p.Visibilities[(6+3)*4*8:], []float32{4, 12})
	r.store(t, python.Dir)
	const want = `2023-11-14T22:13:20.016000000 0 A Onsala "ö" (1+3j) 0.5
2023-11-14T22:13:20.016000000 1 A Onsala "ö" 0j 0.0
2023-11-14T22:13:20.016000000 2 A Onsala "ö" (1.5-2j) 0.5
`
	if out, err := python.CombinedOutput(); err != nil || string(out) != want {
		t.Errorf("%v: got\n%swant\n%s", err, out, want)
	}
}
