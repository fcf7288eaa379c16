package backends

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels"
)

// forgetful is a device that spoils each block or its results, as a faulty kernel would.
type forgetful struct {
	worker.Device
	kernels.Backend
	before, after func(*kernels.Block)
}

func (f *forgetful) Close() error { return nil }

func (f *forgetful) Open(plan *kernels.Plan, batch int) (_ kernels.Backend, err error) {
	f.Backend, err = f.Device.Open(plan, batch)
	return f, err
}

func (f *forgetful) Trace(b *kernels.Block) ([]kernels.Timing, error) {
	spoilt := *b
	f.before(&spoilt)
	defer f.after(b)
	return f.Backend.Trace(&spoilt)
}

func selfTestPlan(t testing.TB, channels int, stokes kernels.Stokes) *kernels.Plan {
	t.Helper()
	s := randomblock.Shape{Stations: 48, Channels: channels, Spectra: 768, Cells: 2}
	if stokes != "" {
		s.Beamformer = randomblock.BeamShape{Channels: 16, Samples: 192, Average: 16, Stokes: stokes,
			Beams: []kernels.Beams{{Coherent: 127, Incoherent: true, FlysEye: true}}}
	}
	plan, err := randomblock.Plan(s, 1)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestSelfTestPassesASoundDeviceWithAnyPlanOrNone(t *testing.T) {
	plans := []*kernels.Plan{nil, selfTestPlan(t, 64, ""), selfTestPlan(t, 0, "I"), selfTestPlan(t, 1, "IQUV")}
	for i, plan := range plans {
		if err := SelfTest(&processor{process: &process{}}, plan, CPUTolerance); err != nil {
			t.Errorf("plan %d: %v", i, err)
		}
	}
}

func TestSelfTestCatchesFaultsInDelaysCalibrationAndBeams(t *testing.T) {
	sound := func(*kernels.Block) {}
	for name, d := range map[string]*forgetful{
		"no calibration": {before: func(b *kernels.Block) { b.Calibration = nil }, after: sound},
		"no delay": {after: sound, before: func(b *kernels.Block) {
			b.Delays = append([]kernels.DelayCell(nil), b.Delays...)
			b.Delays[0].Stations = append([]kernels.Delay(nil), b.Delays[0].Stations...)
			b.Delays[0].Stations[0].Seconds[0] = 0
		}},
		"the sign of V": {before: sound, after: func(b *kernels.Block) {
			for i := 3; i < len(b.Beams); i += 4 {
				b.Beams[i] *= -1
			}
		}},
	} {
		d.Device = &processor{process: &process{}}
		if err := SelfTest(d, selfTestPlan(t, 0, "IQUV"), CPUTolerance); !strings.Contains(fmt.Sprint(err), "wrong answer") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// recorder is a sound device that keeps the plans that it is given.
type recorder struct {
	worker.Device
	plans []*kernels.Plan
}

func (r *recorder) Open(plan *kernels.Plan, batch int) (kernels.Backend, error) {
	r.plans = append(r.plans, plan)
	return r.Device.Open(plan, batch)
}

func tried(t *testing.T, s randomblock.Shape) (plan *kernels.Plan, small []*kernels.Plan) {
	t.Helper()
	plan, err := randomblock.Plan(s, 2)
	d := &recorder{Device: &processor{process: &process{}}}
	if err == nil {
		err = SelfTest(d, plan, CPUTolerance)
	}
	if err != nil {
		t.Fatalf("%+v: %v", s, err)
	}
	return plan, d.plans
}

func TestSelfTestTriesAllThatKernelsAreChosenByAtOnce(t *testing.T) {
	plan, small := tried(t, randomblock.Shape{Stations: 76, Channels: 64, Spectra: 768, Cells: 2,
		Beamformer: randomblock.BeamShape{Channels: 16, Samples: 192, Average: 16, Stations: 48,
			Stokes: kernels.StokesIQUV, Beams: []kernels.Beams{{Coherent: 127}}}})
	choice := func(p *kernels.Plan) string {
		f := p.Beamformer
		return fmt.Sprint(p.Format, p.Stations, p.Correlator.Channels, p.Correlator.Taps,
			f.Bank.Channels, f.Bank.Taps, f.Stokes, f.Average, len(f.Stations), f.Beams)
	}
	if got, want := choice(small[len(small)-1]), choice(plan); got != want {
		t.Errorf("tried %s for a plan of %s", got, want)
	}
}

func TestSelfTestKeepsThePackingAndTheFlaggingInLittleMemory(t *testing.T) {
	for i := range 2 * len(randomblock.Orders()) {
		plan, small := tried(t, randomblock.Shape{
			Stations: 1 + i%4, Channels: 1 << (i % 5), Spectra: 50, Bits: []int{1, 2, 5, 8, 32}[i%5], Pols: 2 - i%3/2,
			FrameSamples: []int{1000, 1000, 1000, 1 << 19}[i%4], Order: randomblock.Orders()[i/2], Real: i%2 == 0,
			Inverted: true, Subbands: []int{5}, Cells: 2, Kurtosis: 64, Blanked: true,
			Beamformer: randomblock.BeamShape{Channels: 4, Samples: 9, Beams: []kernels.Beams{{Coherent: 2, FlysEye: true}}},
		})
		for _, p := range small {
			got, want := p.Format.Packing, plan.Format.Packing
			if got.Step != want.Step || got.Run != want.Run || !slices.Equal(got.Levels, want.Levels) ||
				p.Format.Real != plan.Format.Real || p.Kurtosis == nil || len(p.Lanes[0].Inverted) == 0 ||
				i%4 < 3 && (p.Format.FrameSamples != 1000 || got.Imag != want.Imag && !p.Format.Real) ||
				randomblock.Bytes(p, 0) > 20<<20 {
				t.Errorf("case %d: tried %+v in %d bytes, for %+v", i, p.Format, randomblock.Bytes(p, 0), plan.Format)
			}
		}
	}
}

func TestSelfTestPassesOneChannelOfCoarseRealSamples(t *testing.T) {
	for bits := 1; bits <= 4; bits++ {
		for _, order := range randomblock.Orders() {
			tried(t, randomblock.Shape{
				Stations: 1, Channels: 1, Taps: 2, Spectra: 20, Bits: bits, Pols: 1, FrameSamples: 2, Order: order, Real: true,
				Kurtosis: 300,
			})
		}
	}
}

func TestSelfTestCatchesFaultsInSidebandsAndFlags(t *testing.T) {
	plan, err := randomblock.Plan(randomblock.Shape{
		Stations: 9, Channels: 16, Spectra: 200, Bits: 2, Real: true, Inverted: true, Kurtosis: 64}, 1)
	if err != nil {
		t.Fatal(err)
	}
	sound := func(*kernels.Block) {}
	for name, d := range map[string]*forgetful{
		"no origin": {before: func(b *kernels.Block) { b.OddOrigin = false }, after: sound},
		"no flags":  {before: sound, after: func(b *kernels.Block) { clear(b.Flags) }},
	} {
		d.Device = &processor{process: &process{}}
		if err := SelfTest(d, plan, CPUTolerance); !strings.Contains(fmt.Sprint(err), "wrong answer") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func BenchmarkSelfTest(b *testing.B) {
	for _, plan := range []*kernels.Plan{selfTestPlan(b, 64, ""), selfTestPlan(b, 0, "I"), selfTestPlan(b, 64, "IQUV")} {
		b.Run(fmt.Sprintf("correlator=%t/beams=%t", plan.Correlates(), plan.Beamformer != nil), func(b *testing.B) {
			for b.Loop() {
				if err := SelfTest(&processor{process: &process{}}, plan, CPUTolerance); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
