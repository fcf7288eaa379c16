// Package fakecuda is a CUDA driver in pure Go that fails as an H100's was measured to. It checks handles and
// bounds, and runs the drill kernel. It stores no data and runs no other kernel: a download gives NaN.
package fakecuda

import (
	"cmp"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skyledger/skyledger/cuda"
)

// Options describe the one card.
type Options struct {
	FreeBytes int // of its 80 GiB; 0 is all

	// ExclusiveLock, if set, puts the card in exclusive mode: a context holds a lock on this file.
	ExclusiveLock string

	// Fail may make a call fail, with all that follows from its code. Calls count from 1.
	Fail func(n int, call string) cuda.Result

	CompilerLog string // given when Fail stops a module from loading
}

const totalBytes = 80 << 30

// Driver is one process's driver, with room for one context.
type Driver struct {
	o     Options
	mutex sync.Mutex
	calls int

	initialised bool
	poison      cuda.Result // lasts as long as the process
	context     *context
	lastHandle  uint64 // none is given out twice
}

// New makes a driver. Give its Call to cuda.New.
func New(o Options) *Driver {
	o.FreeBytes = cmp.Or(o.FreeBytes, totalBytes)
	return &Driver{o: o}
}

// Call is a cuda.Call.
func (d *Driver) Call(name string, args ...any) cuda.Result {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.calls++; d.o.Fail != nil {
		if code := d.o.Fail(d.calls, name); code != cuda.Success {
			if name == "cuModuleLoadDataEx" {
				copy(args[4].([]any)[0].([]byte), d.o.CompilerLog)
			}
			return d.suffer(code)
		}
	}
	if name == "cuInit" {
		d.initialised = true
		return cuda.Success
	}
	if !d.initialised {
		return cuda.ErrNotInitialized
	}
	if code, ok := d.describe(name, args); ok {
		return code
	}
	switch c := d.context; {
	case name == "cuCtxCreate":
		return d.create(args[0].(*uint64))
	case c == nil:
		return cuda.ErrInvalidContext
	case name == "cuCtxDestroy" || name == "cuCtxSetCurrent":
		if args[0] != c.handle {
			return cuda.ErrInvalidContext
		}
		if name == "cuCtxDestroy" {
			d.poison = cmp.Or(d.poison, c.pending)
			_, d.context = c.lock.Close(), nil // there may be no lock
		}
		return cuda.Success
	case d.poison != cuda.Success || c.gone != cuda.Success:
		return cmp.Or(d.poison, c.gone)
	default:
		return d.inContext(c, name, args)
	}
}

// suffer leaves the damage that a code stands for.
func (d *Driver) suffer(code cuda.Result) cuda.Result {
	switch code {
	case 4, 201, 400, 709:
		if d.context != nil {
			d.context.gone = code
		}
	case 1, 2, 46, 701, 802, 34, 36, 100, 101, 200, 209, 218, 221, 222, 302, 500, 803, 804:
	default:
		d.poison = code
	}
	return code
}

// describe answers the calls that need no context.
func (d *Driver) describe(name string, args []any) (code cuda.Result, ok bool) {
	switch name {
	case "cuDriverGetVersion":
		*args[0].(*int32) = 13000
	case "cuDeviceGetCount":
		*args[0].(*int32) = 1
	case "cuDeviceGet":
		if args[1] != 0 {
			return cuda.ErrInvalidDevice, true
		}
		*args[0].(*int32) = 0
	case "cuDeviceGetName":
		copy(args[0].([]byte), "Fake H100\x00")
	case "cuDeviceTotalMem":
		*args[0].(*uint64) = totalBytes
	case "cuDeviceGetAttribute":
		// Registers, multiprocessors, major version and shared memory.
		*args[0].(*int32) = map[int]int32{12: 65536, 16: 132, 75: 9, 97: maxSharedBytes}[args[1].(int)]
		if computeMode := 20; args[1] == computeMode && d.o.ExclusiveLock != "" {
			*args[0].(*int32) = 3
		}
	default:
		return cuda.Success, false
	}
	return cuda.Success, true
}

func (d *Driver) create(handle *uint64) cuda.Result {
	if d.poison != cuda.Success {
		return d.poison
	}
	if d.context != nil {
		return cuda.ErrNotSupported
	}
	c := &context{objects: map[uint64]*object{}, pinned: map[*byte]bool{}}
	if d.o.ExclusiveLock != "" {
		var err error
		if c.lock, err = os.Create(d.o.ExclusiveLock); err != nil {
			return cuda.ErrUnknown
		}
		if unix.Flock(int(c.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
			_ = c.lock.Close()
			return cuda.ErrDeviceUnavailable
		}
	}
	d.context, c.handle = c, d.newHandle()
	*handle = c.handle
	return cuda.Success
}

// newHandle leaves room for any allocation, so that a handle serves as its address.
func (d *Driver) newHandle() uint64 {
	d.lastHandle += handleSpacing
	return d.lastHandle
}

// wait lets the queued kernels finish, which is when a fault of theirs comes to light.
func (d *Driver) wait(c *context) cuda.Result {
	time.Sleep(time.Until(c.busyUntil))
	d.poison = c.pending
	return d.poison
}
