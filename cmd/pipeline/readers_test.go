package main

import (
	"bytes"
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/skyledger/skyledger/internal/format/formattest"
	"github.com/skyledger/skyledger/internal/format/lofar"
	"github.com/skyledger/skyledger/internal/testenv"
)

func zstdOf(t *testing.T, data []byte) []byte {
	t.Helper()
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	if err != nil {
		t.Fatal(err)
	}
	return encoder.EncodeAll(data, nil)
}

// Each recording is three files, of which the last comes after a gap and is cut.
func TestSetsOfFilesAndPipesGiveTheirProductsWithTheDamageInTheLedger(t *testing.T) {
	dada := formattest.DADA{Bits: 8, Parts: 2, Pols: 2, Channels: 2, Order: "TFP", Run: 1}
	guppi := formattest.GUPPI{Bits: 4, Antennas: 2, Channels: 2, Pols: 2, Times: 1056, Overlap: 32, DirectIO: true}
	mark5B := func(numbers ...int) (data []byte) {
		for _, n := range numbers { // across a midnight
			data = append(data, formattest.Mark5B(2, 2, 20000*n, 57400+(n+49)/50, (86399+(n+49)/50)%86400, (n+49)%50)...)
		}
		return data
	}
	mark5BLevel := func(code uint32, _ int) float32 { return []float32{-3.316505, 1, -1, 3.316505}[code] }
	for name, c := range map[string]struct {
		files            [3][]byte
		bits, parts      int
		level            func(uint32, int) float32
		good             [][2]int
		missing, invalid int64
		sets             string
	}{
		"dada": {[3][]byte{dada.File(0, 1001, 4096, "ORDER TFP"), dada.File(1001, 3000, 8192, "ORDER TFP", "FILE_SIZE 9"),
			dada.File(4000, 5001, 4096, "ORDER TFP")[:4096+8003]}, 8, 2, formattest.Signed, [][2]int{{0, 3000}, {4000, 5000}}, 1000, 0, "{}"},
		"guppi": {[3][]byte{guppi.Blocks(0, 2), guppi.Blocks(3, 4), append(guppi.Block(6), guppi.Block(7)[:2000]...)},
			4, 2, formattest.Signed, [][2]int{{0, 1056}, {2048, 5152}, {6144, 7200}}, 2 * 992, 1024, "{}"},
		"mark5b": {[3][]byte{mark5B(0, 1), mark5B(2, 3), mark5B(5, 6)[:15000]}, 2, 1, mark5BLevel,
			[][2]int{{0, 80000}, {100000, 120000}}, 20000, 20000, "{bits: 2, channels: 2, sample_rate_hz: 1e6, date: 2016-01-01}"},
	} {
		t.Run(name, func(t *testing.T) {
			flags := []string{"--channels", "1", "--taps", "1", "--set", "input=" + c.sets}
			out := replayed(t, append(flags, fileOf(t, "a", c.files[2]), fileOf(t, "b.zst", zstdOf(t, c.files[0])), fileOf(t, "c", c.files[1]))...)
			piped := filepath.Join(t.TempDir(), "out")
			command := pipelineCommand(t, append([]string{"replay", "-", "--backend", "cpu", "--out", piped}, flags...)...)
			command.Stdin = bytes.NewReader(zstdOf(t, slices.Concat(c.files[:]...)))
			if log, err := command.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, log)
			}
			for _, out := range []string{out, piped} {
				stations := balancedReport(t, out).Stations
				for _, s := range stations {
					if s.Flagged["missing"] != 2*c.missing || s.Flagged["invalid"] != 2*c.invalid {
						t.Errorf("%+v", s)
					}
				}
				rows := visibilityRows(t, out)
				for _, row := range rows {
					// The first product of baseline (0, last), which is an autocorrelation where there is one station.
					last := len(stations) - 1
					at := last * (last + 1) / 2 * len(row.Vis) / len(row.Weight)
					want := meanProduct(c.good, c.parts, last, func(p formattest.Place, part int) float64 {
						p.Channel = row.Subband
						return float64(c.level(p.Code(part, c.bits), c.bits))
					})
					if math.Abs(float64(row.Vis[at])-real(want))+math.Abs(float64(row.Vis[at+1])-imag(want)) > 1e-4*max(1, real(want)) {
						t.Errorf("subband %d has %v, want %v", row.Subband, row.Vis[at:at+2], want)
					}
				}
				if len(rows) != 2 {
					t.Errorf("%d rows", len(rows))
				}
			}
		})
	}
}

// meanProduct is conj(X of thread 0) times X of another. The one channel of real samples is the sum of each pair.
func meanProduct(spans [][2]int, parts, other int, value func(formattest.Place, int) float64) (sum complex128) {
	sample := func(thread, time int) complex128 {
		p := formattest.Place{Thread: thread, Time: time}
		if parts == 1 {
			return complex((value(p, 0)+value(formattest.Place{Thread: thread, Time: time + 1}, 0))/math.Sqrt2, 0)
		}
		return complex(value(p, 0), value(p, 1))
	}
	count := 0.0
	for _, span := range spans {
		for time := span[0]; time < span[1]; time += 3 - parts {
			a := sample(0, time)
			sum, count = sum+complex(real(a), -imag(a))*sample(other, time), count+1
		}
	}
	return sum / complex(count, 0)
}

