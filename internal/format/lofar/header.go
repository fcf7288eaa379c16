// Package lofar reads and makes the beamlet packets of LOFAR1 stations. docs/input.md describes them.
package lofar

import (
	"encoding/binary"
	"errors"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// Fixed properties of a packet.
const (
	Name          = "lofar"
	HeaderBytes   = 16
	PacketSamples = 16
	UnsetClock    = 0xFFFFFFFF // the Seconds of a station that does not know the time

	version       = 3
	clockDivisor  = 1024 // clock ticks in a sample
	zoneSubbands  = 512
	maxPayload    = 7808
	boardMask     = 0x1F
	reservedBit   = 0x20
	errorBit      = 0x40
	clock200Bit   = 0x80
	stationIDBits = 5 // the station field's low bits, which are not part of the id
)

// These are fixed values, so that a search through junk allocates nothing.
var (
	errShort    = errors.New("a header needs 16 bytes")
	errVersion  = errors.New("the header's version is not 3")
	errMode     = errors.New("the header has a reserved bit or an undefined sample width")
	errBeamlets = errors.New("the header has no beamlets, or more than fit in a packet")
	errSamples  = errors.New("the header does not give 16 samples a beamlet")
)

// Header is the start of a packet.
type Header struct {
	Board        int
	PayloadError bool
	ClockMHz     int // 160 or 200
	Bits         int // of one component: 4, 8 or 16
	ConfigID     uint8
	Station      uint16 // the whole field: see StationID
	Beamlets     int
	Seconds      uint32 // Unix time
	Sequence     uint32 // the first sample, counted within that second
}

// NewHeader returns the header of a sound packet that starts at a sample index.
func NewHeader(index int64, clockMHz, bits, beamlets int) Header {
	h := Header{ClockMHz: clockMHz, Bits: bits, Beamlets: beamlets}
	h.Seconds = uint32(index * clockDivisor / clockHz(clockMHz))
	h.Sequence = uint32(index - h.Index())
	return h
}

// ParseHeader decodes the header at the start of b.
func ParseHeader(b []byte) (Header, error) {
	switch {
	case len(b) < HeaderBytes:
		return Header{}, errShort
	case b[0] != version:
		return Header{}, errVersion
	case b[1]&reservedBit != 0 || b[2] > 2:
		return Header{}, errMode
	case b[6] == 0 || int(b[6]) > MaxBeamlets(16>>b[2]):
		return Header{}, errBeamlets
	case b[7] != PacketSamples:
		return Header{}, errSamples
	}
	h := Header{
		Board:        int(b[1] & boardMask),
		PayloadError: b[1]&errorBit != 0,
		ClockMHz:     160,
		Bits:         16 >> b[2],
		ConfigID:     b[3],
		Station:      binary.LittleEndian.Uint16(b[4:]),
		Beamlets:     int(b[6]),
		Seconds:      binary.LittleEndian.Uint32(b[8:]),
		Sequence:     binary.LittleEndian.Uint32(b[12:]),
	}
	if b[1]&clock200Bit != 0 {
		h.ClockMHz = 200
	}
	return h, nil
}

// Append appends the header's 16 bytes to dst.
func (h Header) Append(dst []byte) []byte {
	source := byte(h.Board) & boardMask
	if h.PayloadError {
		source |= errorBit
	}
	if h.ClockMHz == 200 {
		source |= clock200Bit
	}
	var width byte
	switch h.Bits {
	case 8:
		width = 1
	case 4:
		width = 2
	}
	dst = append(dst, version, source, width, h.ConfigID)
	dst = binary.LittleEndian.AppendUint16(dst, h.Station)
	dst = append(dst, byte(h.Beamlets), PacketSamples)
	dst = binary.LittleEndian.AppendUint32(dst, h.Seconds)
	return binary.LittleEndian.AppendUint32(dst, h.Sequence)
}

// Index is the sample index of the packet's first sample.
func (h Header) Index() int64 { return stamp{h.ClockMHz, h.Seconds, h.Sequence}.index() }

// Timed reports whether the time stamp is one that a station with a set clock can send.
func (h Header) Timed() bool { return stamp{h.ClockMHz, h.Seconds, h.Sequence}.timed() }

// stamp is a header's time alone, which unlike a Header fits in registers.
type stamp struct {
	clockMHz          int
	seconds, sequence uint32
}

func (s stamp) index() int64 {
	return (int64(s.seconds)*clockHz(s.clockMHz)+clockDivisor/2)/clockDivisor + int64(s.sequence)
}

func (s stamp) timed() bool {
	return s.seconds != UnsetClock && int64(s.sequence) <= clockHz(s.clockMHz)/clockDivisor
}

// StationID is the station's number in LOFAR's own table, which need not be the one in its name.
func (h Header) StationID() int { return int(h.Station >> stationIDBits) }

// PayloadBytes is the size of the samples that follow the header.
func (h Header) PayloadBytes() int { return h.Beamlets * Format(h.Bits).SlotBytes() }

// PacketBytes is the size of the header and the payload.
func (h Header) PacketBytes() int { return HeaderBytes + h.PayloadBytes() }

// Info describes a recording of packets like this one.
func (h Header) Info() format.Info {
	return format.Info{
		Name: Name, Rate: Rate(h.ClockMHz), Format: Format(h.Bits),
		Slots: h.Beamlets, ClockMHz: h.ClockMHz, StationID: h.StationID(),
	}
}

// sameStream reports whether two packets come from one board of one station, in one mode.
func (h Header) sameStream(other Header) bool {
	return h.ClockMHz == other.ClockMHz && h.Bits == other.Bits && h.Beamlets == other.Beamlets &&
		h.Board == other.Board && h.Station == other.Station
}

// succeeds reports whether the packet starts where another ends in time.
func (h Header) succeeds(other Header) bool { return h.Index() == other.Index()+PacketSamples }

// Format is the layout of a payload with components of so many bits.
func Format(bits int) kernels.Format {
	return kernels.Format{Bits: bits, Pols: 2, FrameSamples: PacketSamples}
}

// MaxBeamlets is the number of beamlets in a full packet.
func MaxBeamlets(bits int) int { return maxPayload / Format(bits).SlotBytes() }

// Rate is a subband's sample rate.
func Rate(clockMHz int) stages.Rate {
	r := stages.Rate{Samples: clockHz(clockMHz), Seconds: clockDivisor}
	for r.Samples%2 == 0 && r.Seconds > 1 {
		r.Samples, r.Seconds = r.Samples/2, r.Seconds/2
	}
	return r
}

// CentreHz is the sky frequency of the centre of a subband, 0 to 511, in a Nyquist zone, 1 to 3.
func CentreHz(clockMHz, zone, subband int) float64 {
	return Rate(clockMHz).Hz() * float64(subband+zoneSubbands*(zone-1))
}

func clockHz(clockMHz int) int64 { return int64(clockMHz) * 1e6 }
