package cuda

import "slices"

// jitLogBytes is the room for the JIT compiler's errors.
const jitLogBytes = 16 << 10

// Module is loaded device code.
type Module struct{ object }

// LoadModule compiles PTX for the context's device. Its error holds the compiler's log.
func (c *Context) LoadModule(ptx []byte) (*Module, error) {
	m, log := &Module{object{context: c}}, make([]byte, jitLogBytes)
	options, values := []int32{jitErrorLog, jitErrorLogBytes}, []any{log, len(log)}
	err := c.do("cuModuleLoadDataEx", &m.handle, slices.Concat(ptx, []byte{0}), len(options), options, values)
	if err != nil {
		return nil, detail(err, 0, goString(log))
	}
	return m, nil
}

// Function is a kernel.
type Function struct {
	object
	name string
}

// Function finds a kernel by name.
func (m *Module) Function(name string) (*Function, error) {
	f := &Function{object{context: m.context}, name}
	if err := m.context.do("cuModuleGetFunction", &f.handle, m.handle, []byte(name+"\x00")); err != nil {
		return nil, f.named(err)
	}
	return f, nil
}

func (f *Function) named(err error) error {
	if err == nil {
		return nil
	}
	return detail(err, 0, "kernel "+f.name)
}

// Resources is what a kernel needs on this device.
type Resources struct {
	Registers         int // of a thread
	LocalBytes        int // of a thread: its stack and spills
	StaticSharedBytes int // of a block
	MaxThreads        int // of a block
}

// Resources reports what the kernel needs.
func (f *Function) Resources() (Resources, error) {
	var r Resources
	err := readAttributes(f.context.do, "cuFuncGetAttribute", f.handle, []attribute{
		{functionRegisters, &r.Registers},
		{functionLocalBytes, &r.LocalBytes},
		{functionSharedBytes, &r.StaticSharedBytes},
		{functionMaxThreads, &r.MaxThreads},
	})
	return r, f.named(err)
}

// AllowSharedBytes lets launches ask for n bytes of dynamic shared memory. Without it the limit is 48 KiB.
func (f *Function) AllowSharedBytes(n int) error {
	const call = "cuFuncSetAttribute"
	if !fitsInt32(n) {
		return refuse(ErrInvalidValue, call, "%d bytes of shared memory for kernel %s", n, f.name)
	}
	return f.named(f.context.do(call, f.handle, functionMaxDynamicShared, n))
}
