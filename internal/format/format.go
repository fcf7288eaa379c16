// Package format is what every recording format provides: a stream of packets, each with a sample index.
// Each format is a package below this one, and package recording picks among them.
package format

import (
	"errors"

	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// ErrUnrecognised is wrapped by a format's error for a stream that is not in that format.
var ErrUnrecognised = errors.New("not a recording in a known format")

// Info is what stays the same throughout a recording.
type Info struct {
	Name      string // of the format, such as "lofar"
	Rate      stages.Rate
	Format    kernels.Format
	Slots     int // in a packet
	ClockMHz  int
	StationID int
}

// PayloadBytes is the size of a packet's samples.
func (i Info) PayloadBytes() int { return i.Slots * i.Format.SlotBytes() }

// Condition says how much of a packet can be used.
type Condition uint8

// The conditions.
const (
	Sound   Condition = iota // its time stamp and its samples
	Damaged                  // its time stamp alone
	Untimed                  // nothing
)

// Packet is one frame of samples.
type Packet struct {
	Index     int64  // of its first sample
	Offset    int64  // of its first byte, in the stream after decompression
	Payload   []byte // nil unless it is Sound
	Condition Condition
	Strand    uint8 // of a frame that is two threads side by side; a Recording leaves it 0
	Length    int32 // in samples, where packets differ in that; a Recording leaves it 0
}

// Damage counts the bytes that were in no whole packet.
type Damage struct {
	JunkBytes  int64
	JunkOffset int64 // where the latest run of junk began
	CutBytes   int64 // of a last packet that the stream ends in
}

// Reader reads a recording's packets in the order in which they were stored.
type Reader interface {
	// Info describes the recording.
	Info() Info
	// Next returns the next packet, whose payload lasts until the next call, or io.EOF after the last.
	// After an error, it keeps returning that error.
	Next() (Packet, error)
	// Damage is the total so far.
	Damage() Damage
}
