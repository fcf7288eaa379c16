package ingest_test

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
	"github.com/skyledger/skyledger/stages/ingest"
)

// essence is all of a block that its products depend on.
type essence struct {
	record  flagging.Block
	spectra kernels.Spectra
	samples uint32 // a checksum of those in valid spectra
}

func essenceOf(plan *kernels.Plan, b *stages.Block) essence {
	e := essence{record: b.Record, spectra: b.Work.Correlate}
	const cellBytes = 4 // one slot of 8 bits
	for station, in := range b.Work.Inputs {
		seam := int64(len(in.Frames[0]))
		for i := range e.spectra.Count {
			if e.spectra.Valid[station][i/64]>>(i%64)&1 == 1 {
				// Only the window is read: the rest of a frame may still be written.
				from := (plan.Correlator.WindowStart(e.spectra.First+int64(i)) - in.First) * cellBytes
				to := from + int64(plan.Correlator.Window())*cellBytes
				e.samples = crc32.Update(e.samples, crc32.IEEETable, in.Frames[0][min(from, seam):min(to, seam)])
				e.samples = crc32.Update(e.samples, crc32.IEEETable, in.Frames[1][max(from-seam, 0):max(to-seam, 0)])
			}
		}
	}
	return e
}

// troubled is a recording with every kind of damage, whose clock may go back and repeat a stretch with other samples.
func troubled(random *rand.Rand, window int64, repeats bool) (data []byte) {
	packets := arrivals(random, 2500, window, 0, 64)
	if repeats {
		packets = append(packets[:1500], arrivals(random, 2500, window, 0, 64)[300:]...)
	}
	for _, p := range packets {
		h := lofar.NewHeader(p.index, 200, 8, 1)
		h.PayloadError = p.damaged
		if data = append(h.Append(data), p.payload...); random.IntN(300) == 0 {
			data = append(data, make([]byte, 1+random.IntN(200))...)
		}
	}
	return data
}

func TestStretchesWhoseMarksAgreeGiveTheBlocksOfAWholeReplay(t *testing.T) {
	var proved, refuted int
	for seed := range uint64(24) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			o, window := plain(2).options(), []int64{0, 100, 1000}[seed%3]
			o.ReorderWindow, o.MaxGap = o.Observation.Rate.Duration(window), o.Observation.Rate.Duration(12000)
			o.Sources = [][]string{{save(t, troubled(random, window, seed%4 == 0))}, {save(t, troubled(random, window, false))}}
			var want []essence
			origin := replay(t, o, func(b *stages.Block) { want = append(want, essenceOf(&o.Observation.Plan, b)) }).origin

			var seam []ingest.Mark
			for from, steps := int64(0), 2*(3+random.Int64N(10)); from < int64(len(want)); from += steps {
				got, marks, stretch := runStretch(t, o, origin, from, steps, true)
				if ingest.SameMarks(marks, seam) {
					proved++
				} else {
					refuted++
					got, _, stretch = runStretch(t, o, origin, from, steps, false)
				}
				if !reflect.DeepEqual(got, want[from:min(from+steps, int64(len(want)))]) {
					t.Fatalf("from step %d:\n%+v, want\n%+v", from, got, want[from:][:len(got)])
				}
				seam = stretch.Seam
			}
		})
	}
	if t.Logf("%d seeks were proved, and %d refuted", proved, refuted); refuted == 0 || proved < 4*refuted {
		t.Error("most seeks should be right, and those into a repeated stretch wrong")
	}
}

func runStretch(t *testing.T, o ingest.Options, origin, from, steps int64, seek bool) (
	blocks []essence, marks []ingest.Mark, stretch ingest.Stretch,
) {
	t.Helper()
	r, err := ingest.OpenAt(t.Context(), o, make([]byte, ingest.RingBytes(o)), origin, from, seek)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	r.MarkEvery(steps, nil)
	if marks, err = r.MoveTo(t.Context(), from); err != nil {
		t.Fatal(err)
	}
	out, done := make(chan *stages.Block), make(chan error)
	go func() {
		var err error
		stretch, err = r.RunStretch(t.Context(), from+steps, 0, out, nil)
		done <- err
	}()
	for b := range out {
		blocks = append(blocks, essenceOf(&o.Observation.Plan, b))
		b.Release()
	}
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	return blocks, marks, stretch
}
