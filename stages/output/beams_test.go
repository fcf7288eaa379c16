package output

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// beamRig has steps of any length, and beams of two channels from stations 0 and 2. Subbands 0 and 1, in different
// lanes, have pointing 1, with a coherent, an incoherent and two fly's-eye beams. Subband 2 has pointing 0.
type beamRig struct {
	*rig
	mutex sync.Mutex
	tapes map[[3]int]*tape // by pointing, beam and part
	err   error            // of every write
}

func newBeamRig(stepSpectra int64, average int, stokes kernels.Stokes) *beamRig {
	r := &beamRig{rig: newRig(1, 4, 30, stepSpectra), tapes: map[[3]int]*tape{}}
	r.Plan.Pointings, r.Plan.Lanes[0].Pointings, r.Plan.Lanes[1].Pointings = 2, []int{0, 1}, []int{1}
	r.Plan.Beamformer = &kernels.Beamformer{
		Bank:   kernels.FilterBank{Channels: 2, MaxSpectra: (int(2*stepSpectra)/average + 1) * average},
		Stokes: stokes, Average: average, Stations: []int{0, 2},
		Beams: []kernels.Beams{{Coherent: 3}, {Coherent: 1, Incoherent: true, FlysEye: true}},
	}
	r.beams = []BeamSink{{"tape", func(part BeamPart) (beam.Writer, error) {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		t := &tape{rig: r, start: part.Start, values: map[[4]int]float32{}, weights: map[[2]int]float32{},
			flagged: map[[3]int]float32{}}
		r.tapes[[3]int{part.Pointing, part.Beam, part.Number}] = t
		return t, nil
	}}}
	return r
}

// The sky of these tests depends on time alone, never on steps.
func isValid(pointing, station int, spectrum int64) bool {
	return rand.NewPCG(uint64(3*pointing+station), uint64(spectrum)).Uint64()%3 > 0
}

func valueOf(subband, index, channel int, sample int64, component int) float32 {
	return float32((((sample*3+int64(subband))*4+int64(index))*2+int64(channel))*4 + int64(component))
}

func spectraOf(first int64, count int) kernels.Spectra {
	s := kernels.Spectra{First: first, Count: count}
	for i := range 6 {
		s.Valid = append(s.Valid, kernels.NewMask(count))
		for m := range count {
			if isValid(i/3, i%3, first+int64(m)) {
				s.Valid[i].Set(m, m+1)
			}
		}
	}
	return s
}

// step queues both lanes. Every visibility sum is its step's length, and so adds up to the integration's.
func (r *beamRig) step(step, steps int64, outcomes ...flagging.Outcome) {
	f, components := r.Plan.Beamformer, r.Plan.BeamComponents()
	for lane, outcome := range outcomes {
		p := r.add(step, steps, lane, flagging.Skipped)
		if p.Record.Outcome = outcome; outcome == flagging.Skipped {
			continue
		}
		length := int64(f.SampleLength())
		from, to := (p.Record.First+length-1)/length, (p.Record.First+p.Record.Samples+length-1)/length
		p.Beamformed = spectraOf(from*int64(f.Average), int(to-from)*f.Average)
		if r.Plan.Correlates() {
			p.Correlated = spectraOf(p.Record.First/4, int(p.Record.Samples/4))
		}
		p.Release = func() { r.held--; clear(p.Beams); clear(p.Beamformed.Valid) }
		if outcome != flagging.Done {
			continue
		}
		p.Visibilities = slices.Repeat([]float32{float32(p.Correlated.Count)},
			len(r.Lanes[lane])*r.Plan.VisibilityFloats())
		for i, subband := range r.Lanes[lane] {
			for row := range 2 * f.Count(r.Plan.Lanes[lane].Pointing(i)) {
				for n := range int(to-from) * components {
					p.Beams = append(p.Beams, valueOf(subband, row/2, row%2, from+int64(n/components), n%components))
				}
			}
		}
	}
}

// tape is a writer that keeps every value by subband, channel, sample and component.
type tape struct {
	rig             *beamRig
	start           time.Time
	samples, closed int
	values          map[[4]int]float32
	weights         map[[2]int]float32
	flagged         map[[3]int]float32 // the weights of flagged channels
}

