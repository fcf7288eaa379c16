package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/skyledger/skyledger/internal/format/lofar"
)

// rawStep is what one source held for a sealed step, by sample index.
type rawStep struct {
	origins    int
	step, over span // its own samples, and all that it needed
	ring       ring
	present    []span
	flagged    bool
}

// recorder writes the samples that sealed steps used. Each source has a queue and a goroutine.
type recorder struct {
	dir     string
	sources []*receiver
	queues  []chan rawStep
	started []int // [source]: the origins for which it has been given a step
	writing sync.WaitGroup
	problem atomic.Pointer[error] // the latest
}

func startRecorder(o LiveOptions, sources []*receiver) (*recorder, error) {
	encoder, err := newEncoder()
	if err != nil {
		return nil, err
	}
	c := &recorder{dir: o.RawDir, sources: sources, started: make([]int, len(sources))}
	for _, r := range sources {
		queue := make(chan rawStep, o.rawQueue())
		c.queues = append(c.queues, queue)
		c.writing.Go(func() { c.record(r, queue, encoder) })
	}
	return c, nil
}

// rawQueue is more steps than the ring holds: one that waited for longer would have been overwritten.
func (o LiveOptions) rawQueue() int {
	return 2*int(int64(o.liveFrames())*lofar.PacketSamples/o.Observation.Timeline.MaxStepSamples()) + 2
}

// add never waits. A step with no samples is left out, unless it may have to start a file.
func (c *recorder) add(source int, s rawStep) {
	if len(s.present) == 0 && s.origins < c.started[source] {
		return
	}
	c.started[source] = s.origins + 1
	select {
	case c.queues[source] <- s:
	default:
		var samples int64
		for _, run := range s.present {
			samples += max(run.within(s.step).length(), 0)
		}
		c.lose(c.sources[source], ceilDiv(samples, lofar.PacketSamples), errOverwritten)
	}
}

func (c *recorder) record(r *receiver, queue <-chan rawStep, encoder *zstd.Encoder) {
	t, origins := &tape{}, -1
	for s := range queue {
		if s.origins != origins { // time never goes back within a recording
			c.lose(r, 0, t.close())
			dir := c.dir
			if origins = s.origins; origins > 0 {
				dir = filepath.Join(dir, fmt.Sprintf("jump%d", origins))
			}
			t = r.newTape(dir, encoder)
		}
		if t.next = max(t.next, s.over.from); s.flagged {
			t.next = max(t.next, s.step.to)
		}
		lost, err := t.write(&s.ring, s.present, s.over.to)
		c.lose(r, lost, cmp.Or(err, t.mark(s.step.from-lofar.PacketSamples)))
	}
	c.lose(r, 0, t.close())
}

func (r *receiver) newTape(dir string, encoder *zstd.Encoder) *tape {
	return &tape{source: r, path: filepath.Join(dir, RawName(r.station, r.lane)), encoder: encoder, next: math.MinInt64}
}

func (c *recorder) lose(r *receiver, packets int64, why error) {
	if why == nil {
		return
	}
	c.problem.Store(&why)
	r.locked(func() {
		if r.unrecorded += packets; packets == 0 {
			r.report(eventRawDropped, "its raw recording may be incomplete: %v", why)
		}
	})
}

// why is the reason for the latest loss, of which there must have been one.
func (c *recorder) why() error { return *c.problem.Load() }

func (c *recorder) close() {
	for _, queue := range c.queues {
		close(queue)
	}
	c.writing.Wait()
}

// Dumped describes a dump.
type Dumped struct {
	Start  time.Time     // of its first sample
	Length time.Duration // less than was asked for if the ring held less
	Files  [][]string    // [station][lane]: paths
	Lost   int64         // packets that were overwritten before they could be copied
}

// Dump writes the latest samples in the ring to a folder, as a recording for each source. It writes over no file,
// and takes no frames from capture: if the disk is slower than the input, it is the dump that has holes.
func (l *Live) Dump(dir string, length time.Duration) (Dumped, error) {
	l.inUse.RLock()
	defer l.inUse.RUnlock()
	select {
	case <-l.closed:
		return Dumped{}, errClosed
	default:
	}
	if l.options.Prelude != nil {
		return Dumped{}, errNoTape
	}
	rate := l.options.Observation.Rate
	if rate.Count(length) <= 0 {
		return Dumped{}, fmt.Errorf("cannot dump %v: ask for a positive length", length)
	}
	encoder, err := newEncoder()
	if err != nil {
		return Dumped{}, err
	}
	held, over := l.latest(min(rate.Count(length), l.options.lifetime()))
	if over.empty() {
		return Dumped{}, errors.New("there is nothing to dump: the ring holds no samples")
	}
	d := Dumped{Start: rate.Time(over.from), Length: rate.Duration(over.length())}
	d.Files = make([][]string, len(l.options.Sources))
	lost, errs := make([]int64, len(held)), make([]error, len(held))
	var writing sync.WaitGroup
	for i, r := range l.receivers {
		t := r.newTape(dir, encoder)
		d.Files[r.station] = append(d.Files[r.station], t.path)
		writing.Go(func() {
			var err error
			if lost[i], err = t.write(&held[i].ring, held[i].present, over.to); errors.Is(err, errOverwritten) {
				err = nil
			}
			errs[i] = cmp.Or(err, t.mark(over.from), t.close())
		})
	}
	writing.Wait()
	for _, n := range lost {
		d.Lost += n
	}
	if err := cmp.Or(errs...); err != nil {
		return d, fmt.Errorf("cannot write the dump: %w", err)
	}
	return d, nil
}

// latest is what each source holds of so many of the newest samples, and the span of all that.
func (l *Live) latest(samples int64) (held []holding, over span) {
	l.mutex.Lock()
	wanted := span{l.published.newest - samples, l.published.newest}
	l.mutex.Unlock()
	l.awaitSources(wanted.to)
	held = make([]holding, len(l.receivers))
	for i, r := range l.receivers {
		r.locked(func() {
			held[i].ring = *r.main.ring
			held[i].present, _ = r.main.ring.survey(wanted, r.main.stored)
		})
		for _, run := range held[i].present {
			over = over.hull(run)
		}
	}
	return held, over
}

// awaitSources lets the sources that are sending reach an index, for as long as a block would wait. Otherwise packets
// that are still on their way, or in a socket's queue, would be missing from a dump.
func (l *Live) awaitSources(index int64) {
	limit := l.now() + l.options.patience()
	for _, r := range l.receivers {
		for r.sendingBefore(index, l.options.latency()) && l.now() < limit {
			time.Sleep(time.Millisecond)
		}
	}
}

// sendingBefore reports whether a source has yet to reach an index, and has not been silent for so long.
func (r *receiver) sendingBefore(index int64, silence time.Duration) (behind bool) {
	r.locked(func() {
		k := r.main
		behind = !k.seen.empty() && k.seen.to < index && time.Duration(r.drained.Load())-k.until < silence
	})
	return behind
}
