package device_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/kernels/device"
)

func TestEveryResultHasTheClassOfItsRemedy(t *testing.T) {
	want := map[cuda.Result]kernels.Class{} // any other code, known or not, costs the process
	for class, codes := range map[kernels.Class][]cuda.Result{
		kernels.ClassProcess: {214, 220, 226, 810, 911, 999},
		// cuda.h calls 701 and 720 a lack of resources, but no batch size cures them and other kernels may.
		kernels.ClassKernel:   {700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 701, 720},
		kernels.ClassResource: {2, 46, 802},
		kernels.ClassContext:  {3, 4, 201, 400, 709},
		kernels.ClassInstallation: {34, 35, 36, 100, 101, 102, 200, 209, 218, 221, 222, 223, 300, 301, 302, 303, 500,
			800, 801, 803, 804},
	} {
		for _, code := range codes {
			want[code] = class
		}
	}
	for code := cuda.Result(1); code < 1100; code++ {
		cause := &cuda.Error{Code: code, Call: "cuCall"}
		f := kernels.AsFault(device.Classify(fmt.Errorf("wrapped: %w", cause)))
		if f.Class != want[code] || f.Code != int(code) || f.Name != code.String() || f.Call != "cuCall" {
			t.Errorf("%d gives %+v, want class %d", code, *f, want[code])
		}
		if f.Class == kernels.ClassInstallation && !strings.Contains(f.Message, cause.Error()+": ") {
			t.Errorf("%d has no remedy: %s", code, f.Message)
		}
	}
}
