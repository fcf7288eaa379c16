package cpu

import (
	"sync"
	"sync/atomic"
)

// sharesPerThread is how finely work is divided, so that threads finish together though tasks differ in length.
const sharesPerThread = 16

// parallel runs tasks 0 to n-1 and waits for them. No two tasks run at once with the same thread number.
func parallel(threads, n int, run func(thread, task int)) {
	share := max(1, n/(threads*sharesPerThread))
	var taken atomic.Int64
	work := func(thread int) {
		for {
			first := int(taken.Add(int64(share))) - share
			if first >= n {
				return
			}
			for task := first; task < min(first+share, n); task++ {
				run(thread, task)
			}
		}
	}
	var group sync.WaitGroup
	for thread := 1; thread < min(threads, n); thread++ {
		group.Go(func() { work(thread) })
	}
	work(0)
	group.Wait()
}
