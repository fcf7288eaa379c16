package mark5b

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/formattest"
)

// Frames have 2500 samples, and a second has four.
var settings = format.Settings{SampleRateHz: 10000, Channels: 16, Bits: 2, Date: time.Date(2016, 1, 1, 0, 0, 0, 0, time.UTC)}

func level(code uint32, bits int) float32 {
	if bits == 1 {
		return []float32{1, -1}[code]
	}
	return []float32{-3.316505, 1, -1, 3.316505}[code]
}

func frames(numbers ...int) (data []byte) {
	for _, n := range numbers {
		data = append(data, formattest.Mark5B(16, 2, 2500*n, 57400, 100+n/4, n%4)...)
	}
	return data
}

func TestFramesFollowOnAcrossMidnightsAndLeapSeconds(t *testing.T) {
	for start, stamps := range map[string][][3]int{
		"2016-01-13T23:59:59.75Z": {{57400, 86399, 3}, {57401, 0, 0}, {57401, 0, 1}},
		"2014-12-08T23:59:59.75Z": {{56999, 86399, 3}, {57000, 0, 0}, {57000, 0, 1}},
		"2016-12-31T23:59:59.75Z": {{57753, 86399, 3}, {57753, 86400, 0}, {57753, 86400, 1}, {57753, 86400, 2}, {57753, 86400, 3},
			{57754, 0, 0}, {57754, 0, 1}, {57754, 0, 2}, {57754, 0, 3}, {57754, 1, 0}, {57754, 1, 1}},
	} {
		var data []byte
		for i, s := range stamps {
			data = append(data, formattest.Mark5B(32, 1, 2500*i, s[0], s[1], s[2])...)
		}
		oneBit := settings
		oneBit.Channels, oneBit.Bits = 32, 1
		r := formattest.Read(t, Open, data, oneBit)
		if got := r.Rate.Time(r.First).Format(time.RFC3339Nano); got != start {
			t.Errorf("it starts at %s, want %s", got, start)
		}
		r.Check(t, level, r.First, [2]int{0, 2500 * len(stamps)})
	}
}

func TestDamageCostsOnlyItsFrame(t *testing.T) {
	spoilt := func(at int, with string) []byte {
		data := frames(0, 1, 2, 3)
		copy(data[2*frameBytes+at:], with)
		return data
	}
	all, holed := [][2]int{{0, 10000}}, [][2]int{{0, 5000}, {7500, 10000}}
	for name, c := range map[string]struct {
		data                        []byte
		spans                       [][2]int
		damaged, untimed, junk, cut int64
	}{
		"one frame":     {frames(1), [][2]int{{2500, 5000}}, 0, 0, 0, 0},
		"mid-frame":     {frames(0, 1, 2)[10000:], [][2]int{{2500, 7500}}, 0, 0, 16, 0},
		"missing":       {frames(0, 1, 3), holed, 0, 0, 0, 0},
		"cut":           {frames(0, 1, 2)[:2*frameBytes+99], holed[:1], 2500, 0, 0, 99},
		"junk after":    {append(frames(0, 1, 2, 3), make([]byte, 30000)...), all, 0, 0, 30000, 0},
		"fill first":    {append(bytes.Repeat([]byte(fill), 40*frameBytes/8), frames(0, 1, 2, 3)...), all, 0, 40, 0, 0},
		"fill, payload": {spoilt(16, strings.Repeat(fill, 1250)), holed, 2500, 0, 0, 0},
		"fill, part":    {spoilt(5000, strings.Repeat(fill, 20)), holed, 2500, 0, 0, 0},
		"fill, header":  {spoilt(0, fill+fill), holed, 0, 1, 0, 0},
		"checksum":      {spoilt(8, "\x07"), holed, 0, 1, 0, 0},
		"test vector":   {spoilt(5, "\x80"), holed, 2500, 0, 0, 0},
		"bytes lost":    {slices.Delete(frames(0, 1, 2, 3), 2*frameBytes+50, 2*frameBytes+66), holed, 2500, 0, 10000, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := formattest.Read(t, Open, c.data, settings)
			r.Check(t, level, r.Rate.Index(time.Date(2016, 1, 13, 0, 1, 40, 0, time.UTC)), c.spans...)
			if r.Damaged != c.damaged || r.Untimed != c.untimed || r.Damage.JunkBytes != c.junk || r.Damage.CutBytes != c.cut {
				t.Errorf("%d samples damaged, %d frames untimed, %+v", r.Damaged, r.Untimed, r.Damage)
			}
		})
	}
}

func TestWhatTheFileCannotSayIsAskedFor(t *testing.T) {
	for want, change := range map[string]func(*format.Settings){
		"lacks input.bits, input.channels, input.date, input.sample_rate_hz": func(s *format.Settings) { *s = format.Settings{} },
		"--set input.date=":    func(s *format.Settings) { s.Date = time.Time{} },
		"3 channels of 2 bits": func(s *format.Settings) { s.Channels = 3 },
		"no whole number":      func(s *format.Settings) { s.SampleRateHz = 9999 },
		"one is numbered 3":    func(s *format.Settings) { s.SampleRateHz = 5000 },
	} {
		s := settings
		change(&s)
		if got := formattest.Refusal(t, Open, frames(2, 3), s); !strings.Contains(got, want) {
			t.Errorf("%s: %s", want, got)
		}
	}
}

// FuzzOpen spreads its bytes over the headers and edges of some frames, since most of a frame is of no account.
func FuzzOpen(f *testing.F) {
	sound := frames(0, 1, 2)
	f.Add(sound[:16], sound[frameBytes:][:16], []byte(fill), uint16(0), uint16(0))
	f.Add([]byte(fill), sound[:16], sound[:16], uint16(99), uint16(20))
	f.Fuzz(func(t *testing.T, first, second, third []byte, skip, cut uint16) {
		data := slices.Concat(first, sound[16:frameBytes], second, sound[frameBytes+16:2*frameBytes], third, sound[2*frameBytes+16:])
		formattest.Survive(t, Open, data[int(skip)%frameBytes:len(data)-int(cut)%frameBytes], settings)
		formattest.Survive(t, Open, first, settings)
	})
}
