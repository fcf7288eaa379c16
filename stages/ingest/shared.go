package ingest

import "time"

// Sharing ties a live input to others that take other lanes of the same observation, so that all number their time
// steps alike. Run calls its functions often, and they must not wait.
type Sharing struct {
	// Start is given the time of the first packet, and returns the observation's start, or zero while that is not
	// agreed. It is not called if the options have a start.
	Start func(first time.Time) time.Time
	// End is the time at which the observation is to stop, or zero.
	End func() time.Time
	// Succeeds says that another input had these lanes before. This one then starts with its first whole integration.
	Succeeds bool
}

// Share must come before Run, if at all.
func (l *Live) Share(s Sharing) { l.shared, l.planned = &s, l.length }

// agreed gives the sample index at which to begin. Until that is known, it is this input's first.
func (l *Live) agreed(first int64) (origin int64, known bool) {
	if l.shared == nil || !l.options.Start.IsZero() {
		return first, true
	}
	rate := l.observation.Rate
	start := l.shared.Start(rate.Time(first))
	if start.IsZero() {
		return first, false
	}
	return rate.Index(start), true
}

// succeed passes over the integrations that need samples from before an index.
func (l *Live) succeed(first int64) {
	if l.shared == nil || !l.shared.Succeeds || first <= l.origin {
		return
	}
	timeline := l.observation.Timeline
	history := -needed(l.observation, span{0, timeline.MaxStepSamples()}).from
	l.next = ceilDiv(first-l.origin+history, timeline.IntegrationSamples()) * timeline.IntegrationSteps
}

// followEnd moves the observation's end to the agreed one, though not into what is sealed.
func (l *Live) followEnd() {
	if l.shared == nil || !l.begun || l.ending {
		return
	}
	if end := l.shared.End(); !end.IsZero() {
		l.length = min(l.planned, max(l.observation.Rate.Index(end)-l.origin, l.observation.Timeline.First(l.next)))
	}
}

// holdOrigin tells of clocks that have jumped back. A new origin would differ from node to node, so the packets are
// dropped until they have passed what is sealed.
func (l *Live) holdOrigin(due, first int64) {
	rate := l.observation.Rate
	l.heldUntil = l.final
	l.report(eventClockJump, -1, "the stations' clocks jump back from about %s to %s, or the senders had paused: "+
		"nodes that share an observation drop the packets until they are past %s", stamp(rate, due),
		stamp(rate, first), stamp(rate, l.origin+l.step(l.next).from))
}
