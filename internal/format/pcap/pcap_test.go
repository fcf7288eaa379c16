package pcap

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/skyledger/skyledger/internal/format"
	"github.com/skyledger/skyledger/internal/format/formattest"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/format/vdif"
)

const origin = 323528554687526 // 26 samples after an even second

var settings = format.Settings{SampleRateHz: 64000, Encoding: format.TwosComplement}

func beamlets(thread, number, count, station, board int) []byte {
	h := lofar.NewHeader(origin+16*int64(number), 200, 8, count)
	h.Station, h.Board = uint16(station<<5), board
	data := h.Append(nil)
	for i := range count * 64 {
		data = append(data, byte(formattest.Place{Thread: thread, Channel: i / 64, Pol: i / 2 % 2, Time: 16*number + i/4%16}.Code(i%2, 8)))
	}
	return data
}

func frame(thread, id, number, prefix int) []byte {
	data := vdif.Header{Layout: vdif.Layout{FrameBytes: 32 + 640, Channels: 1, Bits: 8}, Epoch: 40, Seconds: 99,
		Number: int64(number), Thread: id, Station: 7}.Append(make([]byte, prefix))
	for i := range 640 {
		data = append(data, byte(formattest.Place{Thread: thread, Time: 640*number + i}.Code(0, 8)))
	}
	return data
}

// lanes is two ports of one station, with different numbers of beamlets, among other traffic.
func lanes(count int) (packets []formattest.Packet) {
	for n := range count {
		packets = append(packets, formattest.Packet{Host: 1, Port: 16131, Payload: beamlets(1, n, 3, 214, 1)},
			formattest.Packet{Host: 9, Port: 123, Payload: []byte("other traffic")},
			formattest.Packet{Host: 2, Port: 16130, Payload: beamlets(0, n, 9, 214, 0)})
	}
	return packets
}

func threads(count, prefix int) (packets []formattest.Packet) {
	for n := range 2 * count {
		packets = append(packets, formattest.Packet{Host: 1, Port: 5000 + n%2, Payload: frame(n%2, 4*(n%2), n/2, prefix)})
	}
	return packets
}

func stations(r *formattest.Result) (text string) {
	for _, thread := range r.Threads {
		text += fmt.Sprint(thread.Station, ":", thread.ID, " ")
	}
	return text
}

func TestEveryKindOfCaptureGivesItsSamples(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		c := formattest.Capture{NG: rapid.Bool().Draw(r, "ng"), BigEndian: rapid.Bool().Draw(r, "big"), IPv6: rapid.Bool().Draw(r, "6"),
			Cooked: rapid.IntRange(0, 2).Draw(r, "cooked"), VLANs: rapid.IntRange(0, 2).Draw(r, "vlans"),
			MTU: rapid.SampledFrom([]int{0, 200}).Draw(r, "mtu")}
		got := formattest.Read(t, Open, c.File(lanes(3)...), settings)
		if got.Check(t, formattest.Signed, 26, [2]int{0, 48}); stations(got) != "214:16130 214:16131 " ||
			got.Rate.Time(got.First) != lofar.Rate(200).Time(origin) {
			t.Fatal(stations(got), got.First)
		}
		got = formattest.Read(t, Open, c.File(threads(2, 8*rapid.IntRange(0, 1).Draw(r, "vtp"))...), settings)
		got.Check(t, formattest.Signed, 0, [2]int{0, 1280})
	})
}

func TestSendersAreToldApart(t *testing.T) {
	var twins, fields, recorders []formattest.Packet
	for n := range 6 {
		i := 1 - n%2
		twins = append(twins, formattest.Packet{Host: i, Port: 4346, Payload: beamlets(i, n/2, 1, 0, 0)})
		fields = append(fields, formattest.Packet{Host: i, Port: 10020 + 6*i, Payload: beamlets(i, n/2, 1, 2, 6*i)})
		recorders = append(recorders, formattest.Packet{Host: i, Port: 5000, Payload: frame(i, 0, n/2, 0)})
	}
	for want, packets := range map[string][]formattest.Packet{"0:0 0-2:1 ": twins, "2:10020 2-HBA1:10026 ": fields, "1:0 2:0 ": recorders} {
		r := formattest.Read(t, Open, formattest.Capture{}.File(packets...), settings)
		if r.Check(t, formattest.Signed, r.First, [2]int{0, 3 * r.Format.FrameSamples}); stations(r) != want {
			t.Errorf("%s, want %s", stations(r), want)
		}
	}
	chosen := settings
	chosen.Port = 16130
	r := formattest.Read(t, Open, formattest.Capture{}.File(slices.Concat(lanes(3), threads(3, 0))...), chosen)
	r.Check(t, formattest.Signed, 26, [2]int{0, 48})
}

