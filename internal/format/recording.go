package format

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/stages"
)

// Limits on what a header may claim. An Opener refuses more before it allocates.
const (
	MaxPayloadBytes = 16 << 20 // of one Frame: a format with longer blocks cuts them up
	MaxThreads      = 1024
	MaxStreams      = 1 << 17 // of all threads
)

// ErrSpoilt is wrapped by an Opener's error for a stream that starts like its format and is not. That is the error
// which a user sees, unless another format knows the stream.
var ErrSpoilt = fmt.Errorf("%w", ErrUnrecognised)

// Opener is a format's entry point. It looks at the start of a stream, and if that is not in its format, returns an
// error that wraps ErrUnrecognised and consumes nothing. Any other error is final. Errors do not name the file.
type Opener func(*Window, Settings) (Recording, error)

// Recording is one file in any format, as time-stamped payloads in the order in which they were stored.
type Recording interface {
	// Describe is fixed from the start. Nobody changes what it returns.
	Describe() *Description
	// Next returns the next frame, whose payload lasts until the next call, or the window's error after the last.
	// Gaps need no frames. Bytes that are in no frame go to the window's Discard or Cut.
	Next() (Frame, error)
	// Resync is called when the window has been moved to any offset. Next then goes on with the first frame that
	// starts there or later. A format that cannot find one returns errors.ErrUnsupported.
	Resync() error
}

// ErrRate is wrapped by the error for a recording whose frames contradict its sample rate.
var ErrRate = errors.New("the sample rate is wrong")

// RateChecker is a Recording whose frames can contradict its sample rate.
type RateChecker interface {
	// CheckRate judges by all frames so far. Its error wraps ErrRate.
	CheckRate() (warning string, err error)
}

// CheckRate asks a recording that is a RateChecker.
func CheckRate(r Recording) (warning string, err error) {
	if checker, ok := r.(RateChecker); ok {
		return checker.CheckRate()
	}
	return "", nil
}

// ThreadFinder is a Recording that can name its frames of OtherThread.
type ThreadFinder interface {
	// LateThreads lists those so far that begin near the recording's start, for Settings.ThreadIDs.
	LateThreads() []int
}

// LateThreads asks a recording that is a ThreadFinder.
func LateThreads(r Recording) []int {
	if finder, ok := r.(ThreadFinder); ok {
		return finder.LateThreads()
	}
	return nil
}

// Frame is one payload of one thread.
type Frame struct {
	Packet     // its Index counts from the description's Rate.Epoch, and may be any number
	Thread int // in the description's Threads, or negative

	// Samples, unless 0, says that the frame stands for only so many. The payload still has its full size.
	Samples int
	// Lost has bit c%64 set if channel c holds no data, in a Sound frame of a description that is Masked.
	Lost uint64
}

// The threads of Untimed frames that are in no description.
const (
	AnyThread   = -1 // it may have been of any
	OtherThread = -2 // its header is sound, and names one that was not among the first frames
)

// Description is what stays the same throughout a recording.
type Description struct {
	Name string // of the format, such as "vdif"
	// Observation is the same in the files of a set, which follow each other in time, and differs between stations
	// as far as the headers tell them apart.
	Observation string

	// Rate is that of each stream. Its Epoch is best a whole second, with the rest of the start in First.
	Rate  stages.Rate
	First int64 // the index of the first sample, even if no whole frame follows

	// Payloads all have one size, a multiple of 4, and one layout. Format has a Packing. Its Pols is not used:
	// streams say which polarisation they are.
	Format       kernels.Format
	PayloadBytes int
	Threads      []Thread
	Masked       bool // frames may have Lost channels

	BufferBytes int // that its reader holds at once, if that is more than a few frames

	ClockMHz int      // of a LOFAR station; otherwise 0
	Warnings []string // what a user should know of the headers
}

// Length is the samples that a frame stands for.
func (d *Description) Length(f Frame) int64 { return int64(cmp.Or(f.Samples, d.Format.FrameSamples)) }

// Thread is a series of frames with time stamps of its own.
type Thread struct {
	ID      int    // by which a config names it
	Station string // threads that differ in this are different stations, such as the antennas of one file
	Streams []Stream
}

// Stream is one polarisation of one channel.
type Stream struct {
	Channel, Pol int // counted from 0 within the thread
	Start        int // the bit of the payload at which its first sample is

	CentreHz float64 // of the band on the sky, real or complex; 0 if the file does not say
	Inverted bool    // sky frequency falls as sampled frequency rises
}

// Settings are what a file cannot say, or says wrongly. Zero values are unset.
type Settings struct {
	SampleRateHz float64   // input.sample_rate_hz
	Bits         int       // input.bits
	Channels     int       // input.channels: in a frame
	Date         time.Time // input.date: near the recording's
	Encoding     string    // input.encoding: "offset_binary" or "twos_complement"
	Order        string    // input.order: "tpf" or "tfp", slowest axis first
	UnixSeconds  bool      // input.leap_seconds: ignored
	Port         int       // input.port: the only one to take from a capture
	ThreadIDs    []int     // those that the config names, which need not be among the first frames
}

// Unset is the error for a recording that needs a config key.
type Unset struct {
	Key    string // such as "input.sample_rate_hz"
	Reason string // such as "VDIF of EDV 0 does not state its sample rate"
}

func (u *Unset) Error() string {
	return fmt.Sprintf("%s: give it as %s in the config, or with --set %s=VALUE", u.Reason, u.Key, u.Key)
}
