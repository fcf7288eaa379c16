package guppi

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/formattest"
)

var (
	plain = formattest.GUPPI{Bits: 8, Antennas: 1, Channels: 3, Pols: 2, Times: 160}
	none  format.Settings
)

func level(code uint32, bits int) float32 {
	if bits == 2 {
		return []float32{3.335875, 1, -1, -3.335875}[code]
	}
	return formattest.Signed(code, bits)
}

func with(cards ...string) formattest.GUPPI {
	g := plain
	g.Cards = cards
	return g
}

func TestEveryLayoutGivesItsSamplesAndALostSecondBlockCostsOnlyItsOwn(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		g := formattest.GUPPI{Bits: rapid.SampledFrom([]int{2, 4, 8, 16, 32}).Draw(r, "bits"), Times: 96,
			Antennas: rapid.IntRange(1, 3).Draw(r, "antennas"), Channels: rapid.IntRange(1, 3).Draw(r, "channels"),
			Pols: rapid.IntRange(1, 2).Draw(r, "pols"), Overlap: 16 * rapid.IntRange(0, 2).Draw(r, "overlap"),
			DirectIO: rapid.Bool().Draw(r, "direct"), Cards: []string{rapid.SampledFrom([]string{"TBIN=1e-6", "TBIN=2e-4"}).Draw(r, "rate")}}
		g.TimeFirst = g.Antennas == 1 && g.Bits > 2 && rapid.Bool().Draw(r, "simple")
		step := g.Times - g.Overlap
		formattest.Read(t, Open, g.Blocks(1, 3, 4), none).Check(t, level, 0, [2]int{step, step + 96}, [2]int{3 * step, 4*step + 96})
	})
}

func TestHeadersAsWritersLeaveThemGiveTheSameSamples(t *testing.T) {
	numbered := func(g formattest.GUPPI, step int) []byte {
		return slices.Concat(g.Block(0), g.Block(2, fmt.Sprint("PKTIDX=", 2*step)), g.Block(3, fmt.Sprint("PKTIDX=", 3*step)))
	}
	direct := plain
	direct.DirectIO, direct.Cards = true, []string{"DIRECTIO='1  '"}
	aligned := direct
	aligned.Cards = slices.Repeat([]string{"A=1"}, 15) // 32 cards are 5 x 512 bytes
	padding := make([]byte, 2048-1920)
	for name, data := range map[string][]byte{
		"quoted":      with("NBITS='8  '", "TBIN='1.0E-06 '", "BLOCSIZE=1.92e3", "NPOL=2 / dual", "OVERLAP='0.'").Blocks(0, 2, 3),
		"no padding":  aligned.Blocks(0, 2, 3),
		"data padded": slices.Concat(direct.Block(0), padding, direct.Block(2), padding, direct.Block(3), padding),
		"PIPERBLK":    numbered(with("PIPERBLK=7"), 7),
		"no PKTSIZE":  numbered(with("PKTSIZE="), 7),
		"odd PKTSIZE": numbered(with("PKTSIZE=8192"), 7),
	} {
		t.Run(name, func(t *testing.T) {
			r := formattest.Read(t, Open, data, none)
			if r.Check(t, level, 0, [2]int{0, 160}, [2]int{320, 640}); r.Damage != (format.Damage{}) {
				t.Errorf("%+v", r.Damage)
			}
		})
	}
	narrow := with("PKTSIZE=192") // of its 8-bit packets
	narrow.Bits = 2
	for name, data := range map[string][]byte{
		"PKTIDX in samples": slices.Concat(plain.Block(0), plain.Block(1, "PKTIDX=160")),
		"PKTIDX stuck":      with("PKTIDX=0").Blocks(0, 1),
		"cut to 2 bits":     slices.Concat(narrow.Block(0, "PKTSIZE=48"), narrow.Block(1, "PKTIDX=40")),
	} {
		t.Run(name, func(t *testing.T) { formattest.Read(t, Open, data, none).Check(t, level, 0, [2]int{0, 320}) })
	}
}

