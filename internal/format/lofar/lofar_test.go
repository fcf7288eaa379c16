package lofar_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/testenv"
)

const (
	base = 323528554687526
	size = 16 + 2*64
)

func TestStampsGiveTheStationsSampleIndex(t *testing.T) {
	for _, c := range []struct {
		clock             int
		seconds, sequence uint32
		index             int64
	}{
		{200, 1656466200, 26, 323528554687526},
		{200, 1656466200, 195312, 323528554882812},
		{200, 1656466201, 0, 323528554882813},
		{200, 1656466201, 195311, 323528555078124},
		{200, 1656466202, 0, 323528555078125},
		{160, 1656466200, 0, 258822843750000},
	} {
		h := lofar.NewHeader(c.index, c.clock, 8, 122)
		if h.Seconds != c.seconds || h.Sequence != c.sequence || h.Index() != c.index || !h.Timed() {
			t.Errorf("%+v gives %+v", c, h)
		}
	}
}

func TestSubbandsHaveTheirSkyFrequencies(t *testing.T) {
	got := []float64{lofar.CentreHz(200, 2, 256), lofar.CentreHz(160, 3, 0), lofar.CentreHz(200, 1, 1)}
	if !slices.Equal(got, []float64{150e6, 160e6, 195312.5}) {
		t.Error(got)
	}
}

func TestRealPacketsDecodeAsInCOBALT(t *testing.T) {
	want, err := os.ReadFile(testenv.Shared(t, "data/lofar/tRSP.stdout"))
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"tRSP.in_16bit", "tRSP.in_8bit"} {
		data, err := os.ReadFile(testenv.Shared(t, "data/lofar/"+name))
		if err != nil {
			t.Fatal(err)
		}
		h, err := lofar.ParseHeader(data)
		if err != nil || h.PayloadError || !bytes.Equal(h.Append(nil), data[:16]) {
			t.Fatalf("%s: %+v, %v", name, h, err)
		}
		packets, _ := readAll(t, bytes.NewReader(data))
		value := func(i int) int {
			cell := packets[0].Payload[2*lofar.Format(h.Bits).SlotBytes()+(4*4+i)*h.Bits/8:]
			if h.Bits == 8 {
				return int(int8(cell[0]))
			}
			return int(int8(cell[1]))<<8 | int(cell[0])
		}
		got := fmt.Sprintf("%s\nRSP version:  3\nRSP board nr: %d\nPayload OK:   YES\nClock:        %d MHz\n"+
			"Bit mode:     %d bit\nBlocks:       16\nBeamlets:     %d\n"+
			"Sample 4 of beamlet 2:  X = (%d,%d)\nSample 4 of beamlet 2:  Y = (%d,%d)",
			name, h.Board, h.ClockMHz, h.Bits, h.Beamlets, value(0), value(1), value(2), value(3))
		if !strings.Contains(string(want), got) {
			t.Errorf("COBALT does not say:\n%s", got)
		}
	}
}

// packet is the nth of a stream, with n in every byte of its payload.
func packet(n int, edits ...func(*lofar.Header)) []byte {
	h := lofar.NewHeader(base+int64(n)*16, 200, 8, 2)
	for _, edit := range edits {
		edit(&h)
	}
	return append(h.Append(nil), bytes.Repeat([]byte{byte(n)}, h.PayloadBytes())...)
}

func readAll(t *testing.T, source io.Reader) ([]format.Packet, format.Damage) {
	t.Helper()
	r, err := lofar.NewReader(source)
	if err != nil {
		t.Fatal(err)
	}
	var packets []format.Packet
	for {
		p, err := r.Next()
		if errors.Is(err, io.EOF) {
			return packets, r.Damage()
		} else if err != nil {
			t.Fatal(err)
		}
		p.Payload = bytes.Clone(p.Payload)
		packets = append(packets, p)
	}
}

