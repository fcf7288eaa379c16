package vdif

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/testenv"
	"github.com/skyledger/skyledger/kernels"
)

// Frames of plain have 256 samples, and there are 10 in a second.
const plainRate, plainBytes = 2560, 96

func plain(thread int, number int64) Header {
	return Header{Layout: Layout{FrameBytes: plainBytes, Channels: 1, Bits: 2}, Epoch: 40, Seconds: 1000 + number/10,
		Number: number % 10, Thread: thread, Station: 'X'<<8 | 'y'}
}

func frameOf(h Header) []byte {
	payload := make([]byte, h.PayloadBytes())
	_, _ = rand.NewChaCha8([32]byte{byte(h.Number), byte(h.Thread), byte(h.Seconds)}).Read(payload)
	return append(h.Append(nil), payload...)
}

func mustOpen(t testing.TB, data []byte, s format.Settings) (format.Recording, *format.Window) {
	t.Helper()
	w := format.NewWindow(iotest.HalfReader(bytes.NewReader(data)))
	r, err := Open(w, s)
	if err != nil {
		t.Fatal(err)
	}
	return r, w
}

func readAll(t testing.TB, r format.Recording) (frames []format.Frame) {
	t.Helper()
	for {
		f, err := r.Next()
		if errors.Is(err, io.EOF) {
			return frames
		} else if err != nil {
			t.Fatal(err)
		}
		f.Payload = slices.Clone(f.Payload)
		frames = append(frames, f)
	}
}

func level(f kernels.Format, payload []byte, bit int) float64 {
	return float64(f.Packing.Levels[binary.LittleEndian.Uint32(payload[bit/32*4:])>>(bit%32)&(1<<f.Bits-1)])
}

func TestRealFilesGiveTheValuesOfBaseband(t *testing.T) {
	for _, name := range []string{"sample", "sample_edv1", "sample_legacy", "sample_mwa", "sample_arochime", "tart_24thread_1bit"} {
		path := testenv.Shared(t, "data/recordings/"+name+".vdif")
		data, _ := os.ReadFile(path)
		text, _ := os.ReadFile(path + ".expected.json")
		var want struct {
			Start   time.Time `json:"start_time"`
			Rate    float64   `json:"sample_rate_hz"`
			Source  string    `json:"sample_rate_source"`
			Streams int       `json:"streams"`
			Samples int       `json:"samples_per_stream"`
			Power   []float64 `json:"mean_power"`
		}
		if err := json.Unmarshal(text, &want); err != nil {
			t.Fatal(err)
		}
		var s format.Settings
		if want.Source != "header" {
			_, err := Open(format.NewWindow(bytes.NewReader(data)), s)
			if unset, ok := errors.AsType[*format.Unset](err); !ok || unset.Key != "input.sample_rate_hz" {
				t.Errorf("%s, without a rate: %v", name, err)
			}
			s.SampleRateHz = want.Rate
		}
		r, _ := mustOpen(t, data, s)
		d := r.Describe()
		channels := len(d.Threads[0].Streams)
		if start := d.Rate.Time(d.First); !start.Equal(want.Start) || d.Rate.Hz() != want.Rate || len(d.Threads)*channels != want.Streams {
			t.Errorf("%s: %d threads of %d channels at %g Hz from %v", name, len(d.Threads), channels, d.Rate.Hz(), start)
		}
		power := make([]float64, want.Streams)
		for _, f := range readAll(t, r) {
			for c, stream := range d.Threads[f.Thread].Streams {
				for i := range d.Format.FrameSamples {
					bit, parts := stream.Start+d.Format.Packing.Offset(i), []int{0, d.Format.Packing.Imag}
					if d.Format.Real {
						parts = parts[:1]
					}
					for _, part := range parts {
						v := level(d.Format, f.Payload, bit+part)
						power[f.Thread*channels+c] += v * v / float64(want.Samples)
					}
				}
			}
		}
		for i, p := range want.Power {
			if math.Abs(power[i]-p) > 1e-6*p { // the answers have seven digits
				t.Errorf("%s: stream %d has power %g, not %g", name, i, power[i], p)
			}
		}
	}
}

