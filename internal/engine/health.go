package engine

import (
	"context"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/internal/monitor"
)

// settled is how many looks in a row, a second apart, must find a change of health. It outlasts a run's start.
const settled = 3

// recordHealth puts changes of health in the ledger. Zeros from the stations are good samples there, so without
// this the morning's report would not show that the night was bad.
func (l *Live) recordHealth(ctx context.Context) {
	failing, looks := false, 0
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		status := l.ledger.monitor.Status()
		if looks++; (status.Verdict == monitor.Failing) == failing {
			looks = 0
		}
		if looks < settled {
			continue
		}
		if failing, looks = !failing, 0; failing {
			l.note(zap.WarnLevel, "unhealthy", strings.Join(status.Reasons, " "))
		} else {
			l.note(zap.InfoLevel, "healthy", "the output is good again")
		}
	}
}
