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
