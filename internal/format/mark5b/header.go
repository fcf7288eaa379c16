// Package mark5b reads Mark5B recordings. docs/readers.md describes what it accepts.
package mark5b

import (
	"bytes"
	"encoding/binary"
)

const (
	headerBytes  = 16
	payloadBytes = 10000
	frameBytes   = headerBytes + payloadBytes

	syncWord = "\xed\xde\xad\xab"
	fill     = "\x44\x33\x22\x11\x44\x33\x22\x11" // what recorders write in place of lost data

	testVectorBit = 1 << 15
	daySeconds    = 86400
)

type header struct {
	number   int64 // within the second, and above that the flag of a test vector
	day      int   // MJD modulo 1000
	second   int64
	fraction int // in units of 0.1 ms
	checked  bool
}

// parseHeader reports whether bytes start with the sync word and a possible time.
func parseHeader(b []byte) (h header, ok bool) {
	if len(b) < headerBytes || string(b[:4]) != syncWord {
		return h, false
	}
	order := binary.LittleEndian
	stamp, last := order.Uint32(b[8:]), order.Uint32(b[12:])
	whole, ok := decimal(stamp)
	h = header{number: int64(order.Uint16(b[4:])), day: whole / 100000, second: int64(whole % 100000),
		checked: crc(uint64(stamp)<<16|uint64(last>>16)) == uint16(last)}
	h.fraction, _ = decimal(last >> 16)
	return h, ok && h.second <= daySeconds // a leap second is the last
}

func decimal(coded uint32) (value int, ok bool) {
	for shift := 28; shift >= 0; shift -= 4 {
		digit := int(coded >> shift & 15)
		if digit > 9 {
			return 0, false
		}
		value = 10*value + digit
	}
	return value, true
}

// crc is of the 48 bits of a time stamp.
func crc(stamp uint64) (sum uint16) {
	const polynomial = 0x8005
	for shift := 47; shift >= 0; shift-- {
		sum = sum<<1 ^ polynomial*(sum>>15^uint16(stamp>>shift&1))
	}
	return sum
}

func isFill(b []byte) bool { return len(b) >= len(fill) && string(b[:len(fill)]) == fill }

// filled reports whether the pattern is in place of any 64 bytes of a payload, or of its end.
func filled(payload []byte) bool {
	for i := 0; i < len(payload); i += 64 {
		if isFill(payload[i:]) {
			return true
		}
	}
	return isFill(payload[len(payload)-len(fill):])
}

// find is where the first header starts, or -1.
func find(view []byte) int {
	for at := 0; ; at++ {
		skip := bytes.Index(view[at:], []byte(syncWord))
		if skip < 0 {
			return -1
		}
		at += skip
		if _, ok := parseHeader(view[at:]); ok {
			return at
		}
	}
}