// story writes each frame as its thread's id and its number, with ! if it is damaged, or ? in place of the number.
func story(d *format.Description, frames []format.Frame) string {
	var words []string
	for _, f := range frames {
		word := "?"
		if f.Condition != format.Untimed {
			word = fmt.Sprint(f.Index/int64(d.Format.FrameSamples)) + map[format.Condition]string{format.Damaged: "!"}[f.Condition]
		}
		if f.Thread >= 0 {
			word = fmt.Sprintf("%c%s", 'a'+d.Threads[f.Thread].ID, word)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestDamageIsChargedToItsThread(t *testing.T) {
	a, c := func(n int64) []byte { return frameOf(plain(0, n)) }, func(n int64) []byte { return frameOf(plain(2, n)) }
	pattern := bytes.Repeat([]byte{0x44, 0x33, 0x22, 0x11}, plainBytes/4)
	junkHeader := bytes.Repeat([]byte{0xa5, 0xf1, 0x07, 0xc3, 0x99, 0xe0, 0x81, 0xd5}, plainBytes/8)
	changed := func(thread int, n int64, change func(*Header)) []byte {
		h := plain(thread, n)
		change(&h)
		return frameOf(h)
	}
	invalid := func(h *Header) { h.Invalid = true }
	for name, c := range map[string]struct {
		frames    [][]byte
		want      string
		junk, cut int64
	}{
		"invalid bit":      {[][]byte{changed(0, 0, invalid), c(0), a(1), changed(2, 1, invalid), a(2), c(2)}, "a0! c0 a1 c1! a2 c2", 0, 0},
		"junk header":      {[][]byte{a(0), c(0), a(1), junkHeader, a(2), c(2)}, "a0 c0 a1 a2 c? c2", 0, 0},
		"junk time":        {[][]byte{a(0), c(0), changed(2, 9999, invalid), c(1), a(2), c(2)}, "a0 c0 c1 a? a2 c2", 0, 0},
		"fill at the ends": {[][]byte{pattern, c(0), a(1), c(1), a(2), pattern}, "c0 a? a1 c1 a2 c?", 0, 0},
		"fill over two":    {[][]byte{a(0), c(0), pattern, pattern, a(2), c(2)}, "a0 c0 a? a2 c? c2", 0, 0},
		"fill as payload":  {[][]byte{a(0), c(0), a(1)[:32], pattern[32:], c(1)[:88], pattern[88:]}, "a0 c0 a1! c1!", 0, 0},
		"missing":          {[][]byte{a(0), c(0), c(1), a(2), c(2)}, "a0 c0 c1 a2 c2", 0, 0},
		"starts mid-frame": {[][]byte{a(0)[41:], c(0), a(1), c(1)}, "c0 a1 c1", 55, 0},
		"cut last":         {[][]byte{a(0), c(0), a(1)[:50]}, "a0 c0", 0, 50},
		"cut within":       {[][]byte{a(0), c(0), a(1)[:50], c(1), a(2)}, "a0 c0 a1! c1 a2", 50, 0},
		"junk after":       {[][]byte{a(0), c(0), junkHeader, junkHeader[:7]}, "a0 c0", 103, 0},
		"one frame":        {[][]byte{a(0)}, "a0", 0, 0},
		"extension words":  {[][]byte{changed(0, 0, func(h *Header) { h.Extended = [4]uint32{7, 8, 9, 0xABADDEED} }), a(1)}, "a0 a1", 0, 0},
		"across a second":  {[][]byte{a(9), a(10)}, "a9 a10", 0, 0},
		"number too high":  {[][]byte{a(0), changed(0, 1, func(h *Header) { h.Number = 10 }), a(2)}, "a0 a? a2", 0, 0},
	} {
		r, w := mustOpen(t, slices.Concat(c.frames...), format.Settings{SampleRateHz: plainRate})
		if got := story(r.Describe(), readAll(t, r)); got != c.want || w.Damage().JunkBytes != c.junk || w.Damage().CutBytes != c.cut {
			t.Errorf("%s: got %q and %+v, want %q", name, got, w.Damage(), c.want)
		}
	}
}

func TestTimeCountsLeapSeconds(t *testing.T) {
	const halfYear = 184 * 86400 // from epoch 33 to the leap second that ended 2016
	for _, c := range []struct {
		epoch   int
		seconds int64
		unix    bool
		want    string
	}{
		{33, halfYear - 1, false, "2016-12-31T23:59:59Z"},
		{33, halfYear + 1, false, "2017-01-01T00:00:00Z"},
		{34, 0, false, "2017-01-01T00:00:00Z"},
		{33, halfYear + 1, true, "2017-01-01T00:00:01Z"},
		{0, 6210*86400 + 5, false, "2017-01-01T00:00:00Z"},
	} {
		first, second := plain(0, 0), plain(0, 0)
		first.Epoch, first.Seconds, second.Epoch, second.Seconds = c.epoch, c.seconds, c.epoch, c.seconds+2
		r, _ := mustOpen(t, append(frameOf(first), frameOf(second)...), format.Settings{SampleRateHz: plainRate, UnixSeconds: c.unix})
		d, frames := r.Describe(), readAll(t, r)
		if got := d.Rate.Time(d.First).Format(time.RFC3339); got != c.want || frames[1].Index-frames[0].Index != 2*plainRate {
			t.Errorf("%+v: starts at %s, with frames at %d and %d", c, got, frames[0].Index, frames[1].Index)
		}
	}
}

func TestStartIsThatOfTheFirstClock(t *testing.T) {
	data := frameOf(plain(0, -9000)) // wild
	for n := range int64(3000) {
		data = append(data, frameOf(plain(0, n+min(n/1000, 1)*10000))...)
	}
	r, _ := mustOpen(t, data, format.Settings{SampleRateHz: plainRate})
	if d := r.Describe(); !d.Rate.Time(d.First).Equal(EpochTime(40).Add(1000*time.Second)) || len(d.Warnings) > 0 {
		t.Errorf("starts at %v, with warnings %q", d.Rate.Time(d.First), d.Warnings)
	}
}

func TestSamplesOfOddWidthsStayWithinWords(t *testing.T) {
	for bits := 1; bits <= maxBits; bits++ {
		for parts := 1; parts <= 2; parts++ {
			h := plain(0, 0)
			h.Bits, h.Complex = bits, parts == 2
			f, err := h.packing("")
			perWord := 32 / (bits * parts)
			if err != nil || f.FrameSamples != 16*perWord || f.Packing.Offset(perWord+perWord-1) != 32+(perWord-1)*bits*parts {
				t.Errorf("%d bits, %d parts: %d samples, %v", bits, parts, f.FrameSamples, err)
			}
		}
	}
}

func TestExtensionsGiveMasksAndCoding(t *testing.T) {
	h := plain(0, 0)
	h.Channels, h.Extended = 8, [4]uint32{edvMerged<<24 | 4<<16, syncWord, 0b1101, 0}
	if got := h.lost(); got != 0b00001100 {
		t.Errorf("lost channels %08b", got)
	}
	h.Extended = [4]uint32{0xABADDEED}
	if f, _ := h.packing(""); !slices.Equal(f.Packing.Levels, []float32{-3.316505, 1, -1, 3.316505}) {
		t.Errorf("levels of Mark5B: %v", f.Packing.Levels)
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	two := func(change func(*Header)) []byte {
		a, b := plain(0, 7), plain(0, 8)
		change(&a)
		change(&b)
		return slices.Concat(a.Append(nil), make([]byte, 64), b.Append(nil), make([]byte, 64))
	}
	for want, c := range map[string]struct {
		data []byte
		hz   float64
	}{
		"the limit is 16":              {two(func(h *Header) { h.Bits = 32 }), plainRate},
		"8 channels of 5 bits":         {two(func(h *Header) { h.Bits, h.Channels = 5, 8 }), plainRate},
		"no whole number of samples":   {two(func(h *Header) { h.Channels = 1 << 30 }), plainRate},
		"claims frames of 134217720":   {two(func(h *Header) { h.FrameBytes = 1<<27 - 8 }), plainRate},
		"no whole number of its":       {two(func(*Header) {}), 1000},
		"numbered up to 8":             {two(func(*Header) {}), 512},
		"cut short at byte 50":         {two(func(*Header) {})[:50], plainRate},
		"frame numbers suggest 2560":   {append(frameOf(plain(0, 9)), frameOf(plain(0, 10))...), 0},
		format.ErrUnrecognised.Error(): {bytes.Repeat([]byte{0x10, 0, 0, 0}, 1000), plainRate},
	} {
		if _, err := Open(format.NewWindow(bytes.NewReader(c.data)), format.Settings{SampleRateHz: c.hz}); err == nil ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// receive takes some bytes as the datagrams of a live source.
func receive(t *testing.T, data []byte, hz uint32) {
	var s Sniffer
	for datagram := range slices.Chunk(data, plainBytes) {
		if s.Add(datagram) && !Claims(datagram) {
			t.Fatal("a frame is not claimed")
		}
	}
	if s.Frames() == 0 {
		return
	}
	d, err := s.Decoder(format.Settings{SampleRateHz: float64(hz)}, hz%3 == 0)
	if err != nil {
		return
	}
	for datagram := range slices.Chunk(data, plainBytes) {
		frames, _ := d.Datagram(nil, datagram)
		if slices.ContainsFunc(frames, func(f format.Frame) bool { return f.Thread < 0 || f.Thread >= len(d.Describe().Threads) }) {
			t.Fatalf("frames of %+v", frames)
		}
	}
}

func FuzzOpen(f *testing.F) {
	for _, change := range []func(*Header){
		func(*Header) {},
		func(h *Header) { h.Legacy, h.Bits = true, 3 },
		func(h *Header) { h.Extended, h.Complex = [4]uint32{1<<24 | 64, syncWord}, true },
		func(h *Header) { h.Extended, h.Channels = [4]uint32{edvMerged<<24 | 4<<16, syncWord, 5}, 4 },
		func(h *Header) { h.Invalid, h.Bits = h.Thread == 1, 8 },
	} {
		var data []byte
		for n := range 6 {
			h := plain(n%2, int64(8+n/2))
			change(&h)
			data = append(data, frameOf(h)...)
		}
		f.Add(data, uint32(plainRate))
		f.Add(data, uint32(0))
	}
	f.Fuzz(func(t *testing.T, data []byte, hz uint32) {
		receive(t, data, hz)
		w := format.NewWindow(bytes.NewReader(data))
		r, err := Open(w, format.Settings{SampleRateHz: float64(hz)})
		if errors.Is(err, format.ErrUnrecognised) && w.Offset() != 0 {
			t.Fatal("an unknown stream was consumed")
		} else if err != nil {
			return
		}
		d := r.Describe()
		frames, last := readAll(t, r), d.Threads[0].Streams[len(d.Threads[0].Streams)-1]
		if len(frames) > len(data) || w.Offset() != int64(len(data)) || d.First == math.MaxInt64 {
			t.Fatalf("%d frames from index %d, and %d of %d bytes", len(frames), d.First, w.Offset(), len(data))
		}
		for _, frame := range frames {
			if frame.Thread >= len(d.Threads) || frame.Thread < 0 && frame.Condition != format.Untimed ||
				(len(frame.Payload) == d.PayloadBytes) != (frame.Condition == format.Sound) {
				t.Fatalf("a frame of %+v", frame)
			}
			if frame.Condition == format.Sound {
				level(d.Format, frame.Payload, last.Start+d.Format.Packing.Offset(d.Format.FrameSamples-1))
			}
		}
	})
}
