package cuda

import (
	"errors"
	"slices"
	"testing"
)

// fake is a driver that notes its calls, and answers them all alike.
type fake struct {
	calls  []string
	answer Result
}

func (f *fake) call(name string, _ ...any) Result {
	f.calls = append(f.calls, name)
	return f.answer
}

// kit is a context with one of everything.
type kit struct {
	*Context
	buffer   Buffer
	module   *Module
	function *Function
	stream   *Stream
	event    *Event
}

func newKit(t *testing.T, d *Driver) kit {
	t.Helper()
	c := must(d.NewContext(Device{}))
	t.Cleanup(func() { check(c.Close()) })
	m := must(c.LoadModule(nil))
	return kit{c, must(c.Alloc(8)), m, must(m.Function("k")), must(c.NewStream()), must(c.NewEvent(true))}
}

func errorOf[T any](_ T, err error) error { return err }

// uses passes every kind of handle from other to every call of k that takes one.
func (k kit) uses(other kit) []error {
	return []error{
		k.stream.Upload(other.buffer, []byte{1}), k.stream.Download([]byte{1}, other.buffer),
		k.stream.Zero(other.buffer), k.stream.Launch(other.function, Dim{}, Dim{}, 0),
		k.stream.Launch(k.function, Dim{}, Dim{}, 0, other.buffer.Slice(1, 2)),
		k.stream.Record(other.event), k.stream.WaitFor(other.event), errorOf(k.event.Since(other.event)),
		k.Free(other.buffer),
	}
}

func (k kit) everything() []error {
	return append(k.uses(k),
		errorOf(k.Alloc(1)), k.Pin([]byte{1}), k.Unpin([]byte{1}), errorOf(k.LoadModule(nil)),
		errorOf(k.NewStream()), errorOf(k.NewEvent(false)), k.Synchronize(), errorOf(k.module.Function("k")),
		errorOf(k.function.Resources()), k.function.AllowSharedBytes(1), k.stream.Synchronize(), k.event.Synchronize())
}

func (f *fake) wantRefusals(t *testing.T, code Result, try func() []error) {
	t.Helper()
	f.calls = nil
	for i, err := range try() {
		if !errors.Is(err, code) {
			t.Errorf("call %d gave %v, want %v", i, err, code)
		}
	}
	if len(f.calls) > 0 {
		t.Errorf("the driver saw %v", f.calls)
	}
}

func TestStaleAndForeignHandlesNeverReachTheDriver(t *testing.T) {
	f := &fake{}
	d := must(New(f.call))
	old, fresh := newKit(t, d), newKit(t, d)
	f.wantRefusals(t, ErrInvalidHandle, func() []error { return fresh.uses(old) })
	check(old.Close())
	f.wantRefusals(t, ErrInvalidHandle, old.everything)
	check(fresh.Free(fresh.buffer))
	f.wantRefusals(t, ErrInvalidHandle, func() []error {
		return []error{fresh.Free(fresh.buffer), fresh.stream.Zero(fresh.buffer.Slice(0, 4))}
	})
}

func TestBadSizesAndArgumentsNeverReachTheDriver(t *testing.T) {
	f := &fake{}
	k := newKit(t, must(New(f.call)))
	f.wantRefusals(t, ErrInvalidValue, func() []error {
		return []error{
			errorOf(k.Alloc(-1)), k.Free(k.buffer.Slice(0, 4)), k.function.AllowSharedBytes(1 << 32),
			k.stream.Upload(k.buffer, make([]byte, 9)), k.stream.Download(make([]byte, 5), k.buffer.Slice(4, 8)),
			k.stream.Launch(k.function, Dim{X: 1 << 32}, Dim{}, 0), k.stream.Launch(k.function, Dim{}, Dim{Y: -1}, 0),
			k.stream.Launch(k.function, Dim{}, Dim{}, 0, 1),
		}
	})
}

func TestErrorsKeepTheCodeAndTheCall(t *testing.T) {
	f := &fake{}
	k := newKit(t, must(New(f.call)))
	f.calls, f.answer = nil, ErrIllegalAddress
	for i, err := range k.everything() {
		if e, ok := errors.AsType[*Error](err); !ok || e.Code != ErrIllegalAddress || e.Call != f.calls[i] {
			t.Errorf("%s gave %v", f.calls[i], err)
		}
	}
	const want = "cuLaunchKernel: CUDA_ERROR_ILLEGAL_ADDRESS (700): kernel k"
	if got := k.stream.Launch(k.function, Dim{}, Dim{}, 0).Error(); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	f.answer = Success
}

func TestCloseDestroysAFaultedContextOnce(t *testing.T) {
	f := &fake{}
	k := newKit(t, must(New(f.call)))
	check(k.Pin(make([]byte, 1)))
	f.calls, f.answer = nil, ErrLaunchFailed
	first, second := k.Close(), k.Close()
	want := []string{"cuCtxSynchronize", "cuMemHostUnregister", "cuCtxDestroy"}
	if !errors.Is(first, ErrLaunchFailed) || second != nil || !slices.Equal(f.calls, want) {
		t.Errorf("got %v, then %v, by %v", first, second, f.calls)
	}
}
