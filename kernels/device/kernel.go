package device

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
)

// kernel is a loaded kernel with the one shape of thread block that it is launched in.
type kernel struct {
	name        string
	entry       string // in the PTX, if that is not its name
	threads     int
	sharedBytes int // dynamic: the most that a launch asks for
	function    *cuda.Function
	resources   cuda.Resources
}

// KernelResources is what one thread block of a kernel takes.
type KernelResources struct {
	Name                                        string
	Threads, Registers, StackBytes, SharedBytes int // registers and stack are for each thread
}

func (c *Card) kernelList() []*kernel {
	return []*kernel{
		{name: filterBankKernel, threads: filterBankThreads},
		{name: correlateKernel, threads: correlateThreads, sharedBytes: correlateSharedBytes(c.variant.Name)},
		{name: beamformKernel, threads: beamThreads, sharedBytes: maxWeightBytes},
		{name: detectKernel, threads: beamThreads},
		{name: kurtosisKernel, threads: flagThreads},
		{name: weighKernel, threads: flagThreads},
		{name: drillKernel, threads: 1},
	}
}

// Resources lists every kernel's needs, as the driver compiled it.
func (c *Card) Resources() []KernelResources {
	var list []KernelResources
	for _, k := range c.kernelList() {
		r := c.kernels[k.name].resources
		list = append(list, KernelResources{k.name, k.threads, r.Registers, r.LocalBytes, r.StaticSharedBytes + k.sharedBytes})
	}
	return list
}

func (c *Card) loadModule(source []byte) (*cuda.Module, error) {
	module, err := c.context.LoadModule(source)
	if err != nil {
		fault := kernels.AsFault(Classify(fmt.Errorf("loading the %s kernels: %w", c.variant.Name, err)))
		if c.tuned && (errors.Is(err, cuda.ErrInvalidPTX) || errors.Is(err, cuda.ErrNoBinaryForGPU)) {
			fault.Class = kernels.ClassKernel // the portable ones may load
		}
		return nil, fault
	}
	return module, nil
}

// specialise loads one of Hopper's kernels with some constants, unless an earlier backend has.
func (c *Card) specialise(k kernel, constants map[string]int) (*kernel, error) {
	key := fmt.Sprint(k.name, k.entry, constants)
	if loaded := c.kernels[key]; loaded != nil {
		return loaded, nil
	}
	module, err := c.loadModule(c.variant.Specialise(k.name, constants))
	if err == nil {
		err = c.resolve(module, &k)
	}
	if err != nil {
		return nil, inKernel(k.name, err)
	}
	c.kernels[key] = &k
	return &k, nil
}

func (c *Card) loadKernels() error {
	module, err := c.loadModule(c.variant.Source)
	if err != nil {
		return err
	}
	c.kernels = map[string]*kernel{}
	for _, k := range c.kernelList() {
		if err := c.resolve(module, k); err != nil {
			return inKernel(k.name, err)
		}
		c.kernels[k.name] = k
	}
	return nil
}

// maxStackBytes is the stack that the driver reserves for each thread. A kernel that needs more makes it
// allocate at the first launch, when memory may be gone.
const maxStackBytes = 1024

// resolve also forces a driver that loads lazily to load the kernel now.
func (c *Card) resolve(module *cuda.Module, k *kernel) (err error) {
	if k.function, err = module.Function(cmp.Or(k.entry, k.name)); err != nil {
		return err
	}
	if k.resources, err = k.function.Resources(); err != nil {
		return err
	}
	for _, limit := range []struct {
		what         string
		wanted, most int
	}{
		{"threads", k.threads, k.resources.MaxThreads},
		{"registers", k.threads * k.resources.Registers, c.device.MaxRegisters},
		{"bytes of shared memory", k.resources.StaticSharedBytes + k.sharedBytes, c.device.MaxSharedBytes},
		{"bytes of stack", k.resources.LocalBytes, maxStackBytes},
	} {
		if limit.wanted > limit.most {
			return &kernels.Fault{Class: kernels.ClassKernel, Name: "KERNEL_DOES_NOT_FIT",
				Message: fmt.Sprintf("it needs %d %s, and this card allows %d", limit.wanted, limit.what, limit.most)}
		}
	}
	if k.sharedBytes > 0 {
		return k.function.AllowSharedBytes(k.sharedBytes)
	}
	return nil
}

// launch queues a kernel on the compute stream.
func (c *Card) launch(k *kernel, grid cuda.Dim, sharedBytes int, args ...any) error {
	return inKernel(k.name, c.compute.Launch(k.function, grid, cuda.Dim{X: k.threads}, sharedBytes, args...))
}
