package ingest

import (
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/flagging"
)

// The kinds of event.
const (
	eventClockJump = "clock_jump"
	eventJunk      = "junk"
	eventCutFile   = "cut_file"
	eventReadError = "read_error"

	eventOtherThread = "other_thread"
	eventFarAhead    = "thread_ahead"

	eventSilent       = "station_silent"
	eventReturned     = "station_returned"
	eventWrongClock   = "wrong_clock"
	eventClockOffset  = "clock_offset"
	eventNoInput      = "no_input"
	eventInvalid      = "invalid_packet"
	eventKernelDrops  = "kernel_drops"
	eventBufferCapped = "buffer_capped"
	eventOverrun      = "overrun"
	eventRawDropped   = "raw_dropped"
)

// maxEvents is the most of one kind from one source. The counters in the blocks stay exact.
const maxEvents = 10

// reporter gathers one source's events.
type reporter struct {
	name          string
	station, lane int
	events        []flagging.Event // not yet handed on
	made          map[string]int
}

func newReporter(name string, station, lane int) reporter {
	return reporter{name: name, station: station, lane: lane, made: map[string]int{}}
}

func (r *reporter) report(kind, layout string, values ...any) {
	if r.made[kind]++; r.made[kind] > maxEvents {
		return
	}
	e := newEvent(kind, r.station, r.lane, "%s: %s", r.name, fmt.Sprintf(layout, values...))
	if r.made[kind] == maxEvents {
		e.Message += " (no more of these are reported for this source)"
	}
	r.events = append(r.events, e)
}

func newEvent(kind string, station, lane int, layout string, values ...any) flagging.Event {
	return flagging.Event{
		Time: time.Now().UTC(), Kind: kind, Station: station, Lane: lane, Message: fmt.Sprintf(layout, values...),
	}
}

// handOn logs events, and gives them to a function that may be nil.
func handOn(events []flagging.Event, log *zap.Logger, event func(flagging.Event)) {
	for _, e := range events {
		log.Warn(e.Message, zap.String("kind", e.Kind), zap.Int("station", e.Station), zap.Int("lane", e.Lane))
		if event != nil {
			event(e)
		}
	}
}
