package kernels

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
)

// Validate reports the first thing in the plan that no backend could run.
func (p *Plan) Validate() error {
	switch badFormat := p.Format.validate(); {
	case p.Stations < 1 || p.Stations > MaxStations:
		return fmt.Errorf("%d stations: the limit is 1 to %d", p.Stations, MaxStations)
	case badFormat != nil:
		return badFormat
	case len(p.Lanes) == 0:
		return errors.New("the plan has no lanes")
	case p.MaxFrames < 1:
		return errors.New("the plan allows no frames in a block")
	case p.Pointings < 0 || p.Pointings > MaxPointings:
		return fmt.Errorf("%d pointings: the limit is %d", p.Pointings, MaxPointings)
	case p.MaxCells < 0 || p.MaxCells > 0 && !(p.SampleRateHz > 0):
		return errors.New("delays need a sample rate")
	case p.Correlates() && p.Correlator.Real != p.Format.Real, p.Beamformer != nil && p.Beamformer.Bank.Real != p.Format.Real:
		return errors.New("its samples and its filter banks must be both real or both complex")
	}
	if p.Kurtosis != nil {
		if err := p.Kurtosis.validate(); err != nil {
			return fmt.Errorf("kurtosis: %w", err)
		}
	}
	for i := range p.Lanes {
		if err := p.validateLane(i); err != nil {
			return fmt.Errorf("lane %d: %w", i, err)
		}
	}
	if p.Beamformer != nil {
		if err := p.Beamformer.validate(p); err != nil {
			return fmt.Errorf("beamformer: %w", err)
		}
		if !p.Correlates() {
			return nil
		}
	}
	return p.Correlator.validate()
}

func (p *Plan) validateSlots(lane Lane) error {
	if len(lane.Starts) > 0 || len(lane.Inverted) > 0 {
		return errors.New("starts and inverted bands need a packing")
	}
	if len(lane.Slots) != p.Stations {
		return fmt.Errorf("slots for %d stations, in a plan of %d", len(lane.Slots), p.Stations)
	}
	for station, slots := range lane.Slots {
		if len(slots) == 0 || len(slots) != lane.Subbands() {
			return fmt.Errorf("station %d has %d subbands and station 0 has %d", station, len(slots), lane.Subbands())
		}
		for _, slot := range slots {
			if slot < 0 || slot >= lane.FrameSlots {
				return fmt.Errorf("station %d uses slot %d of a frame of %d", station, slot, lane.FrameSlots)
			}
		}
	}
	return nil
}

func (p *Plan) validateLane(index int) error {
	lane, layout := p.Lanes[index], p.validateSlots
	frame := float64(lane.FrameSlots) * float64(p.Format.FrameSamples) * float64(p.Format.Pols*p.Format.Bits) / 4
	if p.Format.Packing != nil {
		layout, frame = p.validateStarts, float64(lane.FrameBytes)
	}
	if err := layout(lane); err != nil {
		return err
	}
	if n := len(lane.CentresHz); n != lane.Subbands() && (n > 0 || p.MaxCells > 0) {
		return fmt.Errorf("frequencies for %d of its %d subbands", n, lane.Subbands())
	}
	if n := len(lane.Pointings); n != lane.Subbands() && n > 0 ||
		slices.ContainsFunc(lane.Pointings, func(i int) bool { return i < 0 || i >= p.PointingCount() }) {
		return fmt.Errorf("its subbands do not each have one of %d pointings", p.PointingCount())
	}
	if size := float64(p.MaxFrames) * frame; size > MaxStationBytes {
		return fmt.Errorf("a block holds %.0f bytes of each station, and the limit is %d: shorten the blocks",
			size, MaxStationBytes)
	}
	return p.validateBlanked(lane)
}

func isPowerOfTwo(n int) bool { return n > 0 && bits.OnesCount(uint(n)) == 1 }
