package hdf5

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/skyledger/skyledger/internal/testenv"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// counting is a file whose series holds 0, 1, 2 and so on: each step has 2 rows of 2 columns.
type counting struct {
	*Writer
	file *os.File
	s    *Series
}

func newCounting(t testing.TB) counting {
	f, err := os.Create(filepath.Join(t.TempDir(), "f.h5"))
	must(t, err)
	t.Cleanup(func() { f.Close() })
	s := &Series{Type: Int64, Rows: 2, Shape: []int{2}, Columns: 2}
	w, err := NewWriter(f, Group{"g": Group{"s": s, "rows": Count(2)}, "names": Strings([]string{"é", "abc"}, 2)})
	must(t, err)
	return counting{w, f, s}
}

func (c counting) grow(t testing.TB, steps int) {
	for range steps {
		first := 4 * c.steps
		must(t, c.Step())
		for column := range 2 {
			must(t, c.WriteRows(c.s, column, 0, Ints([]int{first + column, first + column + 2}).Data))
		}
	}
	must(t, c.Checkpoint())
}

func (c counting) open(t testing.TB) *Dataset {
	sets, err := Open(c.file, c.Bytes())
	must(t, err)
	return sets["/g/s"]
}

func verify(t *testing.T, d *Dataset, steps int) {
	t.Helper()
	if !slices.Equal(d.Shape, []int{2 * steps, 2}) {
		t.Fatalf("shape %v after %d steps", d.Shape, steps)
	}
	b := make([]byte, 8*(2*steps-1))
	for column := range 2 {
		must(t, d.ReadRows(column, 1, b))
		for row := 1; row < 2*steps; row++ {
			if got := le.Uint64(b[8*(row-1):]); got != uint64(2*row+column) {
				t.Fatalf("row %d, column %d holds %d", row, column, got)
			}
		}
	}
}

func TestH5pyReadsEveryShapeOfIndexAlsoAbove4GB(t *testing.T) {
	args := []string{"-c", `
import sys, h5py, numpy
for path in sys.argv[1:]:
    with h5py.File(path) as f:
        rows = f["g/rows"][()]
        assert numpy.array_equal(f["g/s"], numpy.arange(2 * rows).reshape(-1, 2))
        assert f["g/s"].id.get_num_chunks() == rows > 0
        assert [n.decode() for n in f["names"]] == ["é", "abc"]
`}
	for _, steps := range []int{1, 31, 32, 33, 2047, 2048, 2049, 2081} { // a node is full at 32 and at 2048
		c := newCounting(t)
		c.grow(t, steps/2)
		c.reserve(5 << 30) // a hole, which takes no space
		c.grow(t, steps-steps/2)
		verify(t, c.open(t), steps)
		args = append(args, c.file.Name())
	}
	if out, err := testenv.Python(t, args...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestCheckpointsTakeNoSpaceAndDoNotDisturbAReader(t *testing.T) {
	often, once := newCounting(t), newCounting(t)
	once.grow(t, 100)
	often.grow(t, 40)
	early := often.open(t)
	for range 60 {
		often.grow(t, 1)
	}
	verify(t, early, 40)
	verify(t, often.open(t), 100)
	if often.Bytes() != once.Bytes() {
		t.Errorf("%d bytes with many checkpoints, %d with one", often.Bytes(), once.Bytes())
	}
}

func TestMisshapenTreesAndRowsAreRefused(t *testing.T) {
	c := newCounting(t)
	for _, g := range []Group{
		{"a/b": Int(1)},
		{"a": Ints([]int{1, 2}, 3)},
		{"a": &Series{Type: Bool}},
		{"a": &Series{Type: Bool, Rows: 1, Shape: []int{3}, Columns: 2}},
		{"a": &Series{Type: Bool, Rows: 1, Shape: []int{1 << 32}}},
	} {
		if _, err := NewWriter(c.file, g); err == nil {
			t.Errorf("accepted %v", g)
		}
	}
	must(t, c.Step())
	if c.WriteRows(c.s, 0, 1, make([]byte, 16)) == nil || c.Checkpoint() == nil {
		t.Error("rows past the step's end were accepted")
	}
}

func FuzzOpen(f *testing.F) {
	c := newCounting(f)
	c.grow(f, 33)
	good, err := os.ReadFile(c.file.Name())
	must(f, err)
	for at := range good {
		if good[at] != 0 && (at < 2000 || at%16 == 0) {
			f.Add(uint16(at), []byte{0xff})
		}
	}
	f.Fuzz(func(t *testing.T, at uint16, patch []byte) {
		b := slices.Clone(good)
		copy(b[int(at)%len(b):], patch)
		sets, _ := Open(bytes.NewReader(b), int64(len(b)))
		for path, d := range sets {
			size := product(d.Type.Size(), d.Shape...)
			if size < 0 || size > len(b) {
				t.Fatalf("%s claims %d bytes of a file of %d", path, size, len(b))
			}
			_, _ = d.Bytes()
			for column := range min(d.Columns(), 4) {
				_ = d.ReadRows(column, 0, make([]byte, size/d.Columns()))
			}
		}
	})
}
