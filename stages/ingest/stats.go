package ingest

import (
	"fmt"
	"math"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/stages"
)

const (
	reviewEvery  = 50 * time.Millisecond
	summaryEvery = 10 * time.Second
)

// Mode is what a station's packets hold.
type Mode struct{ ClockMHz, Bits, Beamlets int }

// String describes the mode to an operator.
func (m Mode) String() string {
	return fmt.Sprintf("a %d MHz clock, %d bits and %d beamlets", m.ClockMHz, m.Bits, m.Beamlets)
}

// Counters count datagrams since the input was opened.
type Counters struct {
	Packets, Bytes int64 // all that were received

	Late, Repeated, Reordered, Invalid int64 // as in the ledger
	OtherMode                          int64 // invalid for their clock, their width or too few beamlets
	VDIF                               int64 // invalid for being VDIF frames, where LOFAR packets are expected
	Overrun                            int64 // found no room in the ring
	KernelDrops                        int64 // found no room in the socket's buffer, and were not received
}

// SourceStats is the state of one socket.
type SourceStats struct {
	Station, Lane int
	URL           string // as bound
	Counters
	Mode        Mode // of the latest packet, used or not; zero before the first
	BufferBytes int  // that the kernel granted
	Silent      bool // no usable packet has come for the latency and the reorder window
}

// LiveStats is the state of a live input.
type LiveStats struct {
	Counters               // of all sources
	Sources  []SourceStats // [station][lane], flat

	DataTime     time.Time // that the stations have reached; zero before the observation begins
	RingFill     float64   // the part of the fullest source's ring that cannot be overwritten, 0 to 1
	Waiting      int       // steps that are sealed and not yet sent
	BufferCapped bool      // the kernel granted less than ReceiveBuffer
	RawDropped   int64     // packets that were used and not recorded
}

// Stats is the state now. It works before Run, so that the packets' mode can be learnt.
func (l *Live) Stats() LiveStats {
	stats, now := LiveStats{Sources: make([]SourceStats, len(l.receivers))}, l.now()
	for i, r := range l.receivers {
		s := &stats.Sources[i]
		r.locked(func() {
			r.countDrops()
			total := r.total
			addCounts(&total, r.main.counts)
			addCounts(&total, r.stray.counts)
			*s = r.stats
			s.Late, s.Repeated, s.Reordered, s.Invalid = total.Late, total.Repeated, total.Reordered, total.Invalid
			s.Overrun = r.overran
			s.Silent = r.heard == 0 || min(now, time.Duration(r.drained.Load()))-r.heard > l.options.patience()
			if floor := r.floor(); floor != math.MaxInt64 {
				stats.RingFill = max(stats.RingFill, min(float64(r.top+1-floor)/float64(len(r.main.ring.tags)), 1))
			}
			stats.RawDropped += r.unrecorded
		})
		stats.add(s.Counters)
		stats.BufferCapped = stats.BufferCapped || s.BufferBytes < l.options.receiveBuffer()
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if stats.Waiting = l.published.waiting; l.published.newest != 0 {
		stats.DataTime = l.options.Observation.Rate.Time(l.published.newest)
	}
	return stats
}

func (c *Counters) add(more Counters) {
	c.Packets += more.Packets
	c.Bytes += more.Bytes
	c.Late += more.Late
	c.Repeated += more.Repeated
	c.Reordered += more.Reordered
	c.Invalid += more.Invalid
	c.OtherMode += more.OtherMode
	c.VDIF += more.VDIF
	c.Overrun += more.Overrun
	c.KernelDrops += more.KernelDrops
}

// watch is what has been said of the input's health, and what is still to be said.
type watch struct {
	reviewed, quietUntil time.Duration
	silent               []bool // [station]
	told                 LiveStats
	lost                 struct{ missing, invalid, overrun int64 } // samples, since the last summary
}

func (w *watch) tally(blocks []*stages.Block) {
	for _, b := range blocks {
		for _, f := range b.Record.Flags {
			switch f.Cause {
			case flagging.Missing:
				w.lost.missing += f.Samples
			case flagging.Invalid:
				w.lost.invalid += f.Samples
			case flagging.Overrun:
				w.lost.overrun += f.Samples
			default:
			}
		}
	}
}

// review reports silences and losses, unless it has just done so and this is not the last time.
func (l *Live) review(last bool) {
	w, now := &l.watch, l.now()
	if !last && now-w.reviewed < reviewEvery {
		return
	}
	w.reviewed = now
	stats := l.Stats()
	if !last && !l.ending && !l.sealedAll() &&
		(l.begun && now-l.begunAt > l.options.patience() || now-l.running > startGrace) {
		l.reviewSilence(stats.Sources)
	}
	if last || now >= w.quietUntil {
		l.summarise(stats, now)
	}
}

func (l *Live) reviewSilence(sources []SourceStats) {
	lanes := len(l.observation.Plan.Lanes)
	for station, was := range l.watch.silent {
		var silent []string
		for _, s := range sources[station*lanes:][:lanes] {
			if s.Silent && !slices.Contains(silent, s.URL) { // lanes of VDIF share ports
				silent = append(silent, s.URL)
			}
		}
		l.watch.silent[station] = len(silent) > 0
		switch name := l.options.stationName(station); {
		case len(silent) > 0 && !was:
			l.report(eventSilent, station, "%s sends nothing usable to %q: the observation goes on without it",
				name, silent)
		case len(silent) == 0 && was:
			l.report(eventReturned, station, "%s is sending again", name)
		}
	}
}

func (l *Live) summarise(stats LiveStats, now time.Duration) {
	w := &l.watch
	late, invalid := stats.Late-w.told.Late, stats.Invalid-w.told.Invalid
	drops, unrecorded := stats.KernelDrops-w.told.KernelDrops, stats.RawDropped-w.told.RawDropped
	if max(w.lost.missing, w.lost.invalid, w.lost.overrun, late, invalid, drops, unrecorded) <= 0 {
		return
	}
	l.log.Warn("input was lost", zap.Int64("missing_samples", w.lost.missing),
		zap.Int64("invalid_samples", w.lost.invalid), zap.Int64("overrun_samples", w.lost.overrun),
		zap.Int64("late_packets", late), zap.Int64("invalid_packets", invalid), zap.Int64("kernel_drops", drops))
	if drops > 0 {
		advice := "raise input.receive_buffer_mb, or free some cores"
		if stats.BufferCapped {
			advice = fmt.Sprintf("run `sysctl -w net.core.rmem_max=%d`", l.options.receiveBuffer())
		}
		l.report(eventKernelDrops, -1, "the kernel dropped %d packets at full receive buffers: %s", drops, advice)
	}
	if w.lost.overrun > 0 {
		l.report(eventOverrun, -1, "%d samples found the ring full: the backend is too slow for the input, or "+
			"input.buffer is too small for its pauses", w.lost.overrun)
	}
	if unrecorded > 0 {
		l.report(eventRawDropped, -1, "the raw recording lacks %d packets that the run used: %v",
			unrecorded, l.raw.why())
	}
	w.told, w.quietUntil = stats, now+summaryEvery
	w.lost.missing, w.lost.invalid, w.lost.overrun = 0, 0, 0
}
