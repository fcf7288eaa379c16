package beam

import (
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"
)

func TestAnglesRoundWithoutReachingSixtyOrLosingTheirSign(t *testing.T) {
	const degree = math.Pi / 180
	for want, got := range map[string]string{
		"08:13:36.00000": FormatRA(123.4 * degree), "00:00:00.00000": FormatRA(2*math.Pi - 1e-13),
		"23:00:00.00000": FormatRA(-15 * degree), "-00:24:00.00000": FormatDec(-0.4 * degree),
		"+30:00:00.00000": FormatDec(30*degree - 1e-13),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTheMaskListsEachDamagedSampleOnce(t *testing.T) {
	const samples = 2000
	h := Header{
		Kind: I, Pols: 1, Start: time.Unix(1e9, 0), SampleSeconds: 1, Channels: 1, ChannelWidthHz: 1,
		SubbandCentresHz: []float64{0, 1, 2, 3},
	}
	random, c := rand.New(rand.NewPCG(3, 4)), Chunk{Samples: samples}
	for range h.SubbandCentresHz {
		s, weight := Subband{Data: make([]float32, samples)}, float32(0)
		for range samples {
			if random.IntN(4) == 0 {
				weight = float32(random.IntN(3)) / 2
			}
			s.Weights = append(s.Weights, weight)
		}
		c.Subbands = append(c.Subbands, s)
	}
	path := filepath.Join(t.TempDir(), "a.fil")
	g, gridErr := h.Grid()
	m, err := CreateMask(path, h, g)
	if err = errors.Join(gridErr, err); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(m.Write(c), m.Close()); err != nil {
		t.Fatal(err)
	}
	r, err := OpenMask(path)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	for s, err := r.Next(); !errors.Is(err, io.EOF); s, err = r.Next() {
		if err != nil {
			t.Fatal(err)
		}
		for _, subband := range c.Subbands[int(s.LowHz+0.5):int(s.HighHz+0.5)] {
			for sample := range s.Samples {
				subband.Weights[s.First+sample] += map[string]float32{Filled: 1, Partial: 0.5}[s.State]
			}
		}
	}
	for i, s := range c.Subbands {
		for sample, total := range s.Weights {
			if total != 1 {
				t.Fatalf("sample %d of subband %d: weight and loss add to %v", sample, i, total)
			}
		}
	}
}
