package monitor

import (
	"fmt"
	"math"
	"strings"
	"time"
)

const (
	leastPatience = 5 * time.Second // longer than a worker's replacement
	lagWarning    = 10 * time.Second
	namesListed   = 5
)

// patience is how long something that is due once a period may stay away.
func (m *Monitor) patience(period time.Duration) time.Duration { return max(leastPatience, 3*period) }

// lastOutput is when a block was last done with weight, leaving out those since the power went.
func (m *Monitor) lastOutput() time.Time {
	last := m.lastGood
	for _, c := range []powerCheck{m.visibilities, m.beams} {
		if (c.found == zero || c.found == broken) && c.present.Before(last) {
			last = c.present
		}
	}
	return last
}

// judge fills in the verdict. The caller holds the lock.
func (m *Monitor) judge(s *Status, now time.Time) {
	s.Reasons, s.Warnings = m.reasons(s, now), m.warnings(s, now)
	s.Healthy = len(s.Reasons) == 0
	switch {
	case !s.Healthy && len(s.Reasons) == 1 && m.lastGood.IsZero() && !s.Begun:
		s.Verdict = Waiting
	case !s.Healthy:
		s.Verdict = Failing
	case len(s.Warnings) > 0:
		s.Verdict = Degraded
	default:
		s.Verdict = Good
	}
}

func (m *Monitor) reasons(s *Status, now time.Time) []string {
	reasons := []string{}
	say := func(format string, args ...any) { reasons = append(reasons, fmt.Sprintf(format, args...)) }
	switch {
	case m.lastGood.IsZero() && !s.Begun:
		say("No data has arrived in the %v since the run started.", since(m.started, now))
	case m.lastGood.IsZero():
		say("Data has arrived, but no block has given good output yet.")
	case now.Sub(m.lastGood) > m.patience(m.step):
		say("No block has given good output for %v.", since(m.lastGood, now))
	case m.sampler != nil && now.Sub(m.firstGood) > m.patience(m.integration) &&
		now.Sub(m.visibilities.looked) > m.patience(m.integration):
		say("Blocks are processed, but no integration has finished in the last %v.", m.patience(m.integration))
	}
	check := func(product string, c powerCheck, whole bool, period time.Duration) {
		// Zeros in a part of the band count only once no other part has shown power for a while.
		if c.found == zero && (whole || now.Sub(c.present) > m.patience(period)) {
			say("The power in the %s is all zeros: the stations may be sending empty packets.", product)
		} else if c.found == broken {
			say("The %s hold values that are not finite: check the gains and the backend.", product)
		}
	}
	if m.sampler != nil {
		check("visibilities", m.visibilities, m.sampler.perLook == len(m.sampler.subbands), m.integration)
	}
	check("beams", m.beams, false, m.step)

	explained := false
	for _, sink := range s.Sinks {
		if sink.Failure != "" {
			say("The output %q is failing: %q.", sink.Name, clip(sink.Failure))
			explained = true
		}
	}
	// A disk that is merely slow reports no failure, and loses data all the same.
	if l := m.lastLoss; !explained && now.Sub(l.Time) <= m.patience(max(m.step, m.integration)) {
		say("The output %q lost data %v ago: %q.", l.Output, since(l.Time, now), l.Message)
	}
	return reasons
}

func (m *Monitor) warnings(s *Status, now time.Time) []string {
	warnings := []string{}
	say := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	var losing, silent []string
	for i, station := range s.Stations {
		if station.Losing != "" {
			losing = append(losing, fmt.Sprintf("%q (%s)", station.Name, station.Losing))
		}
		if m.stations[i].power == zero {
			silent = append(silent, fmt.Sprintf("%q", station.Name))
		}
	}
	if len(losing) > 0 {
		say("Samples are being lost at %d of %d stations: %s.", len(losing), len(s.Stations), firstFew(losing))
	}
	if len(silent) > 0 {
		say("The power is zero at %d of %d stations: %s.", len(silent), len(s.Stations), firstFew(silent))
	}
	if s.RingDepth > 0 && 4*s.RingHeld > 3*s.RingDepth {
		say("The ring holds %d of %d steps: input is lost once it is full.", s.RingHeld, s.RingDepth)
	}
	for _, sink := range s.Sinks {
		if sink.Capacity > 0 && 4*sink.Queued > 3*sink.Capacity {
			say("The queue of the output %q is nearly full: its disk may be too slow.", sink.Name)
		}
	}
	if len(s.Capped) > 0 {
		c := s.Capped[0]
		say("Receive buffers are capped at %d bytes: run sysctl -w net.core.rmem_max=%d before the next run.",
			c.GrantedBytes, c.WantedBytes)
	}
	if lag := math.Abs(s.LagSeconds); s.Begun && lag > (lagWarning+2*m.step).Seconds() {
		side := "behind"
		if s.LagSeconds < 0 {
			side = "ahead of"
		}
		say("Data time is %.0f s %s the wall clock: unless a recording is being sent, check the clocks.", lag, side)
	}
	if n := len(m.faults); n > 0 && now.Sub(m.faults[n-1].Time) < time.Minute {
		say("The backend failed %v ago, with %q.", since(m.faults[n-1].Time, now), m.faults[n-1].Name)
	}
	var aside []string
	for _, card := range s.Cards {
		if card.Aside {
			aside = append(aside, card.Name)
		}
	}
	if len(aside) > 0 {
		say("The run has set aside %d of its %d cards: %s.", len(aside), len(s.Cards), firstFew(aside))
	}
	if m.lastBackend != m.firstBackend {
		say("The run began on the backend %q, and has fallen back to %q.", m.firstBackend, m.lastBackend)
	}
	if !s.NATSConnected {
		say("NATS is not connected: commands cannot reach the run.")
	}
	if m.sampler == nil && !m.lastGood.IsZero() && m.beams.found == unseen {
		say("The power of the beams has not been checked.")
	}
	return warnings
}

func since(then, now time.Time) time.Duration { return now.Sub(then).Round(time.Second) }

func firstFew(names []string) string {
	if len(names) <= namesListed {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:namesListed], ", "), len(names)-namesListed)
}
