package doctor

import (
	"strings"
	"testing"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/backends"
	"github.com/skyledger/skyledger/internal/fakecuda"
	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels/device"
)

// deadFirstCard is a driver with two cards, of which card 0 has fallen off the bus.
func deadFirstCard() (*cuda.Driver, error) {
	fake := fakecuda.New(fakecuda.Options{})
	return cuda.New(func(name string, args ...any) cuda.Result {
		switch {
		case name == "cuDeviceGetCount":
			*args[0].(*int32) = 2
			return cuda.Success
		case name == "cuDeviceGet" && args[1] == 0:
			return cuda.ErrUnknown
		case name == "cuDeviceGet":
			return fake.Call(name, args[0], 0)
		}
		return fake.Call(name, args...)
	})
}

func TestADeadCardHidesNoOther(t *testing.T) {
	driver, err := deadFirstCard()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := device.OpenCard(driver, device.Options{}); err == nil {
		t.Error("the dead card opened")
	}
	card, err := device.OpenCard(driver, device.Options{Device: 1})
	if err != nil || card.Close() != nil {
		t.Errorf("the healthy card: %v", err)
	}
	census, err := backends.Opener(deadFirstCard)(worker.Setup{Backend: "cuda", Census: true}, nil)
	if err != nil || census != (worker.Census{Cards: 2}) {
		t.Errorf("the census is %+v, %v", census, err)
	}
	var text strings.Builder
	report := Examine(deadFirstCard)
	if err := report.WriteText(&text); err != nil || report.OK || !strings.Contains(text.String(), "Card 0: CUDA_ERROR_UNKNOWN") ||
		!strings.Contains(text.String(), "Card 1: Fake H100") {
		t.Errorf("%v:\n%s", err, &text)
	}
}
