package device

import (
	"fmt"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
)

// These mirror drill.cu.
const (
	drillKernel = "drill"

	drillIllegalAddress int32 = 0
	drillTrap           int32 = 1
	drillHang           int32 = 2
)

// Drill causes a real fault. One that a kernel causes surfaces in a later call, as any such fault does.
func (c *Card) Drill(kind kernels.Drill) error {
	one := cuda.Dim{X: 1}
	switch kind {
	case kernels.DrillOutOfMemory:
		_, err := c.context.Alloc(1 << 46)
		return Classify(err)
	case kernels.DrillInvalidHandle:
		_, err := c.events.computed[0].Since(c.events.computed[1]) // the driver refuses events that keep no time
		return Classify(err)
	case kernels.DrillIllegalAddress:
		const unmapped = int64(1) << 12
		return c.launch(c.kernels[drillKernel], one, 0, drillIllegalAddress, unmapped)
	case kernels.DrillTrap:
		return c.launch(c.kernels[drillKernel], one, 0, drillTrap, int64(0))
	case kernels.DrillHang:
		return c.launch(c.kernels[drillKernel], one, 0, drillHang, kernels.HangDuration.Nanoseconds())
	default:
		return fmt.Errorf("a card cannot cause the fault %q", kind)
	}
}
