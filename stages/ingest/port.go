package ingest

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/vdif"
	"github.com/skyledger/skyledger/internal/recording/timeguard"
	"github.com/skyledger/skyledger/internal/udp"
)

// route leads a thread to one strand of a receiver's frames.
type route struct {
	receiver *receiver
	strand   uint8
	channels uint64
}

// takeOver gives each station's lane a receiver on the prelude's ports, and feeds it what has come so far.
func (l *Live) takeOver(memory []byte) {
	o, plan := l.options, &l.observation.Plan
	o.Prelude.end()
	l.opened = o.Prelude.opened
	granted := o.receiveBuffer()
	for station, lanes := range o.Strands {
		for lane, strands := range lanes {
			ring := newPackedRing(memory, o.liveFrames(), plan, lane, strands[0])
			if len(strands) > 1 {
				ring.movers[1] = newMover(plan.Format, strands[1])
			}
			memory = memory[o.laneBytes(o.liveFrames(), lane):]
			r := &receiver{limits: l.limits, latency: o.latency(), tracks: newTracks(ring, station, o)}
			r.limits.Packet = ring.packet
			r.guard, l.receivers = timeguard.New(r.limits), append(l.receivers, r)
			for i, strand := range slices.Backward(strands) {
				p := o.Prelude.ports[slices.IndexFunc(o.Prelude.ports, func(p *port) bool { return p.entry == strand.Set.Files[0] })]
				if p.routes == nil {
					p.routes, l.ports = make([][]route, len(p.entry.Threads)), append(l.ports, p)
					r.socket = p.socket // so that one receiver counts its drops
				}
				p.routes[strand.Thread] = append(p.routes[strand.Thread], route{r, uint8(i), strand.Channels})
				if !slices.Contains(p.receivers, r) {
					p.receivers = append(p.receivers, r)
				}
				url := udp.Scheme + p.socket.Address().String()
				r.reporter = newReporter(fmt.Sprintf("%s, lane %d at %s", o.stationName(station), lane, url), station, lane)
				r.stats = SourceStats{Station: station, Lane: lane, URL: url, BufferBytes: p.socket.BufferBytes()}
				granted = min(granted, p.socket.BufferBytes())
			}
		}
	}
	l.checkBuffers(granted)
	// If planning took longer than the ring holds, the observation starts later.
	room := l.observation.Rate.Duration(int64(o.Depth) * l.observation.Timeline.MaxStepSamples())
	for _, p := range l.ports {
		for _, e := range p.early {
			if e.at >= p.arrived-room {
				p.accept(e.datagram, e.at)
			}
		}
		p.early = nil
	}
}

// run is that of a receiver, for a port.
func (p *port) run(l *Live) {
	d := p.entry.Description
	frameTime := float64(d.Format.FrameSamples) / d.Rate.Hz() / float64(len(d.Threads)) * float64(time.Second)
	packets := 2 * p.socket.BufferBytes() / (2*d.PayloadBytes + mostOverhead) / 8
	pause := min(longestPause, time.Duration(float64(packets)*frameTime))
	drain(p, p.socket, udp.NewBatchOf(p.decoder.MaxDatagramBytes()+1), pause, l.options.latency(), l.opened, &l.stop)
}

func (p *port) handle(batch *udp.Batch, n int, err error, opened time.Time) {
	now := time.Now()
	at := now.Sub(opened)
	if r := p.receivers[0]; err != nil {
		r.locked(func() { r.report(eventReadError, "cannot receive: %v", err) })
	}
	if n > 0 {
		p.arrived = max(at-max(batch.Age(n-1, now), 0), p.drainedAt, p.arrived)
	}
	for i := range n {
		p.accept(batch.Datagram(i), p.arrived)
	}
	if n < udp.BatchDatagrams {
		for _, r := range p.receivers {
			r.locked(func() { r.lapse(at) })
		}
	}
}

func (p *port) accept(datagram []byte, at time.Duration) {
	var err error
	p.frames, err = p.decoder.Datagram(p.frames[:0], datagram)
	counted := false
	for i, frame := range p.frames {
		for _, to := range p.routes[frame.Thread] {
			r, packet := to.receiver, frame.Packet
			packet.Index, packet.Length, packet.Strand = packet.Index+p.entry.Shift, int32(p.entry.Format.FrameSamples), to.strand
			if frame.Lost&to.channels != 0 {
				packet.Condition, packet.Payload = format.Damaged, nil
			}
			r.mutex.Lock()
			if !counted && i == len(p.frames)-1 {
				counted = true
				r.countDatagram(datagram)
			}
			r.arrived = max(r.arrived, at)
			r.push(packet)
			r.mutex.Unlock()
		}
	}
	if !counted {
		p.refuse(datagram, err)
	}
}

// refuse counts a datagram that no receiver takes, and explains the first of each kind that is at fault.
func (p *port) refuse(datagram []byte, err error) {
	r, kind := p.receivers[0], 0
	if errors.Is(err, vdif.ErrOtherThread) {
		kind = 1
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.countDatagram(datagram); err == nil {
		return
	}
	if r.main.count(&r.main.counts.Invalid, 1); !p.explained[kind] {
		p.explained[kind] = true
		r.report(eventInvalid, "%v", err)
	}
}

func (p *port) lastArrival() time.Duration { return p.arrived }

func (p *port) setDrained(mark time.Duration) {
	p.drainedAt = mark
	for _, r := range p.receivers {
		r.setDrained(mark)
	}
}

func (p *port) finish() {
	for _, r := range p.receivers {
		r.finish()
	}
}