func TestDamageCostsOnlyItsBlock(t *testing.T) {
	block, junk := len(plain.Block(0)), bytes.Repeat([]byte("BACKEND = junk"), 99)
	for name, c := range map[string]struct {
		data      []byte
		spans     [][2]int
		damaged   int64
		junk, cut int
	}{
		"one block":     {plain.Block(5), [][2]int{{800, 960}}, 0, 0, 0},
		"mid-block":     {plain.Blocks(0, 1)[block-900:], [][2]int{{160, 320}}, 0, 900, 0},
		"mid-header":    {plain.Blocks(0, 1)[30:], [][2]int{{160, 320}}, 0, block - 30, 0},
		"cut block":     {plain.Blocks(0, 1)[:2*block-700], [][2]int{{0, 160}}, 160, 0, block - 700},
		"cut last row":  {plain.Blocks(0, 1)[:2*block-40], [][2]int{{0, 310}}, 10, 0, block - 40},
		"cut header":    {plain.Blocks(0, 1)[:block+200], [][2]int{{0, 160}}, 0, 0, 200},
		"junk after":    {slices.Concat(plain.Blocks(0, 1), make([]byte, 999)), [][2]int{{0, 320}}, 0, 999, 0},
		"junk between":  {slices.Concat(plain.Block(0), junk, []byte{0}, plain.Block(1)), [][2]int{{0, 320}}, 0, len(junk) + 1, 0},
		"spoilt header": {slices.Concat(plain.Blocks(0, 1), plain.Block(2, "BLOCSIZE=9e15"), plain.Block(3)), [][2]int{{0, 320}, {480, 640}}, 0, block + 80, 0},
		"wild PKTIDX":   {slices.Concat(plain.Blocks(0, 1), plain.Block(2, "PKTIDX=7770"), plain.Block(3)), [][2]int{{0, 320}, {480, 640}}, 160, 0, 0},
		"cut, then more": {slices.Concat(plain.Blocks(0, 1, 2)[:3*block-700], plain.Blocks(3, 4)),
			[][2]int{{0, 320}, {640, 800}}, 160, block - 700, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := formattest.Read(t, Open, c.data, none)
			if r.Check(t, level, 0, c.spans...); r.Damaged != c.damaged || r.Damage.JunkBytes != int64(c.junk) || r.Damage.CutBytes != int64(c.cut) {
				t.Errorf("%d samples are damaged; %+v", r.Damaged, r.Damage)
			}
		})
	}
}

func TestStartsAndFrequencies(t *testing.T) {
	for cards, want := range map[string]string{
		"STT_OFFS=0.25 PKTIDX=62500":                    "2020-01-02T03:04:06.25Z 1.399e+09 false",
		"SYNCTIME=1600000000 PIPERBLK=10 PKTIDX=125000": "2020-09-13T12:26:42Z 1.399e+09 false",
		"OBSBW=-3 STT_SMJD=86399 PKTIDX=125000":         "2020-01-03T00:00:01Z 1.401e+09 true",
	} {
		r := formattest.Read(t, Open, with(strings.Fields(cards)...).Block(0), none)
		s := r.Threads[0].Streams[0]
		if got := fmt.Sprint(r.Rate.Time(r.First).Format(time.RFC3339Nano), " ", s.CentreHz, s.Inverted); got != want {
			t.Errorf("%s: %s, want %s", cards, got, want)
		}
	}
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	for card, want := range map[string]string{
		"BLOCSIZE=999999999999": "claims BLOCSIZE", "BLOCSIZE=-1": "claims BLOCSIZE", "BLOCSIZE=1921": "no whole number",
		"OBSNCHAN=1e9": "claims OBSNCHAN", "NANTS=2": "does not divide", "NBITS=3": "NBITS 3", "OVERLAP=160": "OVERLAP 160",
		"PKTFMT='VDIF'": "PKTFMT VDIF", "TBIN=": "input.sample_rate_hz", "STT_IMJD=": "input.date", "NPOL=": "lacks NPOL",
	} {
		if got := formattest.Refusal(t, Open, plain.Block(0, card), none); !strings.Contains(got, want) {
			t.Errorf("%s: %s", card, got)
		}
	}
}

func FuzzOpen(f *testing.F) {
	small := formattest.GUPPI{Bits: 2, Antennas: 2, Channels: 1, Pols: 1, Times: 32, Overlap: 16}
	f.Add(small.Blocks(0, 2, 3))
	f.Add(small.Block(1, "BLOCSIZE=2147483648", "TBIN=0.5"))
	small.Bits, small.Antennas, small.TimeFirst, small.DirectIO = 8, 1, true, true
	f.Add(slices.Concat(small.Block(0, "PIPERBLK=1", "SYNCTIME=16e8"), small.Block(1)))
	f.Fuzz(func(t *testing.T, data []byte) { formattest.Survive(t, Open, data, none) })
}
