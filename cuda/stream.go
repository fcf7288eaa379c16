package cuda

import (
	"math"
	"time"
)

// Stream is a queue of work, which runs in order and overlaps that of other streams. Its methods return before
// the work is done, so a kernel's fault is reported by some later call.
type Stream struct{ object }

// NewStream creates a stream that does not wait for the default stream.
func (c *Context) NewStream() (*Stream, error) {
	s := &Stream{object{context: c}}
	if err := c.do("cuStreamCreate", &s.handle, streamNonBlocking); err != nil {
		return nil, err
	}
	return s, nil
}

// Upload copies src to the start of dst. The caller keeps src unchanged until the copy is done. The driver may
// read it after Upload returns, so it should lie outside Go's heap, and be pinned.
func (s *Stream) Upload(dst Buffer, src []byte) error {
	const call = "cuMemcpyHtoDAsync"
	address, err := s.span(call, dst, len(src))
	if err != nil || len(src) == 0 {
		return err
	}
	return s.context.do(call, address, src, len(src), s.handle)
}

// Download fills dst from the start of src. What Upload asks of its host memory holds for dst.
func (s *Stream) Download(dst []byte, src Buffer) error {
	const call = "cuMemcpyDtoHAsync"
	address, err := s.span(call, src, len(dst))
	if err != nil || len(dst) == 0 {
		return err
	}
	return s.context.do(call, dst, address, len(dst), s.handle)
}

// Zero clears a buffer.
func (s *Stream) Zero(b Buffer) error {
	const call = "cuMemsetD8Async"
	address, err := s.context.address(call, b)
	if err != nil || b.length == 0 {
		return err
	}
	return s.context.do(call, address, 0, b.length, s.handle)
}

func (s *Stream) span(call string, b Buffer, bytes int) (uint64, error) {
	if bytes > b.length {
		return 0, refuse(ErrInvalidValue, call, "a copy of %d bytes and a buffer of %d", bytes, b.length)
	}
	return s.context.address(call, b)
}

// Dim is the size of a grid or a block. 0 means 1.
type Dim struct{ X, Y, Z int }

func (d Dim) valid() bool { return fitsInt32(d.X) && fitsInt32(d.Y) && fitsInt32(d.Z) }

// fitsInt32 guards arguments of which the driver would silently read only the lower half.
func fitsInt32(n int) bool { return n >= 0 && n <= math.MaxInt32 }

// Launch runs a kernel. Each argument is a Buffer, int32, uint32, int64, float32 or float64, and together they
// must match the kernel's parameters: the driver cannot check that.
func (s *Stream) Launch(f *Function, grid, block Dim, sharedBytes int, args ...any) error {
	const call = "cuLaunchKernel"
	if err := s.context.owns(call, f.object); err != nil {
		return err
	}
	if !grid.valid() || !block.valid() || !fitsInt32(sharedBytes) {
		return refuse(ErrInvalidValue, call, "kernel %s with grid %v, block %v and %d shared bytes",
			f.name, grid, block, sharedBytes)
	}
	parameters := make([]any, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case Buffer:
			address, err := s.context.address(call, arg)
			if err != nil {
				return err
			}
			parameters[i] = &address
		case int32:
			parameters[i] = &arg
		case uint32:
			parameters[i] = &arg
		case int64:
			parameters[i] = &arg
		case float32:
			parameters[i] = &arg
		case float64:
			parameters[i] = &arg
		default:
			return refuse(ErrInvalidValue, call, "argument %d of kernel %s has the type %T", i, f.name, arg)
		}
	}
	return f.named(s.context.do(call, f.handle,
		max(grid.X, 1), max(grid.Y, 1), max(grid.Z, 1), max(block.X, 1), max(block.Y, 1), max(block.Z, 1),
		sharedBytes, s.handle, parameters, nil))
}

// Record makes the event stand for the stream's work so far.
func (s *Stream) Record(e *Event) error {
	const call = "cuEventRecord"
	if err := s.context.owns(call, e.object); err != nil {
		return err
	}
	return s.context.do(call, e.handle, s.handle)
}

// WaitFor holds back the stream's later work until what the event now stands for is done.
func (s *Stream) WaitFor(e *Event) error {
	const call = "cuStreamWaitEvent"
	if err := s.context.owns(call, e.object); err != nil {
		return err
	}
	return s.context.do(call, s.handle, e.handle, 0)
}

// Synchronize waits for the stream's work.
func (s *Stream) Synchronize() error { return s.context.do("cuStreamSynchronize", s.handle) }

// Event is a point in a stream's work.
type Event struct{ object }

// NewEvent creates an event whose waits sleep. Since needs timing, which makes recording slower.
func (c *Context) NewEvent(timing bool) (*Event, error) {
	e, flags := &Event{object{context: c}}, eventBlockingSync
	if !timing {
		flags |= eventDisableTiming
	}
	if err := c.do("cuEventCreate", &e.handle, flags); err != nil {
		return nil, err
	}
	return e, nil
}

// Synchronize waits for the work that the event stands for.
func (e *Event) Synchronize() error { return e.context.do("cuEventSynchronize", e.handle) }

// Since is the device's time from start to the event. Both must be done.
func (e *Event) Since(start *Event) (time.Duration, error) {
	const call = "cuEventElapsedTime"
	if err := e.context.owns(call, start.object); err != nil {
		return 0, err
	}
	var milliseconds float32
	err := e.context.do(call, &milliseconds, start.handle, e.handle)
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}
