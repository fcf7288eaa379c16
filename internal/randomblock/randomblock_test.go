package randomblock

import (
	"math"
	"math/cmplx"
	"reflect"
	"slices"
	"testing"

	"github.com/skyledger/skyledger/kernels"
)

func newPlan(t testing.TB, s Shape) *kernels.Plan {
	t.Helper()
	p, err := Plan(s, 1)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestBlocksFitTheirPlanAndBudgetAndUseEveryFreedom(t *testing.T) {
	seen := map[string]bool{}
	for seed := range 200 {
		p := newPlan(t, Shape{
			Stations: 4, Channels: 1 << (seed % 5), Taps: 1 + seed%7, Spectra: 1 + seed%90, Bits: 4 << (seed % 3),
			Pols: 1 + seed%2, FrameSamples: 4 << (seed % 4), Subbands: []int{1, 3},
		})
		taken := 0
		o := Options{Seed: uint64(seed), Lane: seed / 2 % 2, Flagged: true, Dead: []int{2, 3}}
		b := Block(p, o, func(n int) []byte {
			taken += n + 64
			return Heap(n)
		})
		if err := p.Check(b); err != nil || taken > Bytes(p, 64) {
			t.Fatalf("seed %d: %v; took %d bytes of %d", seed, err, taken, Bytes(p, 64))
		}
		in, valid := b.Inputs[0], b.Correlate.Valid[0].Count()
		for name, shown := range map[string]bool{
			"a negative start":    in.First < 0,
			"an unaligned start":  in.First%int64(p.Format.FrameSamples) != 0,
			"different starts":    in.First != b.Inputs[1].First,
			"two runs":            len(in.Frames[1]) > 0,
			"a flagged span":      0 < valid && valid < b.Correlate.Count,
			"no frames":           b.Inputs[2].Bytes() == 0,
			"garbage frames":      b.Inputs[3].Bytes() > 0 && b.Correlate.Valid[3].Count() == 0,
			"its own slot tables": !slices.Equal(p.Lanes[1].Slots[0], p.Lanes[1].Slots[1]),
		} {
			seen[name] = seen[name] || shown
		}
	}
	for name, shown := range seen {
		if !shown {
			t.Errorf("no block had %s", name)
		}
	}
}

func TestTheSeedSetsTheSignalAndGarbageOnlyTheRest(t *testing.T) {
	p := newPlan(t, Shape{Stations: 3, Channels: 4, Taps: 2, Spectra: 60, Subbands: []int{3}})
	block := func(seed, garbage uint64) *kernels.Block {
		return Block(p, Options{Seed: seed, Garbage: garbage, Flagged: true}, Heap)
	}
	b := block(1, 1)
	if !reflect.DeepEqual(b.Inputs, block(1, 1).Inputs) || reflect.DeepEqual(b.Inputs, block(1, 2).Inputs) {
		t.Error("the frames are not a function of both seeds")
	}
	want := kernels.Reference(p, b)
	if !slices.Equal(want, kernels.Reference(p, block(1, 2))) || slices.Equal(want, kernels.Reference(p, block(2, 1))) {
		t.Error("the result is not a function of the signal's seed alone")
	}
}

func TestSignalsHaveTheirLevels(t *testing.T) {
	for _, bits := range []int{4, 8, 16} {
		const spectra = 8000
		p := newPlan(t, Shape{Stations: 2, Channels: 1, Pols: 1, Bits: bits, Spectra: spectra})
		full := math.Ldexp(1, bits-1)
		powers := map[Signal]float64{Faint: 2.0 / 16, Tone: (full - 1) * (full - 1), Constant: 2 * full * full}
		for signal, want := range powers {
			got := real(kernels.Reference(p, Block(p, Options{Signal: signal}, Heap))[0]) / spectra
			// Rounding a 4-bit tone moves its power by up to a fifth.
			if math.Abs(got/want-1) > 0.21 {
				t.Errorf("%d bits, signal %d: power %g, want %g", bits, signal, got, want)
			}
		}
		// Chance alone gives a coherence of 0.01.
		v := kernels.Reference(p, Block(p, Options{}, Heap))
		if coherence := cmplx.Abs(v[1]) / math.Sqrt(real(v[0]*v[2])); coherence < 0.1 || coherence > 0.9 {
			t.Errorf("%d bits: the noise has a coherence of %g", bits, coherence)
		}
	}
}

func TestCompareCatchesEachFault(t *testing.T) {
	p := newPlan(t, Shape{Stations: 6, Channels: 2, Bits: 16, Spectra: 200, Subbands: []int{2}})
	// Station 0 has a full-scale tone, 1 and 4 are faint, 2 has noise and 5 is dead.
	want := kernels.Reference(p, Block(p, Options{Signal: Uneven, Dead: []int{5}}, Heap))
	baseline := func(v []float32, a, b int) []float32 { return v[p.VisibilityFloats()+16*kernels.Baseline(a, b):][:16] }
	for name, spoil := range map[string]func([]float32){
		"":                      func([]float32) {},
		"NaN":                   func(v []float32) { v[5] = float32(math.NaN()) },
		"infinity":              func(v []float32) { v[5] = float32(math.Inf(1)) },
		"a conjugate":           func(v []float32) { baseline(v, 2, 2)[3] *= -1 },
		"a lost faint baseline": func(v []float32) { clear(baseline(v, 1, 4)) },
		"a misplaced baseline":  func(v []float32) { copy(baseline(v, 1, 2), baseline(v, 2, 4)) },
		"a dead station's leak": func(v []float32) { baseline(v, 0, 5)[0] = 1e-30 },
		"a gain": func(v []float32) {
			for i := range v {
				v[i] *= 1.002
			}
		},
	} {
		var got []float32
		for _, w := range want {
			got = append(got, float32(real(w)), float32(imag(w)))
		}
		spoil(got)
		if worst, err := Compare(p, got, want, 1e-3); (err == nil) != (name == "") || (err == nil) != (worst < 1e-3) {
			t.Errorf("with %q: %g, %v", name, worst, err)
		}
	}
	if _, err := Compare(p, nil, want, 1); err == nil {
		t.Error("no visibilities passed")
	}
}

func TestBlocksWithDelaysAndBeamsFitTheirPlanAndBudget(t *testing.T) {
	seen := map[string]bool{}
	for seed := range 300 {
		pointings := 1 + seed%2
		p := newPlan(t, Shape{
			Stations: 3, Channels: seed % 3 * 4, Taps: 1 + seed%4, Spectra: 1 + seed%50, Subbands: []int{3},
			Cells: 1 + seed%7*(seed%5), Pointings: pointings, Interleaved: seed%4 == 1,
			Beamformer: BeamShape{
				Channels: 1 << (seed % 5), Samples: 1 + seed%11, Average: 1 + seed%13, Stations: 2,
				Beams: []kernels.Beams{{Coherent: 2, FlysEye: true}, {}}[:pointings],
			},
		})
		taken := 0
		b := Block(p, Options{Seed: uint64(seed), First: int64(seed * seed), Calibrated: true}, func(n int) []byte {
			taken += n + 64
			return Heap(n)
		})
		if err := p.Check(b); err != nil || taken > Bytes(p, 64) {
			t.Fatalf("seed %d: %v; took %d bytes of %d", seed, err, taken, Bytes(p, 64))
		}
		first, last := b.Delays[0], b.Delays[len(b.Delays)-1]
		for name, shown := range map[string]bool{
			"a long shift forward":     first.Stations[0].Shift > 3000,
			"a long shift back":        first.Stations[0].Shift < -3000,
			"a change of shift":        first.Stations[0].Shift != last.Stations[0].Shift,
			"a cell within a spectrum": first.To-first.From < int64(p.Beamformer.Bank.Stride()),
			"a long cell":              first.To-first.From > 1e6,
			"interleaved pointings":    !slices.IsSorted(p.Lanes[0].Pointings),
			"poisoned beams":           math.IsNaN(float64(b.Beams[len(b.Beams)-1])),
		} {
			seen[name] = seen[name] || shown
		}
	}
	for name, shown := range seen {
		if !shown {
			t.Errorf("no block had %s", name)
		}
	}
}

func TestVerifyCatchesEachFaultInABeam(t *testing.T) {
	for stokes, limit := range map[kernels.Stokes]float32{kernels.StokesIQUV: 2e-3, kernels.Voltages: 1e-3} {
		p := newPlan(t, Shape{Stations: 4, Cells: 2, Subbands: []int{2}, Beamformer: BeamShape{
			Channels: 2, Samples: 50, Stokes: stokes, Beams: []kernels.Beams{{Coherent: 2, FlysEye: true}},
		}})
		b := Block(p, Options{Calibrated: true}, Heap)
		want := kernels.ReferenceBeams(p, b)
		scale := func(factor float32) {
			for i := range b.Beams {
				b.Beams[i] *= factor
			}
		}
		const beam = 2 * 50 * 4
		for name, spoil := range map[string]func(){
			"":                 func() { scale(1 + 0.9*limit) },
			"a gain":           func() { scale(1 + 1.1*limit) },
			"poison":           func() { b.Beams[len(want)-1] = float32(math.NaN()) },
			"a sign":           func() { b.Beams[7*beam+3] *= -1 },
			"a misplaced beam": func() { copy(b.Beams[:beam], b.Beams[beam:]) },
		} {
			for i, w := range want {
				b.Beams[i] = float32(w)
			}
			spoil()
			if worst, err := Verify(p, b, 1e-3); (err == nil) != (name == "") {
				t.Errorf("%s with %q: %g, %v", stokes, name, worst, err)
			}
		}
	}
}

func TestPlanRefusesBadShapes(t *testing.T) {
	for _, s := range []Shape{
		{Stations: 1 << 40, Channels: 1, Spectra: 1},
		{Stations: 1, Channels: 3, Spectra: 1},
		{Stations: 1, Channels: 4},
		{Stations: 1, Channels: 4, Spectra: 1, Subbands: []int{-1}},
	} {
		if _, err := Plan(s, 0); err == nil {
			t.Errorf("%+v was taken", s)
		}
	}
}

func BenchmarkBlock(b *testing.B) {
	p := newPlan(b, Shape{Stations: 16, Channels: 64, Spectra: 256, Subbands: []int{8}})
	b.SetBytes(int64(p.Stations * p.MaxFrames * p.FrameBytes(0)))
	for b.Loop() {
		Block(p, Options{}, Heap)
	}
}
