package cuda

import "fmt"

// Buffer is a range of device memory. The zero Buffer is empty, and a null pointer to a kernel.
type Buffer struct {
	allocation     *allocation
	offset, length int
}

type allocation struct {
	object
	length int
	freed  bool
}

// Len is the size in bytes.
func (b Buffer) Len() int { return b.length }

// Slice is the bytes [from, to). Like slicing in Go, it panics if they are out of range.
func (b Buffer) Slice(from, to int) Buffer {
	if from < 0 || to < from || to > b.length {
		panic(fmt.Sprintf("cuda: slice [%d:%d] of a buffer of %d bytes", from, to, b.length))
	}
	return Buffer{b.allocation, b.offset + from, to - from}
}

// address is the only way from a buffer to a device pointer, so that no stale one escapes.
func (c *Context) address(call string, b Buffer) (uint64, error) {
	if b.allocation == nil {
		return 0, nil
	}
	if b.allocation.freed {
		return 0, refuse(ErrInvalidHandle, call, "the buffer was freed")
	}
	return b.allocation.handle + uint64(b.offset), c.owns(call, b.allocation.object)
}

// MemoryInfo gives the device's free and total memory in bytes.
func (c *Context) MemoryInfo() (free, total int64, err error) {
	var f, t uint64
	err = c.do("cuMemGetInfo", &f, &t)
	return int64(f), int64(t), err
}

// Alloc allocates device memory, without clearing it. No bytes give the zero Buffer.
func (c *Context) Alloc(bytes int) (Buffer, error) {
	const call = "cuMemAlloc"
	if bytes < 0 {
		return Buffer{}, refuse(ErrInvalidValue, call, "a size of %d bytes", bytes)
	}
	if bytes == 0 {
		return Buffer{}, nil
	}
	a := &allocation{object: object{context: c}, length: bytes}
	if err := c.do(call, &a.handle, bytes); err != nil {
		return Buffer{}, detail(err, bytes, "")
	}
	return Buffer{allocation: a, length: bytes}, nil
}

// Free frees a whole buffer from Alloc, and so every slice of it.
func (c *Context) Free(b Buffer) error {
	const call = "cuMemFree"
	address, err := c.address(call, b)
	if err != nil || b.allocation == nil {
		return err
	}
	if b.length != b.allocation.length {
		return refuse(ErrInvalidValue, call, "the buffer is only a slice of its allocation")
	}
	b.allocation.freed = true
	return c.do(call, address)
}

// Pin locks host memory, so that copies to and from it are fast and overlap other work. It must stay mapped
// until Unpin or Close.
func (c *Context) Pin(memory []byte) error {
	if len(memory) == 0 {
		return nil
	}
	if err := c.do("cuMemHostRegister", memory, len(memory), 0); err != nil {
		return detail(err, len(memory), "")
	}
	c.pinned[&memory[0]] = memory
	return nil
}

// Unpin undoes Pin of the same memory.
func (c *Context) Unpin(memory []byte) error {
	if len(memory) == 0 {
		return nil
	}
	if err := c.do("cuMemHostUnregister", memory); err != nil {
		return err
	}
	delete(c.pinned, &memory[0])
	return nil
}
