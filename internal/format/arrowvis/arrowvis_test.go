package arrowvis

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/skyledger/skyledger/internal/testenv"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func header(stations, channels int) Header {
	return Header{"night", "LOFAR", make([]string, stations), channels, 2, 3051.7578125, 1.00007936}
}

// ramp numbers its values, and gives each subband its number as weight.
func ramp(h Header, subbands int) Integration {
	in := Integration{Time: time.Unix(1.7e9, 1), FrequenciesHz: make([]float64, subbands)}
	for i := range subbands * h.VisFloats() {
		in.Vis = append(in.Vis, float32(i))
	}
	in.Weights = func(subband int, dst []float32) { copy(dst, slices.Repeat([]float32{float32(subband)}, len(dst))) }
	return in
}

func readAll(path string) (rows []Row, err error) {
	for row, err := range Read(path) {
		if err != nil {
			return rows, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// smallFile has two batches of two rows, and gives where its schema and each batch end.
func smallFile(t testing.TB) (content []byte, ends []int) {
	path, h := filepath.Join(t.TempDir(), "v"), header(1, 1)
	w := must(Create(path, h))
	ends = append(ends, len(must(os.ReadFile(path))))
	for range 2 {
		check(w.Write(ramp(h, 2)))
		ends = append(ends, len(must(os.ReadFile(path))))
	}
	check(w.Close())
	return must(os.ReadFile(path)), ends
}

func TestLargeIntegrationsAreSplitIntoBoundedBatches(t *testing.T) {
	path, h := filepath.Join(t.TempDir(), "v"), header(9, 4096)
	w, in := must(Create(path, h)), ramp(h, 3)
	if got := must(ReadHeader(path)); !reflect.DeepEqual(got, h) {
		t.Errorf("before any row, the header is %+v", got)
	}
	check(errors.Join(w.Write(in), w.Close()))
	rows := must(readAll(path))
	for i, row := range rows {
		if len(rows) != 3 || row.Subband != i || !row.Time.Equal(in.Time) ||
			row.Weight[h.WeightFloats()-1] != float32(i) ||
			!slices.Equal(row.Vis, in.Vis[i*h.VisFloats():][:h.VisFloats()]) {
			t.Errorf("row %d of %d differs", i, len(rows))
		}
	}
	out, err := testenv.Python(t, "-c", `import sys, pyarrow as pa
for batch in pa.ipc.open_stream(sys.argv[1]):
    batch.validate(full=True)
    print(batch.num_rows, batch["time"].type, batch["vis"][0][1], end=";")`, path).CombinedOutput()
	if want := "2 timestamp[ns, tz=UTC] 1.0;1 timestamp[ns, tz=UTC] 2949121.0;"; err != nil || string(out) != want {
		t.Errorf("pyarrow says %s, %v", out, err)
	}
}

func TestACutAtAnyByteLeavesTheWholeBatches(t *testing.T) {
	content, ends := smallFile(t)
	path := filepath.Join(t.TempDir(), "cut")
	check(os.WriteFile(path, content, 0o600))
	for size := len(content); size >= 0; size-- {
		check(os.Truncate(path, int64(size)))
		rows, err := readAll(path)
		whole, clean := slices.BinarySearch(ends, size)
		if !clean {
			whole--
		}
		clean = clean || size == len(content)
		if len(rows) != 2*max(whole, 0) || (err == nil) != clean || whole >= 0 && !clean && !errors.Is(err, ErrCut) {
			t.Fatalf("cut to %d bytes of %v: %d rows, %v", size, ends, len(rows), err)
		}
	}
}

func TestRowsPastArrowsLimitAreRefusedAtStart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "v")
	for _, h := range []Header{header(1024, 512), header(362, 4096)} {
		if _, err := Create(path, h); err == nil || !strings.Contains(err.Error(), "2147483647") {
			t.Errorf("got %v", err)
		}
	}
	check(errors.Join(header(1024, 256).validate(), header(361, 4096).validate()))
}

// disk counts writes, and fails them once it is full.
type disk struct {
	writes int
	full   bool
}

func (d *disk) Write(p []byte) (int, error) {
	if d.writes++; d.full {
		return 0, syscall.ENOSPC
	}
	return len(p), nil
}

func TestASmallBatchIsOneWriteAndAFullDiskNamesTheFile(t *testing.T) {
	path, h, d := filepath.Join(t.TempDir(), "v"), header(3, 64), &disk{}
	w := must(Create(path, h))
	w.stream.Out.Reset(d)
	if err := w.Write(ramp(h, 20)); err != nil || d.writes != 1 {
		t.Errorf("%d writes, %v", d.writes, err)
	}
	d.full = true
	if err := w.Write(ramp(h, 20)); !errors.Is(err, syscall.ENOSPC) || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v", err)
	}
	// The failure has put the real file back behind the buffer.
	check(errors.Join(w.Write(ramp(h, 7)), w.Close()))
	rows := 0
	for _, err := range Read(path) {
		check(err)
		rows++
	}
	if rows != 7 {
		t.Errorf("%d rows were written after the failure", rows)
	}
}

func FuzzDamagedBatchesGiveWholeRowsOrAnError(f *testing.F) {
	content, ends := smallFile(f)
	f.Add(content[ends[0]:])
	path := filepath.Join(f.TempDir(), "v")
	f.Fuzz(func(t *testing.T, batches []byte) {
		check(os.WriteFile(path, slices.Concat(content[:ends[0]], batches), 0o600))
		rows, err := readAll(path)
		if err != nil && !strings.Contains(err.Error(), path) {
			t.Errorf("%v does not name the file", err)
		}
		for _, row := range rows {
			if len(row.Vis) != 8 || len(row.Weight) != 1 {
				t.Errorf("a row of %d values and %d weights", len(row.Vis), len(row.Weight))
			}
		}
	})
}
