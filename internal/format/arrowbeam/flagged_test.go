package arrowbeam

import (
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/internal/format/beam/beamtest"
	"github.com/skyledger/skyledger/internal/testenv"
)

func TestFlaggedChannelsComeBackWithTheirOwnWeights(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.arrows")
	for _, chunk := range []int{2, beamtest.FlaggedSamples} {
		h, seen := beamtest.WriteFlagged(t, Create, path, beamtest.Header(beam.I, 32), chunk), 0
		if got, err := ReadHeader(path); err != nil || !reflect.DeepEqual(got, h) {
			t.Errorf("got %+v, %v", got, err)
		}
		for row, err := range Read(path) {
			if err != nil {
				t.Fatal(err)
			}
			for i, value := range row.Data {
				channel, at, weights := i/row.Samples, i%row.Samples, row.Weight
				if j := slices.Index(row.Flagged, int32(channel)); j >= 0 {
					weights = row.FlaggedWeight[j*row.Samples:]
				}
				want, weight := float32(0), beamtest.FlaggedWeight(row.Subband, channel, row.First+int64(at))
				if weight > 0 {
					want = beamtest.Value(h.ChannelHz(row.Subband, channel), 0, row.First+int64(at))
				}
				if seen++; value != want || weights[at] != weight {
					t.Fatalf("value %d from %d is %v of weight %v, not %v of %v", i, row.First, value, weights[at], want, weight)
				}
			}
		}
		if seen != 12*beamtest.FlaggedSamples {
			t.Errorf("%d values came back", seen)
		}
	}
	out, err := testenv.Python(t, "-c", `
import sys, pyarrow as pa
t = pa.ipc.open_stream(sys.argv[1]).read_all()
t.validate(full=True)
assert t["flagged_channel"].to_pylist() == [[1, 3], [0], [0, 1, 2, 3]]
assert t["flagged_weight"][0].values.to_numpy().reshape(2, 400)[:, 145].tolist() == [0.5, 0]
`, path).CombinedOutput()
	if err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
