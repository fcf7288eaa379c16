package output

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/skyledger/skyledger/internal/bulk"
	"github.com/skyledger/skyledger/internal/shm"
)

// copyFloats is copy, on all cores and past the caches where there is too much for them.
func copyFloats(dst, src []float32) {
	const partFloats = 1 << 20
	n := min(len(dst), len(src))
	parts := n / partFloats
	inParallel(parts, parts, func(i int) {
		bulk.Stream(shm.Bytes(dst[i*partFloats:][:partFloats]), shm.Bytes(src[i*partFloats:]))
		bulk.Fence()
	})
	copy(dst[parts*partFloats:], src[parts*partFloats:])
}

// inParallel calls work for each of [0, n), on at most so many goroutines.
func inParallel(n, most int, work func(i int)) {
	var next atomic.Int64
	share := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			work(i)
		}
	}
	var group sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), n, most) - 1 {
		group.Go(share)
	}
	share()
	group.Wait()
}
