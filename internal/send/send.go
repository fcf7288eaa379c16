// Package send plays recordings, the simulator or noise as LOFAR packets over UDP, at their true rate.
// docs/send.md describes it.
//
// Time advances a burst at a time. A few goroutines share each burst's sources, and all finish before the next,
// so that sources stay in step however late they run.
package send

import (
	"context"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/stages"
)

const (
	never        = math.MaxInt64
	burstSamples = burstPackets * lofar.PacketSamples
	maxSilence   = 2 * time.Second // of data time; a longer gap in all sources is cut to this

	slackBytes      = 256 << 10 // what a receiver's socket is trusted to hold
	packetCostBytes = 1 << 10   // what the kernel spends on a packet beside its bytes, in memory and in time
	threadBytesASec = 800e6     // about half of what a core can send
)

// Options says how to play.
type Options struct {
	To        []netip.AddrPort // one for each source
	Interface *net.Interface   // by which multicast leaves
	Speed     float64          // 1 is the true rate
	Duration  time.Duration    // of data time; 0: all
	Loop      bool             // start again at the end, with stamps that continue
	Now       bool             // shift the stamps so that the first is the wall clock's
	Damage    Damage
}

// Result is what was sent.
type Result struct {
	Packets, Bytes int64
	Data, Elapsed  time.Duration
	Behind         time.Duration // the furthest behind schedule
}

// lane is a source and its socket.
type lane struct {
	socket *socket
	random *rand.Rand
	source source
	header lofar.Header
	ahead  packet // the next to send
	end    int64  // after the last packet that was due, sent or not
	stamp  int64  // the newest that set the pace
	err    error

	packets, bytes int64
}

type player struct {
	Options
	rate   stages.Rate
	lanes  []*lane
	pacer  pacer
	began  time.Time
	played int64 // samples
	shift  int64 // added to each stamp
	stable bool

	until   int64 // the current burst is the packets due before this
	taken   atomic.Int64
	helpers int
	wake    chan struct{}
	busy    sync.WaitGroup
}

// Play sends until the input, the duration or ctx ends, none of which is an error.
func Play(ctx context.Context, input Input, o Options) (Result, error) {
	current, err := input()
	if err != nil {
		return Result{}, err
	}
	p := &player{Options: o, rate: lofar.Rate(current.headers[0].ClockMHz), wake: make(chan struct{}, len(o.To))}
	defer p.close()
	if err := p.open(current.headers); err != nil {
		current.close()
		return Result{}, err
	}
	limit := int64(never)
	if o.Duration > 0 {
		limit = p.rate.Count(o.Duration)
	}
	if p.began = time.Now(); o.Now {
		p.shift = wholePackets(p.rate.Index(p.began) - current.first)
	}
	for err == nil {
		err = p.play(ctx, current, limit)
		current.close()
		if err != nil || !o.Loop || p.played >= limit || ctx.Err() != nil {
			break
		}
		current, err = input()
	}
	result := Result{Data: p.rate.Duration(p.played), Elapsed: time.Since(p.began), Behind: p.pacer.behind}
	for _, l := range p.lanes {
		result.Packets, result.Bytes = result.Packets+l.packets, result.Bytes+l.bytes
	}
	return result, err
}

func wholePackets(samples int64) int64 {
	return (samples + lofar.PacketSamples - 1) &^ (lofar.PacketSamples - 1)
}

func (p *player) open(headers []lofar.Header) error {
	cost, largest := 0, 0
	for i, header := range headers {
		s, err := openSocket(p.To[i], header.PacketBytes(), p.Interface)
		if err != nil {
			return err
		}
		p.lanes = append(p.lanes, &lane{socket: s, random: p.Damage.random(i)})
		cost += header.PacketBytes() + packetCostBytes
		largest = max(largest, header.PacketBytes()+packetCostBytes)
	}
	p.pacer.slack = p.wall(int64(float64(slackBytes/largest-burstPackets) * lofar.PacketSamples / catchUp))
	bytesASec := float64(cost) * p.rate.Hz() / lofar.PacketSamples * p.Speed
	p.helpers = max(0, min(int(bytesASec/threadBytesASec), runtime.GOMAXPROCS(0)/2-1, len(p.lanes)-1))
	for range p.helpers {
		go func() {
			for range p.wake {
				p.share()
				p.busy.Done()
			}
		}()
	}
	return nil
}

