package rfi

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// Cells reads the flags of one filter bank's pass over a block. Its stations are those of the pass: all for the
// correlator, and the beamformer's own for the beamformer. The work is in proportion to the flags that are set.
// It is safe for concurrent use.
type Cells struct {
	kernels.Pass
	lane     kernels.Lane
	stations []int // their places in the plan
	windows  int
	flags    []byte
	blanked  []bool

	masks [][]kernels.Mask // [pointing][station]; nil for the pointings of other lanes
	valid [][]uint32       // [pointing][window][station], the last two flat
}

// Read gives the cells of a product whose shapes have been checked. A pass without flags gives nil.
func Read(plan *kernels.Plan, p *stages.Product) (correlator, beamformer *Cells) {
	if len(p.Flags) == 0 {
		return nil, nil
	}
	lane := plan.Lanes[p.Record.Lane]
	split, _ := plan.FlagLengths(&kernels.Block{Lane: p.Record.Lane, Correlate: p.Correlated})
	if split > 0 {
		correlator = &Cells{Pass: kernels.Pass{Bank: plan.Correlator, Spectra: p.Correlated}, lane: lane,
			flags: p.Flags[:split], blanked: lane.Blanked[0]}
		for station := range plan.Stations {
			correlator.stations = append(correlator.stations, station)
		}
		correlator.countValid(plan)
	}
	if split < len(p.Flags) {
		beamformer = &Cells{Pass: kernels.Pass{Bank: plan.Beamformer.Bank, Spectra: p.Beamformed}, lane: lane,
			flags: p.Flags[split:], blanked: lane.Blanked[1], stations: plan.Beamformer.Stations}
		beamformer.countValid(plan)
	}
	return correlator, beamformer
}

func (c *Cells) countValid(plan *kernels.Plan) {
	c.windows = plan.Windows(c.Count)
	c.masks, c.valid = make([][]kernels.Mask, plan.PointingCount()), make([][]uint32, plan.PointingCount())
	for subband := range c.lane.Subbands() {
		if pointing := c.lane.Pointing(subband); c.masks[pointing] == nil {
			for _, station := range c.stations {
				c.masks[pointing] = append(c.masks[pointing], c.Valid[pointing*plan.Stations+station])
			}
			c.valid[pointing] = c.byWindow(c.masks[pointing])
		}
	}
}

// byWindow counts the members of each station's mask, [window][station].
func (c *Cells) byWindow(masks []kernels.Mask) []uint32 {
	counts := make([]uint32, 0, c.windows*len(masks))
	for window := range c.windows {
		from, to := kernels.WindowSpectra(window, c.windows, c.Count)
		for _, mask := range masks {
			counts = append(counts, CountBoth(mask, mask, from, to))
		}
	}
	return counts
}

// CountBoth is the number of members in [from, to) that two masks share.
func CountBoth(a, b kernels.Mask, from, to int) (count uint32) {
	for from < to {
		n := min(64-from%64, to-from)
		count += uint32(bits.OnesCount64((a[from/64] & b[from/64]) >> (from % 64) << (64 - n)))
		from += n
	}
	return count
}

// Masks is each station's valid spectra in a subband of the lane.
func (c *Cells) Masks(subband int) []kernels.Mask { return c.masks[c.lane.Pointing(subband)] }

// Blanked is [channel], or empty: a subband's channels that are always flagged.
func (c *Cells) Blanked(subband int) []bool {
	if len(c.blanked) == 0 {
		return nil
	}
	return c.blanked[subband*c.Bank.Channels:][:c.Bank.Channels]
}

// Cell is a window of a channel in which some station is flagged.
type Cell struct {
	Channel, Window int
	From, To        int      // its spectra, counted from the first of the pass
	Flags           []byte   // [station]
	Valid           []uint32 // [station]: spectra
}

// Each visits each flagged station of a subband, by rising channel and window. It leaves out blanked channels, and
// stations without a valid spectrum in the window.
func (c *Cells) Each(subband int, visit func(cell *Cell, station int)) {
	stations, blanked := len(c.stations), c.Blanked(subband)
	size := c.windows * stations
	flags, valid := c.flags[subband*c.Bank.Channels*size:][:c.Bank.Channels*size], c.valid[c.lane.Pointing(subband)]
	var cell Cell
	for at := 0; ; at++ {
		skipped := bytes.IndexByte(flags[at:], 1)
		if skipped < 0 {
			return
		}
		at += skipped
		cell.Channel, cell.Window = at/size, at%size/stations
		if station := at % stations; blanked != nil && blanked[cell.Channel] {
			at = (cell.Channel+1)*size - 1
		} else if valid[at%size] > 0 {
			cell.From, cell.To = kernels.WindowSpectra(cell.Window, c.windows, c.Count)
			cell.Flags, cell.Valid = flags[at-station:][:stations], valid[cell.Window*stations:][:stations]
			visit(&cell, station)
		}
	}
}

// Charge adds the flagged samples to a block's record: S/N for each valid spectrum of a flagged channel. A delay can
// make a spectrum valid although its own, unshifted samples have an earlier cause, and then they keep that.
func (c *Cells) Charge(record *flagging.Block) {
	stations, subbands := len(c.stations), c.lane.Subbands()
	each := int64(c.Bank.Stride() / c.Bank.Channels)
	counts := make([]int64, stations*subbands) // [station][subband]
	free, wholes := make([][]uint32, len(c.masks)), make([][]int64, len(c.masks))
	for subband := range subbands {
		pointing := c.lane.Pointing(subband)
		if free[pointing] == nil {
			free[pointing], wholes[pointing] = c.byWindow(c.uncharged(c.masks[pointing], record)), make([]int64, stations)
			for i, n := range free[pointing] {
				wholes[pointing][i%stations] += int64(n)
			}
		}
		if blanked := CountBlanked(c.Blanked(subband)); blanked > 0 {
			for station, spectra := range wholes[pointing] {
				counts[station*subbands+subband] = each * spectra * int64(blanked)
			}
		}
		c.Each(subband, func(cell *Cell, station int) {
			counts[station*subbands+subband] += each * int64(free[pointing][cell.Window*stations+station])
		})
	}
	record.Flags = slices.Clip(record.Flags)
	for i, station := range c.stations {
		flag := flagging.Flag{Station: station, Cause: flagging.RFI, Subbands: counts[i*subbands:][:subbands:subbands]}
		for _, n := range flag.Subbands {
			flag.Samples += n
		}
		if flag.Samples > 0 {
			record.Flags = append(record.Flags, flag)
		}
	}
}

// uncharged takes out of each station's mask the spectra that stand for a sample which the record has flagged.
func (c *Cells) uncharged(masks []kernels.Mask, record *flagging.Block) []kernels.Mask {
	masks, stride := slices.Clone(masks), int64(c.Bank.Stride())
	for _, flag := range record.Flags {
		i, ours := slices.BinarySearch(c.stations, flag.Station)
		if !ours {
			continue
		}
		masks[i] = slices.Clone(masks[i])
		for _, r := range flag.Ranges {
			from, to := (record.First+r.From)/stride-c.First, (record.First+r.To+stride-1)/stride-c.First
			masks[i].Clear(int(max(from, 0)), int(min(to, int64(c.Count))))
		}
	}
	return masks
}

// CountBlanked is the number of channels that are blanked.
func CountBlanked(blanked []bool) (n int) {
	for _, is := range blanked {
		if is {
			n++
		}
	}
	return n
}
