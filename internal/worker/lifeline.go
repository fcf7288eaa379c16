package worker

import (
	"errors"
	"os"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/internal/shm"
)

// From linux/futex.h.
const (
	futexWait = 0
	futexWake = 1

	futexOwnerDied = 1 << 30
	futexWaiters   = 1 << 31
)

// lifeline tells at once that a worker has died. Linux closes a dead process's socket only after it has torn down
// its mappings, which takes half a second for a large ring, but it releases a robust futex before that.
// The lifeline lies in a page that both processes map.
type lifeline struct {
	head struct { // the kernel's robust_list_head
		first, wordOffset, pending uintptr
	}
	entry uintptr
	word  atomic.Uint32
}

func newLifelinePage() (*shm.Arena, error) {
	page, _, err := shm.New(int64(unsafe.Sizeof(lifeline{})))
	return page, err
}

func lifelineIn(page *shm.Arena) *lifeline { return (*lifeline)(unsafe.Pointer(&page.Memory()[0])) }

// holdLifeline gives the futex to a thread that lives as long as the worker.
func holdLifeline(file *os.File) error {
	page, err := shm.Map(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	l, held := lifelineIn(page), make(chan struct{})
	go func() {
		runtime.LockOSThread()
		l.head.first, l.entry = uintptr(unsafe.Pointer(&l.entry)), uintptr(unsafe.Pointer(&l.head))
		l.head.wordOffset = unsafe.Offsetof(l.word) - unsafe.Offsetof(l.entry)
		l.word.Store(uint32(unix.Gettid()) | futexWaiters)
		// Where a sandbox refuses this, the socket still tells.
		_, _, _ = unix.RawSyscall(unix.SYS_SET_ROBUST_LIST, uintptr(unsafe.Pointer(&l.head)), unsafe.Sizeof(l.head), 0)
		close(held)
		select {}
	}()
	<-held
	return file.Close()
}

// await reports true once the holder has died or cut was called, and false if it cannot tell.
func (l *lifeline) await() bool {
	for {
		seen := l.word.Load()
		if seen&futexOwnerDied != 0 {
			return true
		}
		if errno := l.futex(futexWait, seen); errno != 0 && errno != unix.EAGAIN && errno != unix.EINTR {
			return false
		}
	}
}

// cut ends await, also for a worker that died before it took hold.
func (l *lifeline) cut() {
	l.word.Store(futexOwnerDied)
	_ = l.futex(futexWake, 1) // if futexes are refused, nothing waits
}

func (l *lifeline) futex(operation uintptr, value uint32) unix.Errno {
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&l.word)), operation, uintptr(value), 0, 0, 0)
	return errno
}
