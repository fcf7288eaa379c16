package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/internal/recording/timeguard"
	"github.com/skyledger/skyledger/internal/udp"
	"github.com/skyledger/skyledger/stages"
)

var errClosed = errors.New("the live input was closed")

// Live turns UDP packets into blocks. Its methods other than Run are safe for concurrent use.
type Live struct {
	options   LiveOptions
	log       *zap.Logger
	opened    time.Time   // times of type Duration count from this, by the monotonic clock
	receivers []*receiver // [station][lane], flat
	ports     []*port     // that feed them, if the input is VDIF
	raw       *recorder   // or nil

	stop      atomic.Int64
	receiving sync.WaitGroup
	closed    chan struct{}
	closing   sync.Once
	inUse     sync.RWMutex // Run and Dump read the ring under it, and Close waits for them

	// These are Run's own.
	sealer
	clock
	backlog backlog
	watch   watch
	next    int64 // the step to seal
	final   int64 // the sample index before which all is final
	ending  bool  // no more packets will be taken
	events  []flagging.Event

	mutex     sync.Mutex
	published published
}

// published is what Run tells other goroutines.
type published struct {
	start     time.Time
	sealed    int64 // samples
	newest    int64 // the index that the stations have reached, or 0
	waiting   int
	pointings []int // [scan]
}

// OpenLive binds every source and starts to receive. The ring must hold LiveRingBytes, and belongs to the input
// until it is closed and its last block is released. Packets that fill the ring before Run is called are overrun.
func OpenLive(ctx context.Context, o LiveOptions, ring []byte) (*Live, error) {
	if err := o.validateLive(len(ring)); err != nil {
		return nil, err
	}
	l := &Live{options: o, log: cmp.Or(o.Log, zap.NewNop()), sealer: newSealer(o.Options), closed: make(chan struct{})}
	l.final, l.watch.silent = math.MinInt64, make([]bool, len(o.Sources))
	if o.Duration > 0 {
		l.length = o.Observation.Rate.Count(o.Duration)
	}
	err := touch(ctx, ring[:LiveRingBytes(o)])
	l.opened = time.Now()
	if err == nil && o.Prelude != nil {
		l.takeOver(ring)
		for _, p := range l.ports {
			l.receiving.Go(func() { p.run(l) })
		}
		return l, nil
	}
	if err == nil {
		err = l.bind(ring)
	}
	if err != nil {
		l.Close()
		return nil, err
	}
	for _, r := range l.receivers {
		l.receiving.Go(func() { r.run(l.opened, &l.stop) })
	}
	return l, nil
}

