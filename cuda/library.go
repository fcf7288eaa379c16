package cuda

import (
	"fmt"
	"reflect"
	"runtime"

	"github.com/ebitengine/purego"
)

// symbols maps each call to the suffix that cuda.h gives its symbol. The bare names of those with a suffix
// exist too, and take 32-bit sizes.
var symbols = map[string]string{
	"cuCtxCreate":          "_v2",
	"cuCtxDestroy":         "_v2",
	"cuCtxSetCurrent":      "",
	"cuCtxSynchronize":     "",
	"cuDeviceGet":          "",
	"cuDeviceGetAttribute": "",
	"cuDeviceGetCount":     "",
	"cuDeviceGetName":      "",
	"cuDeviceTotalMem":     "_v2",
	"cuDriverGetVersion":   "",
	"cuEventCreate":        "",
	"cuEventElapsedTime":   "",
	"cuEventRecord":        "",
	"cuEventSynchronize":   "",
	"cuFuncGetAttribute":   "",
	"cuFuncSetAttribute":   "",
	"cuInit":               "",
	"cuLaunchKernel":       "",
	"cuMemAlloc":           "_v2",
	"cuMemFree":            "_v2",
	"cuMemGetInfo":         "_v2",
	"cuMemHostRegister":    "_v2",
	"cuMemHostUnregister":  "",
	"cuMemcpyDtoHAsync":    "_v2",
	"cuMemcpyHtoDAsync":    "_v2",
	"cuMemsetD8Async":      "",
	"cuModuleGetFunction":  "",
	"cuModuleLoadDataEx":   "",
	"cuStreamCreate":       "",
	"cuStreamSynchronize":  "",
	"cuStreamWaitEvent":    "",
}

// library holds the address of each call.
type library map[string]uintptr

// load resolves every symbol at once, so that an old driver is found out before any work. The library is never
// unloaded: the driver's threads run in it.
func load(path string) (library, error) {
	handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoDriver, err)
	}
	lib := make(library, len(symbols))
	for name, suffix := range symbols {
		if lib[name], err = purego.Dlsym(handle, name+suffix); err != nil {
			return nil, fmt.Errorf("%w: update it to one for CUDA 12: %w", ErrNoDriver, err)
		}
	}
	return lib, nil
}

func (l library) call(name string, args ...any) Result {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	result, _, _ := purego.SyscallN(l[name], words(&pinner, args)...)
	return Result(int32(result)) // the register's upper half is undefined
}

// words turns arguments into machine words, and pins the memory that they point to.
func words(pinner *runtime.Pinner, args []any) []uintptr {
	out := make([]uintptr, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case nil:
		case int:
			out[i] = uintptr(arg)
		case uint64:
			out[i] = uintptr(arg)
		case []any:
			out[i] = address(pinner, words(pinner, arg))
		default:
			out[i] = address(pinner, arg)
		}
	}
	return out
}

func address(pinner *runtime.Pinner, pointerOrSlice any) uintptr {
	p := reflect.ValueOf(pointerOrSlice).UnsafePointer()
	pinner.Pin(p)
	return uintptr(p)
}
