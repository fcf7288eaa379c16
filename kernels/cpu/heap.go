package cpu

import "unsafe"

// heap counts the backend's buffers, so that one piece of code both budgets and allocates them.
type heap struct {
	bytes     int64
	countOnly bool
}

// allocate returns n zeros, or nil if the heap only counts.
func allocate[T any](h *heap, n int) []T {
	var element T
	h.bytes += int64(n) * int64(unsafe.Sizeof(element))
	if h.countOnly {
		return nil
	}
	return make([]T, n)
}

// span points to the start of s, and panics unless s has n elements.
func span[T any](s []T, n int) *T {
	_ = s[n-1]
	return &s[0]
}
