// Package cuda calls NVIDIA's driver API without cgo. It needs the driver at run time, and no toolkit.
//
// A context, and everything made from it, belongs to the goroutine that created it. Failures are of type *Error.
// A handle from a closed or another context is refused with ErrInvalidHandle before it reaches the driver.
package cuda

import (
	"bytes"
	"sync/atomic"
)

// Values from cuda.h.
const (
	deviceMaxRegisters    = 12
	deviceMultiprocessors = 16
	deviceComputeMode     = 20
	deviceMajor           = 75
	deviceMinor           = 76
	deviceMaxSharedOptIn  = 97
	computeModeExclusive  = 3

	contextBlockingSync = 4
	streamNonBlocking   = 1
	eventBlockingSync   = 1
	eventDisableTiming  = 2

	functionMaxThreads       = 0
	functionSharedBytes      = 1
	functionLocalBytes       = 3
	functionRegisters        = 4
	functionMaxDynamicShared = 8

	jitErrorLog      = 5
	jitErrorLogBytes = 6
)

// Call makes one call to a driver. The name is as cuda.h documents it, without a suffix such as _v2, and the
// arguments are in its order:
//
//	int                        a number, size, flag or CUdevice
//	uint64                     a handle or device address
//	*int32, *uint64, *float32  a result; also, with *uint32, *int64 and *float64, a kernel's argument
//	[]byte, []int32            host memory; a string ends with a zero
//	[]any                      an array of void*, each of these types
//	nil                        a null pointer
type Call func(name string, args ...any) Result

// Driver is an initialised driver. It is safe for concurrent use.
type Driver struct {
	call    Call
	current atomic.Pointer[Context] // known to be current on its thread
}

// Open loads and initialises the machine's driver.
func Open() (*Driver, error) {
	lib, err := load("libcuda.so.1")
	if err != nil {
		return nil, err
	}
	return New(lib.call)
}

// New initialises a driver whose every call goes to call, such as a fake for tests.
func New(call Call) (*Driver, error) {
	d := &Driver{call: call}
	if err := d.do("cuInit", 0); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *Driver) do(name string, args ...any) error {
	if code := d.call(name, args...); code != Success {
		return &Error{Code: code, Call: name}
	}
	return nil
}

// Version is the newest CUDA that the driver supports, such as 12040 for 12.4.
func (d *Driver) Version() (int, error) {
	var version int32
	err := d.do("cuDriverGetVersion", &version)
	return int(version), err
}

// Device describes a GPU.
type Device struct {
	Ordinal         int
	Name            string
	Major, Minor    int // compute capability
	Multiprocessors int
	MaxSharedBytes  int // of a block, after Function.AllowSharedBytes
	MaxRegisters    int // of a block
	MemoryBytes     int64
	Exclusive       bool // only one process at a time may have a context
}

// DeviceCount is the number of visible GPUs, broken ones included.
func (d *Driver) DeviceCount() (int, error) {
	var count int32
	err := d.do("cuDeviceGetCount", &count)
	return int(count), err
}

// Device describes one GPU, and asks nothing of the others.
func (d *Driver) Device(ordinal int) (Device, error) {
	device := Device{Ordinal: ordinal}
	err := d.describe(&device)
	return device, err
}

// Devices lists the visible GPUs. It fails if any of them is broken.
func (d *Driver) Devices() ([]Device, error) {
	count, err := d.DeviceCount()
	if err != nil {
		return nil, err
	}
	devices := make([]Device, count)
	for i := range devices {
		if devices[i], err = d.Device(i); err != nil {
			return nil, err
		}
	}
	return devices, nil
}

func (d *Driver) deviceHandle(ordinal int) (int, error) {
	var handle int32
	err := d.do("cuDeviceGet", &handle, ordinal)
	return int(handle), err
}

func (d *Driver) describe(device *Device) error {
	handle, err := d.deviceHandle(device.Ordinal)
	if err != nil {
		return err
	}
	name := make([]byte, 256)
	if err := d.do("cuDeviceGetName", name, len(name), handle); err != nil {
		return err
	}
	var memory uint64
	if err := d.do("cuDeviceTotalMem", &memory, handle); err != nil {
		return err
	}
	var mode int
	err = readAttributes(d.do, "cuDeviceGetAttribute", handle, []attribute{
		{deviceMajor, &device.Major},
		{deviceMinor, &device.Minor},
		{deviceMultiprocessors, &device.Multiprocessors},
		{deviceMaxSharedOptIn, &device.MaxSharedBytes},
		{deviceMaxRegisters, &device.MaxRegisters},
		{deviceComputeMode, &mode},
	})
	device.Name, device.MemoryBytes, device.Exclusive = goString(name), int64(memory), mode == computeModeExclusive
	return err
}

type attribute struct {
	id   int
	into *int
}

func readAttributes(do func(string, ...any) error, call string, owner any, attributes []attribute) error {
	for _, a := range attributes {
		var value int32
		if err := do(call, &value, a.id, owner); err != nil {
			return err
		}
		*a.into = int(value)
	}
	return nil
}

func goString(text []byte) string {
	text, _, _ = bytes.Cut(text, []byte{0})
	return string(bytes.TrimSpace(text))
}
