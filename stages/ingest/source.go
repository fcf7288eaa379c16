package ingest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/recording"
	"github.com/skyledger/skyledger/internal/recording/timeguard"
	"github.com/skyledger/skyledger/stages"
)

// source pulls one file's packets through a guard into a feed.
type source struct {
	*feed
	reporter
	number  int // among the replay's
	path    string
	rate    stages.Rate
	file    recorded
	packets timeguard.Source // of the file
	guard   *timeguard.Guard
	window  int64

	next timeguard.Verdict // accepted and not yet stored, unless the file has ended
	end  error             // io.EOF, or what else ended the file
	junk int64             // bytes already counted

	// These are for one thread of packed frames.
	outlet *outlet
	limits timeguard.Limits
	floor  int64 // packets before this index are late
}

// recorded is a file, or one thread of some.
type recorded interface {
	Damage() format.Damage
	Progress() (done, total int64)
	Seekable() bool
	Close()
}

// open reads until no packet can come that is earlier than those stored.
func (s *source) open(ctx context.Context, o Options) (err error) {
	if s.rate = o.Observation.Rate; s.outlet == nil {
		if err := s.openFile(o); err != nil {
			return err
		}
	}
	if err := s.advance(ctx); err != nil {
		return err
	}
	if s.ended() && s.outlet == nil {
		return recording.NoTimeError(s.path, s.wild, s.end)
	}
	for err == nil && !s.ended() && !s.isIdle() && s.next.Index-s.window < s.stored.from {
		err = s.storeNext(ctx)
	}
	return err
}

func (s *source) openFile(o Options) error {
	file, err := o.open(s.path)
	if err != nil {
		return err
	}
	if s.file, s.packets = file, file.Reader; file.Reader == nil {
		return fmt.Errorf("%q does not hold LOFAR packets, as the other sources do", s.path)
	}
	if err := fits(file.Info(), o.Observation, s.station, s.lane); err != nil {
		return fmt.Errorf("%q does not fit the observation: %w", s.path, err)
	}
	return nil
}

func fits(info format.Info, o *stages.Observation, station, lane int) error {
	switch slots := slices.Max(o.Plan.Lanes[lane].Slots[station]) + 1; {
	case info.Rate.Samples*o.Rate.Seconds != o.Rate.Samples*info.Rate.Seconds:
		return fmt.Errorf("its %d MHz clock gives %g samples a second, not %g: all sources need the same clock",
			info.ClockMHz, info.Rate.Hz(), o.Rate.Hz())
	case info.Format != o.Plan.Format:
		return fmt.Errorf("it has %d-bit samples, not %d-bit: all sources need the same mode",
			info.Format.Bits, o.Plan.Format.Bits)
	case info.Slots < slots:
		return fmt.Errorf("its packets hold %d beamlets, and lane %d needs %d: list fewer subbands",
			info.Slots, lane, slots)
	}
	return nil
}

func (s *source) ended() bool { return s.end != nil }

// fill stores packets until no later one can hold a sample before an index.
func (s *source) fill(ctx context.Context, until int64) (err error) {
	for err == nil && !s.ended() && s.next.Index-s.window < until {
		err = s.storeNext(ctx)
	}
	return err
}

// advance reads up to the next accepted packet, or the end.
func (s *source) advance(ctx context.Context) error {
	for ctx.Err() == nil {
		v, err := s.guard.Pull(s.packets)
		if damage := s.file.Damage(); damage.JunkBytes > s.junk {
			s.reportJunk(damage.JunkBytes-s.junk, damage.JunkOffset)
			s.junk = damage.JunkBytes
		}
		if err != nil {
			s.finish(err)
			return nil
		}
		if v.Jump != 0 {
			s.reportJump(v)
		}
		if s.outlet != nil && v.Ruling != timeguard.Wild && v.Index < s.floor {
			v.Ruling = timeguard.Late
		}
		if s.note(v) {
			if s.next = v; s.outlet != nil {
				s.outlet.heard = s.outlet.taken
			}
			return nil
		}
	}
	return ctx.Err()
}

func (s *source) finish(end error) {
	if errors.Is(end, errStarved) {
		s.idle()
		return
	}
	s.end, s.next.Payload = end, nil
	s.closeHole(math.MaxInt64)
	s.reportEnd(end, s.file.Damage().CutBytes)
}

func (s *source) reportJunk(bytes, offset int64) {
	s.count(&s.counts.JunkBytes, bytes)
	s.report(eventJunk, "skipped %d bytes of junk, the last run of it from byte %d", bytes, offset)
}

func (s *source) reportEnd(end error, cut int64) {
	switch {
	case errors.Is(end, recording.ErrCut):
		s.report(eventCutFile, "%v: the packets before the cut are used", end)
	case errors.Is(end, format.ErrRate):
		s.report(eventReadError, "its products are not to be trusted, since %v", end)
	case !errors.Is(end, io.EOF):
		s.report(eventReadError, "the rest of the file counts as missing: %v", end)
	case cut > 0:
		s.report(eventCutFile, "the file ends %d bytes into a packet, which is left out", cut)
	}
}

func (s *source) reportJump(v timeguard.Verdict) {
	direction := "forwards, and is followed"
	if v.Jump < 0 {
		direction = "backwards, so its packets are late until it catches up"
	}
	s.report(eventClockJump, "at byte %d the clock jumps from %s to %s: %s",
		v.Offset, stamp(s.rate, v.Index-v.Jump), stamp(s.rate, v.Index), direction)
}

func stamp(rate stages.Rate, index int64) string {
	return rate.Time(index).Format(recording.TimeLayout)
}
