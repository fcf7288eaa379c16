package recording_test

import (
	"cmp"
	"encoding/json"
	"io"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format/formattest"
	"github.com/skyledger/skyledger/internal/recording"
	"github.com/skyledger/skyledger/internal/testenv"
)

func inspectWith(t *testing.T, path, sets string) (*recording.Summary, error) {
	t.Helper()
	cfg, err := config.FromFiles([]string{path}, strings.Fields(sets))
	if err != nil {
		t.Fatal(err)
	}
	return recording.Inspect(t.Context(), path, cfg.Input)
}

func TestOtherTelescopesFilesGiveWhatBasebandFinds(t *testing.T) {
	const rate = "input.sample_rate_hz="
	for name, c := range map[string]struct{ sets, warning string }{
		"sample.dada": {}, "sample_meerkat.dada": {}, "sample_mkbf.dada": {}, "sample.vdif": {}, "sample_edv1.vdif": {},
		"sample_puppi.raw":        {},
		"sample.m5b":              {sets: rate + "32e6 input.channels=8 input.bits=2 input.date=2015-01-01"},
		"sample_arochime.vdif":    {sets: rate + "390625"},
		"sample_legacy.vdif":      {sets: rate + "32e6"},
		"tart_24thread_1bit.vdif": {sets: rate + "16368000"},
		"sample_mwa.vdif":         {rate + "1280000", "two's complement"},
		"sample_vlbi.vdif":        {warning: "clocks disagree"},
		"sample_blc.raw":          {warning: "no complete block"},
		"sample_vegas.raw":        {warning: "no complete block"},
	} {
		path := testenv.Shared(t, "data/recordings/"+name)
		var want struct {
			recording.Summary
			Exact string `json:"start_time_exact_from_utc_start"`
		}
		data, err := os.ReadFile(path + ".expected.json")
		if err := cmp.Or(err, json.Unmarshal(data, &want)); err != nil {
			t.Fatal(err)
		}
		got, err := inspectWith(t, path, c.sets)
		if err != nil {
			t.Fatal(err)
		}
		warnings := strings.Join(got.Warnings, "\n")
		if got.StartTime != cmp.Or(want.Exact, want.StartTime) || math.Abs(got.SampleRateHz/want.SampleRateHz-1) > 1e-14 ||
			got.Bits != want.Bits || got.Complex != want.Complex || got.SamplesPerStream != want.SamplesPerStream ||
			!strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" ||
			want.Streams > 0 && (got.Streams != want.Streams || got.Format != want.Format) {
			t.Errorf("%s: %s, %d samples at %v Hz in %d streams; %s", name, got.StartTime, got.SamplesPerStream, got.SampleRateHz,
				got.Streams, warnings)
		}
		for i, power := range want.MeanPower {
			if math.Abs(got.MeanPower[i]-power) > 1e-6*power { // they have seven digits
				t.Errorf("%s: stream %d has power %v, want %v", name, i, got.MeanPower[i], power)
			}
		}
	}
	for name, want := range map[string]string{"sample.m4": "Mark4", "stokes_ef.dada": "detected power",
		"sample_drao_corrupted.vdif": "5 bits", "sample.m5b": "input.channels", "../products/your_small.fil": "SIGPROC"} {
		if _, err := inspectWith(t, testenv.Shared(t, "data/recordings/"+name), ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestPowersAndLevelsAreThoseOfTheSamplesThatAreThere(t *testing.T) {
	for _, bits := range []int{4, 8, 16, 32} {
		for _, channels := range []int{1, 3, 20} { // whole bytes are counted for the first two
			d := formattest.DADA{Bits: bits, Parts: 2, Pols: 2, Channels: channels, Order: "TFP", Run: 1}
			file := func(from, to int) []byte { return d.File(from, to, 512, "ORDER TFP", "ENCODING TWOSCOMPLEMENT") }
			s, err := inspectWith(t, save(t, file(0, 40), file(61, 90), file(40, 51), file(61, 90)), "")
			if err != nil || s.SamplesPerStream != 90 || s.MissingSamples != 10 || !strings.Contains(strings.Join(s.Warnings, ";"),
				"repeated frames: 1;frames out of order: 1") {
				t.Fatalf("%+v, %v", s, err)
			}
			for i, got := range s.MeanPower {
				var want float64
				for time := range 90 {
					for part := 0; part < 2 && (time < 51 || time >= 61); part++ {
						value := formattest.Signed(formattest.Place{Channel: i % channels, Pol: i / channels, Time: time}.Code(part, bits), bits)
						want += float64(value) * float64(value) / 80
						for j, bin := range s.Histogram {
							if value >= bin.Low && value <= bin.High {
								s.Histogram[j].Count--
								break
							}
						}
					}
				}
				if math.Abs(got/want-1) > 1e-12 {
					t.Errorf("%d bits, stream %d: power %v, want %v", bits, i, got, want)
				}
			}
			for _, bin := range s.Histogram {
				if bin.Count != 0 {
					t.Errorf("%d bits: a bin is wrong by %+v", bits, bin)
				}
			}
		}
	}
}

func FuzzInspect(f *testing.F) {
	f.Add(formattest.DADA{Bits: 8, Parts: 2, Pols: 2, Channels: 3, Order: "TPF", Run: 1}.File(0, 30, 256, "ENCODING OFFSETBINARY"))
	f.Add(formattest.GUPPI{Bits: 2, Antennas: 2, Channels: 1, Pols: 1, Times: 32, Overlap: 16}.Blocks(0, 2))
	f.Add(formattest.Capture{}.File(formattest.Packet{Payload: packets(0, 1)}, formattest.Packet{Payload: packets(2, 3)}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, err := inspectWith(t, save(t, data), ""); err == nil {
			if _, err := json.Marshal(s); cmp.Or(err, s.WriteText(io.Discard)) != nil || len(s.MeanPower) != s.Streams {
				t.Errorf("%v: %+v", err, s)
			}
		}
	})
}
