package taskfile_test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/format/taskfile"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// stored is an integration of three blocks whose last was lost, and the start of the next.
func stored(t testing.TB) []byte {
	t.Helper()
	var file bytes.Buffer
	w := taskfile.NewWriter(&file, stages.NewTimeline(1, 3, 1), nil)
	for step, value := range []float32{1 << 30, 1, 0, 5} {
		p := &stages.Product{Step: int64(step), Record: flagging.Block{Outcome: flagging.Lost}}
		if value != 0 {
			p.Record.Outcome, p.Correlated = flagging.Done, kernels.Spectra{Count: 1, Valid: []kernels.Mask{{1}}}
			p.Visibilities, p.Beams, p.Flags = []float32{value}, []float32{-value}, []byte{byte(step)}
		}
		if err := w.Add(p); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.End("trailer"); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func read(data []byte) (products []*stages.Product, trailer string, err error) {
	r, err := taskfile.NewReader(bytes.NewReader(data), int64(len(data)), &trailer)
	for err == nil {
		var p *stages.Product
		if p, err = r.Next(new(taskfile.Buffer)); err == nil {
			products = append(products, p)
		}
	}
	return products, trailer, err
}

func TestSumsComeWithAnIntegrationsLastProductAndLoseNoBit(t *testing.T) {
	products, trailer, err := read(stored(t))
	if !errors.Is(err, io.EOF) || trailer != "trailer" || len(products) != 4 {
		t.Fatalf("%d products, %q, %v", len(products), trailer, err)
	}
	for i, want := range [][]float64{nil, nil, {1<<30 + 1}, {5}} {
		if p := products[i]; !slices.Equal(p.Sums, want) || p.Summed != (i != 2) || len(p.Visibilities) > 0 {
			t.Errorf("product %d is %+v, want the sums %v", i, p, want)
		}
	}
	if p := products[3]; p.Beams[0] != -5 || p.Flags[0] != 3 || p.Correlated.Valid[0][0] != 1 {
		t.Errorf("the last product is %+v", p)
	}
}

func TestEveryFlippedBitAndEveryCutIsNoticed(t *testing.T) {
	whole := stored(t)
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 1 << (i % 8)
		for _, data := range [][]byte{flipped, whole[:i]} {
			if _, _, err := read(data); !errors.Is(err, taskfile.ErrDamaged) {
				t.Fatalf("at byte %d of %d: %v", i, len(data), err)
			}
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add(stored(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, _, err := read(data); !errors.Is(err, io.EOF) && !errors.Is(err, taskfile.ErrDamaged) {
			t.Error(err)
		}
	})
}
