package cuda

import (
	"errors"
	"fmt"
)

// ErrNoDriver is wrapped by the error from Open when the driver's library cannot be loaded.
var ErrNoDriver = errors.New("no usable NVIDIA driver")

// Result is a CUresult. errors.Is(err, ErrOutOfMemory) tests the code of an *Error.
type Result int32

// The common results.
const (
	Success                  Result = 0
	ErrInvalidValue          Result = 1
	ErrOutOfMemory           Result = 2
	ErrNotInitialized        Result = 3
	ErrStubLibrary           Result = 34
	ErrDeviceUnavailable     Result = 46
	ErrNoDevice              Result = 100
	ErrInvalidDevice         Result = 101
	ErrInvalidImage          Result = 200
	ErrInvalidContext        Result = 201
	ErrNoBinaryForGPU        Result = 209
	ErrECCUncorrectable      Result = 214
	ErrInvalidPTX            Result = 218
	ErrJITCompilerNotFound   Result = 221
	ErrUnsupportedPTXVersion Result = 222
	ErrInvalidHandle         Result = 400
	ErrNotFound              Result = 500
	ErrNotReady              Result = 600
	ErrIllegalAddress        Result = 700
	ErrLaunchOutOfResources  Result = 701
	ErrLaunchTimeout         Result = 702
	ErrContextIsDestroyed    Result = 709
	ErrAssert                Result = 710
	ErrIllegalInstruction    Result = 715
	ErrMisalignedAddress     Result = 716
	ErrLaunchFailed          Result = 719
	ErrNotSupported          Result = 801
	ErrSystemDriverMismatch  Result = 803
	ErrUnknown               Result = 999
)

// Error is the result's name.
func (r Result) Error() string { return r.String() }

// Error is a call that failed in the driver, or that was refused before it got there.
type Error struct {
	Code  Result
	Call  string // the driver's function, as cuda.h documents it
	Log   string // the JIT compiler's, or the reason for a refusal
	Bytes int64  // wanted, for allocations
}

// Error gives the call, the result's name and number, and any detail.
func (e *Error) Error() string {
	text := fmt.Sprintf("%s: %s (%d)", e.Call, e.Code, int32(e.Code))
	if e.Bytes != 0 {
		text += fmt.Sprintf(", wanting %d bytes", e.Bytes)
	}
	if e.Log != "" {
		text += ": " + e.Log
	}
	return text
}

// Unwrap is the code.
func (e *Error) Unwrap() error { return e.Code }

func refuse(code Result, call, format string, args ...any) error {
	return &Error{Code: code, Call: call, Log: fmt.Sprintf(format, args...)}
}

// detail adds to an error from the driver what only the caller knows.
func detail(err error, bytes int, log string) error {
	if e, ok := errors.AsType[*Error](err); ok && e.Log == "" {
		e.Bytes, e.Log = int64(bytes), log
	}
	return err
}
