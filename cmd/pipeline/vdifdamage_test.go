package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
)

// replayedVDIF cuts blocks that do not fit the frames.
func replayedVDIF(t *testing.T, args ...string) string {
	t.Helper()
	return replayed(t, append([]string{"--set", vdifRate, "--channels", "4", "--taps", "2", "--integration", "200ms",
		"--set", "block_duration=33ms", "--set", "standby=false"}, args...)...)
}

func TestVDIFDamageIsAccountedExactly(t *testing.T) {
	const frames, n = 150, vdifSamples
	s := noiseStream()
	clean := s.noises(0, frames, 3, 17)
	fill, junk := bytes.Repeat([]byte{0x44, 0x33, 0x22, 0x11}, len(clean[0])/4), bytes.Repeat([]byte{0xd7}, len(clean[0]))
	at := func(frame, thread int) int { return 2*frame + thread }
	for name, c := range map[string]struct {
		spoil            func(f [][]byte)
		missing, invalid int64 // frames
	}{
		"incomplete at the start": {func(f [][]byte) { f[at(0, 0)], f[at(1, 0)] = nil, nil }, 2, 0},
		"starts mid-frame":        {func(f [][]byte) { f[0] = f[0][333:] }, 1, 0},
		"missing frames":          {func(f [][]byte) { f[at(9, 1)], f[at(99, 0)], f[at(100, 0)] = nil, nil, nil }, 3, 0},
		"junk headers":            {func(f [][]byte) { f[at(0, 0)], f[at(50, 1)], f[at(149, 1)] = junk, junk, junk }, 0, 3},
		"fill": {func(f [][]byte) {
			f[at(7, 0)], f[at(8, 0)], f[at(70, 1)] = fill, fill, slices.Concat(f[at(70, 1)][:32], fill[32:])
		}, 0, 3},
		"a wild stamp": {func(f [][]byte) { f[at(60, 0)] = slices.Concat([]byte{1, 2, 3, 4}, f[at(60, 0)][4:]) }, 0, 1},
		"a cut end":    {func(f [][]byte) { f[at(149, 1)] = f[at(149, 1)][:500] }, 1, 0},
		"junk after":   {func(f [][]byte) { f[at(149, 1)] = slices.Concat(f[at(149, 1)], junk[:777]) }, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spoilt := slices.Clone(clean)
			c.spoil(spoilt)
			file := fileOf(t, "a.vdif", spoilt...)
			wantAccounts(t, replayedVDIF(t, file), [3]int64{2 * frames * n, c.missing * n, c.invalid * n})
			wantAccounts(t, replayedVDIF(t, file, "--set", "input.threads=polarisations"), [3]int64{frames * n, c.missing * n, c.invalid * n})
		})
	}
}

func TestVDIFGivesTheSameBitsHoweverItIsStored(t *testing.T) {
	const frames = 120
	s := noiseStream()
	clean := s.noises(0, frames, 3, 17)
	want := replayedVDIF(t, fileOf(t, "a.vdif", clean...))

	ahead := s.noises(0, 30, 17) // three reorder windows
	for n := range frames {
		ahead = append(append(ahead, s.noises(n+30, min(n+31, frames), 17)...), s.noise(3, n))
	}
	older := s
	older.epoch, older.second = 32, s.second+int(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC).Unix()-time.Date(2016, 1, 1, 0, 0, 0, 0, time.UTC).Unix())+1
	encoder, _ := zstd.NewWriter(nil)
	packed := encoder.EncodeAll(slices.Concat(clean...), nil)
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	go func() { _ = os.WriteFile(pipe, packed, 0) }() // the replay shows any failure
	for name, files := range map[string][]string{
		"one thread ahead": {fileOf(t, "a", ahead...)},
		"another epoch":    {fileOf(t, "a", older.noises(0, frames, 17, 3)...)},
		"zstd in a pipe":   {pipe},
		"a set":            {fileOf(t, "c", clean[161:]...), fileOf(t, "a", clean[:80]...), fileOf(t, "b", clean[80:161]...)},
	} {
		t.Run(name, func(t *testing.T) {
			out := replayedVDIF(t, files...)
			wantAccounts(t, out, [3]int64{2 * frames * vdifSamples, 0, 0})
			wantSameVisibilities(t, out, want)
			if name == "a set" {
				wantSameVisibilities(t, replayed(t, filepath.Join(out, "config.resolved.yaml")), want)
			}
		})
	}
	if got := visibilityRows(t, want)[0].Time; !got.Equal(vdifStart.Add(100 * time.Millisecond)) {
		t.Errorf("the first integration is centred on %v", got)
	}
}

