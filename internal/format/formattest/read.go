// Package formattest writes small recordings from their formats' definitions, and checks what readers make of them.
package formattest

import (
	"bytes"
	"errors"
	"io"
	"math"
	"runtime/metrics"
	"testing"
	"testing/iotest"

	"github.com/skyledger/skyledger/internal/format"
)

// Place names one sample.
type Place struct {
	Thread, Channel, Pol int
	Time                 int // in samples, from wherever the test counts
}

// Code is an arbitrary field for the real (0) or imaginary (1) part of a sample.
func (p Place) Code(part, bits int) uint32 {
	x := uint64(p.Time)<<24 ^ uint64(p.Thread)<<18 ^ uint64(p.Channel)<<2 ^ uint64(p.Pol)<<1 ^ uint64(part)
	for range 2 {
		x = (x ^ x>>29) * 0x9e3779b97f4a7c15
	}
	if bits == 32 {
		return math.Float32bits(float32(int8(x >> 56)))
	}
	return uint32(x >> (64 - bits))
}

// Signed is the value of a code in two's complement, or at 32 bits of a float.
func Signed(code uint32, bits int) float32 {
	if bits == 32 {
		return math.Float32frombits(code)
	}
	return float32(int32(code<<(32-bits)) >> (32 - bits))
}

// Result is all that a reader gave.
type Result struct {
	*format.Description
	Values           map[Place]complex64 // Time is the index
	Damaged, Untimed int64               // samples of all threads; frames
	Repeated         int                 // values
	Damage           format.Damage
	End              error
}

// Read decodes a recording, which arrives in pieces as from a pipe. It fails the test if it cannot be opened.
func Read(t testing.TB, open format.Opener, data []byte, s format.Settings) *Result {
	t.Helper()
	w := format.NewWindow(iotest.HalfReader(bytes.NewReader(data)))
	recording, err := open(w, s)
	if err != nil {
		t.Fatal(err)
	}
	r := &Result{Description: recording.Describe(), Values: map[Place]complex64{}}
	for {
		f, err := recording.Next()
		switch {
		case err != nil:
			r.Damage, r.End = w.Damage(), err
			return r
		case f.Condition == format.Untimed:
			r.Untimed++
		case f.Condition == format.Damaged:
			r.Damaged += r.Length(f)
		default:
			r.decode(f)
		}
	}
}

func (r *Result) decode(f format.Frame) {
	for _, s := range r.Threads[f.Thread].Streams {
		for t := range int(r.Length(f)) {
			p := Place{f.Thread, s.Channel, s.Pol, int(f.Index) + t}
			if _, again := r.Values[p]; again {
				r.Repeated++
			}
			r.Values[p] = value(r.Description, f.Payload, s, t)
		}
	}
}

func value(d *format.Description, payload []byte, s format.Stream, t int) complex64 {
	k := d.Format.Packing
	field := func(at int) float32 {
		var code uint32
		for bit := range d.Format.Bits {
			code |= uint32(payload[(at+bit)/8]>>((at+bit)%8)&1) << bit
		}
		if k.Levels == nil {
			return math.Float32frombits(code)
		}
		return k.Levels[code]
	}
	if d.Format.Real {
		return complex(field(s.Start+k.Offset(t)), 0)
	}
	return complex(field(s.Start+k.Offset(t)), field(s.Start+k.Offset(t)+k.Imag))
}

// Check wants the recording to end plainly, and to hold exactly the samples of some spans of time in every stream,
// each the level of its Code. Time 0 has the index origin.
func (r *Result) Check(t testing.TB, level func(code uint32, bits int) float32, origin int64, spans ...[2]int) {
	t.Helper()
	bits, count := r.Format.Bits, 0
	for thread := range r.Threads {
		for _, s := range r.Threads[thread].Streams {
			for _, span := range spans {
				for at := span[0]; at < span[1]; at++ {
					p := Place{thread, s.Channel, s.Pol, at}
					want := complex(level(p.Code(0, bits), bits), level(p.Code(1, bits), bits))
					if r.Format.Real {
						want = complex(real(want), 0)
					}
					if got, ok := r.Values[Place{thread, s.Channel, s.Pol, at + int(origin)}]; !ok || got != want {
						t.Fatalf("%+v is %v (present: %v), want %v", p, got, ok, want)
					}
					count++
				}
			}
		}
	}
	if count != len(r.Values) || r.Repeated > 0 || !errors.Is(r.End, io.EOF) {
		t.Fatalf("%d values and %d repeats, want %d and none; it ended with %v", len(r.Values), r.Repeated, count, r.End)
	}
}

// Refusal is the error with which a recording is refused, as text.
func Refusal(t testing.TB, open format.Opener, data []byte, s format.Settings) string {
	t.Helper()
	_, err := open(format.NewWindow(bytes.NewReader(data)), s)
	if err == nil {
		t.Fatal("it was not refused")
	}
	return err.Error()
}

// Survive checks that any bytes give an error, or else frames that keep their description, in bounded work and memory.
func Survive(t *testing.T, open format.Opener, data []byte, s format.Settings) {
	allocated := func() int {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return int(sample[0].Value.Uint64())
	}
	before := allocated()
	w := format.NewWindow(bytes.NewReader(data))
	recording, err := open(w, s)
	for frames := 0; err == nil; frames++ {
		var f format.Frame
		if f, err = recording.Next(); frames > 1<<18+8*len(data) {
			t.Fatalf("%d frames from %d bytes", frames, len(data))
		} else if err == nil {
			checkFrame(t, recording.Describe(), f, frames == 0)
		}
	}
	if used := allocated() - before; used > 64<<20+1000*len(data) {
		t.Fatalf("%d bytes allocated for %d", used, len(data))
	}
}

func checkFrame(t *testing.T, d *format.Description, f format.Frame, first bool) {
	if d.PayloadBytes%4 != 0 || d.PayloadBytes > format.MaxPayloadBytes || f.Thread >= len(d.Threads) || f.Samples < 0 ||
		f.Samples > d.Format.FrameSamples || f.Condition == format.Sound && len(f.Payload) != d.PayloadBytes {
		t.Fatalf("a frame of thread %d has %d samples in %d bytes, and should have up to %d in %d", f.Thread, f.Samples,
			len(f.Payload), d.Format.FrameSamples, d.PayloadBytes)
	}
	if first && f.Condition == format.Sound {
		for _, s := range d.Threads[f.Thread].Streams { // these panic if they leave the payload
			value(d, f.Payload, s, 0)
			value(d, f.Payload, s, d.Format.FrameSamples-1)
		}
	}
}
