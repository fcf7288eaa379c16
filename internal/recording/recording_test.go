package recording_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"go.uber.org/goleak"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/recording"
	"github.com/skyledger/skyledger/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// packets are 4-bit, with X = 3 - 2i and Y = -8, from a whole second on.
func packets(from, to int64) (data []byte) {
	for n := from; n < to; n++ {
		data = lofar.NewHeader(258822843750000+16*n, 160, 4, 2).Append(data)
		data = append(data, bytes.Repeat([]byte{0xE3, 0x08}, 32)...)
	}
	return data
}

func compress(t testing.TB, data []byte) []byte {
	t.Helper()
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	if err != nil {
		t.Fatal(err)
	}
	return encoder.EncodeAll(data, nil)
}

func save(t *testing.T, parts ...[]byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "recording")
	if err := os.WriteFile(path, slices.Concat(parts...), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func inspect(t *testing.T, path string) *recording.Summary {
	t.Helper()
	s, err := recording.Inspect(t.Context(), path, config.Default().Input)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestRealRecordingsHaveTheirKnownStartsAndPowers(t *testing.T) {
	for name, c := range map[string]struct {
		first, samples int64
		power          [2]float64
	}{
		"IE613_udp_16130.2022-06-29T013000.raw": {323528554687526, 4096, [2]float64{146.0313, 288.2991}},
		"IE613_udp_16131.2022-06-29T013000.raw": {323528554687526, 4096, [2]float64{15.3411, 14.1293}},
		"IE613_udp_16132.2022-06-29T013000.raw": {323528554687510, 4096, [2]float64{11.6451, 10.5810}},
		"IE613_udp_16133.2022-06-29T013000.raw": {323528554687526, 4096, [2]float64{5.6260, 5.4144}},
		"tRSP.in_16bit":                         {264354511831250, 32, [2]float64{1728.1270, 2189.7305}},
		"tRSP.in_8bit":                          {264354728823424, 32, [2]float64{71.8781, 14.1829}},
	} {
		s := inspect(t, testenv.Shared(t, "data/lofar/"+name))
		if s.StartTime != lofar.Rate(200).Time(c.first).Format(recording.TimeLayout) ||
			s.SamplesPerStream != c.samples || len(s.Warnings) > 0 || (c.samples == 4096 && s.StationID != 214) {
			t.Errorf("%s: %+v", name, s)
		}
		var power [2]float64
		for i, p := range s.MeanPower {
			power[i%2] += p / float64(s.Beamlets)
		}
		// The known values have four decimals.
		if math.Abs(power[0]-c.power[0]) > 5e-5 || math.Abs(power[1]-c.power[1]) > 5e-5 {
			t.Errorf("%s: power %v, want %v", name, power, c.power)
		}
	}
}

func TestOtherTelescopesFilesAreNotTakenForLOFAR(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(testenv.Shared(t, "data/recordings"), "*"))
	for _, path := range paths {
		f, err := recording.Open(path)
		if err != nil {
			continue
		}
		if info := f.Info(); info.Name == lofar.Name {
			t.Errorf("%s passes as %+v", path, info)
		}
		f.Close()
	}
}

func TestSummaryIsTheSameThroughZstd(t *testing.T) {
	data, skippable := packets(0, 50), []byte("\x50\x2a\x4d\x18\x01\x00\x00\x00x")
	for _, path := range []string{
		save(t, data), save(t, compress(t, data)), save(t, skippable, compress(t, data[:99]), compress(t, data[99:])),
	} {
		s := inspect(t, path)
		encoded, err := json.Marshal(s)
		var text strings.Builder
		if err := errors.Join(err, s.WriteText(&text)); err != nil {
			t.Fatal(err)
		}
		for _, want := range []string{
			`"format":"lofar"`, `"start_time":"2022-06-29T01:30:00.000000000Z"`, `"sample_rate_hz":156250`, `"bits":4`,
			`"complex":true`, `"streams":4`, `"samples_per_stream":800`, `"mean_power":[13,64,13,64]`, `"warnings":[]`,
			"Power Y      mean 64.0000",
		} {
			if !strings.Contains(string(encoded)+text.String(), want) {
				t.Errorf("no %s in %s\n%s", want, encoded, &text)
			}
		}
	}
}

func TestDamageIsWarnedOfAndLeavesTheSpanAlone(t *testing.T) {
	good, tail := compress(t, packets(0, 50)), compress(t, packets(50, 99))
	for want, c := range map[string]struct {
		parts   [][]byte
		missing int64
	}{
		"wild time stamp": {[][]byte{packets(1e9, 1e9+1), packets(0, 50)}, 0},
		"repeated":        {[][]byte{packets(0, 30), packets(28, 50)}, 0},
		"missing":         {[][]byte{packets(0, 30), packets(32, 50)}, 32},
		"junk skipped: 4": {[][]byte{[]byte("junk"), packets(0, 50)}, 0},
		"cut short: 33":   {[][]byte{packets(0, 50), packets(50, 51)[:33]}, 0},
		"stream is cut":   {[][]byte{good, tail[:len(tail)/2]}, 0},
		"is corrupt":      {[][]byte{good, []byte("not a frame")}, 0},
	} {
		s := inspect(t, save(t, c.parts...))
		if s.SamplesPerStream != 800 || s.MissingSamples != c.missing || s.MeanPower[0] != 13 ||
			!strings.Contains(strings.Join(s.Warnings, "\n"), want) {
			t.Errorf("%s: %+v", want, s)
		}
	}
}

func TestBadFilesAreNamedWithTheCause(t *testing.T) {
	huge, unset := save(t, []byte("x")), packets(0, 1)
	if err := os.Truncate(huge, 1<<36); err != nil {
		t.Fatal(err)
	}
	copy(unset[8:], "\xff\xff\xff\xff")
	for want, path := range map[string]string{
		"is empty":            save(t),
		"is a directory":      t.TempDir(),
		"no such file":        filepath.Join(t.TempDir(), "absent"),
		"only 3 bytes":        save(t, packets(0, 1)[:3]),
		"cut short, at byte":  save(t, packets(0, 1)[:40]),
		"first 1048576 bytes": huge,
		"gzip":                save(t, []byte("\x1f\x8b"), make([]byte, 99)),
		"zstd stream is cut":  save(t, compress(t, packets(0, 50))[:30]),
		"zstd window is over": save(t, []byte("\x28\xb5\x2f\xfd\x00\xa8\x01\x00\x00")),
		"clock set":           save(t, unset, unset),
	} {
		_, err := recording.Inspect(t.Context(), path, config.Default().Input)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: %v", want, err)
		}
	}
}

func TestInspectStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := recording.Inspect(ctx, save(t, packets(0, 9)), config.Default().Input); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}