// A queue holds 32,768 frames at most, so this outage is longer than the other thread can be kept waiting.
func TestVDIFThreadThatDiesCostsNoOther(t *testing.T) {
	s := noiseStream()
	s.samples = 8
	file := fileOf(t, "a", slices.Concat(s.noises(0, 20, 0, 1), s.noises(20, 50000, 0), s.noises(50000, 50100, 0, 1))...)
	out := replayedVDIF(t, file, "--set", "input.threads=stations")
	wantAccounts(t, out, [3]int64{50100 * 8, 0, 0}, [3]int64{50100 * 8, 49980 * 8, 0})
	wantAccounts(t, replayed(t, filepath.Join(out, "config.resolved.yaml")), [3]int64{50100 * 8, 0, 0}, [3]int64{50100 * 8, 49980 * 8, 0})
}

func TestVDIFThreadWhoseClockJumpsCostsNoOther(t *testing.T) {
	const frames, jump = 40000, 100
	for _, seconds := range []int{-100, 30} {
		s := noiseStream()
		s.samples = 8
		wrong, all := s, s.noises(0, jump, 0, 1)
		wrong.second += seconds
		for n := jump; n < frames; n++ {
			all = append(all, s.noise(0, n), wrong.noise(1, n))
		}
		out := replayedVDIF(t, fileOf(t, "a", all...), "--set", "input.threads=stations", "--duration", "3.2s")
		wantAccounts(t, out, [3]int64{frames * 8, 0, 0}, [3]int64{frames * 8, (frames - jump) * 8, 0})
	}
}

// Both stations have the same samples, in frames of different lengths, by clocks of different epochs.
func TestVDIFStationsAlignAcrossALeapSecond(t *testing.T) {
	a, b := noiseStream(), noiseStream()
	a.epoch, a.second = 33, 184*86400-1 // 2016-12-31T23:59:59
	b.epoch, b.second, b.samples, b.station = 0, 6210*86400+3, 1600*5/2, 7
	out := replayedVDIF(t, fileOf(t, "a", a.noises(0, 300, 0)...), fileOf(t, "b", b.noises(0, 75, 0)...))
	wantAccounts(t, out, [3]int64{300000, 0, 0}, [3]int64{300000, 0, 0})
	for i, row := range visibilityRows(t, out) {
		want := time.Date(2016, 12, 31, 23, 59, 59, 1e8+i*2e8, time.UTC)
		if auto, cross := row.Vis[:8], row.Vis[8:16]; !row.Time.Equal(want) || math.Abs(float64(cross[2]/auto[2]-1)) > 1e-5 {
			t.Errorf("integration %d, at %v, has %v and %v", i, row.Time, auto, cross)
		}
	}
	if !strings.Contains(string(contentOf(t, out, "pipeline.log")), "leap second") {
		t.Error("no word of the leap second")
	}
}

func TestVDIFOfEveryWidthHasThePowerOfItsCodes(t *testing.T) {
	for _, bits := range []int{1, 2, 3, 4, 5, 8, 10, 16} {
		s := noiseStream()
		s.bits, s.complex, s.rate, s.samples = bits, true, 96e8, 960 // an index since 1970 would overflow
		level := func(i int) float64 {
			code := s.noiseCode(0, i)
			return float64(code - code>>(bits-1)<<bits)
		}
		var want float64
		for i := range 4 * s.values() {
			want += level(i) * level(i) / float64(4*s.samples)
		}
		out := replayed(t, fileOf(t, "a", s.noises(0, 4, 0)...), "--channels", "1", "--integration", "1us", "--set",
			"input.sample_rate_hz=96e8", "--set", "input.encoding=twos_complement", "--set", "input.reorder_window=1ms")
		if row := visibilityRows(t, out)[0]; math.Abs(float64(row.Vis[0])/want-1) > 1e-5 || row.Time.Sub(vdifStart) != 500 {
			t.Errorf("%d bits: power %g at %v, not %g", bits, row.Vis[0], row.Time, want)
		}
	}
}

