package backends

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels"
)

// SelfTest checks a device's answers against the float64 reference, on small blocks that take the paths through
// the kernels that a plan will take: one with its filter banks, and one each with the stations of its correlator and
// its beamformer. With no plan, it checks a small correlator.
func SelfTest(d worker.Device, plan *kernels.Plan, tolerance float64) error {
	if plan == nil {
		plan = &kernels.Plan{
			Stations: 2, Format: kernels.Format{Bits: 8, Pols: 2}, Correlator: kernels.FilterBank{Channels: 64},
		}
	}
	for i, shape := range selfTestShapes(plan) {
		// Only a block says whether it is calibrated, so wherever it may be, both ways are tried.
		o := randomblock.Options{Seed: 1, Flagged: true, Calibrated: i == 0 && plan.SampleRateHz > 0}
		if err := knownAnswer(d, shape, o, tolerance); err != nil {
			return err
		}
	}
	return nil
}

// selfTestShapes are small, since every worker waits for their reference before it starts.
func selfTestShapes(plan *kernels.Plan) []randomblock.Shape {
	const (
		inputsInSeveralTiles   = 140
		spectraInSeveralStages = 100
		beamsInSeveralTiles    = 17
		longestAverage         = 32
		stationSpectra         = 1024 // of the beamformer, over all its stations
	)
	base := randomblock.Shape{
		Bits: plan.Format.Bits, Pols: plan.Format.Pols, FrameSamples: plan.Format.FrameSamples,
		Taps: plan.Correlator.Taps, SpareSlots: 1, Cells: min(plan.MaxCells, 2), Bandpass: len(plan.Correlator.Bandpass) > 0,
	}
	shapes := []randomblock.Shape{base}
	shapes[0].Stations, shapes[0].Channels, shapes[0].Spectra = min(plan.Stations, 2), plan.Correlator.Channels, 9
	if plan.Correlates() {
		s := base
		s.Stations = min(plan.Stations, inputsInSeveralTiles/plan.Format.Pols)
		s.Channels, s.Taps, s.Spectra = min(plan.Correlator.Channels, 2), min(s.Taps, 2), spectraInSeveralStages
		shapes = append(shapes, s)
	}
	f := plan.Beamformer
	if f == nil {
		return shapes
	}
	var kinds kernels.Beams
	for _, beams := range f.Beams {
		kinds.Coherent = max(kinds.Coherent, min(beams.Coherent, beamsInSeveralTiles))
		kinds.Incoherent, kinds.FlysEye = kinds.Incoherent || beams.Incoherent, kinds.FlysEye || beams.FlysEye
	}
	s, average := base, min(f.Average, longestAverage)
	s.Stations, s.Beamformer = len(f.Stations), randomblock.BeamShape{
		Channels: 1, Samples: 1 + stationSpectra/(len(f.Stations)*average), Average: average,
		Stokes: f.Stokes, Beams: []kernels.Beams{kinds},
	}
	kinds.Coherent = min(kinds.Coherent, 1)
	shapes[0].Bandpass = base.Bandpass || len(f.Bank.Bandpass) > 0
	shapes[0].Beamformer = randomblock.BeamShape{
		Channels: f.Bank.Channels, Taps: f.Bank.Taps, Samples: 3, Average: min(f.Average, 2),
		Stokes: f.Stokes, Beams: []kernels.Beams{kinds},
	}
	return append(shapes, s)
}

func knownAnswer(d worker.Device, shape randomblock.Shape, o randomblock.Options, tolerance float64) error {
	plan, err := randomblock.Plan(shape, 1)
	if err != nil {
		return err
	}
	// Not on Go's heap, since a card copies to it. After an error it stays mapped, as a copy may be running.
	const alignment = 8
	memory, err := unix.Mmap(-1, 0, randomblock.Bytes(plan, alignment), unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return err
	}
	rest := memory
	block := randomblock.Block(plan, o, func(bytes int) (part []byte) {
		part, rest = rest[:bytes:bytes], rest[(bytes+alignment-1)/alignment*alignment:]
		return part
	})
	backend, err := d.Open(plan, 0)
	if err != nil {
		return err
	}
	name := backend.Info().Kernels
	if _, err := backend.Trace(block); err != nil {
		return err
	}
	if err := backend.Close(); err != nil {
		return err
	}
	if _, err := randomblock.Verify(plan, block, tolerance); err != nil {
		return &kernels.Fault{Class: kernels.ClassKernel, Name: "SELF_TEST_FAILED",
			Message: fmt.Sprintf("the %s kernels gave a wrong answer: %v", name, err)}
	}
	return unix.Munmap(memory)
}
