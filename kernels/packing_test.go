package kernels_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/kernels"
)

// oneFrame is a plan and a block of one input with no filter bank, whose beam is its samples.
func oneFrame(format kernels.Format, start int, frame []byte) (*kernels.Plan, *kernels.Block) {
	format.Pols = 1
	valid := kernels.NewMask(format.FrameSamples)
	valid.Set(0, format.FrameSamples)
	p := &kernels.Plan{
		Stations: 1, Format: format, MaxFrames: 1,
		Lanes: []kernels.Lane{{FrameBytes: len(frame), Starts: [][]int{{start}}, CentresHz: []float64{0}}},
		Beamformer: &kernels.Beamformer{
			Bank:   kernels.FilterBank{Channels: 1, Taps: 1, MaxSpectra: format.FrameSamples, Real: format.Real},
			Stokes: kernels.Voltages, Average: 1, Stations: []int{0}, Beams: []kernels.Beams{{FlysEye: true}},
		},
	}
	return p, &kernels.Block{
		Inputs: []kernels.Input{{Frames: [2][]byte{frame}}}, Beams: make([]float32, 2*format.FrameSamples),
		Beamform: kernels.Spectra{Count: format.FrameSamples, Valid: []kernels.Mask{valid}},
	}
}

func counting(bits int) (levels []float32) {
	for code := range 1 << bits {
		levels = append(levels, float32(code))
	}
	return levels
}

func floats(values ...float64) (frame []byte) {
	for _, v := range values {
		frame = binary.LittleEndian.AppendUint32(frame, math.Float32bits(float32(v)))
	}
	return frame
}

