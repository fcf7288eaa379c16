// Package vdif reads the VLBI Data Interchange Format, from a stream or as datagrams. docs/readers.md says how
// damage is treated.
package vdif

import (
	"encoding/binary"
	"time"
)

const (
	legacyBytes = 16
	fullBytes   = 32
	vtpBytes    = 8

	syncWord = 0xACABFEED

	// fill is what recorders write in place of lost data, twice over.
	fill = 0x11223344_11223344

	edvMerged = 4
	edvMark5B = 0xAB
)

// Layout is what all frames of a recording share.
type Layout struct {
	Legacy, Complex bool
	FrameBytes      int // with the header
	Channels        int
	Bits            int // of each part of a sample
}

// Header is that of a frame.
type Header struct {
	Layout
	Invalid  bool
	Epoch    int   // half years since 2000
	Seconds  int64 // since then
	Number   int64 // within the second
	Version  int
	Thread   int
	Station  int
	Extended [4]uint32
}

// ParseHeader reads any 32 bytes, or 16 of a legacy header. It reports whether there were enough.
func ParseHeader(b []byte) (h Header, ok bool) {
	if len(b) < legacyBytes {
		return h, false
	}
	order := binary.LittleEndian
	w0, w1, w2, w3 := order.Uint32(b), order.Uint32(b[4:]), order.Uint32(b[8:]), order.Uint32(b[12:])
	h.Invalid, h.Legacy, h.Seconds = w0>>31 != 0, w0>>30&1 != 0, int64(w0&(1<<30-1))
	h.Epoch, h.Number = int(w1>>24&63), int64(w1&(1<<24-1))
	h.Version, h.Channels, h.FrameBytes = int(w2>>29), 1<<(w2>>24&31), 8*int(w2&(1<<24-1))
	h.Complex, h.Bits, h.Thread, h.Station = w3>>31 != 0, int(w3>>26&31)+1, int(w3>>16&1023), int(w3&0xffff)
	if len(b) < h.HeaderBytes() {
		return h, false
	}
	for i := range (h.HeaderBytes() - legacyBytes) / 4 {
		h.Extended[i] = order.Uint32(b[legacyBytes+4*i:])
	}
	return h, true
}

// Append appends the header's bytes.
func (h Header) Append(b []byte) []byte {
	flag := func(set bool, bit int) uint32 {
		if set {
			return 1 << bit
		}
		return 0
	}
	log2 := 0
	for 1<<log2 < h.Channels {
		log2++
	}
	words := [...]uint32{
		flag(h.Invalid, 31) | flag(h.Legacy, 30) | uint32(h.Seconds),
		uint32(h.Epoch)<<24 | uint32(h.Number),
		uint32(h.Version)<<29 | uint32(log2)<<24 | uint32(h.FrameBytes/8),
		flag(h.Complex, 31) | uint32(h.Bits-1)<<26 | uint32(h.Thread)<<16 | uint32(h.Station),
		h.Extended[0], h.Extended[1], h.Extended[2], h.Extended[3],
	}
	for _, word := range words[:h.HeaderBytes()/4] {
		b = binary.LittleEndian.AppendUint32(b, word)
	}
	return b
}

// HeaderBytes is the size of a header.
func (l Layout) HeaderBytes() int {
	if l.Legacy {
		return legacyBytes
	}
	return fullBytes
}

// PayloadBytes is the size of a frame's samples.
func (l Layout) PayloadBytes() int { return l.FrameBytes - l.HeaderBytes() }

// edv is the extended data version, which is 0 for a legacy header.
func (h Header) edv() int { return int(h.Extended[0] >> 24) }

// rateHz is the sample rate that the header states, or 0.
func (h Header) rateHz() float64 {
	if edv := h.edv(); edv != 1 && edv != 3 || h.Extended[1] != syncWord {
		return 0
	}
	hz := float64(h.Extended[0]&(1<<23-1)) * 1e3
	if h.Extended[0]>>23&1 != 0 {
		hz *= 1e3
	}
	if !h.Complex {
		hz *= 2 // the field is the bandwidth
	}
	return hz
}

// lost has a bit for each channel that a header of merged threads says is empty.
func (h Header) lost() (channels uint64) {
	length, mask := int(h.Extended[0]>>16&0xff), uint64(h.Extended[3])<<32|uint64(h.Extended[2])
	if !h.masked() || ^mask<<(64-length) == 0 {
		return 0
	}
	if h.Channels > 64 {
		return ^uint64(0)
	}
	for c := range h.Channels {
		bit := c / max(h.Channels/length, 1) // a merged thread may have had several channels
		channels |= ^mask >> bit & 1 << c
	}
	return channels
}

func (h Header) masked() bool {
	length := h.Extended[0] >> 16 & 0xff
	return h.edv() == edvMerged && h.Extended[1] == syncWord && length >= 1 && length <= 64
}

// plausible reports whether a header could be that of a frame with samples, whatever their layout.
func (h Header) plausible() bool { return h.Version <= 1 && h.PayloadBytes() > 0 }

// EpochTime is the start of a reference epoch.
func EpochTime(epoch int) time.Time {
	return time.Date(2000+epoch/2, time.Month(1+6*(epoch%2)), 1, 0, 0, 0, 0, time.UTC)
}

// Frame returns the frame in a datagram, with or without a VTP prefix, or nil if its header gives another length.
func Frame(datagram []byte) []byte {
	for _, prefix := range []int{0, vtpBytes} {
		frame := datagram[min(prefix, len(datagram)):]
		if h, ok := ParseHeader(frame); ok && h.plausible() && h.FrameBytes == len(frame) {
			return frame
		}
	}
	return nil
}

// filled reports whether a recorder has put its pattern in place of any 64 bytes of a payload, or of its end.
func filled(payload []byte) bool {
	for i := 0; i+8 <= len(payload); i += 64 {
		if binary.LittleEndian.Uint64(payload[i:]) == fill {
			return true
		}
	}
	return binary.LittleEndian.Uint64(payload[len(payload)-8:]) == fill
}
