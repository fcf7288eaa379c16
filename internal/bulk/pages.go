package bulk

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// Touch makes the system provide every page of some memory now, on all cores. It changes no byte, but nobody may
// write to the memory meanwhile. In a virtual machine, a page's first touch can cost many times what filling it does.
func Touch(memory []byte) {
	const chunkBytes = 16 << 20
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for page := os.Getpagesize(); len(memory) > 0; {
		chunk := memory[:min(len(memory), chunkBytes)]
		memory = memory[len(chunk):]
		group.Go(func() error {
			// This spares a fault for each page. Linux before 5.14 refuses it.
			_ = unix.Madvise(aligned(chunk, page), unix.MADV_POPULATE_WRITE)
			// The host of a virtual machine provides a page only when it is written to.
			for i := 0; i < len(chunk); i += page {
				rewrite(&chunk[i], chunk[i])
			}
			return nil
		})
	}
	_ = group.Wait()
}

//go:noinline
func rewrite(at *byte, value byte) { *at = value }

// Make makes a slice that will all be written, and touches it. A large one asks for huge pages.
func Make[T byte | float32 | float64](n int) []T {
	const hugePageBytes = 2 << 20
	values := make([]T, n)
	if bytes := n * int(unsafe.Sizeof(T(0))); bytes >= 2*hugePageBytes {
		memory := unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), bytes)
		_ = unix.Madvise(aligned(memory, hugePageBytes), unix.MADV_HUGEPAGE) // small pages serve as well
		Touch(memory)
	}
	return values
}

// aligned is the part of some memory from its first address that is a multiple of a size.
func aligned(memory []byte, size int) []byte {
	skip := -uintptr(unsafe.Pointer(unsafe.SliceData(memory))) % uintptr(size)
	return memory[min(int(skip), len(memory)):]
}
