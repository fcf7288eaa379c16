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
	path   string
	file   *recording.File
	guard  *timeguard.Guard
	window int64

	next timeguard.Verdict // accepted and not yet stored, unless the file has ended
	end  error             // io.EOF, or what else ended the file
	junk int64             // bytes already counted
}

// open reads until no packet can come that is earlier than those stored.
func (s *source) open(ctx context.Context, o Options) (err error) {
	if s.file, err = o.open(s.path); err != nil {
		return err
	}
	if err := fits(s.file.Info(), o.Observation, s.station, s.lane); err != nil {
		return fmt.Errorf("%q does not fit the observation: %w", s.path, err)
	}
	if err := s.advance(ctx); err != nil {
		return err
	}
	if s.ended() {
		return recording.NoTimeError(s.path, s.wild, s.end)
	}
	for err == nil && !s.ended() && s.next.Index-s.window < s.stored.from {
		s.store(s.next)
		err = s.advance(ctx)
	}
	return err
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
		s.store(s.next)
		err = s.advance(ctx)
	}
	return err
}

// advance reads up to the next accepted packet, or the end.
func (s *source) advance(ctx context.Context) error {
	for ctx.Err() == nil {
		v, err := s.guard.Pull(s.file.Reader)
		if damage := s.file.Damage(); damage.JunkBytes > s.junk {
			s.count(&s.counts.JunkBytes, damage.JunkBytes-s.junk)
			s.report(eventJunk, "skipped %d bytes of junk, the last run of it from byte %d",
				damage.JunkBytes-s.junk, damage.JunkOffset)
			s.junk = damage.JunkBytes
		}
		if err != nil {
			s.finish(err)
			return nil
		}
		if v.Jump != 0 {
			s.reportJump(v)
		}
		if s.note(v) {
			s.next = v
			return nil
		}
	}
	return ctx.Err()
}

func (s *source) finish(end error) {
	s.end = end
	s.closeHole(math.MaxInt64)
	switch cut := s.file.Damage().CutBytes; {
	case errors.Is(end, recording.ErrCut):
		s.report(eventCutFile, "%v: the packets before the cut are used", end)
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
	rate := s.file.Info().Rate
	s.report(eventClockJump, "at byte %d the clock jumps from %s to %s: %s",
		v.Offset, stamp(rate, v.Index-v.Jump), stamp(rate, v.Index), direction)
}

func stamp(rate stages.Rate, index int64) string {
	return rate.Time(index).Format(recording.TimeLayout)
}