func TestACaptureOfLOFARPacketsGivesWhatTheirFilesGive(t *testing.T) {
	var paths []string
	var packets []formattest.Packet
	for lane := range 2 {
		paths = append(paths, testenv.Shared(t, fmt.Sprintf("data/lofar/IE613_udp_1613%d.2022-06-29T013000.raw", lane)))
		for i, packet := range slices.Collect(slices.Chunk(contentOf(t, paths[lane]), lofar.HeaderBytes+7808)) {
			packets = slices.Insert(packets, (lane+1)*i, formattest.Packet{Host: lane, Port: 16130 + lane, Payload: packet})
		}
	}
	capture := fileOf(t, "capture", formattest.Capture{NG: true, VLANs: 1, MTU: 1500}.File(packets...))
	var runs [2]string
	for i, sources := range []string{strings.Join(paths, ", "), capture} {
		runs[i] = replayed(t, fileOf(t, "c.yaml", fmt.Appendf(nil, "input: {format: lofar, nyquist_zone: 2, subbands: [12..255]}\n"+
			"channels: 8\nstations: [{name: IE613, sources: [%s]}]", sources)))
	}
	files, captured := visibilityRows(t, runs[0]), visibilityRows(t, runs[1])
	if len(files) != 244 || len(captured) != 244 || !reflect.DeepEqual(balancedReport(t, runs[0]), balancedReport(t, runs[1])) {
		t.Fatalf("%d and %d rows, or the ledgers differ", len(files), len(captured))
	}
	for i, want := range files {
		got, scale := captured[i], slices.Max(want.Vis)
		if !got.Time.Equal(want.Time) || got.FrequencyHz != want.FrequencyHz || !slices.Equal(got.Weight, want.Weight) ||
			!slices.EqualFunc(got.Vis, want.Vis, func(a, b float32) bool { return max(a-b, b-a) <= 1e-5*scale }) {
			t.Fatalf("row %d is %v, want %v", i, got, want)
		}
	}
}

func TestInspectNamesAKeyThatItNeedsAndTakesIt(t *testing.T) {
	path := fileOf(t, "scan", formattest.Mark5B(8, 2, 0, 57400, 0, 0))
	if _, stderr, code := pipeline(t, "inspect", path); code != 2 || !strings.Contains(stderr, "input.sample_rate_hz") {
		t.Errorf("exit code %d: %s", code, stderr)
	}
	stdout, _ := mustPipeline(t, "inspect", path, "--set", "input={bits: 2, channels: 8, sample_rate_hz: 32e6, date: 2016-06-01}")
	for _, want := range []string{"2016-01-13T00:00:00.000000000Z", "5000 in each stream", "Levels       -3.3165 "} {
		if !strings.Contains(stdout, want) {
			t.Errorf("no %q in\n%s", want, stdout)
		}
	}
}

func TestAParsetAndTheConfigThatCheckPrintsGiveTheSameRun(t *testing.T) {
	sky := testenv.Shared(t, "data/sky")
	parset := fileOf(t, "obs", fmt.Appendf(contentOf(t, testenv.Shared(t, "data/lofar/StationPositions.parset")), `
Observation.VirtualInstrument.stationList = [RS106, CS002]
Observation.antennaSet = HBA_ZERO
Observation.bandFilter = HBA_110_190
Observation.nrBitsPerSample = 8
Observation.Beam[0].subbandList = [250..252]
Observation.Beam[0].angle1 = 2.153736
Observation.Beam[0].angle2 = 0.841249
Observation.DataProducts.Output_Correlated.enabled = true
PIC.Core.CS002HBA0.RSP.sources = [file:%s/CS002HBA0.raw]
PIC.Core.RS106HBA.RSP.sources = [file:%[1]s/RS106HBA.raw]
`, sky))
	yaml, _ := mustPipeline(t, "check", parset)
	first, second := replayed(t, parset), replayed(t, fileOf(t, "obs.yaml", []byte(yaml)))
	if rows := visibilityRows(t, first); len(rows) != 3 || !reflect.DeepEqual(rows, visibilityRows(t, second)) {
		t.Errorf("%d rows, or they differ", len(rows))
	}
	logs, _ := filepath.Glob(filepath.Join(first, "*log*"))
	for _, text := range []string{yaml, string(contentOf(t, logs[0]))} {
		if !strings.Contains(text, "ot honoured: Cobalt.correctBandPass") {
			t.Errorf("the bandpass is not named in\n%s", text)
		}
	}
}

func TestSeekingToAStartGivesWhatReadingUpToItGives(t *testing.T) {
	dada := formattest.DADA{Bits: 8, Parts: 2, Pols: 2, Channels: 1, Order: "TPF", Run: 1}
	guppi := formattest.GUPPI{Bits: 8, Antennas: 1, Channels: 1, Pols: 2, Times: 1024, Cards: []string{"TBIN=1e-3"}}
	var blocks, frames []byte
	for n := range 150 {
		blocks = append(blocks, guppi.Block(n)...)
		frames = append(frames, formattest.Mark5B(16, 2, 2500*n, 58850, 11045+n, 0)...)
	}
	for input, data := range map[string][]byte{
		"{format: dada}":  dada.File(0, 150000, 4096, "TSAMP 1000", "FILE_SIZE 600000"),
		"{format: guppi}": blocks,
		"{bits: 2, channels: 16, sample_rate_hz: 2500, date: 2020-01-01}": frames,
	} {
		flags := []string{"--set", "input=" + input, "--set", "start=2020-01-02 03:06:25", "--duration", "2", "--channels", "4",
			"--set", "input.max_gap=1h"}
		sought := visibilityRows(t, replayed(t, append(flags, fileOf(t, "a", data))...))
		read := visibilityRows(t, replayed(t, append(flags, fileOf(t, "a.zst", zstdOf(t, data)))...))
		if len(read) == 0 || slices.Max(read[0].Weight) != 1 || fmt.Sprint(sought) != fmt.Sprint(read) {
			t.Errorf("%s:\n%v\nwant %v", input, sought, read)
		}
	}
}
