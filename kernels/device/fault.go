package device

import (
	"errors"
	"fmt"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
)

// Classify turns an error of the cuda package into a *kernels.Fault, and leaves nil and faults as they are.
func Classify(err error) error {
	var fault *kernels.Fault
	var driver *cuda.Error
	switch {
	case err == nil || errors.As(err, &fault):
		return err
	case errors.Is(err, cuda.ErrNoDriver):
		return unusable("NO_DRIVER", "%v: install NVIDIA's driver (550 or newer), or use --backend cpu", err)
	case !errors.As(err, &driver):
		return kernels.AsFault(err)
	}
	class, remedy := diagnose(driver.Code)
	fault = &kernels.Fault{Class: class, Code: int(driver.Code), Name: driver.Code.String(), Call: driver.Call,
		Message: err.Error()}
	if remedy != "" {
		fault.Message += ": " + remedy
	}
	return fault
}

// diagnose follows what cuda.h says of each code. One that it calls fatal to the process, and one that we do not
// know or never expect, costs the process: that remedy always works.
func diagnose(code cuda.Result) (class kernels.Class, remedy string) {
	switch code {
	case 700, 702, 710, 714, 715, 716, 717, 718, 719, 721: // a kernel did something wrong
		return kernels.ClassKernel, ""
	case 701, 720: // a launch is too large for the card, and no batch size changes that
		return kernels.ClassKernel, "the card has too few registers or too little shared memory for this kernel"
	case 214, 220, 226:
		return kernels.ClassProcess, "the hardware reported an error; if it recurs, look for Xid lines in the kernel's log"
	case 2:
		return kernels.ClassResource, "free memory on the card (nvidia-smi lists its users), or shorten block_duration"
	case 46:
		return kernels.ClassResource, "the card is busy, or in exclusive mode and held by another process"
	case 802:
		return kernels.ClassResource, "the system is not ready; check that nvidia-fabricmanager runs"
	case 3, 4, 201, 400, 709:
		return kernels.ClassContext, ""
	case 34:
		return kernels.ClassInstallation, "libcuda.so.1 is the toolkit's stub; take it off the library path"
	case 35, 36, 222:
		return kernels.ClassInstallation, "the driver is too old; install version 550 or newer"
	case 100, 101:
		return kernels.ClassInstallation, "the driver shows no such card; check nvidia-smi and CUDA_VISIBLE_DEVICES"
	case 200, 209, 218, 300, 301, 302, 303, 500:
		return kernels.ClassInstallation, "the driver cannot load the kernels for this card; update it, or use --backend cpu"
	case 221, 223:
		return kernels.ClassInstallation, "the driver's PTX compiler is absent or turned off; " +
			"install libnvidia-ptxjitcompiler and unset CUDA_DISABLE_PTX_JIT"
	case 102, 800, 801:
		return kernels.ClassInstallation, "this card or user is not allowed to do that; " +
			"check the licence and the permissions of /dev/nvidia*"
	case 803, 804:
		return kernels.ClassInstallation, "the driver's library and kernel module differ; reboot, or reinstall the driver"
	default:
		return kernels.ClassProcess, ""
	}
}

func unusable(name, format string, args ...any) error {
	return &kernels.Fault{Class: kernels.ClassInstallation, Name: name, Message: fmt.Sprintf(format, args...)}
}

// inKernel names the kernel, or kernels, that an error came from, unless it names one already.
func inKernel(name string, err error) error {
	if err == nil {
		return nil
	}
	fault := kernels.AsFault(Classify(err))
	if fault.Kernel == "" {
		fault.Kernel, fault.Message = name, "kernel "+name+": "+fault.Message
	}
	return fault
}
