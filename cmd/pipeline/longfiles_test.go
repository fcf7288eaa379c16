package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/format/formattest"
)

// fastFile has the frames [from, to) of 8000 samples, of which there are 1000 in a second. So its first tell little.
func fastFile(t *testing.T, name string, from, to int) string {
	t.Helper()
	return fileOf(t, name, fastFrames(0, from, to))
}

func fastFrames(thread, from, to int) []byte {
	s := noiseStream()
	s.rate, s.samples = 8000000, 8000
	frame := s.noise(thread, 0)
	var data []byte
	for n := from; n < to; n++ {
		binary.LittleEndian.PutUint64(frame, uint64(s.epoch<<24|n%1000)<<32|uint64(s.second+n/1000))
		data = append(data, frame...)
	}
	return data
}

func TestALateStationIsNoPartOfAnothersSet(t *testing.T) {
	early, rate := fastFile(t, "a", 0, 600), "--set=input.sample_rate_hz=8e6"
	wantAccounts(t, replayed(t, early, fastFile(t, "b", 400, 700), rate),
		[3]int64{700 * 8000, 100 * 8000, 0}, [3]int64{700 * 8000, 400 * 8000, 0})
	wantAccounts(t, replayed(t, fastFile(t, "next", 600, 700), early, rate), [3]int64{700 * 8000, 0, 0})
}

func TestAThreadThatLagsByMegabytesIsKept(t *testing.T) {
	data := slices.Concat(fastFrames(0, 0, 400), fastFrames(5, 100, 400))
	for _, data := range [][]byte{data, must(zstd.NewWriter(nil)).EncodeAll(data, nil)} {
		wantAccounts(t, replayed(t, fileOf(t, "a", data), "--set=input.sample_rate_hz=8e6"), [3]int64{800 * 8000, 100 * 8000, 0})
	}
}

func TestAFileThatIsOnlyAHeaderDoesNotPartItsSet(t *testing.T) {
	d := formattest.DADA{Bits: 8, Parts: 2, Pols: 2, Channels: 1, Order: "TPF", Run: 1}
	wantAccounts(t, replayed(t, fileOf(t, "a", d.File(0, 2000, 4096)), fileOf(t, "b", d.File(2000, 2000, 4096)),
		fileOf(t, "c", d.File(3000, 6000, 4096))), [3]int64{6000, 1000, 0})
}

func TestAWrongRateIsFoundBeyondTheFirstFrames(t *testing.T) {
	path := fastFile(t, "a", 0, 1100)
	for rate, want := range map[string]string{"4e6": "the sample rate is wrong", "16e6": "numbered only up to", "8e6": ""} {
		_, stderr, code := pipeline(t, "replay", path, "--set=input.sample_rate_hz="+rate, "--backend=cpu", "--duration=10ms",
			"--out", filepath.Join(t.TempDir(), "out"))
		if !strings.Contains(stderr, want) || strings.Contains(stderr, "sample_rate_hz") != (want != "") || (code != 0) != (rate == "4e6") {
			t.Errorf("at %s: exit %d, %s", rate, code, stderr)
		}
	}
	if stdout, _ := mustPipeline(t, "inspect", path, "--set=input.sample_rate_hz=4e6"); !strings.Contains(stdout, "numbered up to 999") {
		t.Error(stdout)
	}
}

func TestWhatRecordersPutAroundFramesCostsNoSamples(t *testing.T) {
	frames := noiseStream().noises(0, 200, 0)
	var datagrams, invalid [][]byte
	for i, frame := range frames {
		datagrams = append(datagrams, binary.LittleEndian.AppendUint64(nil, uint64(70000+i)), frame)
		if invalid = append(invalid, slices.Clone(frame)); i < 100 {
			invalid[i][3] |= 0x80
		}
	}
	clean := replayed(t, fileOf(t, "a", frames...), "--set", vdifRate)
	fill := bytes.Repeat([]byte{0x44, 0x33, 0x22, 0x11}, 2000*len(frames[0])/4)
	for _, parts := range [][][]byte{datagrams, append([][]byte{fill}, frames...)} {
		out := replayed(t, fileOf(t, "a", parts...), "--set", vdifRate)
		if wantSameVisibilities(t, out, clean); bytes.Contains(contentOf(t, out, "pipeline.log"), []byte("of junk")) {
			t.Error("junk was reported")
		}
	}
	wantAccounts(t, replayed(t, fileOf(t, "a", invalid...), "--set", vdifRate), [3]int64{200 * vdifSamples, 0, 100 * vdifSamples})

	out := replayed(t, fileOf(t, "a", append(frames, bytes.Repeat([]byte("x"), 5000))...), "--set", vdifRate)
	if log := string(contentOf(t, out, "pipeline.log")); !strings.Contains(log, "skipped 5000 bytes of junk") {
		t.Error(log)
	}
}

func TestSettingsCountTheStationsThatBareFilesHold(t *testing.T) {
	s := noiseStream()
	args := append(setsOf("threads=stations sample_rate_hz=100000"),
		fileOf(t, "a", s.noises(0, 20, 3, 7, 9)...), fileOf(t, "b", s.noises(20, 40, 3, 7, 9)...))
	out := replayed(t, append(args, "--set=stations.0.sidebands=[lower]", "--set=stations.2.name=last", "--set=stations.2.phase=1rad")...)
	var got []string
	for _, s := range must(config.Load(filepath.Join(out, "config.resolved.yaml"), nil)).Stations {
		got = append(got, fmt.Sprintf("%s %s %v %.0f", s.Name, s.ID, s.Sidebands, float64(s.Phase[0])))
	}
	if want := []string{"a-3 3 [lower] 0", "a-7 7 [] 0", "last 9 [] 1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	_, stderr, code := pipeline(t, append([]string{"replay", "--out", t.TempDir(), "--set=stations.3.name=x"}, args...)...)
	if code != 2 || !strings.Contains(stderr, "the recordings hold 3") {
		t.Errorf("exit %d, %s", code, stderr)
	}
}
