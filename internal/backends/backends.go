// Package backends opens the devices that a worker runs on. Only a worker may open the CUDA one during a run.
package backends

import (
	"fmt"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels/device"
)

// The largest relative error, against the float64 reference, that each backend may make.
const (
	CPUTolerance  = 1e-5 // float32 throughout
	CUDATolerance = 1e-3 // each operand is rounded to fp16, by at most 2^-11
)

// Opener returns the opener for one process. load is cuda.Open, or gives a stand-in.
func Opener(load func() (*cuda.Driver, error)) worker.Opener {
	shared := &process{}
	return func(setup worker.Setup, memory []byte) (worker.Device, error) {
		var d worker.Device = &processor{process: shared, threads: setup.Threads, portable: setup.Portable}
		tolerance := CPUTolerance
		if setup.Backend == "cuda" {
			driver, err := load()
			if err != nil {
				return nil, device.Classify(err)
			}
			if setup.Census {
				cards, err := driver.DeviceCount()
				return worker.Census{Cards: cards}, device.Classify(err)
			}
			o := device.Options{Device: setup.Device, Portable: setup.Portable, Memory: memory}
			if d, err = device.OpenCard(driver, o); err != nil {
				return nil, err
			}
			tolerance = CUDATolerance
		}
		if err := SelfTest(d, setup.Plan, tolerance); err != nil {
			_ = d.Close() // the first error is the cause
			return nil, fmt.Errorf("in the self-test: %w", err)
		}
		return d, nil
	}
}
