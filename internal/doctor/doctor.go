// Package doctor finds out whether this machine can observe, and what a person must change if not.
package doctor

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/backends"
	"github.com/skyledger/skyledger/internal/shm"
	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/kernels/device"
	"github.com/skyledger/skyledger/ptx"
)

// Report is what was found. Each Problem is nil where all is well.
type Report struct {
	OK     bool   `json:"ok"` // the CPU works, and so does every card
	Host   Host   `json:"host"`
	Driver Driver `json:"driver"`
	Cards  []Card `json:"cards"`

	Devices []int `json:"devices"` // the usable cards, as the config key takes them
}

// Problem is a failure. Its message ends with the remedy.
type Problem struct {
	Code    int    `json:"code"`
	Name    string `json:"name"`
	Message string `json:"message"`
}

// Host is the machine, with the self-test of the CPU backend.
type Host struct {
	Threads        int      `json:"threads"`
	AvailableBytes int64    `json:"available_bytes"`
	Problem        *Problem `json:"problem"`
}

// Driver is NVIDIA's driver.
type Driver struct {
	CUDA    string   `json:"cuda_version"`
	Problem *Problem `json:"problem"`
}

// Card is one GPU. It is usable if one variant of the kernels passes.
type Card struct {
	Number      int       `json:"number"`
	Name        string    `json:"name"`
	Capability  string    `json:"compute_capability"`
	Exclusive   bool      `json:"exclusive"`
	MemoryBytes int64     `json:"memory_bytes"`
	FreeBytes   int64     `json:"free_bytes"`
	Usable      bool      `json:"usable"`
	Problem     *Problem  `json:"problem"`
	Variants    []Variant `json:"variants"`
}

// Variant is one set of kernels, loaded and tested.
type Variant struct {
	Name    string   `json:"name"`
	Kernels []Kernel `json:"kernels"`
	Problem *Problem `json:"problem"`
}

// Kernel is device.KernelResources, with names for JSON.
type Kernel struct {
	Name        string `json:"name"`
	Threads     int    `json:"threads"`
	Registers   int    `json:"registers"`
	StackBytes  int    `json:"stack_bytes"`
	SharedBytes int    `json:"shared_bytes"`
}

// Examine tests the CPU and every card, in this process. load is cuda.Open, or gives a stand-in.
func Examine(load func() (*cuda.Driver, error)) *Report {
	r := &Report{Host: Host{Threads: runtime.GOMAXPROCS(0)}, Cards: []Card{}, Devices: []int{}}
	r.Host.Problem = problem(r.Host.examine(load))
	e := &examiner{}
	count, err := e.open(load, &r.Driver)
	r.Driver.Problem = problem(err)
	r.OK = r.Host.Problem == nil && (err == nil || meansNoCard(err))
	for number := range count {
		card := e.card(number)
		r.Cards, r.OK = append(r.Cards, card), r.OK && card.Usable
		if card.Usable {
			r.Devices = append(r.Devices, card.Number)
		}
	}
	return r
}

func meansNoCard(err error) bool {
	return errors.Is(err, cuda.ErrNoDriver) || errors.Is(err, cuda.ErrStubLibrary) || errors.Is(err, cuda.ErrNoDevice)
}

// testPlan has what the self-test takes from a plan: the default filter bank, and all of LOFAR's stations.
func testPlan() *kernels.Plan {
	return &kernels.Plan{Stations: 76, Format: kernels.Format{Bits: 8, Pols: 2, FrameSamples: 16},
		Correlator: kernels.FilterBank{Channels: 64, Taps: 16}}
}

func (h *Host) examine(load func() (*cuda.Driver, error)) (err error) {
	if h.AvailableBytes, err = shm.Available(os.DirFS("/")); err != nil {
		return fmt.Errorf("%w: mount /proc", err)
	}
	d, err := backends.Opener(load)(worker.Setup{Plan: testPlan(), Backend: "cpu"}, nil)
	if err != nil {
		return err
	}
	return d.Close()
}

type examiner struct {
	driver   *cuda.Driver
	poisoned bool // a kernel has faulted, and the driver refuses this process
}

func (e *examiner) open(load func() (*cuda.Driver, error), d *Driver) (cards int, err error) {
	if e.driver, err = load(); err != nil {
		return 0, err
	}
	version, err := e.driver.Version()
	if err != nil {
		return 0, err
	}
	d.CUDA = fmt.Sprintf("%d.%d", version/1000, version%1000/10)
	return e.driver.DeviceCount()
}

func (e *examiner) card(number int) Card {
	d, err := e.driver.Device(number)
	c := Card{Number: d.Ordinal, Name: d.Name, Capability: fmt.Sprintf("%d.%d", d.Major, d.Minor),
		Exclusive: d.Exclusive, MemoryBytes: d.MemoryBytes, Variants: []Variant{}}
	if e.poisoned {
		c.Problem = notTested("examine this card alone, with CUDA_VISIBLE_DEVICES")
		return c
	}
	if c.Problem = problem(err); err != nil {
		return c
	}
	context, err := e.driver.NewContext(d)
	if err == nil {
		c.FreeBytes, _, err = context.MemoryInfo()
		err = errors.Join(err, context.Close())
	}
	variants := ptx.For(d.Major, d.Minor)
	if len(variants) == 0 {
		_, err = device.OpenCard(e.driver, device.Options{Device: d.Ordinal}) // says why it cannot
	}
	if c.Problem = problem(err); err != nil {
		return c
	}
	// The portable kernels go first, so that a fault in the tuned ones does not hide that the card is usable.
	c.Variants = append(c.Variants, e.variant(d, variants[len(variants)-1].Name, true))
	if len(variants) > 1 {
		c.Variants = append(c.Variants, e.variant(d, variants[0].Name, false))
	}
	for _, v := range c.Variants {
		c.Usable = c.Usable || v.Problem == nil
	}
	return c
}

func (e *examiner) variant(d cuda.Device, name string, portable bool) Variant {
	v := Variant{Name: name, Kernels: []Kernel{}}
	if e.poisoned {
		v.Problem = notTested("mend that first")
		return v
	}
	card, err := device.OpenCard(e.driver, device.Options{Device: d.Ordinal, Portable: portable})
	if err == nil {
		for _, k := range card.Resources() {
			v.Kernels = append(v.Kernels, Kernel(k))
		}
		err = backends.SelfTest(card, testPlan(), backends.CUDATolerance)
		closeErr := card.Close()
		e.poisoned = closeErr != nil // such a fault comes back from every call
		if err == nil {
			err = closeErr
		}
	}
	v.Problem = problem(err)
	return v
}

func notTested(remedy string) *Problem {
	return &Problem{Name: "NOT_TESTED", Message: "after the fault above, the driver refuses this process: " + remedy}
}

// problem adds a remedy to the faults that have none of their own, because a run recovers from them by itself.
func problem(err error) *Problem {
	if err == nil {
		return nil
	}
	fault := kernels.AsFault(device.Classify(err))
	p := &Problem{Code: fault.Code, Name: fault.Name, Message: fault.Message}
	if fault.Class != kernels.ClassInstallation && fault.Class != kernels.ClassResource {
		p.Message += ". If this recurs, look for hardware errors in the kernel's log (dmesg; a card's are Xid lines); " +
			"if there are none, report a bug with this output"
	}
	return p
}
