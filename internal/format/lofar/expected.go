package lofar

import (
	"cmp"
	"fmt"
)

// Expected describes a live station's packets before any has come. A zero stands for the usual mode: 200 MHz,
// 8 bits and a full packet. It refuses more beamlets than fit.
func Expected(clockMHz, bits, beamlets int) (Header, error) {
	h := Header{ClockMHz: cmp.Or(clockMHz, 200), Bits: cmp.Or(bits, 8)}
	full := MaxBeamlets(h.Bits)
	if h.Beamlets = cmp.Or(beamlets, full); h.Beamlets > full {
		return Header{}, fmt.Errorf("a packet of %d-bit samples has at most %d beamlets", h.Bits, full)
	}
	return h, nil
}