// touch has the kernel find every page now, and not while packets wait.
func touch(ctx context.Context, memory []byte) error {
	const part = 64 << 20
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for from, page := 0, os.Getpagesize(); from < len(memory) && ctx.Err() == nil; from += part {
		group.Go(func() error {
			for i := from; i < min(from+part, len(memory)); i += page {
				memory[i] = 0
			}
			return nil
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

func (l *Live) bind(memory []byte) error {
	o, plan := l.options, &l.observation.Plan
	settings := udp.Options{BufferBytes: o.receiveBuffer(), Interface: o.Interface}
	granted, users := settings.BufferBytes, map[string]string{}
	for station, urls := range o.Sources {
		for lane, url := range urls {
			name := fmt.Sprintf("%s, lane %d", o.stationName(station), lane)
			if users[url] != "" {
				return fmt.Errorf("%s: %q is also the source of %s: give each its own port", name, url, users[url])
			}
			socket, err := udp.Listen(url, settings)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			url = udp.Scheme + socket.Address().String()
			users[url], granted = name, min(granted, socket.BufferBytes())
			slots := plan.Lanes[lane].FrameSlots
			l.receivers = append(l.receivers, &receiver{
				socket: socket, limits: l.limits, guard: timeguard.New(l.limits), latency: o.latency(),
				wanted:   Mode{o.clockMHz(), plan.Format.Bits, slots},
				spare:    slots - 1 - slices.Max(plan.Lanes[lane].Slots[station]),
				tracks:   newTracks(newRing(memory, o.liveFrames(), plan.Format, slots), station, o),
				reporter: newReporter(name+" at "+url, station, lane),
				stats:    SourceStats{Station: station, Lane: lane, URL: url, BufferBytes: socket.BufferBytes()},
			})
			memory = memory[o.laneBytes(o.liveFrames(), lane):]
		}
	}
	l.checkBuffers(granted)
	return nil
}

func (l *Live) checkBuffers(granted int) {
	if wanted := l.options.receiveBuffer(); granted < wanted {
		l.report(eventBufferCapped, -1, "the kernel capped each receive buffer at %d bytes, so a short delay may lose "+
			"packets: run `sysctl -w net.core.rmem_max=%d`", granted, wanted)
	}
}

// Run sends every block in order, and closes out. It calls event, which may be nil, from its own goroutine.
// The end of ctx is a clean stop: the packets that have arrived are sealed and sent, so out must be read until
// it is closed, or else Close be called. Run may be called once, and does not wait for blocks to be released.
func (l *Live) Run(ctx context.Context, out chan<- *stages.Block, event func(flagging.Event)) error {
	defer close(out)
	l.inUse.RLock()
	defer l.inUse.RUnlock()
	if l.stop.Load() != 0 {
		return errClosed
	}
	if l.options.RawDir != "" {
		var err error
		if l.raw, err = startRecorder(l.options, l.receivers); err != nil {
			return err
		}
	}
	l.running = l.now()
	l.polled = l.running
	err := l.observe(ctx, out, event)
	l.stopReceiving()
	if l.raw != nil {
		l.raw.close()
	}
	l.review(true)
	l.handOnEvents(event)
	return err
}

func (l *Live) observe(ctx context.Context, out chan<- *stages.Block, event func(flagging.Event)) error {
	step := l.observation.Rate.Duration(l.observation.Timeline.MaxStepSamples())
	ticker := time.NewTicker(min(max(step/4, time.Millisecond), 10*time.Millisecond))
	defer ticker.Stop()
	for stopped := ctx.Done(); !l.sealedAll() || l.backlog.head() != nil; {
		send, block := out, l.backlog.head()
		if block == nil {
			send = nil
		}
		select {
		case send <- block:
			if l.backlog.sent(l.now()); l.backlog.head() != nil {
				continue
			}
		case <-ticker.C:
		case <-stopped:
			stopped = nil
			l.end()
		case <-l.closed:
			return errClosed
		}
		l.poll()
		l.handOnEvents(event)
	}
	return nil
}

func (l *Live) now() time.Duration { return time.Since(l.opened) }

func (l *Live) sealedAll() bool { return l.step(l.next).empty() }

func (l *Live) poll() {
	if !l.ending && !l.sealedAll() {
		l.keepTime()
	}
	for range maxBacklog {
		if !l.begun || l.sealedAll() || l.backlog.full() && !l.stalled() || !l.advance() {
			break
		}
	}
	l.freeFrames()
	l.review(false)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.published.waiting = len(l.backlog.steps)
}

// end takes what has arrived, and ends the observation with it.
func (l *Live) end() {
	if l.ending || l.sealedAll() {
		return
	}
	l.stopReceiving()
	l.ending = true
	l.keepTime()
	end := l.step(l.next).from
	for _, r := range l.receivers {
		r.locked(func() {
			if !r.main.seen.empty() {
				end = max(end, r.main.seen.to-l.origin)
			}
		})
	}
	l.length = min(l.length, end)
}

func (l *Live) stopReceiving() {
	l.stop.CompareAndSwap(0, int64(max(l.now(), 1)))
	l.receiving.Wait()
}

func (l *Live) report(kind string, station int, layout string, values ...any) {
	l.events = append(l.events, newEvent(kind, station, -1, layout, values...))
}

func (l *Live) handOnEvents(event func(flagging.Event)) {
	for _, r := range l.receivers {
		r.locked(func() { l.events, r.events = append(l.events, r.events...), nil })
	}
	handOn(l.events, l.log, event)
	l.events = nil
}

// Span is the time of the observation's first sample, and the length sealed so far. Both are zero until it begins.
func (l *Live) Span() (start time.Time, length time.Duration) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.published.start, l.options.Observation.Rate.Duration(l.published.sealed)
}

// ScanPointings is the number of changes of pointing before a scan of which a block has been sent.
func (l *Live) ScanPointings(scan int) int {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if known := l.published.pointings; len(known) > 0 {
		return known[min(max(scan, 0), len(known)-1)]
	}
	return 0
}

// Held is the number of blocks that have been sent and not released.
func (l *Live) Held() int { return int(max(l.backlog.held.Load(), 0)) }

// Close frees the ports. It makes Run fail, if that is still running, and waits for it. It may be called again.
func (l *Live) Close() {
	l.closing.Do(func() {
		close(l.closed)
		l.stopReceiving()
		l.inUse.Lock()
		defer l.inUse.Unlock()
		for _, r := range l.receivers {
			if r.socket != nil {
				r.locked(r.socket.Close)
			}
		}
	})
}
