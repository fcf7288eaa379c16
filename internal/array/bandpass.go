package array

import (
	"fmt"
	"math"
	"math/cmplx"
	"slices"
	"strings"
)

// A LOFAR station's filter bank.
const (
	stationPoints = 1024
	stationTaps   = 16
	stationGain   = 1 << 25 // about the sum of its integer coefficients
)

// Bandpass gives the factors on each channel's voltages that undo a LOFAR station's filter, from the file of its
// coefficients. One channel needs none.
func Bandpass(path string, channels int) (factors []float32, err error) {
	err = parseFile(path, func(lines []line) error {
		coefficients, err := parseCoefficients(lines)
		if err == nil && channels > 1 {
			factors, err = bandpass(coefficients, channels)
		}
		return err
	})
	return factors, err
}

func parseCoefficients(lines []line) (coefficients []float64, err error) {
	for _, l := range lines {
		for field := range strings.FieldsFuncSeq(l.text, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
			value, err := parseNumber(field, ' ')
			if err != nil {
				return nil, l.errorf(err)
			}
			coefficients = append(coefficients, value)
		}
	}
	if len(coefficients) != stationPoints*stationTaps {
		return nil, fmt.Errorf("it has %d numbers; a station's filter has %d coefficients",
			len(coefficients), stationPoints*stationTaps)
	}
	return coefficients, nil
}

func bandpass(coefficients []float64, channels int) ([]float32, error) {
	// The filter's squared response, so many channels from the subband's centre.
	squared := func(offset int) complex128 {
		z, sum := cmplx.Rect(1, -2*math.Pi*float64(offset)/float64(stationPoints*channels)), 0i
		for _, c := range slices.Backward(coefficients) {
			sum = sum*z + complex(c, 0)
		}
		return sum * sum
	}
	factors := make([]float32, channels)
	for c := range channels/2 + 1 {
		offset := c - channels/2 // each channel also holds what the neighbouring subbands alias into it
		factor := stationGain / math.Sqrt(cmplx.Abs(squared(offset)+squared(offset-channels)+squared(offset+channels)))
		if !(factor > 0.01 && factor < 100) {
			return nil, fmt.Errorf("it would multiply channel %d by %.3g; give the station's integer coefficients, "+
				"which sum to about 2^25", c, factor)
		}
		factors[c], factors[(channels-c)%channels] = float32(factor), float32(factor) // real coefficients are symmetric
	}
	return factors, nil
}
