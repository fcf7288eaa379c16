package sigproc

import (
	"bytes"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/skyledger/skyledger/internal/format/beam"
	"github.com/skyledger/skyledger/internal/format/beam/beamtest"
	"github.com/skyledger/skyledger/internal/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func readAll(path string) (Header, []float32) {
	r := must(Open(path))
	defer r.Close()
	values := make([]float32, int(r.Header.Samples)*r.Header.Channels*r.Header.Components)
	must(r.Read(values))
	return r.Header, values
}

// verify checks every value: good ones are restored, lost ones sit at their level, and the others are 0.
func verify(t *testing.T, path string, h beam.Header, weights beamtest.Weights, samples int64) {
	t.Helper()
	got, values := readAll(path)
	if got.Samples != samples || !got.Start.Equal(h.Start) || got.Components != h.Components() {
		t.Fatalf("the header is %+v", got)
	}
	for column := range got.Channels * got.Components {
		hz, component := got.FirstHz+got.StepHz*float64(column%got.Channels), column/got.Channels
		subband := slices.IndexFunc(h.SubbandCentresHz, func(centre float64) bool {
			return math.Abs(hz+h.ChannelWidthHz/2-centre) < float64(h.Channels)*h.ChannelWidthHz/2
		})
		alive := false
		for sample := range samples {
			alive = alive || subband >= 0 && weights(subband, sample) > 0
		}
		for sample := range samples {
			want, tolerance := 0.0, 0.0
			if alive && weights(subband, sample) == 0 {
				want, tolerance = beamtest.Level(hz, component), 0.6 // 5 sigma of a mean of 100, and half a code
			} else if alive {
				want = float64(beamtest.Value(hz, component, sample))
				if h.Bits == 8 {
					tolerance = 0.12 // half a code of sigma/6, with sigma measured up to 35% high
				}
			}
			if v := values[int(sample)*got.Channels*got.Components+column]; !(math.Abs(float64(v)-want) <= tolerance) {
				t.Fatalf("%d bits: sample %d, %v Hz, Stokes %d: %v, not %v", h.Bits, sample, hz, component, v, want)
			}
		}
	}
}

func TestValuesKeepTheirFrequencyAndLostOnesTheirLevelHoweverChunksAreCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	ragged := make([]float32, 3*1500)
	for i := range ragged {
		ragged[i] = float32(random.IntN(3)) / 2
	}
	for name, weights := range map[string]beamtest.Weights{
		"damage": beamtest.Damage,
		"ragged": func(i int, sample int64) float32 { return ragged[3*int(sample)+i] },
		"one dead, one late, one brief": func(i int, sample int64) float32 {
			if i == 0 && sample > 1100 || i == 2 && sample > 50 && sample < 150 {
				return 1
			}
			return 0
		},
	} {
		for _, h := range []beam.Header{
			beamtest.Header(beam.I, 32), beamtest.Header(beam.I, 8),
			beamtest.Header(beam.IQUV, 32), beamtest.Header(beam.IQUV, 8),
		} {
			t.Run(name, func(t *testing.T) {
				var want []byte
				for _, chunk := range []int{1500, 1, 2 + random.IntN(300)} {
					dir := t.TempDir()
					path := filepath.Join(dir, "a.fil")
					beamtest.Write(t, Create, path, h, weights, 1500, chunk)
					var got []byte
					for _, entry := range must(os.ReadDir(dir)) {
						content := must(os.ReadFile(filepath.Join(dir, entry.Name())))
						got = slices.Concat(got, []byte(entry.Name()), content)
					}
					if want == nil {
						want = got
						verify(t, path, h, weights, 1500)
					} else if !bytes.Equal(got, want) {
						t.Errorf("chunks of %d give other files", chunk)
					}
				}
			})
		}
	}
}

func TestAFileThatWasNeverClosedHoldsEveryWrite(t *testing.T) {
	for _, bits := range []int{8, 32} {
		h, path := beamtest.Header(beam.I, bits), filepath.Join(t.TempDir(), "a.fil")
		w := must(Create(path, h))
		defer w.Close()
		if err := w.Write(beamtest.Chunk(h, beamtest.Damage, 0, 250)); err != nil {
			t.Fatal(err)
		}
		verify(t, path, h, beamtest.Damage, 250)
		want := `# skyledger.beam-mask 1 {"start":"2024-02-29T12:00:01.123456789Z",` +
			`"telescope":"LOFAR","observation":"test",` +
			`"edge_channels":{"lowest_hz":99800000,"step_hz":400000,"every":4}}
first_sample,samples,low_hz,high_hz,state
0,0000000000003,99750000.000000,100550000.000000,filled
0,0000000000250,100550000.000000,100950000.000000,padded
0,0000000000003,100950000.000000,101350000.000000,filled
150,0000000000010,99750000.000000,100550000.000000,partial
150,0000000000010,100950000.000000,101350000.000000,partial
200,0000000000050,99750000.000000,100150000.000000,filled
`
		if got := string(must(os.ReadFile(beam.MaskPath(path)))); got != want {
			t.Errorf("the mask is\n%s", got)
		}
		if err := w.Write(beamtest.Chunk(h, beamtest.Damage, 251, 1)); err == nil {
			t.Error("a chunk that skips a sample was taken")
		}
	}
}

