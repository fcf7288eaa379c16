package guppi

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/keyed"
	"github.com/skyledger/skyledger/kernels"
)

// layout is what all blocks of a recording share. A block is [antenna][channel][time][pol][re, im], or
// [time][channel][pol][re, im] if timeFirst. It is handed out as frames in the same order, each of one antenna.
type layout struct {
	band                 keyed.Band
	blockBytes           int
	antennas, pols, bits int
	times, overlap       int
	timeFirst            bool
}

func (h *header) layout() layout {
	h.Need("BLOCSIZE", "OBSNCHAN", "NPOL")
	channels := h.Int("OBSNCHAN", 1, 1, format.MaxStreams/2)
	l := layout{blockBytes: h.Int("BLOCSIZE", 1, 1, maxBlockBytes), antennas: max(1, h.Int("NANTS", 1, 0, format.MaxThreads)),
		pols: min(2, h.Int("NPOL", 1, 1, 4)), bits: h.Int("NBITS", 8, 1, 64), overlap: h.Int("OVERLAP", 0, 0, maxBlockBytes),
		timeFirst: h.Word("PKTFMT") == "SIMPLE"}
	l.band = keyed.Band{Centre: "OBSFREQ", Width: "OBSBW", Interval: "TBIN", Unit: 1, Channels: channels / l.antennas}
	// One channel that is sampled at twice its width is real, as the baseband package writes it.
	l.band.Real = channels == 1 && l.bits == 8 && math.Abs(h.Float("OBSBW")*1e6*h.Float("TBIN")-0.5) < 1e-3
	stepBits := channels * l.sampleBits()
	l.times = 8 * l.blockBytes / stepBits
	switch {
	case h.Word("PKTFMT") == "VDIF":
		h.Fail("has PKTFMT VDIF, whose blocks cannot be read; use the VDIF frames themselves")
	case !slices.Contains([]int{2, 4, 8, 16, 32}, l.bits):
		h.Fail("claims NBITS %d, and the choices are 2, 4, 8, 16 and 32", l.bits)
	case l.bits == 16 && strings.HasPrefix(h.Word("DATATYPE"), "FLOAT"):
		h.Fail("describes 16-bit floats, which cannot be read")
	case channels%l.antennas != 0:
		h.Fail("has OBSNCHAN %d, which does not divide among NANTS %d", channels, l.antennas)
	case 8*l.blockBytes%stepBits != 0:
		h.Fail("has BLOCSIZE %d, which is no whole number of samples of %d channels, %d polarisations and %d bits",
			l.blockBytes, channels, l.pols, l.bits)
	case l.overlap >= l.times:
		h.Fail("has OVERLAP %d, and a block has only %d samples", l.overlap, l.times)
	case l.timeFirst && (l.antennas > 1 || l.sampleBits() < 8):
		h.Fail("has PKTFMT SIMPLE with several antennas or under a byte a sample, which cannot be read")
	case l.sampleBits() < 8 && (l.times|l.overlap)%2 != 0:
		h.Fail("describes channels that end in the middle of a byte")
	}
	return l
}

// sampleBits is the size of one time step of one channel.
func (l layout) sampleBits() int {
	if l.band.Real {
		return l.pols * l.bits
	}
	return 2 * l.pols * l.bits
}

// advance is the samples from one block to the next.
func (l layout) advance() int64 { return int64(l.times - l.overlap) }

func (l layout) format(hz float64, s format.Settings) kernels.Format {
	const (
		high      = 3.335875
		maxFrames = 1 << 16 // of a block, so that one which is merely claimed takes no time
	)
	k := &kernels.Packing{Step: l.sampleBits(), Imag: l.bits}
	if l.timeFirst {
		k.Step *= l.band.Channels
	}
	if l.bits < 8 { // fields fill a byte from its top
		k.Imag = -l.bits
	}
	if l.sampleBits() < 8 {
		k.Step, k.Run, k.RunStep = -4, 2, 8
	}
	switch {
	case l.bits == 32:
	case s.Encoding == format.OffsetBinary:
		k.Levels = format.OffsetLevels(l.bits)
	case l.bits == 2 && s.Encoding == "":
		k.Levels = []float32{high, 1, -1, -high}
	default:
		k.Levels = format.SignedLevels(l.bits)
	}
	// Whole words in each channel are whole words in each antenna's frame.
	samples := keyed.FrameSamples(hz, l.antennas*l.band.Channels*l.sampleBits(), max(32/l.sampleBits(), 1))
	for samples >= 2*l.times && samples/2*l.sampleBits()%32 == 0 {
		samples /= 2
	}
	for l.antennas*l.times/samples > maxFrames {
		samples *= 2
	}
	return kernels.Format{Bits: l.bits, Real: l.band.Real, Packing: k, FrameSamples: samples}
}

func (h *header) threads(l layout, frameSamples int) []format.Thread {
	streams := h.Streams(l.band, l.pols, func(channel, pol int) int {
		start := channel * l.sampleBits()
		if !l.timeFirst {
			start *= frameSamples
		}
		switch l.bits {
		case 2:
			return start + 6 - 4*pol
		case 4:
			return start + 8*pol + 4
		default:
			return start + pol*l.sampleBits()/l.pols
		}
	})
	threads := make([]format.Thread, l.antennas)
	for i := range threads {
		threads[i] = format.Thread{ID: i, Streams: streams}
		if l.antennas > 1 {
			threads[i].Station = fmt.Sprint("antenna", i)
		}
	}
	return threads
}

// gather copies some time steps of an antenna from a block to a frame's payload.
func (l layout) gather(payload, block []byte, antenna, from, samples int) {
	rows, bits := l.band.Channels, l.sampleBits()
	if l.timeFirst {
		rows, bits = 1, rows*bits
	}
	size := len(payload) / rows
	for row := range rows {
		to := payload[row*size:][:size]
		clear(to[copy(to, block[((antenna*rows+row)*l.times+from)*bits/8:][:samples*bits/8]):])
	}
}

// whole is the time steps of an antenna that a block's first bytes hold in every channel.
func (l layout) whole(bytes, antenna int) int {
	if l.timeFirst {
		return 8 * bytes / (l.band.Channels * l.sampleBits())
	}
	lastRow := ((antenna+1)*l.band.Channels - 1) * l.times
	return max(0, min(l.times, 8*bytes/l.sampleBits()-lastRow))
}
