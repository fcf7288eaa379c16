package vdif

import (
	"math"
	"slices"

	"github.com/skyledger/skyledger/internal/format"
)

// Decoder places the frames of one recording by thread and time.
//
// A frame whose header is lost is nameless. It is handed out once a thread turns out to lack a frame there.
type Decoder struct {
	description     format.Description
	layout          Layout
	threads         map[sender]int
	epochs          [64]int64 // the start of each, in seconds that count on through leap seconds
	origin          int64     // of index 0, on that scale
	framesPerSecond int64
	late            map[int]int // frames of the first station's threads that the description lacks, by id
	numbering       numbering
	leading         int64 // invalid frames before the first valid one
	standIn         bool  // for a live source that had sent nothing

	progress            []progress // [thread]
	newest              int64      // the index of the latest valid frame
	nameless, unclaimed int64
}

// progress is where a thread is.
type progress struct {
	due      int64 // the index after its latest frame
	nameless int64 // of the recording, when that came
}

// Describe is what stays the same throughout the recording.
func (d *Decoder) Describe() *format.Description { return &d.description }

// Restart forgets the frames so far.
func (d *Decoder) Restart() {
	d.progress, d.newest = make([]progress, len(d.threads)), d.description.First
	d.nameless, d.unclaimed = 0, 0
	for i := range d.progress {
		d.progress[i].due = d.description.First
	}
}

func (d *Decoder) second(h Header) int64 { return d.epochs[h.Epoch] + h.Seconds }

func (d *Decoder) length() int64 { return int64(d.description.Format.FrameSamples) }

// index is that of a frame's first sample, unless its stamp is impossible.
func (d *Decoder) index(h Header) (int64, bool) {
	const farthest = math.MaxInt64 / 16
	seconds, rate := d.second(h)-d.origin, d.description.Rate.Samples
	return seconds*rate + h.Number*d.length(),
		h.Number < d.framesPerSecond && float64(apart(seconds, 0))*float64(rate) < farthest
}

// decode reads a frame of the recording's layout, which is cut short if there is no payload. It also says how many
// nameless frames of the same thread come before it. If it is nameless itself, it is not yet to be handed out.
func (d *Decoder) decode(h Header, payload []byte) (f format.Frame, before int64, named bool) {
	thread, known := d.thread(h)
	index, timed := d.index(h)
	if h.Invalid && (!known || !timed || !d.carriesOn(thread, index)) {
		d.lose(1)
		return f, 0, false
	}
	if !h.Invalid {
		d.note(h)
	}
	f.Thread, f.Condition = thread, format.Untimed
	if !known {
		f.Thread = format.OtherThread
		if timed && apart(d.second(h), d.origin) < nearSeconds && stationName(h.Station) == d.description.Observation {
			d.late[h.Thread]++
		}
	}
	if !known || !timed {
		return f, 0, true
	}
	before = d.claim(thread, index)
	d.progress[thread] = progress{index + d.length(), d.nameless}
	f.Index, f.Condition = index, format.Damaged
	if !h.Invalid {
		d.newest = index
	}
	if !h.Invalid && payload != nil && !filled(payload) {
		f.Condition, f.Payload, f.Lost = format.Sound, payload, h.lost()
	}
	return f, before, true
}

// LateThreads implements format.ThreadFinder.
func (d *Decoder) LateThreads() (ids []int) {
	const fewest = 8 // fewer frames may be spoilt headers
	for id, frames := range d.late {
		if frames >= fewest {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// carriesOn reports whether the stamp of an invalid frame, which may be junk, fits those before it.
func (d *Decoder) carriesOn(thread int, index int64) bool {
	early := max(64, d.leading) // frames that may be invalid before the first valid one
	due, first := d.progress[thread].due, d.description.First
	if due == first && index < first {
		return index >= first-early*d.length()
	}
	return index == due || index > due && index <= d.newest+d.length()
}

func (d *Decoder) lose(frames int64) { d.nameless, d.unclaimed = d.nameless+frames, d.unclaimed+frames }

// claim gives a thread the nameless frames that fill its gap up to an index.
func (d *Decoder) claim(thread int, index int64) int64 {
	if d.unclaimed == 0 {
		return 0
	}
	p := &d.progress[thread]
	frames := max(min((index-p.due)/d.length(), d.nameless-p.nameless, d.unclaimed), 0)
	d.unclaimed -= frames
	p.due, p.nameless = p.due+frames*d.length(), p.nameless+frames
	return frames
}

// leftover hands out the nameless frames at the end, first to the threads that stop early.
func (d *Decoder) leftover() (thread int, frames int64) {
	for thread := range d.progress {
		if frames := d.claim(thread, d.newest+d.length()); frames > 0 {
			return thread, frames
		}
	}
	frames, d.unclaimed = d.unclaimed, 0
	return format.AnyThread, frames
}

func untimed(thread int, offset int64) format.Frame {
	return format.Frame{Thread: thread, Packet: format.Packet{Offset: offset, Condition: format.Untimed}}
}