func (p *player) close() {
	close(p.wake)
	for _, l := range p.lanes {
		l.socket.close()
	}
}

// wall is how long it takes to play some samples.
func (p *player) wall(samples int64) time.Duration {
	return time.Duration(float64(samples) / p.rate.Hz() / p.Speed * float64(time.Second))
}

// play sends one pass, or until limit samples have been played in all, and readies the stamps for another.
func (p *player) play(ctx context.Context, current *pass, limit int64) error {
	p.stable, p.until = current.stable && p.Damage.Reorder == 0, current.first
	for i, l := range p.lanes {
		l.source, l.header = p.Damage.apply(current.sources[i], l.random), current.headers[i]
		l.end, l.stamp = current.first, current.first
		l.advance()
	}
	silence := p.rate.Count(maxSilence)
	for p.played < limit && ctx.Err() == nil {
		next := int64(never)
		for _, l := range p.lanes {
			if l.err != nil {
				return l.err
			}
			next = min(next, l.ahead.due)
		}
		if next == never {
			break
		}
		if gap := next - p.until; gap > silence {
			p.until, p.played = next, min(p.played+silence, limit)
		}
		samples := min(burstSamples, limit-p.played)
		p.until, p.played = p.until+samples, p.played+samples
		at := p.pacer.schedule(time.Since(p.began), p.wall(p.played), p.wall(samples))
		for time.Since(p.began) < at && ctx.Err() == nil {
			sleep(ctx, at-time.Since(p.began))
		}
		p.burst()
	}
	end, stamp, ended := current.first, current.first, true
	for _, l := range p.lanes {
		if l.err != nil {
			return l.err
		}
		end, stamp, ended = max(end, l.end), max(stamp, l.stamp), ended && l.ahead.due == never
	}
	if ended { // the last burst was not full
		p.played -= max(0, p.until-end)
	}
	p.shift += wholePackets(stamp + lofar.PacketSamples - current.first)
	return nil
}

func (p *player) burst() {
	p.taken.Store(0)
	p.busy.Add(p.helpers)
	for range p.helpers {
		p.wake <- struct{}{}
	}
	p.share()
	p.busy.Wait()
}

// share sends the current burst of lanes that nobody has taken.
func (p *player) share() {
	for n := int(p.taken.Add(1)); n <= len(p.lanes); n = int(p.taken.Add(1)) {
		l := p.lanes[n-1]
		for ; l.err == nil && l.ahead.due < p.until; l.advance() {
			if l.ahead.index != 0 && l.ahead.due >= l.end { // a packet that sets the pace
				l.end, l.stamp = l.ahead.due+lofar.PacketSamples, max(l.stamp, l.ahead.index)
			}
			if l.ahead.payload != nil {
				l.err = l.socket.add(l.stamped(p.shift), l.ahead.payload, p.stable)
				l.packets, l.bytes = l.packets+1, l.bytes+int64(lofar.HeaderBytes+len(l.ahead.payload))
			}
		}
		if l.err == nil {
			l.err = l.socket.flush()
		}
	}
}

func (l *lane) advance() {
	var err error
	if l.ahead, err = l.source.next(); errors.Is(err, io.EOF) {
		l.ahead.due = never
	} else if err != nil {
		l.err = err
	}
}

// stamped is the header of the next packet.
func (l *lane) stamped(shift int64) lofar.Header {
	h := l.header
	stamp := lofar.NewHeader(l.ahead.index+shift, h.ClockMHz, h.Bits, h.Beamlets)
	h.Seconds, h.Sequence, h.PayloadError = stamp.Seconds, stamp.Sequence, l.ahead.condition != format.Sound
	if l.ahead.condition == format.Untimed {
		h.Seconds, h.Sequence = lofar.UnsetClock, 0
	}
	return h
}
