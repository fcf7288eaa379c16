package arrowbeam

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/internal/format/beam/beamtest"
	"github.com/skyledger/skyledger/internal/testenv"
)

func TestEverySampleComesBackWithItsTimeAndZerosWhereLost(t *testing.T) {
	for _, chunk := range []int{7, 4000} { // the second is more than a batch
		h, path := beamtest.Header(beam.IQUV, 32), filepath.Join(t.TempDir(), "a.arrows")
		beamtest.Write(t, Create, path, h, beamtest.Damage, 4000, chunk)
		if got, err := ReadHeader(path); err != nil || !reflect.DeepEqual(got, h) {
			t.Errorf("got %+v, %v", got, err)
		}
		var next [3]int64
		for row, err := range Read(path) {
			if err != nil || row.First != next[row.Subband] ||
				row.Time.Sub(h.Start) != time.Duration(row.First)*10*time.Millisecond {
				t.Fatalf("a row from %d at %v: %v", row.First, row.Time, err)
			}
			next[row.Subband] += int64(row.Samples)
			for i, got := range row.Data {
				at := i / 4 % row.Samples
				want, weight := float32(0), beamtest.Damage(row.Subband, row.First+int64(at))
				if weight > 0 {
					want = beamtest.Value(row.FrequencyHz+1e5*float64(i/4/row.Samples-2), i%4, row.First+int64(at))
				}
				if got != want || row.Weight[at] != weight {
					t.Fatalf("value %d of the row from %d is %v, not %v", i, row.First, got, want)
				}
			}
		}
		if next != [3]int64{4000, 4000, 4000} {
			t.Errorf("the subbands end at %v", next)
		}
	}
}

func TestPyarrowReadsIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.arrows")
	beamtest.Write(t, Create, path, beamtest.Header(beam.XY, 32), beamtest.Damage, 400, 400)
	out, err := testenv.Python(t, "-c", `
import sys, numpy as np, pyarrow as pa
t = pa.ipc.open_stream(sys.argv[1]).read_all()
t.validate(full=True)
assert t.schema.metadata[b"version"] == b"1" and t["time"][0].value == 1709208001123456789
data, good = t["data"][1].values.to_numpy().reshape(4, 400, 4), t["weight"][1].values.to_numpy() > 0
assert good.sum() == 297 and not data[:, ~good].any()
want = t["frequency_hz"][1].as_py() / 1e5 + np.arange(-2, 2)[:, None] + 1e4 * np.arange(4)
assert abs(data[:, good].mean(1, dtype=float) - want).max() < 0.3  # neighbouring channels differ by 1
`, path).CombinedOutput()
	if err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func FuzzDamagedBatchesGiveWholeRowsOrAnError(f *testing.F) {
	path := filepath.Join(f.TempDir(), "a.arrows")
	content := func(samples int) []byte {
		beamtest.Write(f, Create, path, beamtest.Header(beam.I, 32), beamtest.Damage, samples, 3)
		raw, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		return raw[:len(raw)-8] // without the end marker
	}
	schema := content(0)
	f.Add(content(5)[len(schema):])
	f.Fuzz(func(t *testing.T, batches []byte) {
		if err := os.WriteFile(path, slices.Concat(schema, batches), 0o600); err != nil {
			t.Fatal(err)
		}
		for row, err := range Read(path) {
			if err != nil && !strings.Contains(err.Error(), path) || len(row.Data) != 4*len(row.Weight) {
				t.Errorf("%+v, %v", row, err)
			}
		}
	})
}