func TestDamageCostsOnlyItsPackets(t *testing.T) {
	const header = 24
	whole, snapped, split := formattest.Capture{}, formattest.Capture{Snap: 100}, formattest.Capture{MTU: 200}
	for length, packets := range map[int][]formattest.Packet{16: lanes(4), 640: threads(4, 8)} {
		n := len(packets) / 4
		before, third, after := whole.File(packets[:2*n]...), packets[2*n:3*n], whole.File(packets[3*n:]...)[header:]
		r := formattest.Read(t, Open, slices.Concat(before, snapped.File(third...)[header:], after), settings)
		r.Check(t, formattest.Signed, r.First, [2]int{0, 2 * length}, [2]int{3 * length, 4 * length})
		if r.Damaged != int64(2*length) || !strings.Contains(r.Warnings[0], "snapped") {
			t.Errorf("%d samples are damaged; %q", r.Damaged, r.Warnings)
		}

		pieces := split.File(third[0])[header:]
		pieces = pieces[16+binary.LittleEndian.Uint32(pieces[8:]):]
		r = formattest.Read(t, Open, slices.Concat(before, pieces, after, after[:30]), settings)
		if r.Check(t, formattest.Signed, r.First, [2]int{0, 2 * length}, [2]int{3 * length, 4 * length}); r.Damage.CutBytes != 30 {
			t.Errorf("%+v", r.Damage)
		}
	}
	r := formattest.Read(t, Open, append(whole.File(lanes(2)...), slices.Repeat([]byte{0x7f}, 99)...), settings)
	if len(r.Values) != 32*24 || !strings.Contains(r.End.Error(), "is corrupt") {
		t.Errorf("%d values, then %v", len(r.Values), r.End)
	}
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	changed := func(c formattest.Capture, at int, word uint32) []byte {
		data := c.File(lanes(2)...)
		binary.LittleEndian.PutUint32(data[at:], word)
		return data
	}
	first := formattest.Capture{MTU: 200}.File(lanes(1)[0])
	for want, data := range map[string][]byte{
		"kept 54 bytes":        formattest.Capture{Snap: 96}.File(lanes(2)...),
		"input.port":           formattest.Capture{}.File(slices.Concat(lanes(2), threads(2, 0))...),
		"none of the 1 UDP":    formattest.Capture{}.File(lanes(1)[1]),
		"IP fragments":         first[:len(first)-10],
		"link type 105":        changed(formattest.Capture{}, 20, 105),
		"at byte 24":           changed(formattest.Capture{}, 32, 1<<31),
		"over the limit":       append(changed(formattest.Capture{NG: true}, 48+20, 1<<31), make([]byte, 9<<20)...),
		"header is cut short":  first[:10],
		"input.sample_rate_hz": formattest.Capture{}.File(threads(2, 0)...),
	} {
		if got := formattest.Refusal(t, Open, data, format.Settings{}); !strings.Contains(got, want) {
			t.Errorf("%s: %s", want, got)
		}
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(formattest.Capture{VLANs: 1, MTU: 200}.File(lanes(1)...))
	f.Add(formattest.Capture{NG: true, IPv6: true, Cooked: 2}.File(threads(1, 8)...))
	f.Add(formattest.Capture{NG: true, BigEndian: true, Snap: 300, Cooked: 1}.File(lanes(2)...))
	f.Fuzz(func(t *testing.T, data []byte) { formattest.Survive(t, Open, data, settings) })
}
