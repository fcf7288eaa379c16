package doctor

import (
	"strings"
	"testing"

	"github.com/skyledger/skyledger/cuda"
)

// idleCard is a driver with one exclusive card, whose kernels load and do nothing. Once the call named failing has
// been made, it and all others return code.
func idleCard(major int32, failing string, code cuda.Result) func() (*cuda.Driver, error) {
	attributes := map[string]map[int]int32{
		"cuDeviceGetAttribute": {12: 65536, 16: 132, 20: 3, 75: major, 97: 227 << 10},
		"cuFuncGetAttribute":   {0: 1024, 4: 37},
	}
	failed := false
	call := func(name string, args ...any) cuda.Result {
		if failed = failed || name == failing; failed {
			return code
		}
		for _, arg := range args {
			if result, ok := arg.(*uint64); ok {
				*result = 80 << 30 // as a size, a handle or an address
			}
		}
		switch name {
		case "cuDriverGetVersion":
			*args[0].(*int32) = 12040
		case "cuDeviceGetCount":
			*args[0].(*int32) = 1
		case "cuDeviceGetName":
			copy(args[0].([]byte), "Idle")
		case "cuDeviceGetAttribute", "cuFuncGetAttribute":
			*args[0].(*int32) = attributes[name][args[1].(int)]
		}
		return cuda.Success
	}
	return func() (*cuda.Driver, error) { return cuda.New(call) }
}

func TestEachFailureComesWithItsRemedy(t *testing.T) {
	for name, c := range map[string]struct {
		load func() (*cuda.Driver, error)
		ok   bool
		want []string
	}{
		"no driver": {func() (*cuda.Driver, error) { return nil, cuda.ErrNoDriver }, true,
			[]string{"CPU backend: self-test passed", "install NVIDIA's driver", "No GPU"}},
		"no card":      {idleCard(9, "cuInit", cuda.ErrNoDevice), true, []string{"CUDA_VISIBLE_DEVICES", "No GPU"}},
		"half updated": {idleCard(9, "cuInit", cuda.ErrSystemDriverMismatch), false, []string{"reboot"}},
		"old card":     {idleCard(6, "", 0), false, []string{"CARD_UNSUPPORTED", "use a newer card"}},
		"busy card":    {idleCard(9, "cuCtxCreate", cuda.ErrDeviceUnavailable), false, []string{"another process"}},
		"old driver": {idleCard(9, "cuModuleLoadDataEx", cuda.ErrUnsupportedPTXVersion), false,
			[]string{"the driver is too old"}},
		"faulting kernel": {idleCard(9, "cuLaunchKernel", cuda.ErrIllegalAddress), false,
			[]string{"sm75 kernels: CUDA_ERROR_ILLEGAL_ADDRESS", "Xid", "NOT_TESTED"}},
		"wrong answers": {idleCard(9, "", 0), false, []string{"CUDA 12.4", "Idle, compute capability 9.0, 80.0 GiB",
			"80.0 GiB free", "mode: exclusive", "37 registers", "sm75 kernels: SELF_TEST_FAILED", "report a bug"}},
	} {
		r := Examine(c.load)
		var text strings.Builder
		if err := r.WriteText(&text); err != nil || r.OK != c.ok {
			t.Errorf("%s: %v, and ok is %v:\n%s", name, err, r.OK, &text)
		}
		for _, want := range c.want {
			if !strings.Contains(text.String(), want) {
				t.Errorf("%s: no %q in\n%s", name, want, &text)
			}
		}
	}
}

func TestSeveralCardsComeWithTheirConfigKey(t *testing.T) {
	r := Report{Devices: []int{0, 2}, Cards: []Card{{Name: "A", Usable: true}, {Number: 1, Name: "B"},
		{Number: 2, Name: "A", Usable: true}}}
	for _, model := range []string{"A", "B"} {
		var text strings.Builder
		r.Cards[2].Name = model
		if err := r.WriteText(&text); err != nil || !strings.Contains(text.String(), "devices: [0, 2]") ||
			strings.Contains(text.String(), "different models") != (model == "B") {
			t.Errorf("%v: %s", err, &text)
		}
	}
}