func TestPackedFieldsAreReadWhereThePackingSays(t *testing.T) {
	for name, c := range map[string]struct {
		bits, start int
		packing     kernels.Packing
		frame       []byte
		want        []float64
	}{
		"low bits first": {2, 0, kernels.Packing{Step: 4, Imag: 2}, []byte{0b11_10_01_00, 0b00_11, 0, 0}, []float64{0, 1, 2, 3, 3, 0}},
		"high bits first": {2, 6, kernels.Packing{Step: -4, Run: 2, RunStep: 8, Imag: -2},
			[]byte{0b11_10_01_00, 0b01_11_00_00, 0, 0}, []float64{3, 2, 1, 0, 1, 3}},
		"words with spare bits": {12, 0, kernels.Packing{Run: 1, RunStep: 32, Imag: 12},
			[]byte{0x23, 0x61, 0x45, 0xff, 0x89, 0xc7, 0xab, 0xff}, []float64{0x123, 0x456, 0x789, 0xabc}},
		"the second of two runs": {8, 32, kernels.Packing{Step: 16, Run: 2, RunStep: 64, Imag: 8},
			[]byte{0, 0, 0, 0, 1, 2, 3, 4, 0, 0, 0, 0, 5, 6, 7, 8}, []float64{1, 2, 3, 4, 5, 6}},
		"floats": {32, 0, kernels.Packing{Step: 64, Imag: 32},
			floats(0.5, -3, math.NaN(), math.Inf(-1), 3.5, 3), []float64{0.5, -3, 0, 0, 0, 3}},
	} {
		if c.bits < 32 {
			c.packing.Levels = counting(c.bits)
		}
		p, b := oneFrame(kernels.Format{Bits: c.bits, FrameSamples: len(c.want) / 2, Packing: &c.packing}, c.start, c.frame)
		b.Peak = 3
		mustFit(t, p, b)
		if got := kernels.ReferenceBeams(p, b); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func mustFit(t *testing.T, p *kernels.Plan, b *kernels.Block) {
	t.Helper()
	err := p.Validate()
	if err == nil {
		err = p.Check(b)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestFloatPeakPassesOverWhatReadsAsZero(t *testing.T) {
	if got := kernels.FloatPeak(floats(1, math.NaN(), -7, math.Inf(1), 1e30, 2)); got != 7 {
		t.Errorf("got %g, want 7", got)
	}
	if got := kernels.FloatPeak(floats(0, 0)); got != kernels.MinPeak {
		t.Errorf("zeros have the peak %g", got)
	}
}

// Validate looks at only some of a frame's samples, and this at all.
func TestValidateAcceptsAPackingOnlyIfEveryFieldLiesInOneWordOfTheFrame(t *testing.T) {
	random, accepted := rand.New(rand.NewPCG(1, 1)), 0
	for range 20000 {
		unit := 1 << random.IntN(4)
		draw := func(limit int) int { return unit * (random.IntN(limit) - limit/4) }
		k := kernels.Packing{Step: draw(8), Run: random.IntN(2) * random.IntN(50), RunStep: draw(40), Imag: draw(8)}
		f := kernels.Format{Bits: 1 + random.IntN(5), FrameSamples: 1 + random.IntN(2<<random.IntN(11)),
			Real: random.IntN(2) == 0, Packing: &k}
		k.Levels = counting(f.Bits)
		start, bytes, want := draw(200), 4+4*random.IntN(300), true
		for step := range f.FrameSamples {
			fields := []int{start + k.Offset(step), start + k.Offset(step) + k.Imag}
			if f.Real {
				fields = fields[:1]
			}
			for _, bit := range fields {
				want = want && bit >= 0 && bit < 8*bytes && bit%32+f.Bits <= 32
			}
		}
		p, _ := oneFrame(f, start, make([]byte, bytes))
		if err := p.Validate(); (err == nil) != want {
			t.Fatalf("%+v, %+v from bit %d of %d bytes: %v", f, k, start, bytes, err)
		} else if want {
			accepted++
		}
	}
	if accepted < 2000 {
		t.Errorf("only %d packings were valid", accepted)
	}
}

func TestBadPackingsAndFlaggingAreRefusedWithTheirCause(t *testing.T) {
	limits := make([]float32, 16)
	for want, spoil := range map[string]func(*kernels.Plan, *kernels.Block){
		"17-bit":   func(p *kernels.Plan, _ *kernels.Block) { p.Format.Bits = 17 },
		"0 levels": func(p *kernels.Plan, _ *kernels.Block) { p.Format.Bits = 8 },
		"up to NaN": func(p *kernels.Plan, _ *kernels.Block) {
			p.Format.Bits, p.Format.Packing.Levels = 1, []float32{1, float32(math.NaN())}
		},
		"fit in no frame":  func(p *kernels.Plan, _ *kernels.Block) { p.Format.Packing.Step = math.MinInt },
		"frames of 6":      func(p *kernels.Plan, _ *kernels.Block) { p.Lanes[0].FrameBytes = 6 },
		"frequencies":      func(p *kernels.Plan, _ *kernels.Block) { p.Lanes[0].CentresHz = nil },
		"1 inputs":         func(p *kernels.Plan, _ *kernels.Block) { p.Format.Pols = 2 },
		"sidebands":        func(p *kernels.Plan, _ *kernels.Block) { p.Lanes[0].Inverted = [][]bool{{}} },
		"both real":        func(p *kernels.Plan, _ *kernels.Block) { p.Format.Real = true },
		"need a packing":   func(p *kernels.Plan, _ *kernels.Block) { p.Format = kernels.Format{Bits: 8, Pols: 1, FrameSamples: 4} },
		"a peak of 0":      func(_ *kernels.Plan, b *kernels.Block) { b.Peak = 0 },
		"blanking for 2":   func(p *kernels.Plan, _ *kernels.Block) { p.Lanes[0].Blanked[1] = []bool{true, true} },
		"room for 0 flags": func(p *kernels.Plan, _ *kernels.Block) { p.Lanes[0].Blanked[1] = []bool{true} },
		"at least 8":       func(p *kernels.Plan, _ *kernels.Block) { p.Kurtosis = &kernels.Kurtosis{Window: 7} },
		"16 limits": func(p *kernels.Plan, _ *kernels.Block) {
			p.Kurtosis = &kernels.Kurtosis{Window: 9, Lower: limits, Upper: limits}
		},
	} {
		p, b := oneFrame(kernels.Format{Bits: 32, FrameSamples: 1, Packing: &kernels.Packing{Imag: 32}}, 0, floats(1, 1))
		b.Peak = 1
		mustFit(t, p, b)
		spoil(p, b)
		err := p.Validate()
		if err == nil {
			err = p.Check(b)
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