func (t *tape) Write(c beam.Chunk) error {
	h := beam.Header{Kind: string(t.rig.Plan.Beamformer.Stokes), Channels: 2, Pols: 2, Flagging: t.rig.Plan.Flagging()}
	h.SubbandCentresHz = make([]float64, len(c.Subbands))
	if err := errors.Join(h.CheckChunk(c, int64(t.samples)), t.rig.err); err != nil {
		return err
	}
	for i, s := range c.Subbands {
		for n, value := range s.Data {
			row := n / h.Components()
			t.values[[4]int{i, row / c.Samples, t.samples + row%c.Samples, n % h.Components()}] = value
		}
		for n := range c.Samples {
			t.weights[[2]int{i, t.samples + n}] = s.Weight(n)
			for j, channel := range s.Flagged {
				t.flagged[[3]int{i, int(channel), t.samples + n}] = s.FlaggedWeight(j, n)
			}
		}
	}
	t.samples += c.Samples
	return nil
}

func (t *tape) Close() error { t.closed++; return nil }

// checkTape returns the spectra that a beam should have had, and those that it lacks, in the ledger's unit.
func (r *beamRig) checkTape(t *testing.T, key [3]int, lost func(subband int, sample int64) bool) (all, lacks int64) {
	t.Helper()
	f, got := r.Plan.Beamformer, r.tapes[key]
	first, stations := got.start.Sub(time.UnixMilli(origin)).Milliseconds()/int64(2*f.Average), f.Stations
	if key[0] == 1 && key[1] >= 2 {
		stations = stations[key[1]-2:][:1]
	}
	for i, subband := range [][]int{{2}, {0, 1}}[key[0]] {
		for n := range got.samples {
			sample, valid, full := first+int64(n), 0, len(stations)*f.Average
			for m := range full {
				spectrum := sample*int64(f.Average) + int64(m%f.Average)
				if !lost(subband, sample) && isValid(key[0], stations[m/f.Average], spectrum) {
					valid++
				}
			}
			if weight := got.weights[[2]int{i, n}]; weight != float32(float64(valid)/float64(full)) {
				t.Fatalf("beam %v, subband %d, sample %d: weight %g, not %d of %d",
					key, subband, sample, weight, valid, full)
			}
			for j := 0; j < 2*r.Plan.BeamComponents() && valid > 0; j++ {
				if got.values[[4]int{i, j % 2, n, j / 2}] != valueOf(subband, key[1], j%2, sample, j/2) {
					t.Fatalf("beam %v, subband %d, sample %d has another's value", key, subband, sample)
				}
			}
			all, lacks = all+int64(2*full), lacks+int64(2*(full-valid))
		}
	}
	return all, lacks
}

func (r *rig) total(product string) (expected, lost int64) {
	for _, record := range r.records {
		for _, w := range record.Weights {
			if w.Product == product {
				expected, lost = expected+w.Expected, lost+w.Lost
			}
		}
	}
	return expected, lost
}

func TestBeamsAndTheirLedgerDoNotDependOnWhereStepsAreCut(t *testing.T) {
	const done, skipped = flagging.Done, flagging.Skipped
	outcomes := [][]flagging.Outcome{ // [integration of 120 samples][lane]
		{skipped, skipped}, {done, done}, {flagging.Lost, flagging.Empty}, {done, flagging.Lost},
		{skipped, skipped}, {done, done},
	}
	for n := range 30 {
		average := []int{1, 7, 37}[n%3]
		r := newBeamRig([]int64{1, 2, 7, 13, 30}[n%5], average,
			[]kernels.Stokes{kernels.StokesI, kernels.StokesIQUV}[n%2])
		if n%4 == 0 {
			r.Plan.Correlator = kernels.FilterBank{}
		}
		for step, per := int64(0), r.Timeline.IntegrationSteps; step < 6*per; {
			steps := int64(1)
			if outcomes[step/per][0] == skipped {
				steps = per
			}
			r.step(step, steps, outcomes[step/per]...)
			step += steps
		}
		if err := r.run(t); err != nil || len(r.tapes) != 2*7 {
			t.Fatalf("case %d: %d files, %v", n, len(r.tapes), err)
		}
		length := int64(2 * average)
		starts := func(sample int64) int64 { return (sample + length - 1) / length }
		// A sample of all beams is of 3 + 3 + 3 sets of 2 stations, in 2 channels.
		gaps := (starts(120) + starts(600) - starts(480)) * int64(average) * 9 * 2 * 2
		all, lacks := gaps, gaps
		for key, got := range r.tapes {
			from, to := starts([]int64{120, 600}[key[2]]), starts([]int64{480, 720}[key[2]])
			if !got.start.Equal(time.UnixMilli(origin+from*length)) || int64(got.samples) != to-from ||
				got.closed != 1 {
				t.Fatalf("case %d, beam %v: %d samples from %v, closed %d times",
					n, key, got.samples, got.start, got.closed)
			}
			a, l := r.checkTape(t, key, func(subband int, sample int64) bool {
				return outcomes[sample*length/120][subband%2] != done
			})
			all, lacks = all+a, lacks+l
		}
		if expected, lost := r.total("beams"); expected != all || lost != lacks {
			t.Errorf("case %d: the ledger loses %d of %d, not %d of %d", n, lost, expected, lacks, all)
		}
		if expected, _ := r.total("visibilities"); (expected > 0) != r.Plan.Correlates() {
			t.Errorf("case %d: the ledger expects %d of visibilities", n, expected)
		}
	}
}

