// Package bulk moves and sums arrays that are far larger than the caches. Its results are those of the plain loops,
// bit for bit, on every processor.
package bulk

//go:generate go run -C ../../kernels/cpu/gen ./bulk -out ../../../internal/bulk/simd_amd64.s -stubs ../../../internal/bulk/simd_amd64.go -pkg bulk

// Stream is copy, for memory that nobody reads soon and that does not overlap. Where dst starts on a cache line, it
// writes past the caches, and so spares reading what it overwrites. Call Fence before handing dst to anyone else.
func Stream(dst, src []byte) {
	n := min(len(dst), len(src))
	if done := streamLines(dst[:n], src[:n]); done < n {
		copy(dst[done:], src[done:])
	}
}

// Fence makes all that this goroutine has streamed visible to other processors and to devices.
func Fence() { fence() }

// Prefetch asks for the cache line of a byte, without waiting for it.
func Prefetch(at *byte) { prefetch(at) }

// Scale sets each dst to its src times a factor, which is multiplied in float64.
func Scale[T float32 | float64](dst []float32, src []T, by float64) {
	src = src[:len(dst)]
	done := 0
	switch src := any(src).(type) {
	case []float32:
		done = scale32(dst, src, by)
	case []float64:
		done = scale64(dst, src, by)
	}
	for i := done; i < len(dst); i++ {
		dst[i] = float32(float64(src[i]) * by)
	}
}

// Add adds each src to its dst.
func Add(dst []float64, src []float32) {
	src = src[:len(dst)]
	for i := add(dst, src); i < len(dst); i++ {
		dst[i] += float64(src[i])
	}
}
