package dada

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
	plain = formattest.DADA{Bits: 8, Parts: 2, Pols: 2, Channels: 1, Order: "TPF", Run: 1}
	none  format.Settings
)

func TestEveryOrderAndWidthGivesItsSamples(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		d := formattest.DADA{Bits: rapid.SampledFrom([]int{2, 4, 8, 16, 32}).Draw(r, "bits"), Run: 24,
			Parts: rapid.IntRange(1, 2).Draw(r, "parts"), Pols: rapid.IntRange(1, 2).Draw(r, "pols"),
			Channels: rapid.SampledFrom([]int{1, 3, 8}).Draw(r, "channels"),
			Order:    rapid.SampledFrom([]string{"TFP", "TPF", "FTP", "FPT", "PTF", "PFT"}).Draw(r, "order")}
		data := d.File(48, 144, 4096, "ORDER "+d.Order, "ENCODING TWOSCOMPLEMENT",
			fmt.Sprint("RESOLUTION ", 3*d.Bits*d.Parts*d.Pols*d.Channels))
		formattest.Read(t, Open, data, none).Check(t, formattest.Signed, 0, [2]int{48, 144})
	})
}

func TestInstrumentsAndSettingsDecideWhatTheHeaderLeavesOpen(t *testing.T) {
	for line, c := range map[string]struct {
		order         string
		channels, run int
		settings      format.Settings
	}{
		"":                  {"TPF", 4, 1, none},
		"ORDER TF":          {"TFP", 4, 1, none},
		"ORDER TPF":         {"TFP", 4, 1, format.Settings{Order: "tfp"}},
		"INSTRUMENT MKBF":   {"PFT", 4, 256, none},
		"INSTRUMENT CASPSR": {"FPT", 1, 4, none},
	} {
		d := formattest.DADA{Bits: 8, Parts: 2, Pols: 2, Channels: c.channels, Order: c.order, Run: c.run}
		formattest.Read(t, Open, d.File(0, 512, 4096, line), c.settings).Check(t, formattest.Signed, 0, [2]int{0, 512})
	}
	wide := plain
	wide.Bits = 16
	formattest.Read(t, Open, wide.File(0, 9, 4096, "ENCODING OFFSETBINARY", "ENDIAN BIG"), none).Check(t,
		func(code uint32, _ int) float32 { return float32(code&255<<8|code>>8) - 32768 }, 0, [2]int{0, 9})
}

func TestParkesHasRunsOfEachPolarisationInOffsetBinary(t *testing.T) {
	d := formattest.DADA{Bits: 16, Parts: 2, Pols: 2, Channels: 1, Order: "FPT", Run: 2048}
	for _, line := range []string{"INSTRUMENT UWB", "INSTRUMENT Medusa"} {
		formattest.Read(t, Open, d.File(0, 4096, 4096, line), none).Check(t,
			func(code uint32, _ int) float32 { return float32(code) - 32768 }, 0, [2]int{0, 4096})
	}
}

func TestOffsetBinaryThatIsNotDeclaredIsWarnedOf(t *testing.T) {
	for samples, want := range map[string]bool{"\x7e\x81\x85\x7a": true, "\xfe\x01\x05\xfa": false} {
		r := formattest.Read(t, Open, append(plain.File(0, 0, 4096), strings.Repeat(samples, 100)...), none)
		if strings.Contains(fmt.Sprint(r.Warnings), "input.encoding") != want {
			t.Errorf("%q: %q", samples, r.Warnings)
		}
	}
}

func TestHeadersAsWritersLeaveThemGiveTheSameSamples(t *testing.T) {
	spaces := plain.File(0, 9000, 4096)
	copy(spaces, bytes.ReplaceAll(spaces[:4096], []byte{0}, []byte(" ")))
	for name, data := range map[string][]byte{
		"long":            plain.File(0, 9000, 16384, strings.Repeat("# a remark\n", 1000)),
		"padded by space": spaces,
		"CRLF":            plain.File(0, 9000, 4096, "NBIT\t8\r\nNPOL 2.0\r"),
		"short FILE_SIZE": plain.File(0, 9000, 4096, "FILE_SIZE 100"),
		"long FILE_SIZE":  plain.File(0, 9000, 4096, "FILE_SIZE 160000000000"),
		"joined":          slices.Concat(plain.File(0, 77, 4096), plain.File(77, 8269, 4096), plain.File(8269, 9000, 8192)),
	} {
		t.Run(name, func(t *testing.T) {
			formattest.Read(t, Open, data, none).Check(t, formattest.Signed, 0, [2]int{0, 9000})
		})
	}
}

