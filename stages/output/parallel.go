package output

import (
	"runtime"
	"sync"
	"sync/atomic"
)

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