func TestFrequenciesThatWouldShiftAreRefused(t *testing.T) {
	for want, centre := range map[string]float64{
		"list each once": 100e6, "not a whole number": 100.45e6, "no frequency": math.NaN(), "the limit": 1e15,
	} {
		h := beamtest.Header(beam.I, 32)
		h.SubbandCentresHz[2] = centre
		_, err := Check(h)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), h.Name) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestLongNamesAreCutBetweenCharacters(t *testing.T) {
	h, path := beamtest.Header(beam.I, 32), filepath.Join(t.TempDir(), "a.fil")
	h.Name, h.Observation = "\xff\x00"+strings.Repeat("é", 60), "a\nb"
	beamtest.Write(t, Create, path, h, beamtest.Damage, 1, 1)
	if got, _ := readAll(path); len(got.Name) != 78 || !utf8.ValidString(got.Name) || got.Observation != "a\nb" {
		t.Errorf("got %+v", got)
	}
}

func TestBlimpyFindsTheTimeDirectionAndFrequencies(t *testing.T) {
	dir := t.TempDir()
	beamtest.Write(t, Create, filepath.Join(dir, "32.fil"), beamtest.Header(beam.IQUV, 32), beamtest.Damage, 400, 70)
	beamtest.Write(t, Create, filepath.Join(dir, "8.fil"), beamtest.Header(beam.IQUV, 8), beamtest.Damage, 400, 70)
	out, err := testenv.Judge(t, "SKYLEDGER_BLIMPY_PYTHON", "-c", `
import sys, blimpy, numpy as np
for bits in 32, 8:
    w = blimpy.Waterfall(f"{sys.argv[1]}/{bits}.fil")
    h, data, mhz = w.header, w.data, w.get_freqs()
    assert data.shape == (400, 4, 16) and h["foff"] < 0 and h["source_name"] == "B0329+54" and h["tsamp"] == 0.01
    assert abs((h["tstart"] - 60369.5) * 86400 - 1.123456789) < 1e-6
    assert abs(h["src_raj"].deg - 123.4) < 1e-6 and abs(h["src_dej"].deg + 0.4) < 1e-6, h
    if bits == 8:
        offset, scale = np.loadtxt(sys.argv[1] + "/8.scale.csv", delimiter=",", skiprows=2, usecols=(3, 4)).T
        data = offset.reshape(4, 16) + scale.reshape(4, 16) * data.view("u1")
    want = (10 * mhz + 1e4 * np.arange(4)[:, None]) * (abs(mhz - 100.75) > 0.2)
    assert abs(data.mean(0, dtype=float) - want).max() < 0.3  # neighbouring channels differ by 1
`, dir).CombinedOutput()
	if err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func TestAnotherProgramsFileIsRead(t *testing.T) {
	h, values := readAll(testenv.Shared(t, "data/products/your_small.fil"))
	if h.Channels != 336 || h.StepHz != -1e6 || h.Start.Year() != 2019 || slices.Max(values) == 0 {
		t.Errorf("got %+v", h)
	}
}

func FuzzDamagedFilesGiveSamplesOrAnErrorThatNamesThem(f *testing.F) {
	path := filepath.Join(f.TempDir(), "a.fil")
	paths := []string{path, beam.MaskPath(path), ScalePath(path)}
	beamtest.Write(f, Create, path, beamtest.Header(beam.I, 8), beamtest.Damage, 10, 10)
	f.Add(must(os.ReadFile(paths[0])), must(os.ReadFile(paths[1])), must(os.ReadFile(paths[2])))
	f.Fuzz(func(t *testing.T, fil, mask, scale []byte) {
		for i, content := range [][]byte{fil, mask, scale} {
			must(0, os.WriteFile(paths[i], content, 0o600))
		}
		r, err := Open(path)
		if err == nil {
			defer r.Close()
			if r.Header.Samples > 0 && must(r.Read(make([]float32, len(fil)))) != int(r.Header.Samples) {
				t.Error("samples are missing")
			}
		}
		for err == nil {
			var s beam.Stretch
			s, err = r.NextStretch()
			if from, to := r.Header.ChannelsOf(s); from < 0 || to > r.Header.Channels {
				t.Errorf("%+v covers channels %d to %d", s, from, to)
			}
		}
		if !errors.Is(err, io.EOF) && !strings.Contains(err.Error(), filepath.Dir(path)) {
			t.Errorf("%v names no file", err)
		}
	})
}

func BenchmarkWrite(b *testing.B) {
	for name, bits := range map[string]int{"float32": 32, "8 bit": 8} {
		b.Run(name, func(b *testing.B) {
			h := beamtest.Header(beam.I, bits)
			h.Channels, h.ChannelWidthHz = 256, 4e5/256
			w, c := must(Create(filepath.Join(b.TempDir(), "a.fil"), h)), beamtest.Chunk(h, beamtest.Damage, 300, 128)
			defer w.Close()
			b.SetBytes(4 * 3 * 256 * 128)
			for c.First = 0; b.Loop(); c.First += 128 {
				must(0, w.Write(c))
			}
		})
	}
}