func TestVDIFMaskCostsOnlyItsChannel(t *testing.T) {
	s := noiseStream()
	s.log2Channels = 2
	frames := s.noises(0, 10, 0)
	for n, frame := range frames {
		mask := map[int]uint32{4: 0b0100, 7: 0b0011}[n] ^ 0b1111
		copy(frame[16:], must(binary.Append(nil, binary.LittleEndian, []uint32{4<<24 | 4<<16, 0xACABFEED, mask, 0})))
	}
	wantAccounts(t, replayedVDIF(t, fileOf(t, "a", frames...)), [3]int64{40 * vdifSamples, 0, 3 * vdifSamples})
}

func must[T any](value T, _ error) T { return value }

func TestVDIFTableMapsThreadsAndChannels(t *testing.T) {
	s := noiseStream()
	s.log2Channels, s.complex = 1, true
	var frames [][]byte
	for n := range 8 {
		for _, thread := range []int{9, 4} { // channel c of thread t is t + c/4, in steps of 1/35.5
			frames = append(frames, s.frame(thread, n, func(i int) int { return 128 + (i+1)%2*(4*thread+i/2%2) }))
		}
	}
	config := fmt.Sprintf(`input: {frequencies_hz: [1e9], frequency_step_hz: -1e5}
stations:
  - {name: A, sources: [%[1]q], x: {threads: [9, 4], channels: [1]}, y: {threads: [9, 4], channels: [0]}}
  - {name: B, sources: [%[1]q], x: {threads: [4], channels: [0, 1]}, y: {threads: [9], channels: [0, 1]}}
`, fileOf(t, "a", frames...))
	rows := visibilityRows(t, replayedVDIF(t, fileOf(t, "c.yaml", []byte(config)), "--channels", "1"))
	for subband, want := range [][4]float64{{37, 36, 16, 36}, {17, 16, 17, 37}} {
		for i, at := range []int{0, 6, 16, 22} {
			row, power := rows[subband], ((want[i]+0.5)*(want[i]+0.5)+0.25)/35.5/35.5
			if math.Abs(float64(row.Vis[at])/power-1) > 1e-5 || row.FrequencyHz != 1e9-1e5*float64(subband) {
				t.Errorf("subband %d, input %d: power %g at %g Hz, not %g", subband, i, row.Vis[at], row.FrequencyHz, power)
			}
		}
	}
}

func TestVDIFMistakesNameTheirKey(t *testing.T) {
	s := noiseStream()
	file := fileOf(t, "a", s.noises(0, 4, 0, 1, 2)...)
	s.bits, s.samples = 2, 4000
	narrow := fileOf(t, "b", s.noises(0, 4, 0, 1, 2)...)
	for want, args := range map[string][]string{
		"input.sample_rate_hz=VALUE":     {"--set", "input.sample_rate_hz=0"},
		"pairs of threads":               {"--set", "input.threads=polarisations"},
		"has 2 values, for 3 subbands":   {"--set", "input.sidebands=[upper, lower]"},
		"there is no channel 1":          {"--set", "stations[0].x.channels=1"},
		`holds no station "Zz", only Aa`: {"--set", "stations[0].id=Zz"},
		"give input.frequencies_hz":      {"--set", "input.subbands=1..3"},
		"2-bit real":                     {narrow},
		"holds LOFAR packets":            {fileOf(t, "lofar", noisePackets(t, noiseFirst, 4))},
	} {
		_, stderr, code := pipeline(t, append([]string{"replay", file, "--out", t.TempDir(), "--set", vdifRate}, args...)...)
		if code == 0 || !strings.Contains(stderr, want) {
			t.Errorf("%v: exit code %d and %s", args, code, stderr)
		}
	}
}
