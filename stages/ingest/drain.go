package ingest

import (
	"sync/atomic"
	"time"

	"github.com/skyledger/skyledger/internal/udp"
)

// listener is what a socket's datagrams go to. Times count from the opening of the input.
type listener interface {
	handle(batch *udp.Batch, n int, err error, opened time.Time)
	lastArrival() time.Duration
	setDrained(mark time.Duration) // all that arrived before this has been handled
	finish()
}

// drain receives until it has taken all that arrived before the time in stop, which is 0 until there is one.
func drain(to listener, socket *udp.Socket, batch *udp.Batch, pause, latency time.Duration, opened time.Time,
	stop *atomic.Int64,
) {
	// A socket that is never empty has still given up all that it held once it has given as many as it can hold.
	most := 2*socket.BufferBytes()/leastOverhead + 1
	var mark time.Duration
	for taken := 0; ; {
		if taken == 0 {
			mark = time.Since(opened)
		}
		before := time.Since(opened)
		n, err := socket.Receive(batch)
		to.handle(batch, n, err, opened)
		if taken += n; n < udp.BatchDatagrams {
			mark = before
		} else if taken < most {
			continue
		}
		taken = 0
		to.setDrained(mark)
		switch end := stop.Load(); {
		case end != 0 && int64(mark) >= end:
			to.finish()
			return
		case err != nil:
			time.Sleep(longestWait)
		case n == 0 && before-to.lastArrival() > longestPause:
			socket.Wait(min(longestWait, latency/4))
		case n < udp.BatchDatagrams:
			time.Sleep(pause)
		}
	}
}
