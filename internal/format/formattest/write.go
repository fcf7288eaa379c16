package formattest

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
)

// fields packs codes into bytes, from the low bits up or from the high bits down.
type fields struct {
	data      []byte
	used      int
	highFirst bool
}

func (f *fields) add(p Place, parts, bits int) {
	for part := range parts {
		for bit := range bits {
			if f.used%8 == 0 {
				f.data = append(f.data, 0)
			}
			at := f.used % 8
			if f.highFirst && bits < 8 {
				at = 8 - bits - (at - bit) + bit
			}
			f.data[len(f.data)-1] |= byte(p.Code(part, bits)>>bit&1) << at
			f.used++
		}
	}
}

// DADA describes the samples of a file.
type DADA struct {
	Bits, Parts, Pols, Channels int
	Order                       string // of T, F and P within a run, slowest first
	Run                         int
}

// File has the time steps [from, to) of an observation at 1 MHz from 2020-01-02 03:04:05. Its header begins with some
// lines, which win over the later ones, and is padded to a size with NULs.
func (d DADA) File(from, to, headerBytes int, lines ...string) []byte {
	text := strings.Join(lines, "\n") + fmt.Sprintf("\nHDR_SIZE %d\nUTC_START 2020-01-02-03:04:05\nFREQ 1400\nBW %g\n"+
		"TSAMP 1.0 # microseconds\nNBIT %d\nNDIM %d\nNPOL %d\nNCHAN %d\nOBS_OFFSET %d\n", headerBytes,
		float64(d.Channels*d.Parts)/2, d.Bits, d.Parts, d.Pols, d.Channels, from*d.Bits*d.Parts*d.Pols*d.Channels/8)
	f := fields{data: append([]byte("HEADER DADA\n"+text), make([]byte, headerBytes)...)[:headerBytes]}
	sizes := map[byte]int{'T': d.Run, 'F': d.Channels, 'P': d.Pols}
	for ; from < to; from += d.Run {
		for i := range d.Run * d.Channels * d.Pols {
			var at ['Z']int
			for axis := 2; axis >= 0; axis-- {
				at[d.Order[axis]], i = i%sizes[d.Order[axis]], i/sizes[d.Order[axis]]
			}
			f.add(Place{0, at['F'], at['P'], from + at['T']}, d.Parts, d.Bits)
		}
	}
	return f.data
}

// GUPPI describes the blocks of a file.
type GUPPI struct {
	Bits, Antennas, Channels, Pols, Times, Overlap int
	TimeFirst, DirectIO                            bool
	Cards                                          []string // KEY=VALUE, which win over the usual ones
}

// PacketSamples is how many samples a step of PKTIDX stands for.
const PacketSamples = 16

// Block is one of an observation at 1 MHz from 2020-01-02 03:04:05. It takes further cards.
func (g GUPPI) Block(number int, cards ...string) []byte {
	first, stepBits := number*(g.Times-g.Overlap), g.Antennas*g.Channels*g.Pols*2*g.Bits
	usual := fmt.Sprintf("BACKEND='GUPPI' BLOCSIZE=%d NPOL=%d OBSNCHAN=%d NANTS=%d NBITS=%d OVERLAP=%d OBSFREQ=1400 OBSBW=%d "+
		"TBIN=1e-06 STT_IMJD=58850 STT_SMJD=11045 PKTSIZE=%d PKTIDX=%d PKTFMT=%s DIRECTIO=%d", g.Times*stepBits/8, g.Pols*g.Pols,
		g.Antennas*g.Channels, g.Antennas, g.Bits, g.Overlap, g.Channels, PacketSamples*stepBits/8, first/PacketSamples,
		map[bool]string{false: "'1SFA'", true: "'SIMPLE'"}[g.TimeFirst], map[bool]int{true: 1}[g.DirectIO])
	f := fields{highFirst: true}
	for _, card := range append(append(strings.Fields(usual), g.Cards...), cards...) {
		key, value, _ := strings.Cut(card, "=")
		f.data = fmt.Appendf(f.data, "%-8s= %-70s", key, value)
	}
	f.data = fmt.Appendf(f.data, "%-80s", "END")
	if g.DirectIO {
		f.data = append(f.data, make([]byte, -len(f.data)&511)...)
	}
	for i := range g.Antennas * g.Channels * g.Times {
		row, t := i/g.Times, i%g.Times
		if g.TimeFirst {
			row, t = i%g.Channels, i/g.Channels
		}
		for pol := range g.Pols {
			f.add(Place{row / g.Channels, row % g.Channels, pol, first + t}, 2, g.Bits)
		}
	}
	return f.data
}

// Blocks joins blocks with some numbers.
func (g GUPPI) Blocks(numbers ...int) (data []byte) {
	for _, number := range numbers {
		data = append(data, g.Block(number)...)
	}
	return data
}

// Mark5B is a frame with the samples from a time on, and a stamp.
func Mark5B(channels, bits, time, mjd, second, number int) []byte {
	stamp, _ := strconv.ParseUint(fmt.Sprintf("%03d%05d", mjd%1000, second), 16, 32)
	check := stamp << 32 // long division of the stamp and a fraction of zero
	for bit := 63; bit >= 16; bit-- {
		check ^= check >> bit & 1 * 0x18005 << (bit - 16)
	}
	var f fields
	for _, word := range []uint64{0xABADDEED, 0xbead0000 | uint64(number), stamp, check} {
		f.data = binary.LittleEndian.AppendUint32(f.data, uint32(word))
	}
	for i := range 80000 / bits {
		f.add(Place{Channel: i % channels, Time: time + i/channels}, 1, bits)
	}
	return f.data
}