func TestOnlyConfirmedPacketsPassAsSamples(t *testing.T) {
	junk := make([]byte, 1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(junk)
	p := func(numbers ...int) (data []byte) {
		for _, n := range numbers {
			data = append(data, packet(n)...)
		}
		return data
	}
	odd := func(edit func(*lofar.Header)) [][]byte { return [][]byte{p(0), packet(1, edit), p(2)} }
	for name, c := range map[string]struct {
		parts     [][]byte
		want      string // a number for a sound packet, with d if damaged; u for an untimed one
		junk, cut int64
	}{
		"one packet":          {[][]byte{p(0)}, "0", 0, 0},
		"junk first":          {[][]byte{junk, p(0, 1)}, "0 1", 1000, 0},
		"junk between":        {[][]byte{p(0, 1), junk, p(2, 3)}, "0 1 2 3", 1000, 0},
		"junk and a gap":      {[][]byte{p(0, 1), junk, p(3, 4)}, "0 1d 3 4", 1000, 0},
		"junk, then a repeat": {[][]byte{p(0, 1), junk, p(1, 2)}, "0 1d 1 2", 1000, 0},
		"long junk":           {[][]byte{p(0, 1), bytes.Repeat(junk, 600), p(2)}, "0 1 2", 600000, 0},
		"junk, then a cut":    {[][]byte{p(0, 1), junk, p(2)[:50]}, "0 1", 1000, 50},
		"junk last":           {[][]byte{p(0, 1), junk}, "0 1d", 1000, 0},
		"cut, padded":         {[][]byte{p(0, 1), p(2)[:50], make([]byte, size)}, "0 1 2d", 50, 0},
		"cut last":            {[][]byte{p(0, 1), p(2)[:50]}, "0 1", 0, 50},
		"cut last header":     {[][]byte{p(0), p(1)[:5]}, "0", 0, 5},
		"cut between":         {[][]byte{p(0), p(1)[:size-1], p(2, 3)}, "0 1d 2 3", size - 1, 0},
		"cut, then junk":      {[][]byte{p(0), p(1)[:50], junk, p(3)}, "0 1d 3", 1050 - size, 0},
		"cut, little junk":    {[][]byte{p(0), p(1)[:50], junk[:9], p(2)}, "0 1d 2", 59, 0},
		"two halves":          {[][]byte{p(0), p(1)[:size/2], p(2)[:size/2], p(3)}, "0 1d 2d 3", size, 0},
		"spoilt header":       {[][]byte{p(0, 1), {2}, p(2)[1:], p(3)}, "0 1 3", size, 0},
		"error bit":           {odd(func(h *lofar.Header) { h.PayloadError = true }), "0 1d 2", 0, 0},
		"unset clock":         {odd(func(h *lofar.Header) { h.Seconds = lofar.UnsetClock }), "0 u 2", 0, 0},
		"beyond its second":   {odd(func(h *lofar.Header) { h.Sequence = 195313 }), "0 u 2", 0, 0},
		"other width":         {odd(func(h *lofar.Header) { h.Bits = 4 }), "0 u 2", 0, 0},
		"other board":         {odd(func(h *lofar.Header) { h.Board = 1 }), "0 u 2", 0, 0},
		"other clock first":   {[][]byte{packet(0, func(h *lofar.Header) { h.ClockMHz = 160 }), p(1, 2)}, "u 1 2", 0, 0},
	} {
		packets, damage := readAll(t, iotest.OneByteReader(bytes.NewReader(slices.Concat(c.parts...))))
		var got []string
		for _, p := range packets {
			n := int(p.Index-base) / 16
			got = append(got, []string{fmt.Sprint(n), fmt.Sprint(n, "d"), "u"}[p.Condition])
			if p.Condition == format.Sound && !bytes.Equal(p.Payload, packet(n)[16:]) {
				t.Errorf("%s: packet %d has foreign bytes", name, n)
			}
		}
		if strings.Join(got, " ") != c.want || damage.JunkBytes != c.junk || damage.CutBytes != c.cut {
			t.Errorf("%s: got %v, %+v; want %s, junk %d, cut %d", name, got, damage, c.want, c.junk, c.cut)
		}
	}
}

func FuzzReaderStaysWithinItsInput(f *testing.F) {
	f.Add(slices.Concat(packet(0), packet(1), packet(2)[:40], packet(3), []byte("junk"), packet(4)[:20]))
	f.Add(packet(0))
	f.Fuzz(func(t *testing.T, data []byte) {
		if h, err := lofar.ParseHeader(data); err == nil && !bytes.Equal(h.Append(nil), data[:16]) {
			t.Fatalf("%+v does not encode to what it came from", h)
		}
		r, err := lofar.NewReader(bytes.NewReader(data))
		if err != nil {
			return
		}
		var free, sound int64
		for p, err := r.Next(); err == nil; p, err = r.Next() {
			if p.Offset < free {
				t.Fatalf("the packet at %d overlaps the one before", p.Offset)
			}
			if free = p.Offset + 1; p.Condition == format.Sound {
				length := int64(16 + r.Info().PayloadBytes())
				if free, sound = p.Offset+length, sound+length; !bytes.Equal(p.Payload, data[p.Offset+16:free]) {
					t.Fatalf("the packet at %d is not the input's", p.Offset)
				}
			}
		}
		if d := r.Damage(); sound+d.JunkBytes+d.CutBytes > int64(len(data)) {
			t.Fatalf("%d sound bytes and %+v in %d", sound, d, len(data))
		}
	})
}
