package backends

import (
	"fmt"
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
