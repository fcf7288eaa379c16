package fakecuda_test

import (
	"path/filepath"
	"testing"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/fakecuda"
)

type caller struct {
	*testing.T
	*fakecuda.Driver
}

func (c caller) want(code cuda.Result, name string, args ...any) {
	c.Helper()
	if got := c.Call(name, args...); got != code {
		c.Fatalf("%s gave %v, not %v", name, got, code)
	}
}

func (c caller) make(name string, args ...any) (handle uint64) {
	c.Helper()
	c.want(cuda.Success, name, append([]any{&handle}, args...)...)
	return handle
}

func start(t *testing.T, o fakecuda.Options) caller {
	c := caller{t, fakecuda.New(o)}
	c.want(cuda.Success, "cuInit", 0)
	return c
}

func TestAKernelFaultSurfacesLaterAndPoisonsTheProcess(t *testing.T) {
	for kind, code := range []cuda.Result{cuda.ErrIllegalAddress, cuda.ErrLaunchFailed} {
		c := start(t, fakecuda.Options{})
		context, stream := c.make("cuCtxCreate"), c.make("cuStreamCreate")
		drill := c.make("cuModuleGetFunction", c.make("cuModuleLoadDataEx", []byte(".entry drill(")), []byte("drill\x00"))
		c.want(cuda.Success, "cuLaunchKernel", drill, 1, 1, 1, 1, 1, 1, 0, stream, []any{new(int32(kind)), new(int64(4096))})
		c.want(code, "cuStreamSynchronize", stream)
		c.want(code, "cuMemAlloc", new(uint64), 1)
		c.want(cuda.Success, "cuCtxDestroy", context)
		c.want(code, "cuCtxCreate", new(uint64))
	}
}

func TestMemoryIsFiniteAndHandlesAndBoundsAreChecked(t *testing.T) {
	c := start(t, fakecuda.Options{FreeBytes: 100})
	context, stream, buffer := c.make("cuCtxCreate"), c.make("cuStreamCreate"), c.make("cuMemAlloc", 60)
	c.want(cuda.ErrOutOfMemory, "cuMemAlloc", new(uint64), 41)
	c.want(cuda.Success, "cuMemcpyHtoDAsync", buffer+50, make([]byte, 10), 10, stream)
	c.want(cuda.ErrInvalidValue, "cuMemcpyDtoHAsync", make([]byte, 11), buffer+50, 11, stream)
	c.want(cuda.ErrInvalidHandle, "cuEventSynchronize", stream)
	c.want(cuda.Success, "cuCtxDestroy", context)
	c.make("cuCtxCreate")
	c.make("cuMemAlloc", 100)
	c.want(cuda.ErrInvalidHandle, "cuStreamSynchronize", stream)
}

func TestAnExclusiveCardTakesOneContextAtATime(t *testing.T) {
	o := fakecuda.Options{ExclusiveLock: filepath.Join(t.TempDir(), "card")}
	first, second := start(t, o), start(t, o)
	context := first.make("cuCtxCreate")
	second.want(cuda.ErrDeviceUnavailable, "cuCtxCreate", new(uint64))
	first.want(cuda.Success, "cuCtxDestroy", context)
	second.make("cuCtxCreate")
}
