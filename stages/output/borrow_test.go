package output

import (
	"math"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format/arrowvis"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// scaleProducts does what a backend would, given a Scale.
func (r *rig) scaleProducts() {
	r.Scale = 1 / float32(r.Timeline.IntegrationSpectra)
	for _, p := range r.products {
		for i := range p.Visibilities {
			p.Visibilities[i] *= r.Scale
		}
	}
}

func TestMeansFromTheBackendAreThoseFromSums(t *testing.T) {
	for seed := range uint64(30) {
		store := func(scaled, borrow bool) []arrowvis.Row {
			spectra := int64(5 + 7*seed)
			r := newRig(seed, 4, spectra, spectra)
			if r.borrow = borrow; seed%3 == 0 {
				r.Lanes = [][]int{{0, 1}, {2}}
			}
			for n := range 9 { // the last step lacks a lane
				p := r.add(int64(n/2), 1, n%2, []flagging.Outcome{flagging.Lost, flagging.Done}[min(r.random.IntN(5), 1)])
				p.Correlated.First = p.Record.First / 4
			}
			if seed%2 == 0 {
				r.flagAtRandom()
			}
			if scaled {
				r.scaleProducts()
			}
			return r.store(t, t.TempDir())
		}
		want, copied, borrowed := store(false, false), store(true, false), store(true, true)
		if len(want) != 15 || !reflect.DeepEqual(copied, borrowed) {
			t.Fatalf("seed %d: borrowing changes the %d rows", seed, len(want))
		}
		for n, row := range want {
			// Five roundings to float32 lie between them: of the scale, its product, two corrections and the plain mean.
			near := func(got, want float32) bool { return math.Abs(float64(got-want)) <= 5*0x1p-24*math.Abs(float64(want)) }
			if !slices.EqualFunc(copied[n].Vis, row.Vis, near) || !slices.Equal(copied[n].Weight, row.Weight) {
				t.Fatalf("seed %d: row %d is %v, not %v", seed, n, copied[n], row)
			}
		}
	}
}

// Here each product is sent only when the one before is released, as if the pool had one buffer left.
func TestBorrowedProductsAreGivenBackWhenTheNextIsLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := func(borrow, scarce bool) (means []float32, tapes map[[3]int]*tape) {
			r := newBeamRig(16, 4, kernels.StokesI)
			r.Timeline = stages.NewTimeline(r.Timeline.Stride, 16, 16)
			for step := range int64(3) {
				r.step(step, 1, flagging.Done, flagging.Done)
			}
			r.scaleProducts()
			in, released := make(chan *stages.Product), make(chan struct{}, len(r.products))
			go func() {
				defer close(in)
				for _, p := range r.products {
					p.Release = func() { clear(p.Visibilities); clear(p.Beams); released <- struct{}{} }
					if in <- p; scarce {
						<-released
					}
				}
			}()
			keep := sinkFunc(func(in *Integration) { means = slices.Concat(means, in.Means(0), in.Means(1)) })
			o := Options{Observation: r.Observation, Ledger: r, Visibilities: []VisibilitySink{fake(keep)}, Beams: r.beams,
				Borrow: borrow}
			if err := New(o).Run(t.Context(), in); err != nil || len(means) == 0 || slices.Max(means) == 0 {
				t.Fatalf("%v, with the means %v", err, means)
			}
			return means, r.tapes
		}
		wantMeans, wantTapes := run(false, false)
		for _, scarce := range []bool{false, true} {
			means, tapes := run(true, scarce)
			if !slices.Equal(means, wantMeans) || len(tapes) != 7 {
				t.Errorf("scarce %v: the means differ, or there are %d beams", scarce, len(tapes))
			}
			for key, tape := range tapes {
				if !reflect.DeepEqual(tape.values, wantTapes[key].values) {
					t.Errorf("scarce %v: beam %v differs", scarce, key)
				}
			}
		}
	})
}