func TestGapsAndCutsCostOnlyTheirSamples(t *testing.T) {
	r := formattest.Read(t, Open, slices.Concat(plain.File(0, 50, 4096), plain.File(80, 100, 4096)[:4096+79]), none)
	if r.Check(t, formattest.Signed, 0, [2]int{0, 50}, [2]int{80, 99}); r.Damage.CutBytes != 3 {
		t.Errorf("%+v", r.Damage)
	}
	late := slices.Delete(plain.File(10, 20, 4096, "OBS_OFFSET 41"), 4096, 4097)
	formattest.Read(t, Open, late, none).Check(t, formattest.Signed, 0, [2]int{11, 20})

	heaps := formattest.DADA{Bits: 8, Parts: 2, Pols: 2, Channels: 2, Order: "PFT", Run: 256}
	r = formattest.Read(t, Open, heaps.File(0, 768, 4096, "INSTRUMENT MKBF")[:4096+5000], none)
	if r.Check(t, formattest.Signed, 0, [2]int{0, 512}); r.Damaged != 256 {
		t.Errorf("%d samples are damaged", r.Damaged)
	}
	late = slices.Delete(heaps.File(0, 768, 4096, "INSTRUMENT MKBF", "OBS_OFFSET 1024"), 4096, 4096+1024)
	formattest.Read(t, Open, late, none).Check(t, formattest.Signed, 0, [2]int{256, 768})
}

func TestStartsRatesAndFrequencies(t *testing.T) {
	for lines, want := range map[string]string{
		"PICOSECONDS 250000000000;OBS_OFFSET 8000004":          "2020-01-02T03:04:07.250001Z 1000000/1 1.4e+09 false",
		"UTC_START unset;UTC_START 2020-01-02T03:04:05.5":      "2020-01-02T03:04:05.5Z 1000000/1 1.4e+09 false",
		"UTC_START 2016-12-31-23:59:58;OBS_OFFSET 40000000":    "2017-01-01T00:00:07Z 1000000/1 1.4e+09 false",
		"TSAMP 1.882353;BW -1.0625;NCHAN 2":                    "2020-01-02T03:04:05Z 531250/1 1.400265625e+09 true",
		"TSAMP 5.12;BW 0.195312":                               "2020-01-02T03:04:05Z 390625/2 1.4e+09 false",
		"TSAMP 1.08;BW 0.78125;UTC_START 2020-01-02-23:59:59 ": "2020-01-02T23:59:59Z 25000000/27 1.4e+09 false",
	} {
		r := formattest.Read(t, Open, plain.File(0, 0, 4096, strings.Split(lines, ";")...), none)
		s := r.Threads[0].Streams[0]
		if got := fmt.Sprintf("%s %d/%d %v %v", r.Rate.Time(r.First).Format(time.RFC3339Nano), r.Rate.Samples, r.Rate.Seconds,
			s.CentreHz, s.Inverted); got != want {
			t.Errorf("%s: %s, want %s", lines, got, want)
		}
	}
	byDay := bytes.Replace(plain.File(0, 0, 4096, "MJD_START 58850.50000000001157407"), []byte("UTC_"), []byte("XXX_"), 1)
	if r := formattest.Read(t, Open, byDay, none); r.Rate.Time(0) != time.Date(2020, 1, 2, 12, 0, 0, 1000, time.UTC) {
		t.Error(r.Rate.Time(0))
	}
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	for lines, want := range map[string]string{
		"NPOL 4;NDIM 1": "detected power", "STATE Intensity": "detected power", "NDIM 1;NCHAN 64;BW 64": "detected power",
		"HDR_SIZE 4e12": "claims HDR_SIZE", "NCHAN 99999999999": "claims NCHAN", "NBIT 12": "NBIT 12", "NBIT 4": "input.encoding",
		"HDR_SIZE 65536": "cut short", "TSAMP 0": "input.sample_rate_hz", "TSAMP x": "not a number", "OBS_OFFSET 1e17": "after the",
		"ORDER FTP;NCHAN 4": "input.order", "ORDER TSF;NANT 4": "one antenna", "UTC_START yesterday": "not a time",
		"INSTRUMENT MKBF;NCHAN 65536": "the limit is",
	} {
		if got := formattest.Refusal(t, Open, plain.File(0, 9, 4096, strings.Split(lines, ";")...), none); !strings.Contains(got, want) {
			t.Errorf("%s: %s", lines, got)
		}
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(slices.Concat(plain.File(0, 9, 256), plain.File(20, 29, 256, "FILE_SIZE 36")))
	f.Add(plain.File(0, 64, 320, "ORDER FPT", "NCHAN 2", "RESOLUTION 64", "ENCODING OFFSETBINARY", "PICOSECONDS 5", "ENDIAN BIG"))
	f.Add(plain.File(0, 64, 256, "INSTRUMENT MKBF", "MJD_START 58850.5", "NBIT 32"))
	f.Fuzz(func(t *testing.T, data []byte) { formattest.Survive(t, Open, data, none) })
}
