package bulk

import (
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// HugePageBytes is the size of a huge page, and so the alignment of a mapping that can have them.
const HugePageBytes = 2 << 20

// Touch makes the system provide every page of some memory now, on all cores, and in huge pages where it can. It
// changes no byte, but nobody may write to the memory meanwhile. In a virtual machine, a page's first touch can cost
// many times what filling it does.
func Touch(memory []byte) {
	const chunkBytes = 32 * HugePageBytes
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	rest := aligned(memory, HugePageBytes)
	touchEvery(os.Getpagesize(), memory[:len(memory)-len(rest)])
	for chunk := range slices.Chunk(rest, chunkBytes) {
		group.Go(func() error {
			// From Linux 6.1 on, this works even where shared memory gets no huge pages by itself. It wants a page
			// in each.
			touchEvery(HugePageBytes, chunk)
			_ = unix.Madvise(chunk, unix.MADV_COLLAPSE)
			// This spares a fault for each small page, from Linux 5.14 on.
			_ = unix.Madvise(chunk, unix.MADV_POPULATE_WRITE)
			// The host of a virtual machine provides a page only when it is written to.
			touchEvery(os.Getpagesize(), chunk)
			return nil
		})
	}
	_ = group.Wait()
}

func touchEvery(bytes int, memory []byte) {
	for i := 0; i < len(memory); i += bytes {
		rewrite(&memory[i], memory[i])
	}
}

//go:noinline
func rewrite(at *byte, value byte) { *at = value }

// Make makes a slice that will all be written, and touches it. A large one asks for huge pages.
func Make[T byte | float32 | float64](n int) []T {
	values := make([]T, n)
	if bytes := n * int(unsafe.Sizeof(T(0))); bytes >= 2*HugePageBytes {
		memory := unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), bytes)
		_ = unix.Madvise(aligned(memory, HugePageBytes), unix.MADV_HUGEPAGE) // small pages serve as well
		Touch(memory)
	}
	return values
}

// aligned is the part of some memory from its first address that is a multiple of a size.
func aligned(memory []byte, size int) []byte {
	skip := -uintptr(unsafe.Pointer(unsafe.SliceData(memory))) % uintptr(size)
	return memory[min(int(skip), len(memory)):]
}