type sinkFunc func(*Integration)

func (f sinkFunc) Write(in *Integration) error { f(in); return nil }
func (f sinkFunc) Close() error                { return nil }

func TestEachPointingHasItsOwnBaselineCounts(t *testing.T) {
	for _, stepSpectra := range []int64{1, 7, 30} {
		r := newBeamRig(stepSpectra, 5, kernels.StokesI)
		r.beams = nil
		for step := range r.Timeline.IntegrationSteps {
			r.step(step, 1, flagging.Done, flagging.Done)
		}
		var lacks int64
		err := r.run(t, fake(sinkFunc(func(in *Integration) {
			weights := make([]float32, 6*4)
			for subband, pointing := range []int{1, 1, 0} {
				in.Weights(subband, weights)
				for baseline, pair := range [][2]int{{0, 0}, {0, 1}, {1, 1}, {0, 2}, {1, 2}, {2, 2}} {
					count := 0.0
					for m := range int64(30) {
						if isValid(pointing, pair[0], m) && isValid(pointing, pair[1], m) {
							count++
						}
					}
					// The mean is rounded once, to a float32.
					if mean := float64(in.Means(subband)[baseline*32]); weights[baseline*4] != float32(count/30) ||
						math.Abs(mean*count/30-1) > 0x1p-23 {
						t.Errorf("subband %d, baseline %d: %g of weight %g",
							subband, baseline, mean, weights[baseline*4])
					}
					lacks += 4 * (30 - int64(count))
				}
			}
		})))
		if expected, lost := r.total("visibilities"); err != nil || expected != 3*6*4*30 || lost != lacks || lost == 0 {
			t.Errorf("the ledger loses %d of %d, not %d: %v", lost, expected, lacks, err)
		}
	}
}

func TestAStepThatLacksALaneIsStillWritten(t *testing.T) {
	r := newBeamRig(30, 5, kernels.StokesI)
	r.step(0, 1, flagging.Done, flagging.Done)
	r.step(1, 1, flagging.Done)
	if err := r.run(t); err != nil || r.tapes[[3]int{1, 0, 0}].samples != 24 {
		t.Fatal(err)
	}
	r.checkTape(t, [3]int{1, 0, 0}, func(subband int, sample int64) bool { return subband == 1 && sample >= 12 })
}

func TestAfterABeamFailsItsFilesAreClosedAndItsWeightIsLost(t *testing.T) {
	r := newBeamRig(30, 5, kernels.StokesI)
	r.err = errors.New("disk full")
	r.step(0, 1, flagging.Done, flagging.Done)
	r.step(1, 1, flagging.Done, flagging.Done)
	r.step(2, 1<<55, flagging.Skipped, flagging.Skipped)
	if err := r.run(t); !errors.Is(err, r.err) || len(r.failures) != 1 || r.tapes[[3]int{0, 2, 0}].closed != 1 {
		t.Errorf("%v, with failures %v", err, r.failures)
	}
	var good int64
	for _, record := range r.records[:4] {
		good += record.Weights[1].Expected - record.Weights[1].Lost
	}
	if l := r.losses; len(l) != 1 || l[0].Product != "beams" || l[0].Samples != 240 || l[0].Weight != good {
		t.Errorf("the losses %+v, of %d", l, good)
	}
	if w := r.records[4].Weights[1]; w.Lost != math.MaxInt64 {
		t.Errorf("the weight of a huge gap does not saturate: %+v", w)
	}
}

func TestBeamsOfTheWrongShapeAreRefused(t *testing.T) {
	for name, spoil := range map[string]func(*stages.Product){
		"values":  func(p *stages.Product) { p.Beams = p.Beams[1:] },
		"masks":   func(p *stages.Product) { p.Beamformed.Valid = p.Beamformed.Valid[:3] },
		"samples": func(p *stages.Product) { p.Beamformed.First += 5 },
	} {
		r := newBeamRig(30, 5, kernels.StokesI)
		r.step(0, 1, flagging.Done, flagging.Done)
		if spoil(r.products[1]); r.run(t) == nil {
			t.Errorf("wrong %s pass", name)
		}
	}
}
