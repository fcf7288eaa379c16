package bulk

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

const (
	lineBytes  = 64
	stepFloats = 8
)

// Each of these does as much of the start of two equally long slices as it can, and says how much that was.

func streamLines(dst, src []byte) int {
	n := len(dst) &^ (lineBytes - 1)
	switch {
	case n == 0 || uintptr(unsafe.Pointer(&dst[0]))%lineBytes != 0 || !cpu.X86.HasAVX2:
		return 0
	case cpu.X86.HasAVX512F:
		streamAVX512(&dst[0], &src[0], n)
	default:
		streamAVX2(&dst[0], &src[0], n)
	}
	return n
}

func wholeSteps(floats int) int {
	if !cpu.X86.HasAVX2 {
		return 0
	}
	return floats &^ (stepFloats - 1)
}

func scale32(dst, src []float32, by float64) int {
	n := wholeSteps(len(dst))
	if n > 0 {
		scale32AVX2(&dst[0], &src[0], n, by)
	}
	return n
}

func scale64(dst []float32, src []float64, by float64) int {
	n := wholeSteps(len(dst))
	if n > 0 {
		scale64AVX2(&dst[0], &src[0], n, by)
	}
	return n
}

func add(dst []float64, src []float32) int {
	n := wholeSteps(len(dst))
	if n > 0 {
		addAVX2(&dst[0], &src[0], n)
	}
	return n
}
