package cuda

import "runtime"

// Context owns memory, modules, streams and events on one device.
type Context struct {
	driver *Driver
	handle uint64
	closed bool
	pinned map[*byte][]byte // holding them keeps them from the collector
}

// NewContext creates a context whose waits sleep, and locks the calling goroutine to its thread until Close.
func (d *Driver) NewContext(device Device) (*Context, error) {
	handle, err := d.deviceHandle(device.Ordinal)
	if err != nil {
		return nil, err
	}
	runtime.LockOSThread()
	c := &Context{driver: d, pinned: map[*byte][]byte{}}
	if err := d.do("cuCtxCreate", &c.handle, contextBlockingSync, handle); err != nil {
		runtime.UnlockOSThread()
		return nil, err
	}
	d.current.Store(c)
	return c, nil
}

// do makes a call in this context, which may share its thread with another.
func (c *Context) do(name string, args ...any) error {
	if c.closed {
		return refuse(ErrInvalidHandle, name, "the context is closed")
	}
	if c.driver.current.Load() != c {
		if err := c.driver.do("cuCtxSetCurrent", c.handle); err != nil {
			return err
		}
		c.driver.current.Store(c)
	}
	return c.driver.do(name, args...)
}

// Close waits for the context's work and frees all that it owns. Even after an error the context is closed,
// and closing it again does nothing.
func (c *Context) Close() error {
	if c.closed {
		return nil
	}
	defer runtime.UnlockOSThread()
	// After a fault these only repeat its code, and the context must be destroyed all the same.
	_ = c.Synchronize()
	for _, memory := range c.pinned {
		_ = c.Unpin(memory)
	}
	err := c.driver.do("cuCtxDestroy", c.handle)
	c.closed, c.pinned = true, nil
	c.driver.current.Store(nil)
	return err
}

// Synchronize waits for the work of all streams.
func (c *Context) Synchronize() error { return c.do("cuCtxSynchronize") }

// object is a handle, with the context that it is good in.
type object struct {
	context *Context
	handle  uint64
}

func (c *Context) owns(call string, o object) error {
	if o.context != c {
		return refuse(ErrInvalidHandle, call, "the handle is not from this context")
	}
	return nil
}
