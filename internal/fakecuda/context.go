package fakecuda

import (
	"bytes"
	"os"
	"strings"
	"time"

	"github.com/skyledger/skyledger/cuda"
)

const (
	handleSpacing      = 1 << 40
	defaultSharedBytes = 48 << 10
	maxSharedBytes     = 227 << 10
	maxThreads         = 1024

	errAlreadyPinned cuda.Result = 712
	errNotPinned     cuda.Result = 713
)

type kind int

const (
	allocation kind = iota
	module
	function
	stream
	event
)

type object struct {
	kind   kind
	bytes  int    // of an allocation, or the shared memory that a function may ask for
	source []byte // of a module
	name   string // of a function
	timed  bool   // of an event
}

type context struct {
	handle    uint64
	lock      *os.File
	objects   map[uint64]*object
	pinned    map[*byte]bool
	usedBytes int

	gone      cuda.Result // what every call returns until it is destroyed
	pending   cuda.Result // a kernel's fault that no call has reported yet
	busyUntil time.Time
}

// handleArguments says which arguments of a call are handles, and of what.
func handleArguments(call string) map[int]kind {
	switch call {
	case "cuMemFree":
		return map[int]kind{0: allocation}
	case "cuModuleGetFunction":
		return map[int]kind{1: module}
	case "cuFuncGetAttribute":
		return map[int]kind{2: function}
	case "cuFuncSetAttribute":
		return map[int]kind{0: function}
	case "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync", "cuMemsetD8Async":
		return map[int]kind{3: stream}
	case "cuLaunchKernel":
		return map[int]kind{0: function, 8: stream}
	case "cuEventRecord":
		return map[int]kind{0: event, 1: stream}
	case "cuStreamWaitEvent":
		return map[int]kind{0: stream, 1: event}
	case "cuStreamSynchronize":
		return map[int]kind{0: stream}
	case "cuEventSynchronize":
		return map[int]kind{0: event}
	case "cuEventElapsedTime":
		return map[int]kind{1: event, 2: event}
	}
	return nil
}

func unless(ok bool, code cuda.Result) cuda.Result {
	if ok {
		return cuda.Success
	}
	return code
}

func (d *Driver) inContext(c *context, call string, args []any) cuda.Result {
	at := func(i int) *object { return c.objects[args[i].(uint64)] }
	for i, kind := range handleArguments(call) {
		if at(i) == nil || at(i).kind != kind {
			return cuda.ErrInvalidHandle
		}
	}
	add := func(o object) {
		handle := d.newHandle()
		c.objects[handle], *args[0].(*uint64) = &o, handle
	}
	switch call {
	case "cuCtxSynchronize", "cuStreamSynchronize", "cuEventSynchronize":
		return d.wait(c)
	case "cuMemGetInfo":
		*args[0].(*uint64), *args[1].(*uint64) = uint64(d.o.FreeBytes-c.usedBytes), totalBytes
	case "cuMemAlloc":
		size := args[1].(int)
		if size > d.o.FreeBytes-c.usedBytes {
			return cuda.ErrOutOfMemory
		}
		c.usedBytes += size
		add(object{kind: allocation, bytes: size})
	case "cuMemFree":
		c.usedBytes -= at(0).bytes
		delete(c.objects, args[0].(uint64))
	case "cuMemHostRegister", "cuMemHostUnregister":
		return c.pin(&args[0].([]byte)[0], call == "cuMemHostRegister")
	case "cuMemcpyHtoDAsync", "cuMemsetD8Async":
		return unless(c.holds(args[0].(uint64), args[2].(int)), cuda.ErrInvalidValue)
	case "cuMemcpyDtoHAsync":
		if !c.holds(args[1].(uint64), args[2].(int)) {
			return cuda.ErrInvalidValue
		}
		copy(args[0].([]byte), bytes.Repeat([]byte{0xff}, args[2].(int)))
	case "cuModuleLoadDataEx":
		if bytes.Contains(args[1].([]byte), []byte("SKYLEDGER_")) { // a constant that was not set
			return cuda.ErrInvalidPTX
		}
		add(object{kind: module, source: args[1].([]byte)})
	case "cuModuleGetFunction":
		name := strings.TrimSuffix(string(args[2].([]byte)), "\x00")
		if !bytes.Contains(at(1).source, []byte(".entry "+name+"(")) {
			return cuda.ErrNotFound
		}
		add(object{kind: function, name: name, bytes: defaultSharedBytes})
	case "cuFuncGetAttribute":
		*args[0].(*int32) = map[int]int32{0: maxThreads, 4: 64}[args[1].(int)] // threads and registers
	case "cuFuncSetAttribute":
		if args[2].(int) > maxSharedBytes {
			return cuda.ErrInvalidValue
		}
		at(0).bytes = args[2].(int)
	case "cuLaunchKernel":
		if args[4].(int)*args[5].(int)*args[6].(int) > maxThreads || args[7].(int) > at(0).bytes {
			return cuda.ErrInvalidValue
		}
		c.launch(at(0).name, args[9].([]any))
	case "cuStreamCreate":
		add(object{kind: stream})
	case "cuEventCreate":
		const disableTiming = 2
		add(object{kind: event, timed: args[1].(int)&disableTiming == 0})
	case "cuEventElapsedTime":
		*args[0].(*float32) = 0.01
		return unless(at(1).timed && at(2).timed, cuda.ErrInvalidHandle)
	case "cuEventRecord", "cuStreamWaitEvent":
	default:
		return cuda.ErrNotSupported
	}
	return cuda.Success
}

func (c *context) pin(memory *byte, pinned bool) cuda.Result {
	was := c.pinned[memory]
	if c.pinned[memory] = pinned; pinned {
		return unless(!was, errAlreadyPinned)
	}
	return unless(was, errNotPinned)
}

// holds reports whether a range lies within one allocation.
func (c *context) holds(address uint64, size int) bool {
	offset := address % handleSpacing
	o := c.objects[address-offset]
	return o != nil && o.kind == allocation && int(offset)+size <= o.bytes
}

// launch makes any kernel fault on a wild pointer, and runs the one of kernels/device/drill.cu.
func (c *context) launch(name string, parameters []any) {
	for _, parameter := range parameters {
		if address, ok := parameter.(*uint64); ok && *address != 0 && !c.holds(*address, 0) {
			c.pending = cuda.ErrIllegalAddress
		}
	}
	if name != "drill" {
		return
	}
	switch kind, argument := *parameters[0].(*int32), *parameters[1].(*int64); {
	case kind == 0 && !c.holds(uint64(argument), 4):
		c.pending = cuda.ErrIllegalAddress
	case kind == 1:
		c.pending = cuda.ErrLaunchFailed
	case kind == 2:
		c.busyUntil = time.Now().Add(time.Duration(argument))
	}
}
