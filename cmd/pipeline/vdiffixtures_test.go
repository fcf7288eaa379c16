package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// vdifStream makes frames by the words of the standard. It shares no code with the reader.
type vdifStream struct {
	rate, samples, bits int // of one channel: in a second, in a frame, and in each part of a sample
	log2Channels        int
	complex             bool
	epoch, second       int
	station             int
}

// vdifStart is that of noiseStream.
var vdifStart = time.Date(2024, 1, 1, 0, 16, 40, 0, time.UTC)

const (
	vdifSamples = 1000
	vdifRate    = "input.sample_rate_hz=100000"
)

func noiseStream() vdifStream {
	return vdifStream{rate: 100000, samples: vdifSamples, bits: 8, epoch: 48, second: 1000, station: 'A'<<8 | 'a'}
}

func (s vdifStream) values() int {
	if s.complex {
		return 2 * s.samples << s.log2Channels
	}
	return s.samples << s.log2Channels
}

// frame packs the codes from the nth frame's first on.
func (s vdifStream) frame(thread, n int, code func(i int) int) []byte {
	perSecond, perWord := s.rate/s.samples, 32/s.bits
	if s.complex {
		perWord &^= 1
	}
	words := make([]uint32, 8+s.values()/perWord)
	words[0], words[1] = uint32(s.second+n/perSecond), uint32(s.epoch<<24|n%perSecond)
	words[2], words[3] = uint32(s.log2Channels<<24|len(words)/2), uint32((s.bits-1)<<26|thread<<16|s.station)
	if s.complex {
		words[3] |= 1 << 31
	}
	for i := range s.values() {
		words[8+i/perWord] |= uint32(code(n*s.values()+i)) << (i % perWord * s.bits)
	}
	frame, _ := binary.Append(nil, binary.LittleEndian, words)
	return frame
}

// noise is a frame whose codes depend on their thread and place alone.
func (s vdifStream) noise(thread, n int) []byte {
	return s.frame(thread, n, func(i int) int { return s.noiseCode(thread, i) })
}

func (s vdifStream) noiseCode(thread, i int) int {
	return int(rand.NewPCG(uint64(thread), uint64(i)).Uint64() >> 20 % (1 << s.bits))
}

// noises is the frames [from, to) of some threads, in the order of time.
func (s vdifStream) noises(from, to int, threads ...int) (frames [][]byte) {
	for n := from; n < to; n++ {
		for _, thread := range threads {
			frames = append(frames, s.noise(thread, n))
		}
	}
	return frames
}

// wantAccounts compares each station's expected, missing and invalid samples.
func wantAccounts(t *testing.T, out string, want ...[3]int64) {
	t.Helper()
	var got [][3]int64
	for _, s := range balancedReport(t, out).Stations {
		if got = append(got, [3]int64{s.Expected, s.Flagged["missing"], s.Flagged["invalid"]}); s.Good == 0 && s.Flagged["missing"] == 0 {
			t.Errorf("nothing good at %+v", s)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("expected, missing and invalid samples are %v, not %v", got, want)
	}
}

func wantSameVisibilities(t *testing.T, got, want string) {
	t.Helper()
	if a, b := fmt.Sprint(visibilityRows(t, got)), fmt.Sprint(visibilityRows(t, want)); a != b || len(a) < 100 {
		t.Errorf("the visibilities differ:\n%.300s\n%.300s", a, b)
	}
}
