package kernels

import (
	"errors"
	"time"
)

// Class says what it takes to recover from a fault. The backend classifies, and its caller decides.
type Class int

// The classes. The zero value is the safe one for a fault that nobody knows.
const (
	ClassProcess      Class = iota // only a new process works again
	ClassKernel                    // as ClassProcess, and other kernels may work where these do not
	ClassResource                  // a smaller batch, or a later try, may work
	ClassContext                   // a new context in the same process may work
	ClassInstallation              // a person has to change something
)

// Fault is a backend's error, in a form that can pass between processes.
type Fault struct {
	Class   Class
	Code    int    // the CUresult, or 0 where the driver gave none
	Name    string // such as CUDA_ERROR_ILLEGAL_ADDRESS
	Call    string // the driver call that reported it, which need not be the one that caused it
	Kernel  string // the kernel, or all those that may have been running
	Message string // the whole story, with the remedy if a person has one
}

func (f *Fault) Error() string { return f.Message }

// AsFault finds the fault in an error, or makes one of ClassProcess. Its message is the whole error's.
func AsFault(err error) *Fault {
	fault := Fault{Name: "BACKEND_ERROR"}
	if inner := (*Fault)(nil); errors.As(err, &inner) {
		fault = *inner
	}
	fault.Message = err.Error()
	return &fault
}

// Drill is a kind of fault that can be caused on purpose.
type Drill string

// The drills.
const (
	DrillOutOfMemory    Drill = "oom"
	DrillInvalidHandle  Drill = "invalid-handle"
	DrillIllegalAddress Drill = "illegal-address"
	DrillTrap           Drill = "trap"
	DrillHang           Drill = "hang"
	DrillCrash          Drill = "crash" // of the process, not of the card
)

// HangDuration is how long DrillHang lasts if nobody ends it.
const HangDuration = 4 * time.Second
