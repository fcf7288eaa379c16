package beam

import (
	"fmt"
	"math"
	"slices"
)

// Gap marks a slot of a Grid that no subband fills.
const Gap = -1

// gridTolerance, in channels, forgives centres that were typed with few digits.
const gridTolerance = 0.01

// Grid lays subbands on one evenly spaced, rising frequency axis.
type Grid struct {
	Slots    []int   // the subband in each slot, or Gap
	Channels int     // in all slots
	Parts    int     // of a slot, that can differ in weight: 1, or each channel
	LowHz    float64 // the centre of the lowest channel
	HighHz   float64 // the centre of the highest channel
}

// Grid checks the header and places its subbands.
func (h Header) Grid() (Grid, error) {
	if err := h.Check(); err != nil {
		return Grid{}, err
	}
	low, width := slices.Min(h.SubbandCentresHz), float64(h.Channels)*h.ChannelWidthHz
	slots := math.Round((slices.Max(h.SubbandCentresHz)-low)/width) + 1
	if !(slots*float64(h.Channels) <= MaxChannels) {
		return Grid{}, fmt.Errorf("beam %q spans %g channels with its gaps, and the limit is %d: "+
			"use closer subbands, or write it as Arrow", h.Name, slots*float64(h.Channels), MaxChannels)
	}
	g := Grid{Slots: slices.Repeat([]int{Gap}, int(slots)), Channels: int(slots) * h.Channels, Parts: 1}
	if h.Flagging {
		g.Parts = h.Channels
	}
	for i, centre := range h.SubbandCentresHz {
		slot := int(math.Round((centre - low) / width))
		if math.Abs(centre-low-float64(slot)*width) > gridTolerance*h.ChannelWidthHz {
			return Grid{}, fmt.Errorf("beam %q: subband %d at %.3f Hz is not a whole number of subbands (%.3f Hz) "+
				"above %.3f Hz: correct its centre, or write the beam as Arrow", h.Name, i, centre, width, low)
		}
		if g.Slots[slot] != Gap {
			return Grid{}, fmt.Errorf("beam %q: subbands %d and %d are both at %.3f Hz: list each once",
				h.Name, g.Slots[slot], i, centre)
		}
		g.Slots[slot] = i
	}
	g.LowHz = h.ChannelHz(g.Slots[0], 0)
	g.HighHz = g.LowHz + float64(g.Channels-1)*h.ChannelWidthHz
	return g, nil
}
