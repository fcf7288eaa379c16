package device

import (
	"slices"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
)

// These mirror hopper.cuh, spectra.cuh, hopper_correlate.cu and hopper_beamform.cu.
const (
	hopperVariant = "sm90a"

	groupThreads = 128
	barrierBytes = 1024
	ringBytes    = 192 << 10

	swizzle32, swizzle64 = 4, 12

	wideInputs = 192

	unitSpectra                   = 16
	hopperStepStations, mostSteps = 16, 16
	groupBeams, mostGroups        = 32, 4
)

// chooseKernels loads Hopper's own kernels for those parts of the plan that they can do.
func (b *backend) chooseKernels() (err error) {
	for _, bank := range banks(b.plan) {
		choose := b.chooseCorrelator
		if bank.index == 0 {
			b.correlator = bank
		} else {
			b.beamformer, choose = bank, b.chooseBeamformer
		}
		if b.variant.Name != hopperVariant || b.plan.Format.Pols != 2 {
			continue
		}
		if bank.tile, err = b.chooseTile(b.plan.Format, bank.FilterBank); err != nil {
			return err
		}
		if err := choose(bank); err != nil {
			return err
		}
	}
	return nil
}

func (b *backend) chooseCorrelator(bank *bank) (err error) {
	k := kernel{name: correlateKernel, threads: 2 * groupThreads, sharedBytes: barrierBytes + ringBytes}
	if inputs := 2 * b.plan.Stations; inputs > correlateTileInputs && inputs <= wideInputs {
		k.entry, k.threads = "correlate_wide", 3*groupThreads
	}
	bank.swizzle = swizzle32
	bank.consumer, err = b.specialise(k, nil)
	return err
}

func (b *backend) correlateOnHopper(visibilities cuda.Buffer, s *pass, batch batch, scale float32) error {
	k, inputs, ring := *s.consumer, 2*b.plan.Stations, ringBytes
	sides := ceilDiv(inputs, correlateTileInputs)
	switch {
	case inputs <= correlateTileInputs/2: // one warpgroup has it all, and two such blocks fit
		k.threads, ring = groupThreads, ringBytes/2
	case inputs <= wideInputs:
		sides = 1
	}
	return b.launch(&k, cuda.Dim{X: sides * (sides + 1) / 2, Y: s.Channels, Z: batch.count}, barrierBytes+ring,
		visibilities, b.spectra, int32(b.plan.Stations), int32(chunks(s.Count)), int32(ring), scale)
}

// beamStage is the products that cover some stations, and the units and bytes of a stage of about 24 KiB.
func beamStage(stations int) (steps, units, bytes int) {
	steps = ceilDiv(stations, hopperStepStations)
	units = min(max(12/steps, 1), 4)
	return steps, units, units * unitSpectra * steps * hopperStepStations * 2 * chunkBytes / chunkSpectra
}

func (b *backend) chooseBeamformer(bank *bank) (err error) {
	f := b.plan.Beamformer
	steps, units, _ := beamStage(len(f.Stations))
	if f.Average%unitSpectra != 0 || steps > mostSteps ||
		!slices.ContainsFunc(f.Beams, func(beams kernels.Beams) bool { return beams.Coherent > 0 }) {
		return nil
	}
	bank.swizzle = swizzle64
	bank.consumer, err = b.specialise(
		kernel{name: beamformKernel, threads: mostGroups * groupThreads, sharedBytes: barrierBytes + ringBytes},
		map[string]int{"STEPS": steps, "STAGE_UNITS": units, "COMPONENTS": b.plan.BeamComponents()})
	return err
}

// hopperBeams cuts the beams evenly among thread blocks, and the samples into the runs that finish soonest.
func (b *backend) hopperBeams(loaded *kernel, coherent, samples, channels int) beamLaunch {
	const startUnits = 12 // what a block's weights and first copy cost
	f, k := b.plan.Beamformer, *loaded
	most := mostGroups
	if len(f.Stations) <= 4*hopperStepStations { // the ring is then small, and blocks that drift apart overlap better
		most /= 2
	}
	blocks := ceilDiv(coherent, most*groupBeams)
	groups := ceilDiv(coherent, blocks*groupBeams)
	k.threads = groups * groupThreads
	cost := func(run int) int {
		waves := ceilDiv(blocks*channels*ceilDiv(samples, run), b.device.Multiprocessors*(mostGroups/groups))
		return waves * (run*f.Average/unitSpectra + startUnits)
	}
	run := samples
	for runs := 2; runs <= min(samples, b.device.Multiprocessors); runs++ {
		if shorter := ceilDiv(samples, runs); cost(shorter) < cost(run) {
			run = shorter
		}
	}
	_, _, stageBytes := beamStage(len(f.Stations))
	stages := min(max(ringBytes*groups/mostGroups/stageBytes, 4), 8)
	return beamLaunch{&k, groups * groupBeams, run, barrierBytes + stages*stageBytes, []any{int32(stages)}}
}
