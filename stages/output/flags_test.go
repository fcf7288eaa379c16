package output

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/bulk"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// flagAtRandom makes a plan flag in windows of 8 spectra, and blanks one channel of each bank in lane 0.
func (r *rig) flagAtRandom() {
	r.Plan.Kurtosis = &kernels.Kurtosis{Window: 8}
	if channels := r.Plan.Correlator.Channels; channels > 0 {
		r.Plan.Lanes[0].Blanked[0] = make([]bool, 2*channels)
		r.Plan.Lanes[0].Blanked[0][channels+1] = true
	}
	if r.Plan.Beamformer != nil {
		r.Plan.Lanes[0].Blanked[1] = []bool{false, false, r.random.IntN(2) == 0, r.random.IntN(2) == 0}
	}
	share := []float64{0.02, 0.3, 0.9}[r.random.IntN(3)]
	for _, p := range r.products {
		if p.Record.Outcome != flagging.Done {
			continue
		}
		first, second := r.Plan.FlagLengths(&kernels.Block{Lane: p.Record.Lane, Correlate: p.Correlated, Beamform: p.Beamformed})
		for pass, length := range []int{first, second} {
			blanked := r.Plan.Lanes[p.Record.Lane].Blanked[pass]
			for i := range length {
				if p.Flags = append(p.Flags, 0); r.random.Float64() < share || blanked != nil && blanked[i*len(blanked)/length] {
					p.Flags[len(p.Flags)-1] = 1
				}
			}
		}
	}
}

// fate says of one spectrum whether it is valid, and whether it is flagged. The station is that of the pass.
func (r *rig) fate(p *stages.Product, beams bool, subband, channel, station, spectrum int) (valid, flagged bool) {
	s, channels, stations, flags := p.Correlated, r.Plan.Correlator.Channels, []int{0, 1, 2}, p.Flags
	if beams {
		flags = flags[len(r.Lanes[p.Record.Lane])*channels*r.Plan.Windows(s.Count)*3:]
		s, channels, stations = p.Beamformed, r.Plan.Beamformer.Bank.Channels, r.Plan.Beamformer.Stations
	}
	windows, window := r.Plan.Windows(s.Count), 0
	for (window+1)*s.Count/windows <= spectrum {
		window++
	}
	return s.Valid[3*r.Plan.Lanes[p.Record.Lane].Pointing(subband)+stations[station]].Has(spectrum),
		flags[((subband*channels+channel)*windows+window)*len(stations)+station] == 1
}

// charges counts a product's flagged spectra one by one, by station and subband.
func (r *rig) charges(p *stages.Product) map[[2]int]int64 {
	s, channels, stations := p.Correlated, r.Plan.Correlator.Channels, []int{0, 1, 2}
	if channels == 0 {
		s, channels, stations = p.Beamformed, 2, r.Plan.Beamformer.Stations
	}
	counts := map[[2]int]int64{}
	for subband := range r.Lanes[p.Record.Lane] {
		for i, station := range stations {
			for at := 0; at < s.Count*channels && p.Record.Outcome == flagging.Done; at++ {
				valid, flagged := r.fate(p, !r.Plan.Correlates(), subband, at%channels, i, at/channels)
				from := int64(at / channels * channels)
				if valid && flagged && !slices.ContainsFunc(p.Record.Flags, func(f flagging.Flag) bool {
					return f.Station == station && f.Ranges[0].From < from+int64(channels) && f.Ranges[0].To > from
				}) {
					counts[[2]int{station, subband}]++
				}
			}
		}
	}
	return counts
}

