package dada

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/keyed"
	"github.com/skyledger/skyledger/kernels"
)

// axes is how samples follow each other: in runs of time steps, each with its axes in some order.
type axes struct {
	band       keyed.Band
	bits, pols int
	order      string // of T, F and P, slowest first
	run        int
}

func (l axes) sampleBits() int {
	if l.band.Real {
		return l.bits
	}
	return 2 * l.bits
}

func (l axes) stepBits() int { return l.sampleBits() * l.pols * l.band.Channels }

// stride is the bits from one element of an axis to the next.
func (l axes) stride(axis string) int {
	_, faster, _ := strings.Cut(l.order, axis)
	stride := l.sampleBits()
	for _, other := range faster {
		stride *= map[rune]int{'T': l.run, 'F': l.band.Channels, 'P': l.pols}[other]
	}
	return stride
}

func (h *header) layout(s format.Settings) axes {
	h.Need("NBIT", "NPOL")
	l := axes{bits: h.Int("NBIT", 8, -32, 64), pols: h.Int("NPOL", 1, 1, 4), run: 1,
		band: keyed.Band{Centre: "FREQ", Width: "BW", Interval: "TSAMP", Unit: 1e-6,
			Channels: h.Int("NCHAN", 1, 1, format.MaxStreams/2), Real: h.Int("NDIM", 1, 1, 4) == 1}}
	if l.bits == -32 { // FITS's way to say float
		l.bits = 32
	}
	// Real voltages come at twice a channel's width, and spectra at that width or less.
	slow := math.Abs(h.Float("BW"))*h.Float("TSAMP") > 0.99*float64(l.band.Channels)
	switch state := h.Word("STATE"); {
	case l.pols > 2 || h.Int("NDIM", 1, 1, 4) > 2 ||
		slices.Contains([]string{"INTENSITY", "PPQQ", "PP", "QQ", "COHERENCE", "STOKES"}, state) ||
		state == "" && l.band.Real && l.band.Channels > 1 && slow && s.SampleRateHz == 0:
		h.Fail("describes detected power (NPOL %d, NDIM %d, NCHAN %d), not voltages, and power cannot be correlated "+
			"or beamformed", l.pols, h.Int("NDIM", 1, 1, 4), l.band.Channels)
	case !slices.Contains([]int{1, 2, 4, 8, 16, 32}, l.bits):
		h.Fail("claims NBIT %d, and the choices are 1, 2, 4, 8, 16 and 32", l.bits)
	case h.Err == nil:
		h.arrange(&l, s)
	}
	return l
}

// arrange finds the order of the axes, which depends on the instrument.
func (h *header) arrange(l *axes, s format.Settings) {
	l.order = strings.ToUpper(s.Order)
	switch instrument := h.Word("INSTRUMENT"); {
	case l.order != "":
		return
	case instrument == "MKBF":
		l.order, l.run = "PFT", 256
		return
	case instrument == "CASPSR" && l.band.Channels == 1:
		l.order, l.run = "FPT", 4
		return
	case h.parkes() && l.band.Channels == 1:
		l.order, l.run = "FPT", 2048
		return
	case !h.Has("ORDER"):
		if l.order = "TPF"; l.pols > 1 && l.band.Channels > 1 {
			h.Warn("its header has no ORDER, so samples are read by time, polarisation and channel: " +
				"set input.order to tfp if polarisation runs fastest")
		}
		return
	}
	l.order = h.Word("ORDER")
	if h.Float("NANT") <= 1 { // S is the axis of antennas
		l.order = strings.Replace(l.order, "S", "", 1)
	}
	if len(l.order) == 2 {
		l.order += "P"
	}
	if !slices.Contains([]string{"TFP", "TPF", "FTP", "FPT", "PTF", "PFT"}, l.order) {
		h.Fail("has ORDER %.20q, and only the orders of T, F and P, for one antenna, can be read", h.Values["ORDER"])
		return
	}
	if l.stride("T") == l.stepBits() { // only axes of one element are slower than time
		return
	}
	resolution := 8 * h.Int("RESOLUTION", 0, 0, format.MaxPayloadBytes/4)
	if l.run = resolution / l.stepBits(); l.run == 0 || resolution%l.stepBits() != 0 {
		h.Fail("has ORDER %s, but no RESOLUTION that is the bytes of one such block; if time runs slowest, set "+
			"input.order to tfp or tpf", l.order)
	}
}

// parkes reports whether the samples are those of the ultra-wideband receiver at Parkes, whose headers do not say how
// they are arranged or coded.
func (h *header) parkes() bool {
	return slices.Contains([]string{"UWB", "MEDUSA"}, h.Word("INSTRUMENT")) && h.Float("NBIT") == 16 && h.Float("NDIM") == 2
}

// encoding is that of the codes, or empty if nothing says.
func (h *header) encoding(s format.Settings) string {
	stated := cmp.Or(strings.ToUpper(s.Encoding), h.Word("ENCODING"))
	if stated == "" && h.parkes() {
		return "OFFSETBINARY"
	}
	return strings.NewReplacer("_", "", " ", "", "'", "").Replace(stated)
}

// checkCoding warns of samples that look like offset binary, where two's complement was only assumed.
func (h *header) checkCoding(samples []byte, width int, s format.Settings) {
	const lowest, enough = 0x80, 1 << 16
	if h.encoding(s) == "" && !h.Has("ENDIAN") && format.PilesUp(samples[:min(len(samples), enough)], width, lowest) {
		h.Warn("its values pile up at both ends, so the samples are probably offset binary: if so, set input.encoding " +
			"to offset_binary")
	}
}

func (h *header) levels(width int, s format.Settings) []float32 {
	stated := h.encoding(s)
	big := strings.HasPrefix(h.Word("ENDIAN"), "BIG")
	switch {
	case width == 32 && (big || strings.Contains(h.Word("DATATYPE")+h.Word("DATA_TYPE"), "INT")):
		h.Fail("describes 32-bit samples that are not little-endian floats, the only kind that can be read")
		return nil
	case width == 32:
		return nil
	case stated == "" && width < 8:
		h.Err = cmp.Or[error](h.Err, &format.Unset{Key: "input.encoding",
			Reason: "its DADA header does not say whether its codes are offset_binary or twos_complement"})
	case stated != "" && stated != "OFFSETBINARY" && stated != "TWOSCOMPLEMENT":
		h.Fail("has ENCODING %.20q, which is neither TWOSCOMPLEMENT nor OFFSETBINARY; set input.encoding", stated)
	case stated == "OFFSETBINARY" && width <= 2:
		return format.OffsetLevels(width)
	}
	signed := format.SignedLevels(width)
	levels := make([]float32, len(signed))
	for code := range levels {
		plain := code
		if big && width == 16 {
			plain = int(bits.ReverseBytes16(uint16(code)))
		}
		if stated == "OFFSETBINARY" {
			plain ^= len(levels) / 2
		}
		levels[code] = signed[plain]
	}
	return levels
}

func (l axes) format(hz float64, levels []float32) kernels.Format {
	k := &kernels.Packing{Step: l.stepBits(), Imag: l.bits, Levels: levels}
	if l.run > 1 {
		k.Step, k.Run, k.RunStep = l.stride("T"), l.run, l.run*l.stepBits()
	}
	return kernels.Format{Bits: l.bits, Real: l.band.Real, Packing: k,
		FrameSamples: keyed.FrameSamples(hz, l.stepBits(), l.run)}
}
