package format

// The values of Settings.Encoding.
const (
	OffsetBinary   = "offset_binary"
	TwosComplement = "twos_complement"
)

// SignedLevels are a Packing's levels for plain integers in two's complement.
func SignedLevels(bits int) []float32 {
	levels := make([]float32, 1<<bits)
	for code := range levels {
		levels[code] = float32(int32(code) << (32 - bits) >> (32 - bits))
	}
	return levels
}

// OffsetLevels are those of offset binary, as the baseband package decodes VDIF. For the widths that it lacks, they
// are a step apart and symmetric about zero.
func OffsetLevels(bits int) []float32 {
	const high = 3.316505 // the best for Gaussian noise
	middle, unit := float64(int(1)<<bits-1)/2, 1.0
	switch bits {
	case 1:
		unit = 0.5
	case 2:
		return []float32{-high, -1, 1, high}
	case 4:
		middle, unit = 8, 2.95
	case 8:
		unit = 35.5
	}
	levels := make([]float32, 1<<bits)
	for code := range levels {
		levels[code] = float32((float64(code) - middle) / unit)
	}
	return levels
}

// PilesUp reports whether little-endian codes of 8 or 16 bits lie mostly at both ends of their range, as they do when
// offset binary and two's complement are mixed up. The top byte of the lowest level is given.
func PilesUp(payload []byte, bits int, lowest byte) bool {
	if bits != 8 && bits != 16 {
		return false
	}
	size, outer := bits/8, 0
	for i := size - 1; i < len(payload); i += size {
		if top := payload[i] - lowest; top < 64 || top >= 192 {
			outer++
		}
	}
	values := len(payload) / size
	return values >= 256 && 4*outer > 3*values
}
