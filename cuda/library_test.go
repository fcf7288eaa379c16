package cuda

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/skyledger/skyledger/internal/testenv"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// toolkitFile finds the first match of any pattern in $SKYLEDGER_CUDA_HOME.
func toolkitFile(t *testing.T, patterns ...string) string {
	t.Helper()
	if home := os.Getenv("SKYLEDGER_CUDA_HOME"); home != "" {
		for _, pattern := range patterns {
			if found := must(filepath.Glob(filepath.Join(home, pattern))); len(found) > 0 {
				return found[0]
			}
		}
	}
	testenv.Lack(t, "judges", "SKYLEDGER_CUDA_HOME does not name a CUDA toolkit with "+patterns[0])
	return ""
}

func header(t *testing.T) string {
	t.Helper()
	return toolkitFile(t, "include/cuda.h", "targets/*/include/cuda.h")
}

func TestResultNamesAreThoseOfTheHeader(t *testing.T) {
	want := map[Result]string{}
	pattern := regexp.MustCompile(`(?m)^\s*(CUDA_SUCCESS|CUDA_ERROR_\w+)\s*=\s*(\d+)`)
	for _, match := range pattern.FindAllStringSubmatch(string(must(os.ReadFile(header(t)))), -1) {
		want[Result(must(strconv.Atoi(match[2])))] = match[1]
	}
	if !maps.Equal(resultNames, want) {
		t.Errorf("the table is\n%v\nand cuda.h has\n%v", resultNames, want)
	}
}

func TestAMissingLibraryIsErrNoDriver(t *testing.T) {
	if _, err := load(filepath.Join(t.TempDir(), "libcuda.so.1")); !errors.Is(err, ErrNoDriver) {
		t.Errorf("got %v", err)
	}
}

func TestEveryCallReachesALibraryBuiltFromTheHeader(t *testing.T) {
	include, path := filepath.Dir(header(t)), filepath.Join(t.TempDir(), "standin.so")
	compiler, err := exec.LookPath("gcc")
	if err != nil {
		compiler = toolkitFile(t, "bin/*-gcc")
	}
	build := exec.CommandContext(t.Context(), compiler,
		"-shared", "-fPIC", "-I", include, "-o", path, "testdata/standin.c")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	lib, unused := must(load(path)), maps.Clone(symbols)
	driver := must(New(func(name string, args ...any) Result {
		delete(unused, name)
		return lib.call(name, args...)
	}))
	device, resources, elapsed := roundTrip(t, driver)
	if want := (Device{0, "Stand-in", 8, 6, 84, 101376, 65536, 80 << 30, true}); device != want {
		t.Errorf("device %+v, want %+v", device, want)
	}
	if resources != (Resources{24, 8, 16, 1024}) || elapsed != 1500*time.Microsecond {
		t.Errorf("resources %+v, elapsed %v", resources, elapsed)
	}
	first, second := must(driver.NewContext(device)), must(driver.NewContext(device))
	check(errors.Join(first.Synchronize(), second.Close(), first.Close()))
	if len(unused) > 0 {
		t.Errorf("never called: %v", unused)
	}
}

func TestGPUReturnsCopiesAndKernelArguments(t *testing.T) {
	driver, err := Open()
	if err != nil {
		testenv.Lack(t, "gpu", "no GPU: "+err.Error())
	}
	device, resources, elapsed := roundTrip(t, driver)
	if device.Name == "" || resources.Registers == 0 || elapsed <= 0 {
		t.Errorf("device %+v, resources %+v, elapsed %v", device, resources, elapsed)
	}
}

// roundTrip uses the whole API, and checks what is the same on every device.
func roundTrip(t *testing.T, driver *Driver) (Device, Resources, time.Duration) {
	t.Helper()
	device := must(driver.Devices())[0]
	c := must(driver.NewContext(device))
	defer func() { check(c.Close()) }()
	free, total, err := c.MemoryInfo()
	if version := must(driver.Version()); err != nil || free <= 0 || free > total || version < 12000 {
		t.Errorf("version %d, %d of %d bytes free, %v", version, free, total, err)
	}
	var failure *Error
	_, err = c.Alloc(1 << 44)
	if !errors.As(err, &failure) || *failure != (Error{ErrOutOfMemory, "cuMemAlloc", "", 1 << 44}) {
		t.Errorf("a huge allocation gave %v", err)
	}
	_, err = c.LoadModule([]byte(".version 7.0\n.target sm_75\n.address_size 64\nnonsense\n"))
	if !errors.As(err, &failure) || failure.Code != ErrInvalidPTX || failure.Log == "" {
		t.Errorf("bad PTX gave %v", err)
	}
	module := must(c.LoadModule(must(os.ReadFile("testdata/echo.ptx"))))
	if _, err := module.Function("absent"); !errors.Is(err, ErrNotFound) {
		t.Errorf("an absent kernel gave %v", err)
	}

	host := must(syscall.Mmap(-1, 0, 4096, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE))
	t.Cleanup(func() { check(syscall.Munmap(host)) })
	in, out := host[:8], host[8:][:76]
	copy(in, "uploaded")
	echo, buffer := must(module.Function("echo")), must(c.Alloc(len(out)))
	work, download := must(c.NewStream()), must(c.NewStream())
	start, end, done := must(c.NewEvent(true)), must(c.NewEvent(true)), must(c.NewEvent(false))
	check(errors.Join(
		c.Pin(host), echo.AllowSharedBytes(50<<10), work.Record(start), work.Zero(buffer), work.Upload(buffer, in),
		work.Launch(echo, Dim{2, 3, 4}, Dim{X: 5, Z: 6}, 50<<10,
			buffer.Slice(16, 76), Buffer{}, int64(-1<<40), 2.5, int32(-7), uint32(1<<31), float32(0.75)),
		work.Record(end), download.WaitFor(end), download.Download(out, buffer), download.Record(done),
		done.Synchronize(), work.Synchronize(), c.Synchronize(), c.Unpin(host), c.Free(buffer),
	))
	want := slices.Concat(in, make([]byte, 8))
	for _, value := range []any{
		uint64(0), int64(-1 << 40), 2.5, int32(-7), uint32(1 << 31), float32(0.75), []int32{2, 3, 4, 5, 1, 6},
	} {
		want = must(binary.Append(want, binary.LittleEndian, value))
	}
	if !bytes.Equal(out, want) {
		t.Errorf("downloaded\n%x, want\n%x", out, want)
	}
	return device, must(echo.Resources()), must(end.Since(start))
}
