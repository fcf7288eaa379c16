package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/recording/timeguard"
	"github.com/skyledger/skyledger/internal/udp"
)

const (
	defaultLatency       = 500 * time.Millisecond
	defaultReceiveBuffer = 64e6
	maxReceiveBuffer     = 1<<30 - 1 // the kernel doubles it, in 32 bits

	// reaction is room in the ring for the time from a block's expiry until its frames are written again.
	reaction = 50 * time.Millisecond
)

var errNoTape = errors.New("only LOFAR packets can be recorded or dumped")

// LiveOptions describes a live input of LOFAR packets or VDIF.
type LiveOptions struct {
	Options

	Latency       time.Duration // that a block waits for absent packets, beyond the reorder window; 0: 0.5 s
	ReceiveBuffer int           // bytes in the kernel's queue for each source; 0: 64 MB
	Interface     string        // on which multicast groups are joined; empty: by the routing table
	RawDir        string        // in which the packets are recorded; empty: they are not

	Prelude *Prelude // that has described the sources, if they send VDIF
}

func (o LiveOptions) latency() time.Duration { return cmp.Or(o.Latency, defaultLatency) }

func (o LiveOptions) receiveBuffer() int { return cmp.Or(o.ReceiveBuffer, defaultReceiveBuffer) }

// patience is how long an absent packet is waited for.
func (o LiveOptions) patience() time.Duration { return o.latency() + o.ReorderWindow }

// reach is how far, in samples, a stamp can be from a clock and still be of that clock. No block spans more.
func (o LiveOptions) reach() int64 {
	step := span{0, o.Observation.Timeline.MaxStepSamples()}
	return needed(o.Observation, step).length() + o.Observation.Rate.Count(o.patience()) + 2*o.longestPacket()
}

// lifetime is how far the data may go past the first sample that a block needs before the block expires: it may
// wait for its deadline, and then for Depth steps.
func (o LiveOptions) lifetime() int64 {
	return o.reach() + int64(o.Depth)*o.Observation.Timeline.MaxStepSamples()
}

// liveFrames adds room for a running block to finish, and for the margin before a new track.
func (o LiveOptions) liveFrames() int {
	slack := o.Observation.Timeline.MaxStepSamples() + o.Observation.Rate.Count(reaction) + o.limits().Window
	return framesOver(o.Observation, o.lifetime()+slack) +
		2*timeguard.Lookahead*int(ceilDiv(o.longestPacket(), int64(o.Observation.Plan.Format.FrameSamples)))
}

// LiveRingBytes is the size of the shared memory that OpenLive wants.
func LiveRingBytes(o LiveOptions) int64 { return o.ringBytes(o.liveFrames()) }

// LiveHeapBytes estimates the rest of a live input's memory, with a dump in progress. The kernel's queues are not
// in it: each may take twice ReceiveBuffer, while capture is behind.
func LiveHeapBytes(o LiveOptions) int64 {
	plan := &o.Observation.Plan
	source := int64(o.liveFrames())*int64(unsafe.Sizeof(tag{})) + udp.BatchBytes +
		(timeguard.Lookahead+1)*udp.DatagramBytes + 2*tapeBytes
	if o.Prelude != nil {
		source += preludeBytes / int64(plan.Stations*len(plan.Lanes))
	}
	return source*int64(plan.Stations*len(plan.Lanes)) + int64(encoders())*encoderBytes*2
}

// clockMHz is that of the observation's rate, or 0 if no station has such a clock.
func (o LiveOptions) clockMHz() int {
	for _, clock := range []int{160, 200} {
		if lofar.Rate(clock).Hz() == o.Observation.Rate.Hz() {
			return clock
		}
	}
	return 0
}

func (o LiveOptions) validateLive(ringBytes int) error {
	if err := o.validate(ringBytes, func() int64 { return LiveRingBytes(o) }); err != nil {
		return err
	}
	switch f := o.Observation.Plan.Format; {
	case o.Prelude != nil && o.RawDir != "":
		return errNoTape
	case o.Prelude == nil && (o.clockMHz() == 0 || f != lofar.Format(f.Bits)):
		return fmt.Errorf("a live input must be LOFAR's, not %+v at %g samples a second", f, o.Observation.Rate.Hz())
	case o.Latency < 0:
		return fmt.Errorf("a latency of %v: it cannot be negative", o.Latency)
	case o.ReceiveBuffer < 0 || o.ReceiveBuffer > maxReceiveBuffer:
		return fmt.Errorf("a receive buffer of %d bytes: the limit is %d", o.ReceiveBuffer, maxReceiveBuffer)
	}
	return nil
}

func (o Options) stationName(station int) string {
	if station < len(o.Observation.Stations) {
		return fmt.Sprintf("station %q", o.Observation.Stations[station])
	}
	return fmt.Sprintf("station %d", station)
}