func wantCharges(t *testing.T, record flagging.Block, want map[[2]int]int64) {
	t.Helper()
	got := map[[2]int]int64{}
	for _, f := range record.Flags {
		for subband, n := range f.Subbands {
			if f.Samples -= n; n != 0 {
				got[[2]int{f.Station, subband}] = n
			}
		}
		if f.Cause == flagging.RFI && f.Samples != 0 {
			t.Errorf("the subbands of %+v do not add up", f)
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("block %d charges %v, not %v", record.Number, got, want)
	}
}

// keeper copies each integration as a live run's queue does, into one buffer, and reads the copy.
type keeper struct {
	store          *visibilityStore
	buffer         *Integration
	means, weights []float32
	weight         int64
}

func (k *keeper) Write(in *Integration) error {
	k.buffer = k.store.keep(k.buffer, in)
	for subband := range in.Subbands() {
		weights := make([]float32, len(in.Means(subband))/8)
		k.buffer.Weights(subband, weights)
		k.means, k.weights = append(k.means, k.buffer.Means(subband)...), append(k.weights, weights...)
	}
	k.weight += k.store.extent(k.buffer).weight
	return nil
}

func (*keeper) Close() error { return nil }

func TestFlaggedCellsHaveNoWeightInVisibilitiesAndAreChargedOnce(t *testing.T) {
	const channels, cells, integrations = 4, 6 * 4, 3
	for seed := range uint64(40) {
		spectra := 5 + rand.New(rand.NewPCG(seed, 1)).Int64N(300)
		r := newRig(seed, channels, spectra, spectra/int64(1+seed%3))
		for step := range integrations * r.Timeline.IntegrationSteps {
			for lane := range 2 {
				p := r.add(step, 1, lane, []flagging.Outcome{flagging.Lost, flagging.Done}[min(r.random.IntN(8), 1)])
				p.Correlated.First = p.Record.First / channels
				from := r.random.Int64N(p.Record.Samples)
				p.Record.Flags = []flagging.Flag{{Station: r.random.IntN(3), Cause: flagging.Missing,
					Ranges: []flagging.Range{{From: from, To: from + 1 + r.random.Int64N(p.Record.Samples-from)}}}}
			}
		}
		r.flagAtRandom()
		counts, sums := make([]int64, integrations*3*cells), make([]float64, integrations*3*cells*8)
		var kept []int64
		var charges []map[[2]int]int64
		for n, p := range r.products {
			kept, charges = append(kept, 0), append(charges, r.charges(p))
			for at := range len(p.Visibilities) / 8 {
				i, channel, count := at/cells, at%channels, int64(0)
				pair := [][2]int{{0, 0}, {0, 1}, {1, 1}, {0, 2}, {1, 2}, {2, 2}}[at%cells/channels]
				for m := range p.Correlated.Count {
					validA, flaggedA := r.fate(p, false, i, channel, pair[0], m)
					if validB, flaggedB := r.fate(p, false, i, channel, pair[1], m); validA && validB && !flaggedA && !flaggedB {
						count++
					}
				}
				cell := (int(r.Timeline.Integration(p.Step))*3+r.Lanes[p.Record.Lane][i])*cells + at%cells
				counts[cell], kept[n] = counts[cell]+count, kept[n]+count
				for j := range 8 {
					p.Visibilities[8*at+j] *= float32(count)
					sums[8*cell+j] += float64(p.Visibilities[8*at+j])
				}
			}
		}
		k := &keeper{store: newVisibilityStore(r.Observation, VisibilitySink{})}
		if err := r.run(t, fake(k)); err != nil || len(k.means) != len(sums) {
			t.Fatalf("seed %d: %d values, and %v", seed, len(k.means), err)
		}
		for i, sum := range sums {
			count := float64(counts[i/8])
			// The mean is rounded to float32.
			if want := sum / max(count, 1); !(math.Abs(float64(k.means[i])-want) <= 1e-7*math.Abs(want)) ||
				k.weights[i/8] != float32(count/float64(spectra)) {
				t.Fatalf("seed %d: value %d is %g of weight %g, not %g from %g of %d spectra",
					seed, i, k.means[i], k.weights[i/8], want, count, spectra)
			}
		}
		for n, record := range r.records {
			if w := record.Weights[0]; w.Expected-w.Lost != kept[n] {
				t.Errorf("seed %d: block %d has %+v, and kept %d", seed, n, w, kept[n])
			}
			wantCharges(t, record, charges[n])
			k.weight -= kept[n]
		}
		if k.weight != 0 {
			t.Errorf("seed %d: the sink saw a weight of %d more than was made", seed, k.weight)
		}
	}
}

func TestFlaggedCellsHaveNoWeightInBeams(t *testing.T) {
	for seed := range uint64(24) {
		average := []int{1, 3, 20}[seed%3]
		r := newBeamRig(15, average, kernels.StokesI)
		if r.random = rand.New(rand.NewPCG(seed, 0)); seed%2 == 0 {
			r.Plan.Correlator, r.Timeline = kernels.FilterBank{}, stages.NewTimeline(int64(2*average), 30/int64(average), 30)
		}
		for step := range int64(4) {
			r.step(step, 1, flagging.Done, flagging.Done)
		}
		r.flagAtRandom()
		counts := map[[5]int]int{} // by pointing, beam, subband of the beam, channel and sample
		var kept []int64
		var charges []map[[2]int]int64
		for n, p := range r.products {
			kept, charges = append(kept, 0), append(charges, r.charges(p))
			for i, subband := range r.Lanes[p.Record.Lane] {
				pointing := r.Plan.Lanes[p.Record.Lane].Pointing(i)
				for at := range r.Plan.Beamformer.Count(pointing) * 4 * p.Beamformed.Count {
					station, channel, m, index := at%2, at/2%2, at/4%p.Beamformed.Count, at/4/p.Beamformed.Count
					if valid, flagged := r.fate(p, true, i, channel, station, m); valid && !flagged &&
						(pointing == 0 || index < 2 || index-2 == station) {
						counts[[5]int{pointing, index, subband % 2, channel, (int(p.Beamformed.First) + m) / average}]++
						kept[n]++
					}
				}
			}
		}
		if err := r.run(t); err != nil || len(r.tapes) != 7 {
			t.Fatalf("seed %d: %d beams, and %v", seed, len(r.tapes), err)
		}
		for key, tape := range r.tapes {
			all := float64(2 * average)
			if key[0] == 1 && key[1] >= 2 {
				all /= 2
			}
			for at := range tape.values {
				got, own := tape.flagged[[3]int(at[:3])]
				if !own {
					got = tape.weights[[2]int{at[0], at[2]}]
				}
				if want := float32(float64(counts[[5]int{key[0], key[1], at[0], at[1], at[2]}]) / all); got != want {
					t.Fatalf("seed %d: beam %v has the weight %g at %v, not %g", seed, key, got, at, want)
				}
			}
		}
		for n, record := range r.records {
			if w := record.Weights[len(record.Weights)-1]; w.Expected-w.Lost != kept[n] {
				t.Errorf("seed %d: block %d has %+v, and kept %d", seed, n, w, kept[n])
			}
			wantCharges(t, record, charges[n])
		}
	}
}

// BenchmarkFlagging is what flags add to the stage's work on a second of one lane of all of LOFAR.
func BenchmarkFlagging(b *testing.B) {
	const stations, subbands, spectra = 76, 122, 3052
	for _, share := range []float64{0, 0.001, 0.01} {
		b.Run(fmt.Sprint(share), func(b *testing.B) {
			r := newRig(1, 64, spectra, spectra)
			r.Subbands, r.Lanes = make([]stages.Subband, subbands), [][]int{nil}
			for i := range subbands {
				r.Lanes[0] = append(r.Lanes[0], i)
			}
			r.Plan.Stations, r.Plan.Lanes = stations, []kernels.Lane{{Slots: r.Lanes}}
			p := &stages.Product{Record: flagging.Block{Steps: 1, Samples: 64 * spectra, Outcome: flagging.Done},
				Correlated: kernels.Spectra{Count: spectra}, Release: func() {},
				Visibilities: bulk.Make[float32](subbands * r.Plan.VisibilityFloats())}
			for range stations {
				p.Correlated.Valid = append(p.Correlated.Valid, kernels.NewMask(spectra))
				p.Correlated.Valid[len(p.Correlated.Valid)-1].Set(0, spectra)
			}
			if share > 0 {
				r.Plan.Kurtosis = &kernels.Kurtosis{Window: 256}
				p.Flags = make([]byte, subbands*64*r.Plan.Windows(spectra)*stations)
				for range int(share * float64(len(p.Flags))) {
					p.Flags[r.random.IntN(len(p.Flags))] = 1
				}
			}
			s := New(Options{Observation: r.Observation, Ledger: r})
			for s.take(p); b.Loop(); s.take(p) {
				p.Step++
			}
			if s.err != nil {
				b.Fatal(s.err)
			}
		})
	}
}
